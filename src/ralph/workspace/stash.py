"""Keeping the stash's entries safe from agents."""

from ralph.log import Log
from ralph.workspace.git import Git


def stash_entries(git: Git) -> list[str]:
    """The commits in the stash."""
    return _list_stash(git, "%H")


def was_stashed_between(git: Git, start: float, end: float) -> bool:
    """Whether the stash has an entry from that time, to the second."""
    return any(int(start) <= int(made) <= end for made in _list_stash(git, "%ct"))


def save_dropped_stashes(git: Git, earlier: list[str], log: Log) -> None:
    """Keeps each stash entry that is gone, as when an agent runs `git stash pop` with nothing of its own stashed."""
    for commit in set(earlier).difference(stash_entries(git) if earlier else ()):
        log.needs_user(
            "One of your stash entries was popped or dropped during the agent's call, so its changes may be in the "
            f"task's work. To have it back: git stash store {git.save_ref(commit, 'stash')}"
        )


def _list_stash(git: Git, field: str) -> list[str]:
    """Git is asked only if there may be any entries, since this runs around every call."""
    if not any((git.common_directory / name).exists() for name in ("logs/refs/stash", "reftable")):
        return []
    return git("stash", "list", f"--format={field}").split()
