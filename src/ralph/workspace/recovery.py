"""Squaring a claim that a crashed run left open with what git and the files say happened."""

from ralph.changes import Changes, after, between
from ralph.log import Log
from ralph.util.files import changed_since
from ralph.workspace.checkpoint import TaskCheckpoint
from ralph.workspace.task_tree import TaskTree


def recover_claim(repository: TaskTree, quiet_since: float, log: Log) -> None:
    """Leaves the claim as a clean stop would have: closed if its commit was made, else left."""
    claim = repository.claim
    if not claim or claim.left is not None:
        return
    repository.position()
    moves = [time for time, _ in repository.git.stamp(claim.branch)[1:]]  # Even `git status` writes the index.
    untouched = max(moves) / 1e9 <= quiet_since
    if (commit := _landed_commit(repository, claim)) and not (untouched and claim.landing and claim.landing.hooked):
        if untouched:
            committed = repository.snapshots.compare(claim.head, commit)
            repository.snapshots.stage({p: entry for p, entry in after(claim.staged).items() if p not in committed})
        repository.release()
        log.info(f"The interrupted run had already committed {claim.label}, as {commit[:7]}.")
        return
    claim.landing = None
    if untouched:
        repository.restore_head(log)
        repository.snapshots.reseed()
    now = repository.snapshots.scan(claim.head)
    later = [path for path in between(claim.others, now) if changed_since(repository.root / path, quiet_since)]
    claim.left = _without(now, later) | {path: claim.others[path] for path in later if path in claim.others}
    if claim.frozen is not None:
        claim.frozen = _without(claim.frozen, later) | {path: now[path] for path in later if path in now}
        repository.reopen()
        repository.thaw(log)
        repository.leave()
    repository.store()


def _landed_commit(repository: TaskTree, claim: TaskCheckpoint) -> str | None:
    git = repository.git
    if not claim.landing or not (tip := git.resolve(claim.branch or "HEAD")):
        return None
    since = [] if claim.head == git.empty_tree else [f"^{claim.head}"]
    found = git("rev-list", "--fixed-strings", f"--grep={claim.landing.subject}", tip, *since, "--")
    return found.rpartition("\n")[2] or None


def _without(changes: Changes, paths: list[str]) -> Changes:
    return {path: changes[path] for path in changes.keys() - paths}
