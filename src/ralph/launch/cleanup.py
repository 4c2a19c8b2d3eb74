"""Removing the checkouts that `--worktree` runs keep for the next run."""

from collections.abc import Iterator
from pathlib import Path

from ralph.backlog.find import open_format
from ralph.backlog.on_branch import files_at, tasks_in
from ralph.errors import Refusal
from ralph.process.lock import lock_work_tree
from ralph.store.database import Database
from ralph.store.keys import CHECKPOINT, CHECKPOINT_BACKLOG, PREPARED_WITH, PRIVATE_FILES, TASK_PROGRESS, USERS_BACKLOG
from ralph.store.projects import checkouts_folder
from ralph.store.state import State
from ralph.util.paths import checkouts_home, git_folder, is_repository
from ralph.workspace.checkouts import existing_workers, remove_checkout
from ralph.workspace.git import Git


def remove_checkouts(database: Database, tree: Path | None, *, dry_run: bool) -> Iterator[str]:
    """Removes one project's, or all, and says what became of each. One that holds unfinished work is kept."""
    if tree and not is_repository(tree):
        return
    for root in sorted(checkouts_folder(tree).glob("*/*") if tree else (checkouts_home() / "checkouts").glob("*/*/*")):
        state = State(database, root)
        try:
            with lock_work_tree(root, "gc"):
                if _has_unfinished_work(state):
                    yield f"Kept the checkout {root}, which has unfinished work, a plan or tasks that no commit has."
                    continue
                if not dry_run:
                    state.remove(PREPARED_WITH, PRIVATE_FILES, USERS_BACKLOG)
                    remove_checkout(root)
                yield f"{'Would remove' if dry_run else 'Removed'} the checkout {root}."
        except Refusal:
            yield f"Kept the checkout {root}, in which a run is live."


def _has_unfinished_work(state: State) -> bool:
    """A parked task's code is under a ref, but its research and plan are only in the checkout."""
    if not git_folder(state.root).is_dir():  # Its repository has been deleted or moved.
        return bool(state.get(CHECKPOINT))
    plans = state.get_all(TASK_PROGRESS) and _has_uncommitted_artifacts(state.root)
    return bool(state.get(CHECKPOINT) or existing_workers(state.root) or plans or _has_tasks_of_its_own(state))


def _has_tasks_of_its_own(state: State) -> bool:
    """Whether agents have added tasks that are still open, and that neither the branch nor the user's copy has."""
    if not (path := state.get(CHECKPOINT_BACKLOG)):
        return False
    backlog, users = open_format(Path(path)), state.get(USERS_BACKLOG) or {}
    copies = backlog.load(), files_at(Git(state.root), "HEAD", backlog), {state.root / n: users[n] for n in users}
    own, *elsewhere = ({task.key for task in tasks_in(backlog, files) or () if task.mark == "open"} for files in copies)
    return bool(own.difference(*elsewhere))


def _has_uncommitted_artifacts(root: Path) -> bool:
    untracked = Git(root).run("ls-files", "--others", "--exclude-standard", "--", "*artifacts/*.md")
    return bool(untracked[1])
