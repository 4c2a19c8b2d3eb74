"""Flagging the branches, tags and stash entries that an agent has left in the user's repository.

They stay, since Ralph cannot be sure that they are not the user's. They are known by their files' times, so that this
also works after a crash. A branch that the agent has deleted or moved is saved.
"""

import contextlib
import math
import shlex
from collections.abc import Iterable, Iterator

from ralph.log import Log
from ralph.store.keys import OTHER_BRANCHES
from ralph.util.files import changed_between, changed_since
from ralph.util.text import listed
from ralph.workspace.agents_secrets import flag_secrets_in_commits
from ralph.workspace.git import Git, short_name
from ralph.workspace.head import makes_a_commit
from ralph.workspace.stash import untracked_in_stash_entry
from ralph.workspace.task_tree import TaskTree

_KEPT = "refs/worktree/ralph-kept"
_NAME_AND_COMMIT = "--format=%(refname) %(if)%(*objectname)%(then)%(*objectname)%(else)%(objectname)%(end)"


@contextlib.contextmanager
def users_commits_kept(tree: TaskTree, stashes: Iterable[str]) -> Iterator[None]:
    """Has one ref reach the user's stash entries and other branches, so that an agent's `git gc` cannot prune them.

    After a kill, the ref stays until the end of the next call.
    """
    git, branches = tree.git, tree.head.other_branches()
    tips = {*stashes, *branches.values()} if tree.in_git and not git.is_ralphs_checkout else set()
    if tips := tips - git.missing_objects(tips) if tips else tips:
        git("update-ref", _KEPT, tree.snapshots.commit_that_reaches(tips))
        tree.store.set(OTHER_BRANCHES, branches)
    try:
        yield
    finally:
        if tips or (tree.in_git and (git.directory / _KEPT).exists()):
            git.succeeds("update-ref", "-d", _KEPT)
            tree.store.remove(OTHER_BRANCHES)


def flag_agents_refs(tree: TaskTree, log: Log, last_alive: float = math.inf) -> None:
    """Looks at what was written during the call that has just ended, and before `last_alive`."""
    git, began = tree.git, tree.files.ignored_writes.call_began
    if not (tree.makes_commits and began) or git.is_ralphs_checkout:
        return

    def written_in_call(ref: str) -> bool:
        return changed_between(git.common_directory / ref, began - 1e-6, last_alive)

    if written_in_call("refs/stash"):
        _flag_stash_entries(tree, began, log)
    if any(changed_since(git.common_directory / folder, began) for folder in (".", "refs/heads")):  # Git locks there.
        _save_moved_branches(tree, log, last_alive)
    if tree.head.has_moved() or last_alive < math.inf:
        rows = map(str.split, git("for-each-ref", _NAME_AND_COMMIT, "refs/heads", "refs/tags").splitlines())
        _flag_refs(tree, {ref: tip for ref, tip in rows if written_in_call(ref)}, log)


def _save_moved_branches(tree: TaskTree, log: Log, last_alive: float) -> None:
    """Saves where each was that has been deleted or reset, or has been given commits of the run's branch."""
    git = tree.git
    for branch, tip in tree.head.moved_since(tree.store.get(OTHER_BRANCHES) or {}).items():
        is_users_move = changed_since(git.common_directory / branch, last_alive)
        if not (is_users_move or git.missing_objects([tip])) and not _has_only_new_commits_of_its_own(git, branch, tip):
            name = short_name(branch)
            restore = shlex.join(["git", "branch", "-f", name, git.save_ref(tip, f"branch {name}")])
            log.needs_user(f"The branch {name} was deleted or moved during the run. If that was not you: {restore}")


def _has_only_new_commits_of_its_own(git: Git, branch: str, former_tip: str) -> bool:
    """That is so for a branch on which the user works in another work tree."""
    is_ahead = git.is_ancestor(former_tip, branch)
    return is_ahead and git.merge_base(former_tip, "HEAD") == git.merge_base(branch, "HEAD")


def _flag_refs(tree: TaskTree, tips: dict[str, str], log: Log) -> None:
    git, (own_branch, base, _) = tree.git, tree.checkpoint.position
    others = {ref: tip for ref, tip in tips.items() if ref != own_branch}
    made_here = {commit for commit, action in tree.head.reflog() if makes_a_commit(action)} if others else set()
    for ref, tip in others.items():
        if tip not in made_here or git.is_ancestor(tip, base):
            continue
        kind, name = "tag" if ref.startswith("refs/tags/") else "branch", ref.split("/", 2)[2]
        flag_secrets_in_commits(tree, tip, tree.files.private_in(base, tip), f"The agent's {kind} {name}", log)
        if kind == "branch" and not git.is_ancestor(tip, "HEAD"):
            log.needs_user(f"The agent left commits on a branch {name}, which do not land.")


def _flag_stash_entries(tree: TaskTree, began: float, log: Log) -> None:
    for commit, made_at in map(str.split, tree.git("stash", "list", "--format=%H %ct").splitlines()):
        if int(made_at) >= int(began):
            untracked = untracked_in_stash_entry(tree.git, commit)
            if held := [path for path in untracked if path in tree.files.private]:
                entry = f"The stash entry {commit[:7]}, made during the agent's call,"
                log.needs_user(f"{entry} has a copy of {listed(held)}.")
