"""The file through which `ralph watch` gives a run its one task. It lies outside the project, so no commit has it."""

from collections.abc import Sequence

import msgspec

from ralph.backlog.base import Listing
from ralph.backlog.format import BacklogFormat, Files
from ralph.errors import Refusal
from ralph.task import Task

FILE_NAME = "watched-issue.json"


class FiledTask(msgspec.Struct, frozen=True):
    id: str
    key: str
    title: str
    description: str
    issue_title: str
    checks: Sequence[str] = ()
    resolves_a_merge: bool = False
    done: bool = False


class IssueFile(BacklogFormat):
    @property
    def name(self) -> str:
        return "the issue"

    def parse(self, files: Files) -> Listing:
        filed = self._filed(files)
        task = Task(
            filed.id,
            filed.key,
            filed.title,
            "done" if filed.done else "open",
            filed.description,
            checks=tuple(filed.checks),
            is_from_a_tracker=True,
            resolves_a_merge=filed.resolves_a_merge,
        )
        return Listing([task], title=f"{filed.id} {filed.issue_title}")

    def marked(self, files: Files, task: Task, *, done: bool) -> Files:
        return {self.path: msgspec.json.encode(msgspec.structs.replace(self._filed(files), done=done))}

    def _filed(self, files: Files) -> FiledTask:
        try:
            return msgspec.json.decode(files.get(self.path, b""), type=FiledTask)
        except msgspec.DecodeError as error:
            raise Refusal(f"{self.path} is missing or damaged. `ralph watch` writes it again.") from error
