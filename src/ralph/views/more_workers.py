"""What more workers would have saved a run, worked out from its tasks' times and dependencies."""

import graphlib
import heapq
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from ralph import events
from ralph.options import MOST_WORKERS
from ralph.store.stored_run import StoredRun
from ralph.util.text import count, duration
from ralph.views.progress import RunProgress
from ralph.views.time_spent import Use, stretches_of, time_spent
from ralph.views.timeline import last_event_time

_WORTH_IT = 0.05  # Of the run's time.


class Saving(Struct):
    workers: int
    seconds: float  # At most: conflicts, limits and a busy machine would take some of it back.


class RunTime(Struct, rename="camel"):
    run_id: str
    workers: int
    seconds: dict[Use, float]
    savings: list[Saving]  # Each is worth more than the one before.
    advice: str


class _Work(NamedTuple):
    """What one task kept a worker busy for, and the tasks that had to be done first."""

    seconds: float
    needs: tuple[str, ...]


def run_time(run: StoredRun) -> RunTime:
    until, workers = last_event_time(run), run.request().options.parallel
    spent = time_spent(run, until)
    work, check_seconds = _work_of(run, until)
    whole, as_it_was = sum(spent.values()), _length(work, workers)
    last_check = check_seconds if workers == 1 else 0  # The merge queue would check combinations too.
    savings: list[Saving] = []
    for more in (workers * times for times in (2, 4, 8) if workers * times <= MOST_WORKERS):
        saved = min(as_it_was - _length(work, more, last_check), whole - spent["waits"] - spent["queue"])
        if saved > (savings[-1].seconds if savings else 0) + whole * _WORTH_IT:
            savings.append(Saving(more, round(saved, 1)))
    rounded = {use: round(seconds, 1) for use, seconds in spent.items()}
    return RunTime(run.id, workers, rounded, savings, _advice(savings, work, workers, spent))


def _advice(savings: Sequence[Saving], work: Mapping[str, _Work], workers: int, spent: dict[Use, float]) -> str:
    if savings:
        first, *others = savings
        further = "".join(f", and {saving.workers} at most {duration(saving.seconds)}" for saving in others)
        return f"With --parallel {first.workers} it would have saved at most {duration(first.seconds)}{further}."
    if len(work) <= workers:
        why = f"it worked on only {count(len(work), 'task')}"
    elif spent["queue"] + spent["waits"] > sum(spent.values()) / 2:
        why = "most of its time went to the queue and to waits"
    else:
        why = f"its longest chain of tasks that need each other took {duration(_length(work, len(work)))}"
    return f"More workers would have saved little, since {why}."


def _work_of(run: StoredRun, until: float) -> tuple[dict[str, _Work], float]:
    """The work by task key, in the order in which it began, and how long an attempt's checks took on average."""
    progress, started = RunProgress.of(run), {event.round: event for event in run.events(events.RoundStarted)}
    seconds, checking, attempts = defaultdict[str, float](float), 0.0, run.count(events.Reported) or 1
    leads = {key: event.key for event in started.values() for key in (event.key, *event.others)}
    for number, use, began, ended in stretches_of(run, until):
        if number in started and use not in ("queue", "waits"):
            seconds[started[number].key] += ended - began
            checking += (ended - began) * (use == "checks")

    def needs(key: str, seen: set[str]) -> set[str]:
        """The worked tasks that this one waits for, also through tasks that had no round, such as epics."""
        row = progress.tasks.get(key)
        direct = {progress.key_for(needed) for needed in (row.depends_on if row else ())} - seen
        seen |= direct
        return {one for other in direct for one in ({leads[other]} if other in leads else needs(other, seen))}

    return {key: _Work(total, tuple(needs(key, {key}))) for key, total in seconds.items()}, checking / attempts


def _length(work: Mapping[str, _Work], workers: int, landing_seconds: float = 0) -> float:
    """How long the work takes if each free worker starts the task that has been ready longest."""
    place = {key: number for number, key in enumerate(work)}
    # A dependency that the user added after both tasks had begun is left out, so that there is no cycle.
    needs = {key: [other for other in work[key].needs if place.get(other, len(work)) < place[key]] for key in work}
    (sorter := graphlib.TopologicalSorter(needs)).prepare()
    free_at, landed_at, ready = [0.0] * workers, dict[str, float](), list[tuple[float, int, str]]()
    while sorter.is_active():
        for key in sorter.get_ready():
            heapq.heappush(ready, (max((landed_at[other] for other in needs[key]), default=0.0), place[key], key))
        ready_at, _, key = heapq.heappop(ready)
        ended = max(free_at[0], ready_at) + work[key].seconds
        heapq.heapreplace(free_at, ended)
        landed_at[key] = ended + landing_seconds
        sorter.done(key)
    return max(landed_at.values(), default=0.0)
