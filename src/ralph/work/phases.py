"""The phases before implementation: classifying a task, researching it, and planning it."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import get_args

from ralph.backlog.artifacts import Artifacts, Preparation
from ralph.backlog.files import BacklogFiles
from ralph.backlog.format import Files
from ralph.errors import Halt
from ralph.events import ArtifactSaved, UsageTotal
from ralph.log import Log
from ralph.options import Mode
from ralph.outcomes import Drafted, RoundOutcome, Verified
from ralph.task import Complexity, Task
from ralph.util.text import printable
from ralph.work.source import Assignment

MAX_PASSES = 5
_PREPARATION: dict[Mode, tuple[Preparation, ...]] = {
    "fast": (),
    "research": ("research",),
    "full": ("research", "plan"),
}


class Phases:
    def __init__(self, ledger: BacklogFiles, mode: Mode | None, *, approve: bool) -> None:
        self._ledger = ledger
        self._list = ledger.list
        self._mode: Mode | None = mode or (None if self._list.phased else "full" if approve else "fast")
        self._approve = approve
        self._passes: Counter[tuple[str, str]] = Counter()
        self._classified: dict[str, Complexity] = {}

    def artifacts(self, task: Task) -> Artifacts:
        return Artifacts(self._list.artifacts(task))

    def assignment(self, task: Task) -> Assignment:
        if (preparation := self._preparation(task)) is None:
            return Assignment(task, "classify", "text")
        for phase in preparation:
            if not self.artifacts(task).is_finished(phase):
                return Assignment(task, phase, "text")
        return Assignment(task, "implement", "task-report-or-marker" if self._list.phased else "task-report")

    def begin(self, assignment: Assignment) -> None:
        self.artifacts(assignment.task).expect(self._preparation(assignment.task) or ())

    def classify(self, task: Task, answer: str, log: Log) -> None:
        """The last line that names just one class counts. Anything less clear means medium."""
        lines = [set(re.findall(r"[a-z]+", line.lower())) for line in answer.strip().splitlines()]
        named = ([word for word in get_args(Complexity) if word in words] for words in reversed(lines))
        words = next(filter(None, named), [])
        complexity = self._classified[task.key] = words[0] if len(words) == 1 else "medium"
        self._ledger.edit(lambda files: self._list.classified(files, task, complexity))
        log.info(f"{task.id} is {complexity}.")

    def save(self, assignment: Assignment, draft: Drafted, log: Log) -> str | None:
        """Stores one pass, and gives a reason if the task should be parked."""
        task, phase = assignment.task, assignment.phase
        assert phase in ("research", "plan")
        artifacts = self.artifacts(task)
        artifacts.save(phase, draft.text, finished=draft.finished)
        log(ArtifactSaved(phase, str(artifacts.file(phase)), artifacts.text(phase), draft.finished))
        self._passes[task.key, phase] += 1
        if not draft.finished and self._passes[task.key, phase] >= MAX_PASSES:
            return f"Its {phase} was still not ready after {MAX_PASSES} passes. The draft is {artifacts.file(phase)}."
        return None

    def pause_for_approval(self, assignment: Assignment, outcome: RoundOutcome) -> None:
        if self._approve and assignment.phase == "plan" and isinstance(outcome, Drafted) and outcome.finished:
            plan = self.artifacts(assignment.task).file("plan")
            raise Halt(
                "blocked",
                f"The plan for {assignment.task.id} awaits your approval. Read it, and edit it as you like: {plan}",
            )

    def summary(self, task: Task, work: Verified, files: Sequence[str], rounds: int, spent: UsageTotal) -> Files:
        if not self._list.phased:
            return {}
        artifacts = self.artifacts(task)
        checks = [f"`{command}` passed" for command in work.green]
        checks += [f"`{command}` was failing before, and still is" for command in work.red]
        sections = {
            "Evidence": work.report.evidence,
            "Files changed": [f"`{path}`" for path in files] or ["None"],
            "Checks": checks or ["None ran: this work is unverified"],
            "Artifacts": [f"[{name}]({name}.md)" for name in artifacts.finished_texts(["research", "plan"])],
        }
        lines = [f"# {task.id}: {task.title}", "", work.report.summary, ""]
        lines += ["- Outcome: complete", f"- Rounds: {rounds}", f"- Cost: {str(spent) or 'not reported'}"]
        for heading, items in sections.items():
            lines += ["", f"## {heading}", "", *(f"- {item}" for item in items)] if items else []
        return {artifacts.file("summary"): printable("\n".join(lines) + "\n").encode()}

    def _preparation(self, task: Task) -> tuple[Preparation, ...] | None:
        """None until the task has been classified."""
        if self._mode:
            return _PREPARATION[self._mode]
        complexity = task.complexity or self._classified.get(task.key)
        return complexity and _PREPARATION["fast" if complexity == "simple" else "full"]
