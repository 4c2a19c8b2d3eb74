"""What every kind of task list has in common.

A list's edits are pure functions from file contents to file contents. Writing, guarding and
recovering those files is done once, for every kind, in `ralph.backlog.files`.
"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from ralph.task import Complexity, Task
from ralph.util.files import read_limited
from ralph.util.text import slug

MAX_TASKS = 50_000

Files = dict[Path, bytes]


@dataclass(frozen=True)
class Listing:
    tasks: list[Task]
    description: str = ""  # What the list as a whole is for.
    branch: str | None = None
    unreadable: list[str] = field(default_factory=list)  # Malformed entries, each with file and line.


def task_key(*identity: str) -> str:
    return hashlib.sha256("\0".join(identity).encode(errors="replace")).hexdigest()[:12]


class BacklogFormat(ABC):
    noun: ClassVar[str] = "task"
    default_rounds: ClassVar[int] = 10
    keeps_progress: ClassVar[bool] = False  # A progress.txt lies beside it.
    phased: ClassVar[bool] = False  # Tasks are classified, and may answer with a marker for a report.

    def __init__(self, path: Path) -> None:
        self.path = path
        self.only: str | None = None  # The run is for this task alone, and whatever it needs.

    def create(self) -> None:
        """Writes what the list holds only in memory so far, now that the run will start."""

    def load(self) -> Files:
        """The list's files as they are on disk. A missing file is left out."""
        return {self.path: read_limited(self.path)} if self.path.exists() else {}

    def locked(self) -> AbstractContextManager[object]:
        """Held from loading to writing, where other programs may write the list too."""
        return nullcontext()

    def artifacts(self, task: Task) -> Path:
        """The folder for the task's research and plan."""
        return self.path.parent / "artifacts" / f"{slug(task.title, 40)}-{task.key[:6]}"

    @abstractmethod
    def parse(self, files: Files) -> Listing:
        """Raises `Refusal`, naming the place, if the list as a whole cannot be read."""

    @abstractmethod
    def marked(self, files: Files, task: Task, *, done: bool) -> Files:
        """The files with the task done, or open again, and no other byte changed."""

    @abstractmethod
    def split(self, files: Files, task: Task, parts: Sequence[tuple[str, str]]) -> Files:
        """The files with a new task for each title and description, to be worked before `task`."""

    @abstractmethod
    def with_additions(self, before: Files, after: Files) -> Files:
        """`before`, plus the new tasks (left open) and the notes that `after` has. Both parse."""

    def started(self, files: Files, task: Task) -> Files:
        """The files with the task shown as being worked on, where the format can show that."""
        return files

    def classified(self, files: Files, task: Task, complexity: Complexity) -> Files:
        return files
