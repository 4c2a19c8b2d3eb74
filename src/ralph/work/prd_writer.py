"""Writing a PRD as a source of work: one task, whose answer is the backlog."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

import msgspec

from ralph.backlog import order
from ralph.backlog.archive import archive
from ralph.backlog.base import Listing
from ralph.backlog.files import LAST_BRANCH_FILE
from ralph.backlog.format import read_listing, task_key
from ralph.backlog.prd import Prd
from ralph.errors import Refusal
from ralph.events import UsageTotal
from ralph.log import Log
from ralph.outcomes import Drafted, Failed, RoundOutcome
from ralph.report import strict_object
from ralph.task import Task
from ralph.util.files import content_of, write_atomically
from ralph.util.text import count, one_line, slug
from ralph.work.objective import require_objective
from ralph.work.source import Assignment, Conclusion, Prompt, RunTotals, WorkSource

_STRING = {"type": "string"}
_STRINGS = {"type": "array", "items": _STRING}
_STORY = strict_object(
    id=_STRING,
    title=_STRING,
    description=_STRING,
    acceptanceCriteria=_STRINGS,
    priority={"type": "integer"},
    dependsOn=_STRINGS,
)
_SCHEMA = strict_object(
    project=_STRING, branchName=_STRING, description=_STRING, userStories={"type": "array", "items": _STORY}
)


class PrdWriter(WorkSource):
    def __init__(self, idea: str, path: Path) -> None:
        if not idea.strip():
            raise Refusal('Say what the PRD is for: `ralph prd "IDEA"`, or `ralph prd -f FILE.md`.')
        require_objective(idea)
        self.label = one_line(idea, 80)
        self._path = path
        task = Task("", task_key("prd", idea), self.label, description=idea.strip())
        self._assignment = Assignment(task, "plan", "json", schema=_SCHEMA)
        self._ending: RoundOutcome | None = None
        self._lines: list[str] = []

    def next(self, *, current: str | None, busy: Collection[str]) -> Assignment | None:
        return None if self._ending or busy else self._assignment

    def prompt(self, assignment: Assignment) -> Prompt:
        return Prompt("prd", {"request": assignment.task.description}, validate=self._validated)

    def record_outcome(self, assignment: Assignment, outcome: RoundOutcome, spent: UsageTotal, log: Log) -> None:
        self._ending = outcome
        if not isinstance(outcome, Drafted):
            return
        content, listing = self._validated(outcome.text)
        old = content_of(self._path)
        if old and (folder := archive(self._path, self._branch_of(old), old)):
            self._path.with_name(LAST_BRANCH_FILE).unlink(missing_ok=True)  # Or the next run would archive it again.
        write_atomically(self._path, content)
        self._lines = [
            *([f"The PRD that was there is archived in {folder}."] if old else []),
            f"Wrote {self._path}, with {count(len(listing.tasks), 'task')} for the branch {listing.branch}:",
            *(f"  {task.id}  {task.title}" for task in listing.tasks),
            "Next: read it and mend what is off, then `ralph run`.",
        ]

    def conclude(self, totals: RunTotals) -> Conclusion:
        if self._lines:
            return Conclusion("complete", "\n".join(self._lines), None)
        if isinstance(self._ending, Failed):
            return Conclusion("failed", f"No PRD was written. The last attempt: {self._ending.details}", None)
        assert totals.halt
        cause = f"Ralph reached its {totals.halt.reason}." if totals.halt.status == "limit" else totals.halt.reason
        return Conclusion(totals.halt.status, f"No PRD was written. {cause}", None)

    def _validated(self, answer: str) -> tuple[bytes, Listing]:
        try:
            written = msgspec.json.decode(answer or "null", type=_WrittenPrd)
        except msgspec.DecodeError as error:
            problem = (
                f"The PRD is not in the shape asked for: {error}." if answer else "The answer holds no JSON object."
            )
            raise Refusal(problem) from error
        name = written.branch_name.removeprefix("ralph/") or written.project or written.description
        written.branch_name = f"ralph/{slug(name)}"
        data: dict[str, Any] = msgspec.to_builtins(written)
        for position, story in enumerate(data["userStories"], 1):
            story |= {"priority": story["priority"] or position, "passes": False, "notes": ""}
        content = f"{json.dumps(data, indent=2, ensure_ascii=False)}\n".encode()
        listing = read_listing(Prd(self._path), {self._path: content})
        problems = order.unknown_dependencies(listing.tasks)
        problems += [f"{task.id} has no acceptance criteria." for task in listing.tasks if not task.criteria]
        if problems:
            raise Refusal(" ".join(problems))
        return content, listing

    def _branch_of(self, content: bytes) -> str:
        try:
            return Prd(self._path).parse({self._path: content}).branch or "prd"
        except Refusal:
            return "prd"


class _WrittenStory(msgspec.Struct, rename="camel", kw_only=True):
    id: str
    title: str
    description: str = ""
    acceptance_criteria: list[str]
    priority: int = 0
    depends_on: list[str] = []


class _WrittenPrd(msgspec.Struct, rename="camel", kw_only=True):
    project: str = ""
    branch_name: str = ""
    description: str = ""
    user_stories: list[_WrittenStory]
