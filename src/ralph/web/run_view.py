"""One run as the pages show it. Each part is read from the history only if a page asks for it."""

import time
from collections import defaultdict
from functools import cached_property
from pathlib import Path

from ralph import events
from ralph.backlog.order import unfinished_dependencies
from ralph.events import UsageTotal
from ralph.launch.steering import pending_stop
from ralph.store.runs import StoredRun, recent_runs
from ralph.util.masking import Secrets
from ralph.views.attention import Item, needs_you
from ralph.views.progress import RunProgress
from ralph.views.timeline import Round, last_event_time, rounds_of

_TASK_ORDER = ("running", "parked", "ready", "waiting", "done", "skipped")


class RunView:
    def __init__(self, run: StoredRun) -> None:
        self.run = run
        self.live = run.status == "running"

    @cached_property
    def progress(self) -> RunProgress:
        return RunProgress.of(self.run)

    @property
    def state(self) -> str:
        """Its status, with `paused` and `waiting` told from `running`."""
        if self.live and self.progress.paused:
            return "paused"
        return "waiting" if self.live and self.progress.waiting else self.run.status

    @cached_property
    def until(self) -> float:
        return time.time() if self.live else last_event_time(self.run)

    @property
    def usage(self) -> UsageTotal:
        return self.run.result.usage if self.run.result else self.progress.usage

    @property
    def round_count(self) -> int:
        return self.run.result.rounds if self.run.result else self.progress.rounds

    @property
    def task_counts(self) -> tuple[int, int] | None:
        """Tasks done, and in all."""
        if self.run.result:
            counts = self.run.result.tasks
            return (counts.done, counts.done + counts.open) if counts else None
        return (len(self.progress.done), self.progress.total) if self.progress.tasks else None

    @cached_property
    def run_started(self) -> events.RunStarted | None:
        return self.run.last(events.RunStarted)

    @property
    def objective(self) -> str:
        return Secrets().mask(self.run.request().text)  # A request comes back with its secrets.

    @cached_property
    def pending_stop(self) -> str | None:
        return pending_stop(self.run)

    @cached_property
    def needs_you(self) -> list[Item]:
        return needs_you(self.run, self.run.result)

    @cached_property
    def rounds(self) -> list[Round]:
        return rounds_of(self.run, self.until)

    @cached_property
    def user_actions(self) -> list[events.Event]:
        """The user's notes and pauses, for the timeline."""
        return list(self.run.events(events.NoteAdded, events.Paused))

    @cached_property
    def tasks(self) -> dict[str, list[events.TaskRow]]:
        rows = self.progress.tasks.values()
        waits = unfinished_dependencies(rows, self.progress.done | {row.id for row in rows if row.state == "skipped"})
        by_state = defaultdict(list)
        for task in rows:
            by_state[self._state_of(task, waits)].append(task)
        return {state: by_state[state] for state in _TASK_ORDER if state in by_state}

    @cached_property
    def skips(self) -> set[str]:
        return {order.text for order in self.run.events(events.Steered) if order.verb == "skip"}

    @cached_property
    def artifacts(self) -> list[events.ArtifactSaved]:
        """The last version of each, as the run recorded it."""
        return list({(saved.task, saved.name): saved for saved in self.run.events(events.ArtifactSaved)}.values())

    @cached_property
    def is_latest(self) -> bool:
        """Whether no later run has worked in the same place: the same folder, or a checkout of the same branch."""
        runs = recent_runs(self.run.database, [Path(self.run.tree)], 100)
        return next((run.id for run in runs if run.own_branch == self.run.own_branch), None) == self.run.id

    @cached_property
    def plans_to_approve(self) -> list[events.ArtifactSaved]:
        """The finished plans that ended a run with --approve. None once the project has a later run."""
        if not (self.run.status == "blocked" and self.is_latest and self.run.request().options.approve):
            return []
        return [saved for saved in self.artifacts if saved.name == "plan" and saved.finished]

    def _state_of(self, task: events.TaskRow, waits: dict[str, list[str]]) -> str:
        progress = self.progress
        if task.id in progress.done or task.state == "skipped":
            return "done" if task.id in progress.done else "skipped"
        if task.id in progress.parked:
            return "parked"
        if self.live and task.id in progress.active:
            return "running"
        return "waiting" if task.state == "waiting" and waits[task.id] else "ready"
