"""What a run leaves for a person to deal with, most pressing first, for the result, the report and the dashboard."""

from collections.abc import Iterator
from dataclasses import dataclass

from ralph import events
from ralph.events import Attention, AttentionKind, Result
from ralph.report import COMPLETE_PROMISE
from ralph.store.runs import StoredRun
from ralph.util.text import gist, listed

_FLAG_HEADINGS: dict[AttentionKind, str] = {
    "tests": "Tests",
    "commit": "Not in the commit",
    "concern": "The agent's concern",
    "review": "The reviewer's remark",
    "other": "Worth a look",
}
_ANY_CAUSE = "A check was failing or had been weakened, or there was none"


@dataclass(frozen=True)
class Item:
    kind: AttentionKind
    heading: str
    text: str
    task: str | None = None
    saved_as: str | None = None  # The git ref that holds a parked task's work.

    def as_attention(self) -> Attention:
        return Attention(self.kind, self.task, self.text)


def headline(result: Result) -> str:
    return result.message.removeprefix(COMPLETE_PROMISE).strip().partition("\n")[0]


def needs_you(run: StoredRun, result: Result | None) -> list[Item]:
    return [*_ending(run, result), *left_by_rounds(run), *_unverified(run, result), *_unread_notes(run, result)]


def left_by_rounds(run: StoredRun) -> list[Item]:
    """The items that do not depend on how the run ends."""
    return list(dict.fromkeys([*_parked(run), *_flags(run), *_unchanged(run)]))


def _ending(run: StoredRun, result: Result | None) -> Iterator[Item]:
    if not result:
        if run.status == "interrupted":
            text = "Its process is gone, and its work is kept. `ralph resume` carries on."
            yield Item("unfinished", "Interrupted", text)
    elif result.status in ("limit", "cancelled"):
        yield Item("unfinished", "Unfinished", f"{headline(result).rstrip('.')}. `ralph resume` carries on.")
    elif result.tasks is None and result.report and result.report.blocker:
        yield Item("unfinished", "Blocked", result.report.blocker)
    elif result.status != "complete":
        failure = run.last(events.AttemptFailed) if result.tasks is None else None
        cause = f" The last failure: {gist(failure.details)}" if failure and not failure.retrying else ""
        if result.stopped_early or not run.last(events.TaskParked):  # Otherwise the parked tasks say it all.
            yield Item("unfinished", result.status.capitalize(), headline(result) + cause)


def _parked(run: StoredRun) -> Iterator[Item]:
    for parked in run.events(events.TaskParked):
        heading = f"{parked.task} is parked ({parked.why}): {parked.title}"
        yield Item("parked", heading, parked.reason, parked.task, parked.saved_as)


def _flags(run: StoredRun) -> list[Item]:
    """Each flag once, for the first task that raised it. What agents say is listed for each task that said it."""
    items: dict[tuple[str, str], Item] = {}
    for flag in (notice for notice in run.events(events.Notice) if notice.level == "flag"):
        about = f" about {flag.task}" if flag.task and flag.kind in ("concern", "review") else ""
        item = Item(flag.kind, _FLAG_HEADINGS[flag.kind] + about, flag.message, flag.task)
        items.setdefault((item.heading, item.text), item)
    return sorted(items.values(), key=lambda item: list(_FLAG_HEADINGS).index(item.kind))


def _unchanged(run: StoredRun) -> Iterator[Item]:
    if unchanged := [done.task or "" for done in run.events(events.TaskDone) if not done.files]:
        text = f"{listed(unchanged, 50)} changed no file."
        yield Item("unchanged", "Closed without a change", text, _only(unchanged))


def _unverified(run: StoredRun, result: Result | None) -> Iterator[Item]:
    by_cause: dict[str, list[str]] = {}
    for done in (done for done in run.events(events.TaskDone) if not done.verified):
        by_cause.setdefault(done.why_unverified or _ANY_CAUSE, []).append(done.task or "")
    for why, tasks in by_cause.items():
        yield Item("unverified", "Unverified", f"{why}, for {listed(tasks, 50)}.", _only(tasks))
    is_unverified = result and result.status == "complete" and not result.verified
    if is_unverified and not by_cause and run.kind not in ("prd", "review"):
        yield Item("unverified", "Unverified", f"{_ANY_CAUSE}. Completion rests on the agent's word.")


def _unread_notes(run: StoredRun, result: Result | None) -> Iterator[Item]:
    """The notes that came after the last attempt began, so that no agent read them."""
    notes = list(run.events(events.NoteAdded)) if result else []
    if notes:
        calls = (call for call in run.events(events.CallStarted) if call.phase not in ("classify", "review"))
        last_read = max((call.at for call in calls), default=0)
        for text in dict.fromkeys(note.text for note in notes if note.at > last_read):
            yield Item("unread-note", "No round got your note", text)


def _only(tasks: list[str]) -> str | None:
    return tasks[0] if len(tasks) == 1 else None
