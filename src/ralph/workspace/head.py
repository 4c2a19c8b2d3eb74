"""Undoing what an agent did to the branch, while keeping what it did to the files."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from ralph.changes import Changes, before
from ralph.log import Log
from ralph.workspace.checkpoint import TaskCheckpoint
from ralph.workspace.git import Git
from ralph.workspace.snapshots import Snapshots

if TYPE_CHECKING:
    from ralph.workspace.task_tree import TaskTree


def put_head_back(git: Git, claim: TaskCheckpoint, keep: Callable[[str], str], log: Log) -> str:
    """Returns the branch and the index to the claim's head, or to the newest commit pushed since."""
    for operation in git.operations_in_progress():
        git.succeeds(operation, "--quit")
    tips = {git.resolve("HEAD")}
    if claim.branch and git.branch() != claim.branch:
        log.warn(f"The agent left the branch; its files are back on {claim.branch.removeprefix('refs/heads/')}.")
        tips.add(git.resolve(claim.branch))
        git("symbolic-ref", "HEAD", claim.branch)
    elif not claim.branch and git.branch():  # A worktree has no branch, and must not move one.
        git("update-ref", "--no-deref", "HEAD", git.resolve("HEAD") or claim.head)
    head = _newest_pushed(git, claim)
    if head != claim.head:
        log.flag(f"Commits made for {claim.label} were pushed before Ralph verified them, so they stay as they are.")
    for tip in tips - {head}:
        if tip:
            log.info(f"The agent's own commits are folded into the task's work, and saved as {keep(tip)}.")
    if head != git.empty_tree:
        git("reset", "--quiet", "--mixed", head, "--")
    else:
        git("update-ref", "-d", "HEAD")
        git("read-tree", "--empty")
    return head


def commits_left_behind(git: Git, snapshots: Snapshots, head: str) -> Changes:
    """The changes that `head` has, and the commit that is checked out now does not build on."""
    tip = git.resolve("HEAD")
    if head in (tip, git.empty_tree):
        return {}
    fork = git("merge-base", head, tip, ok=(0, 1)) if tip else ""
    return snapshots.compare(fork or git.empty_tree, head)


def undo_checkout(repository: "TaskTree", written: Changes, undone: list[str], log: Log) -> str | None:
    """The agent went to a commit that lacks earlier work. Taking its files would delete that work."""
    only_bookkeeping = all(repository.is_bookkeeping(repository.root / path) for path in undone)
    ref = repository.save_work()
    back = {path: written[path] for path in undone}
    repository.snapshots.write(
        before(back if only_bookkeeping else back | repository.countable(written, repository.seen))
    )
    repository.look()
    repository.users_files.rescue(log)
    offence = f"The attempt moved to a commit without the earlier tasks' work. That is undone, and saved as {ref}."
    return None if only_bookkeeping else offence


def _newest_pushed(git: Git, claim: TaskCheckpoint) -> str:
    tip = git.resolve("HEAD")
    unborn = claim.head == git.empty_tree
    if not tip or tip == claim.head or not (unborn or git.is_ancestor(claim.head, tip)):
        return claim.head
    since = ("rev-list", "--first-parent", tip, *([] if unborn else [f"^{claim.head}"]))
    unpushed = set(git(*since, "--not", "--remotes").split())
    return next((commit for commit in git(*since).split() if commit not in unpushed), claim.head)
