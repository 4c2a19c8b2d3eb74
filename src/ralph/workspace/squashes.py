"""Telling that one branch has all of another's work, although a squash or a rebase has given it new commits."""

from collections.abc import Callable

from ralph.changes import Changes, without
from ralph.workspace.git import Git
from ralph.workspace.line_merge import settle_nothing
from ralph.workspace.merging import merge
from ralph.workspace.snapshots import Snapshots

_MOST_COMMITS = 100


def has_all_of(git: Git, commit: str, tip: str, left_out: Callable[[Changes], set[str]]) -> bool:
    """Whether `commit`, or one before it, gains nothing from `tip`. `left_out` names the files that do not count."""
    if not (fork := git.merge_base(commit, tip)) or fork == tip:
        return fork == tip
    snapshots = Snapshots(git)
    ignored = left_out(changes := snapshots.compare(fork, tip))
    if not (work := without(changes, ignored)):
        return False
    # A squash changes every one of those files, and the first is enough to find it.
    touching = git("rev-list", f"-{_MOST_COMMITS}", f"{fork}..{commit}", "--", f":(literal){min(work)}").split()
    candidates = [commit, *touching] if touching else []
    merges = (merge(git, work, snapshots.compare(fork, one), settle_nothing) for one in candidates)
    return any(not (merged.changes or merged.conflicts) for merged in merges)
