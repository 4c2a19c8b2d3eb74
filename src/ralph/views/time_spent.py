"""Where a run's time went: to agents, checks, the queue, waits, or anything else.

The queue includes commits and their hooks. Waits are limits, outages, pauses and retry delays, and the rest includes
set-up. Workers that are busy at one moment share it equally.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple, get_args

from ralph import events
from ralph.events import Event
from ralph.store.stored_run import StoredRun
from ralph.util.text import duration

Use = Literal["agents", "checks", "queue", "waits", "other"]

# What a round is doing from each of these events until its next. The queue includes the commit and its hooks.
_AFTER: dict[type[Event], Use | None] = {
    events.RoundStarted: "other",
    events.CallStarted: "agents",
    events.CallEnded: "other",
    events.CheckStarted: "checks",
    events.CheckEnded: "queue",
    events.CleanCheckEnded: "queue",
    events.LandingQueued: "queue",
    events.AttemptFailed: "waits",
    events.Waiting: "waits",
    events.BranchHeld: "waits",
    events.Paused: "waits",
    events.Resumed: "other",
    events.RoundEnded: None,
}


class Stretch(NamedTuple):
    """A time in which one round did one thing."""

    round: int | None
    use: Use
    started: float
    ended: float


def stretches_of(run: StoredRun, until: float) -> Iterator[Stretch]:
    """Those that are still open last until `until`."""
    current: dict[tuple[int | None, str | None], tuple[Use, float]] = {}  # A classification has only a task.
    for event in run.events(*_AFTER):
        # A check in a clean checkout has no event for its start.
        began = event.at - event.seconds if isinstance(event, events.CleanCheckEnded) else event.at
        if before := current.pop(place := (event.round, event.task), None):
            began = max(began, before[1])
            yield Stretch(event.round, *before, began)
        if began < event.at:
            yield Stretch(event.round, "checks", began, event.at)
        if (use := _AFTER[type(event)]) and (event.round or use not in ("queue", "other")):
            current[place] = use, event.at
    yield from (Stretch(number, *begun, until) for (number, _), begun in current.items())


def time_spent(run: StoredRun, until: float) -> dict[Use, float]:
    """Seconds, which add up to the run's own. Each moment is shared equally among the rounds that were open in it."""
    edges = [edge for one in stretches_of(run, until) for edge in ((one.started, 1, one.use), (one.ended, -1, one.use))]
    seconds, under_way, last = dict.fromkeys(get_args(Use), 0.0), Counter[Use](), run.started
    for moment, change, use in [*sorted(edges), (until, 0, "other")]:
        now, shares = min(max(moment, last), until), +under_way or Counter[Use](other=1)
        for one, share in shares.items():
            seconds[one] += (now - last) * share / shares.total()
        under_way[use] += change
        last = now
    return seconds


def in_words(seconds: dict[Use, float]) -> str:
    whole = sum(seconds.values()) or 1
    return ", ".join(f"{use} {duration(part)} ({part / whole:.0%})" for use, part in seconds.items())
