"""The work of a project that goes no further until the user acts: parked tasks, plans, and runs that stopped short.

The journal says what was left. The backlog, which the user may have edited since, says whether it still matters.
"""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from msgspec import structs

from ralph import events
from ralph.errors import EXPECTED_ERRORS
from ralph.report import COMPLETE_PROMISE
from ralph.result import Result
from ralph.store.database import Database
from ralph.store.runs import last_round_starts, latest_in_each_place, live_runs, project_events, recent_runs, runs_after
from ralph.store.stored_run import StoredRun
from ralph.task import Task
from ralph.util.text import gist, listed, one_line
from ralph.views.items import Item, resume_command

_ABOUT_TASKS = (events.TaskParked, events.TaskUnparked, events.TaskAnswered, events.TaskRejected, events.ArtifactSaved)


class HeldUp:
    """One look at one project. Each backlog is read at most once, and only if something was left in it."""

    def __init__(self, database: Database, tree: str, ending_run: str | None = None) -> None:
        """`ending_run` is the id of a run that is about to give its result, and so no longer counts as live."""
        self._database, self._tree = database, tree
        self._live = {
            run.series_key: run.id for run in live_runs(database) if run.tree == tree and run.id != ending_run
        }
        self._backlogs: dict[tuple[str | None, ...], list[Task] | None] = {}

    @cached_property
    def latest_run(self) -> StoredRun:
        return recent_runs(self._database, [Path(self._tree)], 1)[0]

    def addressed(self, run: StoredRun, item: Item) -> Item:
        """The item with a command that finds its task today, and names its run if it would choose another."""
        if item.task and item.task.isdecimal() and (task_id := self.ids_today(run).get(item.key)):
            heading = re.sub(rf"^{item.task}\b|\b{item.task}$", task_id, item.heading, count=1)
            item = structs.replace(item, task=task_id, heading=heading)
        return structs.replace(
            item, names_its_run=run.series_key != self.latest_run.series_key, is_watched=run.is_watched
        )

    def ids_today(self, run: StoredRun) -> dict[str, str]:
        """The ids of the run's tasks as they are now, by key. One that is a position shifts when tasks are inserted."""
        return {task.key: task.id for task in self._tasks_today(run) or ()}

    def about_resuming(self, run: StoredRun, does: str) -> str:
        """Says what the command that carries on `does`, and what else it would pay for or approve."""
        left = [item for origin, item in self.tasks() if origin.series_key == run.series_key]
        parked, plans = ([item.task or "" for item in left if item.action == kind] for kind in ("answer", "approve"))
        sentences = [
            f"`{resume_command(run)}` {does}.",
            f"It also tries {listed(parked)} again, which you have not answered." * bool(parked),
            f"It also approves the plan for {listed(plans)}." * bool(plans),
        ]
        return " ".join(filter(None, sentences))

    def items(self) -> list[tuple[StoredRun, Item]]:
        """Everything that is held up, except by a stop that the user ordered."""
        if not Path(self._tree).is_dir():
            return []
        tasks, endings, places = self.tasks(), [], set()
        for run in latest_in_each_place(self._database, self._tree):
            ending = None if run.status == "cancelled" else self.ending(run, run.result, tasks)
            if ending and (run.worktree_branch not in places or ending.action == "answer"):
                where = f" on {run.branch}" if run.branch not in (None, self.latest_run.branch) else ""
                endings.append((run, structs.replace(ending, heading=ending.heading + where)))
            places.add(run.worktree_branch)
        return [*endings, *tasks]

    def tasks(self) -> list[tuple[StoredRun, Item]]:
        """The open tasks that are parked, await approval, or have been answered or rejected since their last round."""
        latest: dict[str, tuple[StoredRun, events.Event, Item | None]] = {}
        for run, event in project_events(self._database, self._tree, *_ABOUT_TASKS):
            if event.task and not (isinstance(event, events.ArtifactSaved) and not awaits_approval(run, event)):
                key = getattr(event, "key", "") or run.key_of(event)
                latest[key] = run, event, _item_for(run, event, key, self._live.get(run.series_key))
        if not latest:
            return []
        rounds = last_round_starts(self._database, self._tree, min(event.at for _, event, _ in latest.values()))
        left = ((run, item) for key, (run, event, item) in latest.items() if item and rounds.get(key, 0) < event.at)
        return [(run, self.addressed(run, item)) for run, item in left if self._is_still_open(run, item)]

    def ending(self, run: StoredRun, result: Result | None, tasks: list[tuple[StoredRun, Item]]) -> Item | None:
        """Why the run stopped short, unless the items of its `tasks` say it all, or the work has gone on since."""
        item = next(_endings(run, result), None)
        if not item or carried_on_by(run):
            return None
        own = [task for origin, task in tasks if origin.id == run.id and task.task]
        if result and result.status == "blocked" and any(task.action == "approve" for task in own):
            return None
        if (
            result
            and result.status in ("blocked", "failed")
            and not result.stopped_early
            and run.last(events.TaskParked)
        ):
            if own:
                return None
            item = structs.replace(
                item, heading="Unfinished", text="You have dealt with what was parked, so the other tasks can go on."
            )
        had_open_tasks = run.kind in ("run", "do") and (not result or (result.tasks and result.tasks.open))
        is_history = result is run.result  # A run that is only now ending has just read its backlog.
        return None if had_open_tasks and is_history and not self._has_open_tasks(run) else item

    def _is_still_open(self, run: StoredRun, item: Item) -> bool:
        return (open_ids := self._open_tasks(run)) is None or item.key in open_ids

    def _has_open_tasks(self, run: StoredRun) -> bool:
        if (open_ids := self._open_tasks(run)) is None or not (event := run.last(events.TasksListed)):
            return True
        left = {row.key for row in event.tasks if row.key in open_ids or row.id in open_ids.values()}
        return bool(left - _done_on_other_branches(run))

    def _open_tasks(self, run: StoredRun) -> dict[str, str] | None:
        """The ids of the open tasks by their keys. None if the backlog cannot be read just now."""
        tasks = self._tasks_today(run)
        return None if tasks is None else {task.key: task.id for task in tasks if task.mark == "open"}

    def _tasks_today(self, run: StoredRun) -> list[Task] | None:
        from ralph.backlog.of_run import listing_of  # Slow to import, and most runs leave nothing.

        if (backlog := (*run.series_key, run.branch)) not in self._backlogs:
            try:
                self._backlogs[backlog] = listing_of(run).tasks
            except EXPECTED_ERRORS:
                self._backlogs[backlog] = None
        return self._backlogs[backlog]


