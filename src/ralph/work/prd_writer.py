"""Writing a PRD as a source of work: one task, whose answer is the backlog."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from ralph.backlog import ordering
from ralph.backlog.archive import archive
from ralph.backlog.base import Listing
from ralph.backlog.files import LAST_BRANCH_FILE
from ralph.backlog.format import read_listing, task_key
from ralph.backlog.prd import Prd
from ralph.errors import Refusal
from ralph.log import Log
from ralph.report import STRING, STRINGS, strict_object
from ralph.task import Task
from ralph.util.files import content_of, write_atomically
from ralph.util.json_text import new_document
from ralph.util.paths import work_tree_of
from ralph.util.text import count, one_line, printable, slug
from ralph.work.objective import require_objective
from ralph.work.read_only_source import ReadOnlySource, decode_answer, flag_and_list, task_lines
from ralph.work.source import Assignment, Conclusion, Prompt

_MOST_NOT_REPRODUCED = 50
_STORY = strict_object(
    id=STRING,
    title=STRING,
    description=STRING,
    acceptanceCriteria=STRINGS,
    checks=STRINGS,
    priority={"type": "integer"},
    dependsOn=STRINGS,
)
_SCHEMA = strict_object(
    project=STRING,
    branchName=STRING,
    description=STRING,
    userStories={"type": "array", "items": _STORY},
    notReproduced=STRINGS,
)


class _WrittenStory(msgspec.Struct, rename="camel", kw_only=True):
    id: str
    title: str
    description: str = ""
    acceptance_criteria: list[str]
    checks: list[str] | None = None
    priority: int = 0
    depends_on: list[str] = []


class _WrittenPrd(msgspec.Struct, rename="camel", kw_only=True):
    project: str = ""
    branch_name: str = ""
    description: str = ""
    user_stories: list[_WrittenStory]
    not_reproduced: list[str] | None = None

    @property
    def concerns(self) -> list[str]:
        texts = filter(None, (one_line(text, 500) for text in self.not_reproduced or ()))
        return [f"Not reproduced: {text}" for text in texts][:_MOST_NOT_REPRODUCED]


class PrdWriter(ReadOnlySource):
    without_answer = "No PRD was written."

    def __init__(self, idea: str, path: Path, project_checks: Sequence[str]) -> None:
        if not idea.strip():
            raise Refusal('Say what the PRD is for: `ralph prd "IDEA"`, or `ralph prd -f FILE.md`.')
        require_objective(idea)
        super().__init__(Task("", task_key("prd", idea), one_line(idea, 80), description=idea.strip()), "plan", _SCHEMA)
        self._path = path
        self._project_checks = project_checks

    def prompt(self, assignment: Assignment) -> Prompt:
        values: dict[str, object] = {"request": assignment.task.description, "project_checks": self._project_checks}
        return Prompt("prd", values, validate=lambda answer: self._as_file(decode_answer(answer, _WrittenPrd)))

    def act_on(self, answer: str, log: Log) -> Conclusion:
        written = decode_answer(answer, _WrittenPrd)
        concerns = flag_and_list(written.concerns, "concern", log)
        if not (file := self._as_file(written)):
            headline = f"{self.without_answer} The agent could reproduce nothing that the request describes."
            return Conclusion("blocked", "\n".join([headline, *concerns]), None)
        content, listing = file
        old = content_of(self._path)
        if old and (folder := archive(self._path, self._branch_of(old), old)):
            self._path.with_name(LAST_BRANCH_FILE).unlink(missing_ok=True)  # Or the next run would archive it again.
        write_atomically(self._path, content)
        runs = " That also runs each command marked with $." if any(task.checks for task in listing.tasks) else ""
        lines = [
            *([f"The PRD that was there is archived in {folder}."] if old else []),
            f"Wrote {self._path}, with {count(len(listing.tasks), 'task')} for the branch {listing.branch}:",
            *(line for task in listing.tasks for line in task_lines(task.id, task.title, task.checks)),
            *concerns,
            "",
            f"Next: read it and mend what is off, then `ralph run`.{runs}",
        ]
        return Conclusion("complete", "\n".join(lines), None)

    def _as_file(self, written: _WrittenPrd) -> tuple[bytes, Listing] | None:
        """None if the answer rightly has no story. Raises `Refusal` for stories that a run could not work."""
        if written.concerns and not written.user_stories:
            return None
        name = written.branch_name.removeprefix("ralph/") or written.project or written.description
        data: dict[str, Any] = msgspec.to_builtins(written) | {"branchName": f"ralph/{slug(name)}"}
        del data["notReproduced"]
        for position, story in enumerate(data["userStories"], 1):
            # A control code could hide part of a command from the user who reads the result.
            checks = list(filter(None, (printable(check).strip() for check in story.pop("checks") or ())))
            story |= {"checks": checks} if checks else {}
            story |= {"priority": story["priority"] or position, "passes": False, "notes": ""}
        content = new_document(data, work_tree_of(self._path.parent))
        listing = read_listing(Prd(self._path), {self._path: content})
        problems = ordering.unknown_dependencies(listing.tasks)
        problems += [f"{task.id} has no acceptance criteria." for task in listing.tasks if not task.criteria]
        if problems:
            raise Refusal(" ".join(problems))
        return content, listing

    def _branch_of(self, content: bytes) -> str:
        try:
            return Prd(self._path).parse({self._path: content}).branch or "prd"
        except Refusal:
            return "prd"
