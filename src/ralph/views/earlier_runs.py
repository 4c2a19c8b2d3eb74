"""The runs that a run has carried on from. Their work and its own are one result to the user."""

import itertools

from msgspec import structs

from ralph import events
from ralph.outcomes import FAILS_THE_ORIGINALS
from ralph.store.runs import project_events, runs_before
from ralph.store.stored_run import StoredRun
from ralph.views.task_records import TaskRecord, task_records

_RUNS_LOOKED_BACK = 100


def runs_carried_on_from(run: StoredRun) -> list[StoredRun]:
    """The runs of the same work that led up to this one with tasks left or reopened, oldest first.

    A run that found nothing to do is no new work, so it carries on from a complete one too.
    """
    recent = itertools.islice(runs_before(run), _RUNS_LOOKED_BACK)
    rejections = [event for _, event in project_events(run.database, run.tree, events.TaskRejected)]
    runs, only_idle_since = [run], _had_nothing_to_do(run)
    for old in (old for old in recent if old.kind == run.kind and old.series_key == run.series_key):
        was_reopened = any(old.started < event.at < runs[0].started for event in rejections)
        if old.branch != run.branch or (old.status == "complete" and not (was_reopened or only_idle_since)):
            break
        runs.insert(0, old)
        only_idle_since = only_idle_since and _had_nothing_to_do(old)
    return runs[:-1]


def _had_nothing_to_do(run: StoredRun) -> bool:
    listed = run.last(events.TasksListed)
    has_open_tasks = listed is None or any(row.state in ("ready", "waiting") for row in listed.tasks)
    return not (has_open_tasks or run.has(events.RoundStarted))


def earlier_work_fails_the_originals(run: StoredRun) -> bool:
    """Whether this run has finished no task, and the last one that did left work which fails the original tests."""
    if run.has(events.TaskDone):
        return False
    for old in reversed(runs_carried_on_from(run)):
        if finished := list(old.events(events.TaskDone)):
            return any(done.why_unverified == FAILS_THE_ORIGINALS for done in finished)
    return False


def done_in_earlier_runs(run: StoredRun) -> list[TaskRecord]:
    """The tasks that those runs finished, and that this one found done."""
    earlier = [old for old in runs_carried_on_from(run) if old.has(events.TaskDone)]
    finished = {record.key: record for old in earlier for record in task_records(old) if record.done}
    found_done = [now for now in task_records(run) if now.state == "done" and not now.done] if finished else []
    return [structs.replace(finished[now.key], id=now.id) for now in found_done if now.key in finished]
