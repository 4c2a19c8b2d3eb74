"""Keeping the stash's entries safe from agents."""

from ralph.log import Log
from ralph.util.text import listed
from ralph.workspace.git import Git, nul_split
from ralph.workspace.private_files import PrivateFiles


def stash_entries(git: Git) -> list[str]:
    """The commits in the stash. Git is asked only if there may be any, since this runs around every call."""
    if not any((git.common_directory / name).exists() for name in ("logs/refs/stash", "reftable")):
        return []
    return git("stash", "list", "--format=%H").split()


def flag_stashed_private_files(git: Git, earlier: list[str], private: PrivateFiles, log: Log) -> None:
    """Points to the private files that `git stash -u` or `-a` has put into a new entry's third parent."""
    for commit in set(stash_entries(git)).difference(earlier):
        untracked = nul_split(git("ls-tree", "-rz", "--name-only", f"{commit}^3", ok=(0, 128)))
        if held := [path for path in untracked if path in private]:
            log.needs_user(f"The stash entry {commit[:7]}, made during the agent's call, has a copy of {listed(held)}.")


def save_dropped_stashes(git: Git, earlier: list[str], log: Log) -> None:
    """Keeps each stash entry that is gone, as when an agent runs `git stash pop` with nothing of its own stashed."""
    for commit in set(earlier).difference(stash_entries(git) if earlier else ()):
        log.needs_user(
            "One of your stash entries was popped or dropped during the agent's call, so its changes may be in the "
            f"task's work. To have it back: git stash store {git.save_ref(commit, 'stash')}"
        )
