"""A run as its rounds, and each round as its attempts and waits. Several rounds may be open at once."""

import msgspec
from msgspec import Struct, field

from ralph import events
from ralph.events import EVENT_TYPES, Event
from ralph.store.stored_run import StoredRun
from ralph.usage import UsageTotal

_EVENTS_USED = (
    events.RoundStarted,
    events.RoundEnded,
    events.CallEnded,
    events.CheckEnded,
    events.Reported,
    events.AttemptFailed,
    events.Waiting,
    events.Resumed,
)


class Span(Struct):
    """An attempt, or a wait within one."""

    started: float
    ended: float
    cause: str = ""  # How the attempt failed, or what was waited out.


class Round(Struct):
    number: int
    task: str | None
    title: str
    phase: str
    started: float
    ended: float  # Of an open round, how far it has got.
    outcome: str | None = None  # None while it is open.
    commit: str | None = None
    summary: str = ""
    usage: UsageTotal = field(default_factory=UsageTotal)
    checks: dict[str, bool] = field(default_factory=dict)  # Whether each passed, the last time that it ran.
    attempts: list[Span] = field(default_factory=list)
    waits: list[Span] = field(default_factory=list)
    waiting: bool = False

    @property
    def seconds(self) -> float:
        return self.ended - self.started

    def extend_to(self, moment: float) -> None:
        self.ended = moment
        if not self.attempts[-1].cause:
            self.attempts[-1].ended = moment
        if self.waiting:
            self.waits[-1].ended = moment

    def apply(self, event: Event) -> None:
        self.extend_to(event.at)
        self.waiting = isinstance(event, events.Waiting)
        match event:
            case events.Waiting(reason):
                self.waits.append(Span(event.at, event.at, reason))
            case events.CallEnded(usage=usage):
                self.usage += usage
            case events.CheckEnded(command, passed):
                self.checks[command] = passed
            case events.Reported(report):
                self.summary = report.summary
            case events.AttemptFailed(failure, retrying=retrying):
                self.attempts[-1].cause = failure
                self.attempts += [Span(event.at, event.at)] if retrying else []
            case events.RoundEnded(outcome, commit):
                self.outcome, self.commit = outcome, commit


def rounds_of(run: StoredRun, until: float) -> list[Round]:
    """The run's rounds, in order. Open ones are taken to last until `until`."""
    rounds: dict[int | None, Round] = {}
    for event in run.events(*_EVENTS_USED):
        if isinstance(event, events.RoundStarted) and event.round:
            rounds[event.round] = Round(event.round, event.task, event.title, event.phase, event.at, event.at)
            rounds[event.round].attempts.append(Span(event.at, event.at))
        elif event.round in rounds:
            rounds[event.round].apply(event)
    for unfinished in (found for found in rounds.values() if not found.outcome):
        unfinished.extend_to(until)
    return list(rounds.values())


def last_event_time(run: StoredRun) -> float:
    """When it ended, or else the time of its newest event. The user's later decisions are left out."""
    own = "type NOT IN ('task_answered', 'task_rejected', 'pull_request_submitted')"
    newest = f"SELECT json_extract(data, '$.at') FROM events WHERE run = ? AND {own} ORDER BY id DESC LIMIT 1"
    return run.ended or next((at for (at,) in run.database.query(newest, run.id)), run.started)


def events_of_round(run: StoredRun, number: int | None) -> list[Event]:
    """The events of one round or, with None, those outside any round."""
    rows = run.database.query("SELECT type, data FROM events WHERE run = ? AND round IS ? ORDER BY id", run.id, number)
    return [msgspec.json.decode(data, type=EVENT_TYPES[tag]) for tag, data in rows]
