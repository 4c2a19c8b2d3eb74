"""The runs that a run has carried on from. Their work and its own are one result to the user."""

import itertools

from msgspec import structs

from ralph import events
from ralph.store.runs import StoredRun, project_events, runs_before
from ralph.views.task_records import TaskRecord, task_records

_RUNS_LOOKED_BACK = 100


def runs_carried_on_from(run: StoredRun) -> list[StoredRun]:
    """The runs of the same work that led up to this one with tasks left or reopened, oldest first."""
    recent = itertools.islice(runs_before(run), _RUNS_LOOKED_BACK)
    rejections = [event for _, event in project_events(run.database, run.tree, events.TaskRejected)]
    runs = [run]
    for old in (old for old in recent if old.kind == run.kind and old.series_key == run.series_key):
        was_reopened = any(old.started < event.at < runs[0].started for event in rejections)
        if old.branch != run.branch or (old.status == "complete" and not was_reopened):
            break
        runs.insert(0, old)
    return runs[:-1]


def done_in_earlier_runs(run: StoredRun) -> list[TaskRecord]:
    """The tasks that those runs finished, and that this one found done."""
    earlier = [old for old in runs_carried_on_from(run) if old.has(events.TaskDone)]
    finished = {record.key: record for old in earlier for record in task_records(old) if record.done}
    found_done = [now for now in task_records(run) if now.state == "done" and not now.done] if finished else []
    return [structs.replace(finished[now.key], id=now.id) for now in found_done if now.key in finished]
