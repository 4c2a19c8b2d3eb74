"""What a run leaves for a person to deal with, most pressing first."""

from collections.abc import Iterator
from dataclasses import dataclass

from ralph import events
from ralph.events import Result
from ralph.report import COMPLETE_PROMISE
from ralph.store.runs import StoredRun
from ralph.util.text import gist, listed


@dataclass(frozen=True)
class Concern:
    heading: str
    text: str
    saved_as: str | None = None  # The git ref that holds a parked task's work.


def headline(result: Result) -> str:
    return result.message.removeprefix(COMPLETE_PROMISE).strip().partition("\n")[0]


def concerns_of(run: StoredRun, result: Result | None) -> list[Concern]:
    found = [*_ending(run, result), *_parked(run), *_flags(run), *_unproven(run, result), *_unread_notes(run, result)]
    return list(dict.fromkeys(found))


def _ending(run: StoredRun, result: Result | None) -> Iterator[Concern]:
    if not result:
        if run.status == "interrupted":
            yield Concern("Interrupted", "Its process is gone, and its work is kept. `ralph resume` carries on.")
    elif result.status in ("limit", "cancelled"):
        yield Concern("Unfinished", f"{headline(result).rstrip('.')}. `ralph resume` carries on.")
    elif result.tasks is None and result.report and result.report.blocker:
        yield Concern("Blocked", result.report.blocker)
    elif result.status != "complete":
        failure = run.last(events.AttemptFailed) if result.tasks is None else None
        cause = f" The last failure: {gist(failure.details)}" if failure and not failure.retrying else ""
        if result.stopped_early or not run.last(events.TaskParked):  # Otherwise the parked tasks say it all.
            yield Concern(result.status.capitalize(), headline(result) + cause)


def _parked(run: StoredRun) -> Iterator[Concern]:
    for parked in run.events(events.TaskParked):
        yield Concern(f"{parked.task} is parked ({parked.why}): {parked.title}", parked.reason, parked.saved_as)


def _flags(run: StoredRun) -> Iterator[Concern]:
    return (Concern("Worth a look", notice.message) for notice in run.events(events.Notice) if notice.level == "flag")


def _unproven(run: StoredRun, result: Result | None) -> Iterator[Concern]:
    done = list(run.events(events.TaskDone))
    if unverified := [task.task or "" for task in done if not task.verified]:
        yield Concern("Unverified", f"A check was red, or there was none, for {listed(unverified, 50)}.")
    elif result and result.status == "complete" and not result.verified and run.kind != "prd":
        yield Concern("Unverified", "A check was red, or there was none. Completion rests on the agent's word.")
    if unchanged := [task.task or "" for task in done if not task.files]:
        yield Concern("Closed without a change", f"{listed(unchanged, 50)}.")


def _unread_notes(run: StoredRun, result: Result | None) -> Iterator[Concern]:
    """The notes that came after the last attempt began, so that no agent read them."""
    notes = list(run.events(events.NoteAdded)) if result else []
    if notes:
        calls = (call for call in run.events(events.CallStarted) if call.phase not in ("classify", "review"))
        last_read = max((call.at for call in calls), default=0)
        yield from (Concern("No round got your note", note.text) for note in notes if note.at > last_read)
