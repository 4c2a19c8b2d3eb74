"""Pointing an agent at the spec, the design and whatever else lies beside its plan."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec import structs

from ralph.backlog.format import BacklogFormat
from ralph.task import Task
from ralph.util.files import prose, read_limited
from ralph.util.text import keep_start

_MOST_FILES = 40
_MOST_QUOTED_CHARS = 150_000


class PlanDocuments:
    def __init__(self, backlog: BacklogFormat, project: Path, agent_has: Callable[[Path], bool]) -> None:
        """`backlog` and `project` are the user's. A checkout has only committed files, so `agent_has` says which."""
        self._backlog, self._project, self._agent_has = backlog, project.resolve(), agent_has

    def task_with_documents(self, task: Task) -> Task:
        files = list(dict.fromkeys(file for member in task.tasks_in_round for file in self._backlog.companions(member)))
        parts = [*self._pointers(files[:_MOST_FILES]), task.context]
        return structs.replace(task, context="\n\n".join(filter(None, parts))) if files else task

    def _pointers(self, files: list[Path]) -> Iterator[str]:
        present = [file for file in files if self._agent_has(file)]
        if present:
            yield "### Read these first\n\nThe task is written to be read with them, and they say what it must achieve."
            yield "\n".join(f"- {os.path.relpath(file, self._project)}" for file in present)
        for file in (missing := [file for file in files if file not in present]):
            text = keep_start(prose(read_limited(file), file).strip(), _MOST_QUOTED_CHARS // len(missing))
            yield f"### {os.path.relpath(file, self._project)}\n\nYour checkout lacks this version of it.\n\n{text}"
