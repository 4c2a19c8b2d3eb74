"""What needs the user now, most pressing first. The result, the report, the dashboard and the JSON all ask here."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import structs

from ralph import events
from ralph.result import AttentionKind, Result
from ralph.store.database import Database
from ralph.store.runs import latest_in_each_project, project_events, runs_after
from ralph.store.stored_run import StoredRun
from ralph.util.text import listed
from ralph.views.earlier_runs import runs_carried_on_from
from ralph.views.held_up import HeldUp
from ralph.views.items import Item

_FLAG_HEADINGS: dict[AttentionKind, str] = {
    "tests": "Tests",
    "commit": "The commit",
    "concern": "The agent's concern",
    "review": "The reviewer's remark",
    "other": "Worth a look",
}
_ANY_CAUSE = "A check was failing or had been weakened, or there was none"


def needs_you(run: StoredRun, result: Result | None) -> list[Item]:
    """What this run, and the unfinished ones that it carried on from, have left and the user has not dealt with.

    The project's latest run also has all that other runs have held up. `result` may not be stored yet.
    """
    return _items(run, result, is_over=result is not None)


def needs_you_at_end(run: StoredRun) -> list[Item]:
    """The items for the message of a run that is ending. That says by itself how it ended, and what is unverified."""
    return [item for item in _items(run, None, is_over=True) if item.kind != "unverified"]


def needs_you_everywhere(database: Database) -> dict[str, list[Item]]:
    """The items of every project that still exists, by the id of the run that raised them.

    A stop that the user ordered is left out, since they know of it.
    """
    by_run: dict[str, list[Item]] = {}
    for run in (run for run in latest_in_each_project(database) if Path(run.tree).is_dir()):
        for item in needs_you(run, run.result):
            if not (
                run.status == "cancelled" and item.run_id == run.id and item.kind == "unfinished" and not item.task
            ):
                by_run.setdefault(item.run_id, []).append(item)
    return by_run


def _items(run: StoredRun, result: Result | None, *, is_over: bool) -> list[Item]:
    held_up = HeldUp(run.database, run.tree, run.id if is_over else None)
    is_latest = held_up.latest_run.id == run.id
    left = held_up.items() if is_latest else held_up.tasks()
    ending = held_up.ending(run, result, left)
    others = [
        (origin, item)
        for origin, item in left
        if (item.task or origin.id != run.id)
        and (is_latest or (origin.series_key == run.series_key and origin.started <= run.started))
    ]
    work = _FinishedWork(run, result)
    found = [*([(run, ending)] if ending else []), *others, *((run, item) for item in work.items())]
    if is_over or run.status == "interrupted":
        found += [(run, item) for item in _unread_notes(run, result)]
    return list(dict.fromkeys(held_up.addressed(origin, item) for origin, item in found))


class _FinishedWork:
    """The doubts about the work of a run, and of the runs that led up to it with work left or reopened."""

    def __init__(self, run: StoredRun, result: Result | None) -> None:
        self._run, self._result = run, result
        rejections = project_events(run.database, run.tree, events.TaskRejected)
        self._rejected_at = {event.key: event.at for _, event in rejections}
        self._runs = [*runs_carried_on_from(run), run]
        self._done = [
            (one, done) for one in self._runs for done in one.events(events.TaskDone) if self._stands(one, done)
        ]

    def items(self) -> list[Item]:
        return [*self._flags(), *self._unchanged(), *self._unverified()]

    def _stands(self, run: StoredRun, event: events.Event) -> bool:
        """Whether the user has not rejected the work that the event is about."""
        return not self._rejected_at or self._rejected_at.get(run.key_of(event), 0) < event.at

    def _flags(self) -> list[Item]:
        """Each flag once, for the first task that raised it. What agents say is listed for each task that said it."""
        items: dict[tuple[str, str], Item] = {}
        finished = {done.task for _, done in self._done}
        for run in self._runs:
            for flag in (notice for notice in run.events(events.Notice) if notice.level == "flag"):
                # A flag that is not about work was in its run's result, but few read a stopped run's.
                was_read = run.result and run.status != "cancelled"
                is_carried_on = not (was_read or flag.recurs) if flag.kind == "other" else flag.round is not None
                if (run is self._run or is_carried_on) and self._stands(run, flag):
                    about = f" about {flag.task}" if flag.task and flag.kind in ("concern", "review") else ""
                    item = Item(flag.kind, _FLAG_HEADINGS[flag.kind] + about, flag.message, run.id, "log", flag.task)
                    item = structs.replace(item, key=run.key_of(flag), round=flag.round)
                    can_redo = flag.kind != "other" and flag.task and (flag.task in finished or flag.round is None)
                    items.setdefault(
                        (item.heading, item.text), structs.replace(item, action="redo") if can_redo else item
                    )
        return sorted(items.values(), key=lambda item: list(_FLAG_HEADINGS).index(item.kind))

    def _unchanged(self) -> Iterator[Item]:
        if unchanged := [done.task or "" for _, done in self._done if not done.files]:
            yield self._about(
                unchanged, "unchanged", "Closed without a change", f"{listed(unchanged, 50)} changed no file."
            )

    def _unverified(self) -> Iterator[Item]:
        by_cause: dict[str, list[str]] = {}
        for done in (done for _, done in self._done if not done.verified):
            by_cause.setdefault(done.why_unverified or _ANY_CAUSE, []).append(done.task or "")
        for why, tasks in by_cause.items():
            yield self._about(tasks, "unverified", "Unverified", f"{why}, for {listed(tasks, 50)}.")
        is_unverified = self._result and self._result.status == "complete" and not self._result.verified
        is_rejected = self._run.last(events.TaskRejected)
        if is_unverified and not (by_cause or is_rejected or self._run.only_answers):
            yield self._about([], "unverified", "Unverified", f"{_ANY_CAUSE}. Completion rests on the agent's word.")

    def _about(self, tasks: Sequence[str], kind: AttentionKind, heading: str, text: str) -> Item:
        if len(tasks) == 1:
            run, done = next((run, done) for run, done in reversed(self._done) if done.task == tasks[0])
            return Item(kind, heading, text, run.id, "redo", done.task, run.key_of(done))
        return Item(kind, heading, text, self._run.id, "diff" if kind == "unverified" else "log")


def _unread_notes(run: StoredRun, result: Result | None) -> Iterator[Item]:
    """The notes that no prompt has carried. A run that carries on gets them."""
    notes = list(run.events(events.NoteAdded))
    for one in [run, *(later for later in runs_after(run) if later.series_key == run.series_key)] if notes else []:
        for call in one.events(events.CallStarted):
            in_prompt = [note for note in notes if note.at <= call.at and note.text in call.prompt]
            notes = [note for note in notes if note not in in_prompt or note.key not in ("", one.key_of(call))]
    is_over = result is not None and result.status == "complete"
    for note in notes:
        yield Item(
            "unread-note", "No round got your note", note.text, run.id, "log" if is_over else "resume", note.task
        )
