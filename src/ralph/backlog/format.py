"""What a file format for backlogs must provide.

A format's edits are pure functions from file contents to file contents. Writing, guarding and recovering the files
is done once, for every format, in `files.py` and `guard.py`.
"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from ralph.backlog.base import Listing, NewTask
from ralph.backlog.location import BacklogLocation, Files
from ralph.backlog.ordering import check_dependencies, parents_of
from ralph.errors import Refusal
from ralph.task import Task
from ralph.util.text import single_spaced

__all__ = ["BacklogFormat", "Files", "Listing", "NewTask", "Task", "task_key"]  # What plugins may use.

MAX_TASKS = 50_000


def task_key(*identity: str) -> str:
    return hashlib.sha256("\0".join(identity).encode(errors="replace")).hexdigest()[:12]


def paragraph(text: str) -> str:
    """The text as one line of Markdown that cannot start a heading, a list or a code block."""
    line = single_spaced(text)
    return f"\\{line}" if line and not line[0].isalpha() else line


class BacklogFormat(BacklogLocation, ABC):
    default_rounds: ClassVar[int] = 10

    @abstractmethod
    def parse(self, files: Files) -> Listing:
        """Raises `Refusal`, naming the place, if the backlog as a whole cannot be read."""

    @abstractmethod
    def marked(self, files: Files, task: Task, *, done: bool) -> Files:
        """The files with the task done, or open again, and no other byte changed."""

    def split(self, files: Files, task: Task, parts: Sequence[tuple[str, str]]) -> Files:
        """The files with a new task for each title and description, to be worked before `task`, if it can take them."""
        return files

    def appended(self, files: Files, new: NewTask) -> Files:
        """The files with one more open task, and no other byte changed."""
        raise Refusal(f"Ralph cannot add tasks to {self.path}.")

    def with_additions(self, before: Files, after: Files) -> Files:
        """`before`, plus the new tasks (left open) and the notes that `after` has. Both parse."""
        return before

    def with_field(self, files: Files, task: Task, name: str, value: str) -> Files:
        """The files with the task's `status` or `complexity` set, where the format has a place for that."""
        return files


def read_listing(backlog: BacklogFormat, files: Files | None = None) -> Listing:
    """Parses `files`, or else what is on disk, and refuses repeated ids and cycles."""
    listing = backlog.parse(backlog.load() if files is None else files)
    check_dependencies(listing.tasks, backlog.path)
    return listing


def reopened(backlog: BacklogFormat, files: Files, task: Task, tasks: dict[str, Task]) -> Files:
    """The files with the task open again, and each finished epic above it. `tasks` has them all by id."""
    for one in (task, *(parent for parent in parents_of(task, tasks) if parent.is_epic and parent.mark == "done")):
        files = backlog.marked(files, one, done=False)
    return files
