"""The phases before implementation: classifying a task, researching it, and planning it."""

import re
from collections import Counter
from typing import get_args

from ralph.backlog.artifacts import Preparation
from ralph.backlog.base import Backlog
from ralph.errors import Halt
from ralph.events import ArtifactSaved
from ralph.log import Log
from ralph.options import Mode
from ralph.outcomes import Drafted, RoundOutcome
from ralph.task import Complexity, Task
from ralph.work.source import Assignment, Park

MAX_PASSES = 5
_PREPARATION: dict[Mode, tuple[Preparation, ...]] = {
    "fast": (),
    "research": ("research",),
    "full": ("research", "plan"),
}


class Phases:
    def __init__(self, backlog: Backlog, mode: Mode | None, *, approve: bool) -> None:
        self._backlog = backlog
        self._is_ticket_queue = backlog.list().is_ticket_queue
        self._mode: Mode | None = mode or (None if self._is_ticket_queue else "full" if approve else "fast")
        self._approve = approve
        self._passes: Counter[tuple[str, str]] = Counter()
        self._classified: dict[str, Complexity] = {}

    def next(self, task: Task) -> Assignment:
        """The first phase that the task has not finished."""
        if (preparation := self._preparation(task)) is None:
            return Assignment(task, "classify", "text")
        for phase in preparation:
            if not self._backlog.artifacts(task).is_finished(phase):
                return Assignment(task, phase, "text")
        return Assignment(task, "implement", "task-report-or-marker" if self._is_ticket_queue else "task-report")

    def fewest_rounds(self, task: Task) -> int:
        artifacts = self._backlog.artifacts
        return 1 + sum(not artifacts(task).is_finished(phase) for phase in self._preparation(task) or ())

    def begin(self, task: Task) -> None:
        self._backlog.artifacts(task).mark_unfinished(self._preparation(task) or ())

    def classify(self, task: Task, answer: str, log: Log) -> None:
        """Stores the complexity from the last line of the answer that names one. Anything unclear means medium."""
        lines = [set(re.findall(r"[a-z]+", line.lower())) for line in answer.strip().splitlines()]
        named = ([word for word in get_args(Complexity) if word in words] for words in reversed(lines))
        words = next(filter(None, named), [])
        complexity = self._classified[task.key] = words[0] if len(words) == 1 else "medium"
        self._backlog.update(task, complexity)
        log.info(f"{task.id} is {complexity}.")

    def save(self, assignment: Assignment, draft: Drafted, log: Log) -> Park | None:
        """Stores one pass of research or planning. A task that takes too many is parked."""
        task, phase = assignment.task, assignment.phase
        assert phase in ("research", "plan")
        artifacts = self._backlog.artifacts(task)
        artifacts.save(phase, draft.text, finished=draft.finished)
        log(ArtifactSaved(phase, str(artifacts.file(phase)), artifacts.text(phase), draft.finished))
        self._passes[task.key, phase] += 1
        if not draft.finished and self._passes[task.key, phase] >= MAX_PASSES:
            reason = f"Its {phase} was still not ready after {MAX_PASSES} passes. The draft is {artifacts.file(phase)}."
            return Park("failed", reason)
        return None

    def stop_for_approval(self, assignment: Assignment, outcome: RoundOutcome) -> None:
        if self._approve and assignment.phase == "plan" and isinstance(outcome, Drafted) and outcome.finished:
            plan = self._backlog.artifacts(assignment.task).file("plan")
            raise Halt(
                "blocked",
                f"The plan for {assignment.task.id} awaits your approval. Read it, and edit it as you like: {plan}",
            )

    def _preparation(self, task: Task) -> tuple[Preparation, ...] | None:
        """The phases that come before its implementation. None means that it has yet to be classified."""
        if self._mode:
            return _PREPARATION[self._mode]
        complexity = task.complexity or self._classified.get(task.key)
        return complexity and _PREPARATION["fast" if complexity == "simple" else "full"]
