"""What has become of a run's work since the run ended."""

from pathlib import Path
from typing import NamedTuple

from ralph import events
from ralph.store.runs import runs_after
from ralph.store.stored_run import StoredRun
from ralph.util.paths import is_repository


class Aftermath(NamedTuple):
    text: str  # A sentence, or two.
    later_run: StoredRun | None = None


def aftermath_of(run: StoredRun) -> Aftermath | None:
    """None if the run is live, or if nothing has changed."""
    if run.status == "running":
        return None
    if later := _runs_that_carried_on(run):
        finished = next((one for one in later if one.status == "complete"), None)
        last = finished or later[-1]
        did = "has finished this work" if finished else "is carrying on" if last.status == "running" else "carried on"
        return Aftermath(f"Run {last.id} {did}{'' if finished else ' from here'}.", last)
    return Aftermath(f"{run.worktree_branch} has been merged.") if _is_merged(run) else None


def _runs_that_carried_on(run: StoredRun) -> list[StoredRun]:
    """The later runs that took up what this one left. The ticket of a `ralph do` is also part of its queue."""
    if run.status == "complete" and not run.last(events.TaskRejected):
        return []
    ticket = started.key if run.kind == "do" and (started := run.last(events.RoundStarted)) else None
    return [
        later
        for later in runs_after(run)
        if (later.series_key == run.series_key and later.branch == run.branch)
        or (ticket and any(started.key == ticket for started in later.events(events.RoundStarted)))
    ]


def _is_merged(run: StoredRun) -> bool:
    if not (run.worktree_branch and is_repository(root := Path(run.tree))):
        return False
    from ralph.workspace.git import Git  # Slow to import, and only a run with a branch of its own needs it.

    git, commits = Git(root), [ended.commit for ended in run.events(events.RoundEnded) if ended.commit]
    tip = git.resolve(f"refs/heads/{run.worktree_branch}") or (commits[-1] if commits else None)
    return bool(
        commits and tip and git.branch() != f"refs/heads/{run.worktree_branch}" and git.is_ancestor(tip, "HEAD")
    )