def carried_on_by(run: StoredRun) -> StoredRun | None:
    """The first later run of the same work."""
    return next(
        (later for later in runs_after(run) if later.kind == run.kind and later.series_key == run.series_key), None
    )


def _done_on_other_branches(run: StoredRun) -> set[str]:
    """The keys of the tasks that a run left in the user's folder and a later `--worktree` run has finished.

    Resuming would do them again. What a run left on a branch of its own stays unfinished there.
    """
    if run.worktree_branch:
        return set()
    later = (one for one in runs_after(run) if one.label == run.label and one.worktree_branch)
    return {one.key_of(done) for one in later for done in one.events(events.TaskDone)}


def headline(result: Result) -> str:
    return result.message.removeprefix(COMPLETE_PROMISE).strip().partition("\n")[0]


def awaits_approval(run: StoredRun, saved: events.ArtifactSaved) -> bool:
    return saved.name == "plan" and saved.finished and run.request().options.approve


def _item_for(run: StoredRun, event: events.Event, key: str, live_run: str | None) -> Item | None:
    """Each heading starts with the task's id. `live_run` is the id of any run that is doing the same work now."""
    task = event.task
    match event:
        case events.TaskParked(why="skipped") if live_run not in (None, run.id):
            return None
        case events.TaskParked(title, why, reason, saved_as):
            item = Item("parked", f"{task} is parked ({why}): {title}", reason, run.id, "answer", task, key)
            item = structs.replace(item, has_saved_work=bool(saved_as))
            return structs.replace(item, action="unpark" if live_run else "resume") if why == "skipped" else item
        case _ if live_run:
            return None
        case events.TaskAnswered(_, answer):
            text = f"No agent has read your answer yet: {one_line(answer, 300)}"
            return Item("unfinished", f"{task} is answered", text, run.id, "resume", task, key)
        case events.TaskRejected(_, title):
            text = "You rejected its work, and it has not been done again."
            return Item("unfinished", f"{task} is open again: {title}", text, run.id, "resume", task, key)
        case events.ArtifactSaved(path=path):
            text = f"The plan for {task} awaits your approval. Read it, and edit it as you like: {path}"
            return Item("unfinished", f"{task} has a plan", text, run.id, "approve", task, key)
    return None


def _endings(run: StoredRun, result: Result | None) -> Iterator[Item]:
    def unfinished(heading: str, text: str) -> Item:
        return Item("unfinished", f"{heading} ({run.title})" if run.is_watched else heading, text, run.id, "resume")

    if not result:
        if run.status == "interrupted":
            yield unfinished("Interrupted", "Its process is gone, and its work is kept.")
    elif result.status == "cancelled":
        yield unfinished("Stopped", "You stopped this run. Its work is kept.")
    elif result.status == "limit":
        advice = "The issue's comment says what lets it go on" if run.is_watched else "Resuming allows as much again"
        yield unfinished("Unfinished", f"{headline(result).rstrip('.')}.{_rejection(run, result)} {advice}.")
    elif answered := run.last(events.TaskAnswered) if result.tasks is None else None:
        yield unfinished("Answered", f"No agent has read your answer yet: {one_line(answered.text, 300)}")
    elif result.status != "complete" and result.tasks is None:
        yield _of_an_objective(run, result)
    elif result.status != "complete":
        yield unfinished(result.status.capitalize(), headline(result))


def _rejection(run: StoredRun, result: Result) -> str:
    """Why an objective's last round was not accepted, if its agent had reported it complete."""
    failure = run.last(events.AttemptFailed) if result.tasks is None else None
    is_last = failure and failure.round == result.rounds
    return f" Its last round failed: {one_line(failure.details, 400).rstrip('.')}." if failure and is_last else ""


def _of_an_objective(run: StoredRun, result: Result) -> Item:
    key = started.key if (started := run.last(events.RoundStarted)) else ""
    if result.report and result.report.blocker:
        return Item("unfinished", "Blocked", result.report.blocker, run.id, "answer", key=key)
    failure = run.last(events.AttemptFailed)
    cause = f" The last failure: {gist(failure.details)}" if failure and not failure.retrying else ""
    return Item("unfinished", result.status.capitalize(), headline(result) + cause, run.id, "resume", key=key)
