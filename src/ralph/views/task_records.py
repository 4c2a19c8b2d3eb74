"""Each task of a run: where it stands and why, what it changed, and what it cost."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct, field

from ralph import events
from ralph.events import Event, FileChange
from ralph.store.stored_run import StoredRun
from ralph.usage import UsageTotal
from ralph.util.text import count, listed
from ralph.views.held_up import HeldUp
from ralph.views.progress import RunProgress

State = Literal["running", "parked", "ready", "waiting", "done", "skipped"]


class Size(NamedTuple):
    files: int
    added: int
    removed: int

    @classmethod
    def of(cls, changes: tuple[FileChange, ...]) -> "Size":
        return cls(len(changes), sum(file.added or 0 for file in changes), sum(file.removed or 0 for file in changes))

    def __str__(self) -> str:
        return f"{count(self.files, 'file')}, +{self.added:,} -{self.removed:,}"


class TaskRecord(Struct):
    key: str
    id: str = ""
    title: str = ""
    state: State = "ready"
    why_open: str = ""  # A sentence, for a task that is neither done nor skipped.
    waits_for: list[str] = field(default_factory=list)
    done: events.TaskDone | None = None  # None unless this run finished it, and the user has not rejected that.
    parked: events.TaskParked | None = None
    rejected: events.TaskRejected | None = None
    review: events.Reviewed | None = None  # Of its last attempt.
    last_step: str = ""  # A sentence, if something other than work on it happened last.
    size: Size | None = None
    rounds: list[int] = field(default_factory=list)
    usage: UsageTotal = field(default_factory=UsageTotal)  # Of all its calls, also outside its rounds.

    @property
    def is_open(self) -> bool:
        return self.state not in ("done", "skipped")

    @property
    def standing(self) -> str:
        """Its state in a few words, with the reason if it is open."""
        return f"open: {self.why_open[0].lower()}{self.why_open[1:-1]}" if self.why_open else self.state

    @property
    def proof(self) -> str:
        """What shows that the finished work is right, in a word or two."""
        if not self.done:
            return ""
        return ", ".join(filter(None, ["verified" if self.done.verified else "unverified", self.done.proof]))

    @property
    def verdict(self) -> str:
        """What its reviewer said, in a word or two."""
        if not self.review:
            return ""
        remarks = f", {count(len(self.review.remarks), 'remark')}" if self.review.remarks else ""
        return f"approved{remarks}" if self.review.approved else "sent back"

    def apply(self, event: Event) -> None:
        match event:
            case events.RoundStarted(title):
                self.id, self.title = event.task or "", title
                self.rounds.append(event.round or 0)
                self.last_step = ""
            case events.TaskAnswered():
                self.last_step = "You have answered it."
            case events.ArtifactSaved(name, finished=True):
                self.last_step = f"Its {name} is written."
            case events.CallEnded(usage=usage):
                self.usage += usage
            case events.Reviewed():
                self.review = event
            case events.TaskDone():
                self.done, self.state = event, "done"
            case events.TaskRejected():
                self.done, self.review, self.rejected = None, None, event


def task_records(run: StoredRun) -> list[TaskRecord]:
    """The run's tasks in the backlog's order, then any that it worked on and that have left the backlog."""
    progress, records = RunProgress(), dict[str, TaskRecord]()
    for _, event in run.numbered_events(*progress.event_kinds(), events.Reviewed, events.ArtifactSaved):
        progress.apply(event)
        if event.task:
            records.setdefault(key := progress.key_of(event), TaskRecord(key)).apply(event)
        for key in event.others if isinstance(event, events.RoundStarted) else ():
            records.setdefault(key, TaskRecord(key)).rounds.append(event.round or 0)
        if isinstance(event, events.Reviewed):  # It is of all the tasks that share the round.
            for record in (record for record in records.values() if record.rounds[-1:] == [event.round]):
                record.apply(event)
    finished = {
        row.id
        for key, row in progress.tasks.items()
        if key in progress.done or (row.state == "skipped" and not row.held)
    }
    listed_now = [records.pop(key, TaskRecord(key)) for key in progress.tasks]
    for record, row in zip(listed_now, progress.tasks.values(), strict=True):
        record.id, record.title, record.parked = row.id, row.title, progress.parked.get(record.key)
        record.waits_for = [needed for needed in row.depends_on if needed not in finished]
        record.state, record.why_open = _standing(record, row, progress, live=run.status == "running")
    _renumber(run, listed_now)
    gone = [record for record in records.values() if record.rounds]
    for record in (record for record in gone if not record.done):
        record.state = "skipped"
    sizes = _sizes_by_round(run)
    for record in (*listed_now, *gone):
        record.size = next((sizes[number] for number in reversed(record.rounds) if number in sizes), None)
    return [*listed_now, *gone]


def events_of_task(run: StoredRun, key: str) -> Iterator[Event]:
    progress, shared_rounds = RunProgress(), set[int | None]()
    for _, event in run.numbered_events():
        progress.apply(event)
        if isinstance(event, events.RoundStarted) and key in event.others:
            shared_rounds.add(event.round)
        if event.task and (key in (progress.key_of(event), event.task) or event.round in shared_rounds):
            yield event


def last_changes(run: StoredRun, key: str) -> events.Changed | None:
    """The task's work as the run's last attempt at it left it."""
    rows = run.database.query(
        "SELECT data FROM events WHERE run = ?1 AND type = 'changed' AND round IN (SELECT round FROM events WHERE "
        "run = ?1 AND type = 'round_started' AND (?2 IN (json_extract(data, '$.key'), json_extract(data, '$.task')) "
        "OR ?2 IN (SELECT value FROM json_each(data, '$.others')))) "
        "ORDER BY id DESC LIMIT 1",
        *(run.id, key),
    )
    return msgspec.json.decode(rows[0][0], type=events.Changed) if rows else None


def _standing(record: TaskRecord, row: events.TaskRow, progress: RunProgress, *, live: bool) -> tuple[State, str]:
    if record.key in progress.done or row.state == "skipped":
        return "done" if record.key in progress.done else "skipped", ""
    if record.parked:
        return "parked", f"It is parked ({record.parked.why})."
    workers = (worker for key, worker in progress.active.items() if record.key in (key, *worker.others))
    if live and (worker := next(workers, None)):
        return "running", f"It is in round {worker.round}: {worker.doing}." if worker.round else "It is starting."
    if record.waits_for:
        return "waiting", f"It waits for {listed(record.waits_for)}."
    if record.rejected:
        return "ready", "You rejected its work."
    if live:
        return "ready", "It waits its turn."
    if record.last_step:
        return "ready", record.last_step
    return "ready", "The run ended in the middle of it." if record.rounds else "The run ended before its turn."


def _renumber(run: StoredRun, records: list[TaskRecord]) -> None:
    """Gives the tasks the ids by which commands find them today."""
    if run.status != "running" and any(record.id.isdecimal() for record in records):
        today = HeldUp(run.database, run.tree).ids_today(run)
        for record in records:
            record.id = today.get(record.key, record.id)


def _sizes_by_round(run: StoredRun) -> dict[int, Size]:
    """The size of the work as each round left it. The diffs themselves are too big to read for that."""
    rows = run.database.query(
        "SELECT round, json_extract(data, '$.counts') FROM events "
        "WHERE id IN (SELECT max(id) FROM events WHERE run = ? AND type = 'changed' GROUP BY round)",
        run.id,
    )
    return {number: Size.of(msgspec.json.decode(data, type=tuple[FileChange, ...])) for number, data in rows if data}
