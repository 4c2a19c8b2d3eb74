"""Removing what runs keep in git and on disk: the checkouts of `--worktree`, and saved refs."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from ralph.backlog.format import BacklogFormat, Files
from ralph.backlog.on_branch import files_at, tasks_in
from ralph.backlog.registry import open_format
from ralph.errors import Refusal
from ralph.events import Event, Notice, RoundStarted
from ralph.launch.recovery import open_unfinished_tree
from ralph.log import Log
from ralph.process.lock import lock_work_tree
from ralph.store.database import Database
from ralph.store.keys import (
    CHECKPOINT,
    CHECKPOINT_BACKLOG,
    INDEX_MARKS,
    LAST_BRANCH,
    NEEDS_REPAIR,
    PARKED_FILES,
    PREPARED_PATHS,
    PREPARED_WITH,
    PRIVATE_FILES,
    SAVED_TASK,
    TASK_PROGRESS,
    USERS_BACKLOG,
)
from ralph.store.projects import checkouts_folder
from ralph.store.stored_run import StoredRun
from ralph.store.tree_store import TreeStore, values_everywhere
from ralph.util.paths import checkouts_home, git_folder, is_repository, work_trees_of
from ralph.workspace.checkouts import existing_workers, remove_checkout
from ralph.workspace.git import SAVED_REFS, Git
from ralph.workspace.hand_edits import save_hand_edits
from ralph.workspace.saved_work import save_and_clear_checkout_stash


def remove_checkouts(database: Database, tree: Path | None, *, dry_run: bool) -> Iterator[str]:
    """Removes one project's, or all, and says what became of each. One that holds unfinished work is kept."""
    if tree and not is_repository(tree):
        return
    for root in sorted(checkouts_folder(tree).glob("*/*") if tree else (checkouts_home() / "checkouts").glob("*/*/*")):
        yield remove_unused_checkout(TreeStore(database, root), tree or work_trees_of(root)[0], dry_run=dry_run)


def remove_unused_checkout(store: TreeStore, users_root: Path, *, dry_run: bool) -> str:
    """Says what became of the checkout whose store this is."""
    root = store.root
    try:
        with lock_work_tree(root, "gc"):
            if _has_unfinished_work(store):
                return f"Kept the checkout {root}, which has unfinished work, a plan or tasks that no commit has."
            if dry_run:
                return f"Would remove the checkout {root}."
            saved = _save_what_only_it_has(store, users_root)
            store.remove(INDEX_MARKS, NEEDS_REPAIR, PREPARED_PATHS, PREPARED_WITH, PRIVATE_FILES, USERS_BACKLOG)
            remove_checkout(root)
            return "\n".join([*saved, f"Removed the checkout {root}."])
    except Refusal:
        return f"Kept the checkout {root}, in which a run is live."


def _save_what_only_it_has(store: TreeStore, users_root: Path) -> list[str]:
    """Saves the checkout's own changes, commits, stash and private files, and gives a sentence about each."""
    if users_root == store.root or not git_folder(store.root).is_dir():  # Its repository cannot be found.
        return []
    said: list[Event] = []
    if tree := open_unfinished_tree(Git(users_root, "gc").in_checkout(store.root), store, even_without_a_task=True):
        save_hand_edits(tree, log := Log(said.append))
        save_and_clear_checkout_stash(tree, log)
        tree.files.private.copy_those_unlike(users_root, log)
    return [notice.message for notice in said if isinstance(notice, Notice)]


def _has_unfinished_work(store: TreeStore) -> bool:
    """Whether removing the checkout would lose a task's files, a worker's, a parked task's plan, or an added task."""
    if store.get(CHECKPOINT) or existing_workers(store.root):
        return True
    backlog = open_format(Path(path)) if (path := store.get(CHECKPOINT_BACKLOG)) else None
    if not git_folder(store.root).is_dir():  # Its repository has been deleted or moved, so git cannot be asked.
        return bool(store.get_all(TASK_PROGRESS) or (backlog and _open_keys(backlog, backlog.load())))
    if store.get(LAST_BRANCH) is None:  # The history has been lost.
        return bool(Git(store.root).run("status", "--porcelain")[1])
    has_plans = store.get_all(TASK_PROGRESS) and _has_uncommitted_artifacts(store.root)
    return bool(has_plans or (backlog and _has_tasks_of_its_own(store, backlog)))


def _has_tasks_of_its_own(store: TreeStore, backlog: BacklogFormat) -> bool:
    """Whether agents have added tasks that are still open, and that neither the branch nor the user's copy has."""
    user_files = {store.root / name: content for name, content in (store.get(USERS_BACKLOG) or {}).items()}
    elsewhere = _open_keys(backlog, files_at(Git(store.root), "HEAD", backlog)) | _open_keys(backlog, user_files)
    return bool(_open_keys(backlog, backlog.load()) - elsewhere)


def _open_keys(backlog: BacklogFormat, files: Files) -> set[str]:
    return {task.key for task in tasks_in(backlog, files) or () if task.mark == "open"}


def _has_uncommitted_artifacts(root: Path) -> bool:
    untracked = Git(root).run("ls-files", "--others", "--", "*artifacts/*.md")
    return bool(untracked[1])


def runs_with_parked_work(database: Database) -> set[str]:
    """The ids of the runs that parked work which is to come back. They hold its question and its ignored files."""
    refs = (saved.ref for saved in values_everywhere(database, SAVED_TASK) if saved.reapply)
    folders = map(Path, values_everywhere(database, PARKED_FILES))
    return {*(ref.split("/")[-2] for ref in refs), *(folder.parents[1].name for folder in folders)}


def began_unfinished_task(run: StoredRun) -> bool:
    """Whether it worked on a task whose files are still in a tree. Its refs may be all that has the user's files."""
    trees = (run.work_tree, *existing_workers(run.work_tree))
    keys = {left.key for tree in trees if tree.is_dir() and (left := TreeStore(run.database, tree).get(CHECKPOINT))}
    return bool(keys) and any(started.key in keys for started in run.events(RoundStarted))


def drop_saved_refs(runs: Iterable[StoredRun]) -> Iterator[str]:
    """Deletes what these runs saved in git, except the work that an open task may come back to."""
    for run in runs:
        if is_repository(root := Path(run.tree)):
            git, wanted = Git(root), {saved.ref for saved in values_everywhere(run.database, SAVED_TASK)}
            for ref in git("for-each-ref", "--format=%(refname)", f"{SAVED_REFS}/{run.id}").splitlines():
                if ref not in wanted:
                    git("update-ref", "-d", ref)
                    yield ref
