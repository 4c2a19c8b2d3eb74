"""Reading git's stash."""

from ralph.workspace.git import Git, nul_split


def stash_entries(git: Git) -> list[str]:
    """The commits in the stash."""
    return _list_stash(git, "%H")


def was_stashed_between(git: Git, start: float, end: float) -> bool:
    """Whether the stash has an entry from that time, to the second."""
    return any(int(start) <= int(made) <= end for made in _list_stash(git, "%ct"))


def untracked_in_stash_entry(git: Git, commit: str) -> list[str]:
    """`git stash -u` and `-a` put untracked files into the entry's third parent."""
    return nul_split(git("ls-tree", "-rz", "--name-only", f"{commit}^3", ok=(0, 128)))


def untracked_stashed_since(git: Git, moment: float) -> set[str]:
    """An entry's own time has whole seconds only, so the time of its object decides within that second."""
    entries = zip(stash_entries(git), _list_stash(git, "%ct"), strict=False)
    newer = (commit for commit, made in entries if int(made) + 1 > moment and git.was_stored_since(commit, moment))
    return {path for commit in newer for path in untracked_in_stash_entry(git, commit)}


def _list_stash(git: Git, field: str) -> list[str]:
    """Git is asked only if there may be any entries, since this runs around every call."""
    if not any((git.common_directory / name).exists() for name in ("logs/refs/stash", "reftable")):
        return []
    return git("stash", "list", f"--format={field}").split()
