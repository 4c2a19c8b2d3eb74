"""What a run's branch has done of the user's backlog, as seen from their folder."""

import contextlib
import shutil
from collections.abc import Iterable
from pathlib import Path

from ralph.backlog.base import Listing
from ralph.backlog.checkout_backlog import CheckoutBacklog
from ralph.backlog.find import NoBacklog
from ralph.backlog.format import BacklogFormat, read_listing
from ralph.backlog.registry import open_format
from ralph.errors import GitError, Refusal
from ralph.events import RoundStarted
from ralph.launch.locate import branch_for
from ralph.launch.request_defaults import backlog_for
from ralph.options import Request
from ralph.store.database import Database
from ralph.store.keys import CHECKPOINT, CHECKPOINT_BACKLOG, SAVED_TASK
from ralph.store.projects import checkout_path
from ralph.store.runs import project_runs
from ralph.store.tree_store import TreeStore
from ralph.task import Task
from ralph.util.paths import CHECKOUT_GIT_FOLDERS, checkouts_home, is_repository, shared_git_folder, work_tree_of
from ralph.util.text import listed
from ralph.workspace.branch import Branch
from ralph.workspace.git import Git


def listing_with_branch(database: Database, backlog: BacklogFormat, name: str | None) -> tuple[Listing, str | None]:
    """The user's backlog, with what its branch has done and added, and that branch if it is not the current one."""
    listing, git = read_listing(backlog), Git(work_tree_of(backlog.path.parent))
    if not is_repository(git.root) or not shutil.which("git") or git.root.is_relative_to(checkouts_home()):
        return listing, None
    try:
        branch = Branch(git, name or _last_branch_of(database, backlog, git.root, listing) or branch_for(backlog))
    except (Refusal, GitError) as error:
        if name:
            raise Refusal(str(error)) from error
        return listing, None  # A run says what is wrong with the name.
    if name and not branch.exists:
        raise Refusal(f"There is no branch {name}.")
    if not branch.exists or git.branch() == branch.ref:
        return listing, None
    store = TreeStore(database, checkout_path(git.root, branch.name))
    return CheckoutBacklog(backlog, git, branch, store, store.root).list(), branch.name


def backlog_of_last_checkout(database: Database, tree: Path) -> BacklogFormat | None:
    """The last `--worktree` run's own copy, for when the user has switched to a commit without theirs."""
    branches = (run.worktree_branch for run in project_runs(database, tree, 20) if run.worktree_branch)
    paths = (TreeStore(database, checkout_path(tree, branch)).get(CHECKPOINT_BACKLOG) for branch in branches)
    return next((open_format(Path(path)) for path in paths if path and Path(path).exists()), None)


def refuse_to_repeat_a_branch(request: Request, folder: Path, database: Database) -> None:
    """Refuses a run in the user's folder that would pay again for what a `--worktree` run has done."""
    has_had_checkouts = (shared_git_folder(folder) / CHECKOUT_GIT_FOLDERS).is_dir()
    if request.kind != "run" or request.resuming or not has_had_checkouts:
        return
    with contextlib.suppress(NoBacklog):
        user_listing = read_listing(backlog := backlog_for(request))
        chosen = request.options.branch  # The run switches to that, so it finds what has landed there.
        joined, branch = (user_listing, chosen) if chosen else listing_with_branch(database, backlog, None)
        done = {task.key for task in joined.tasks if task.mark == "done"}
        to_do = [task for task in user_listing.tasks if task.mark == "open"]
        if (repeated := [task.id for task in to_do if task.key in done]) and branch != user_listing.branch:
            raise Refusal(
                f"The branch {branch} has already done {listed(repeated)}. Add --worktree to carry on there, or take "
                "its work with `ralph merge`. --no-worktree does those tasks again here."
            )
        if branch and (begun := _with_work_kept(to_do, TreeStore(database, checkout_path(folder, branch)))):
            raise Refusal(
                f"A --worktree run on {branch} has work on {listed(begun)} that has not landed. "
                "Add --worktree to carry on with it. --no-worktree starts afresh here."
            )


def _with_work_kept(tasks: Iterable[Task], store: TreeStore) -> list[str]:
    """The ids of the tasks whose next attempt in that tree would go on from earlier work."""
    in_tree, saved = store.get(CHECKPOINT), store.get_all(SAVED_TASK)
    return [
        task.id
        for task in tasks
        if (in_tree and in_tree.key == task.key) or ((work := saved.get(SAVED_TASK.of(task.key))) and work.reapply)
    ]


def _last_branch_of(database: Database, backlog: BacklogFormat, root: Path, listing: Listing) -> str | None:
    """The branch that the last `--worktree` run on these tasks was given."""
    keys = {task.key for task in listing.tasks}
    for run in (run for run in project_runs(database, root, 20) if run.worktree_branch):
        if run.label.endswith(backlog.path.name) and any(started.key in keys for started in run.events(RoundStarted)):
            return run.worktree_branch
    return None
