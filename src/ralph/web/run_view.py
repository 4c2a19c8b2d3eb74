"""One run as the pages show it. Each part is read from the history only if a page asks for it."""

import time
from collections import defaultdict
from functools import cached_property
from pathlib import Path

from ralph import events
from ralph.publish.pull_request import has_branch_to_offer
from ralph.store.runs import last_unfinished_run, project_events
from ralph.store.stored_run import StoredRun
from ralph.usage import UsageTotal
from ralph.util.masking import Secrets
from ralph.views.aftermath import Aftermath, aftermath_of
from ralph.views.attention import needs_you
from ralph.views.items import Item
from ralph.views.progress import RunProgress
from ralph.views.task_records import TaskRecord, task_records
from ralph.views.time_spent import Use, time_spent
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
        """Its status, or for a live run what it is doing."""
        if self.live:
            return self.progress.state
        return "reopened" if self.run.status == "complete" and self.run.has(events.TaskRejected) else self.run.status

    @cached_property
    def until(self) -> float:
        return time.time() if self.live else last_event_time(self.run)

    @cached_property
    def time_spent(self) -> dict[Use, float]:
        return time_spent(self.run, self.until)

    @property
    def usage(self) -> UsageTotal:
        return self.run.result.usage if self.run.result else self.progress.usage

    @property
    def round_count(self) -> int:
        return self.run.result.rounds if self.run.result else self.progress.rounds

    @cached_property
    def task_counts(self) -> tuple[int, int] | None:
        """Tasks done, and in all."""
        if self.run.result and not self.run.last(events.TaskRejected):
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
    def needs_you(self) -> list[Item]:
        return needs_you(self.run, self.run.result)

    @cached_property
    def aftermath(self) -> Aftermath | None:
        return aftermath_of(self.run)

    @cached_property
    def pull_request(self) -> events.PullRequestSubmitted | None:
        """The last one that was opened or updated for the run's branch."""
        everything = project_events(self.run.database, self.run.tree, events.PullRequestSubmitted)
        return next((event for run, event in reversed(everything) if run.branch == self.run.branch), None)

    @property
    def offers_pull_request(self) -> bool:
        return has_branch_to_offer(self.run)

    @cached_property
    def rounds(self) -> list[Round]:
        return rounds_of(self.run, self.until)

    @cached_property
    def user_actions(self) -> list[events.Event]:
        """The user's notes, pauses, answers and rejections, for the timeline."""
        return list(self.run.events(events.NoteAdded, events.Paused, events.TaskAnswered, events.TaskRejected))

    @cached_property
    def records(self) -> list[TaskRecord]:
        return task_records(self.run)

    @property
    def has_changes(self) -> bool:
        return self.run.has(events.Changed)

    @cached_property
    def tasks(self) -> dict[str, list[TaskRecord]]:
        by_state = defaultdict[str, list[TaskRecord]](list)
        for record in self.records:
            by_state[record.state].append(record)
        return {state: by_state[state] for state in _TASK_ORDER if state in by_state}

    @cached_property
    def artifacts(self) -> list[events.ArtifactSaved]:
        """The last version of each, as the run recorded it."""
        return list({(saved.task, saved.name): saved for saved in self.run.events(events.ArtifactSaved)}.values())

    @cached_property
    def plans_to_approve(self) -> list[events.ArtifactSaved]:
        """The run's plans that still await approval."""
        keys = {item.key for item in self.needs_you if item.action == "approve" and item.run_id == self.run.id}
        keys = set() if self.run.is_watched else keys  # Its plan is approved on the issue.
        return [saved for saved in self.artifacts if keys and saved.name == "plan" and self.run.key_of(saved) in keys]

    @cached_property
    def can_resume(self) -> bool:
        """Whether some of its work is held up, and no run is doing that now."""
        is_held_up = any(item.holds_up_work and item.run_id == self.run.id for item in self.needs_you)
        return is_held_up and bool(last_unfinished_run(self.run.database, Path(self.run.tree), self.run.id))
