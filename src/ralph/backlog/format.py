"""What a file format for backlogs must provide.

A format's edits are pure functions from file contents to file contents. Writing, guarding and recovering the files
is done once, for every format, in `files.py` and `guard.py`.
"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from ralph.backlog.base import Listing, NewTask
from ralph.backlog.order import check_dependencies
from ralph.task import Task
from ralph.util.files import read_limited
from ralph.util.text import single_spaced, slug

MAX_TASKS = 50_000

Files = dict[Path, bytes]


def task_key(*identity: str) -> str:
    return hashlib.sha256("\0".join(identity).encode(errors="replace")).hexdigest()[:12]


def paragraph(text: str) -> str:
    """The text as one line of Markdown that cannot start a heading, a list or a code block."""
    line = single_spaced(text)
    return f"\\{line}" if line and not line[0].isalpha() else line


class BacklogFormat(ABC):
    default_rounds: ClassVar[int] = 10
    keeps_progress: ClassVar[bool] = False  # A progress.txt lies beside it.
    is_folder: ClassVar[bool] = False  # It is a folder, with a file for each task.

    def __init__(self, path: Path) -> None:
        self.path = path
        self.unwritten: Files = {}  # What `load` gives besides the files on disk: the ticket that `ralph do` will make.

    def load(self) -> Files:
        """The backlog's files as they are on disk. A missing file is left out."""
        return {self.path: read_limited(self.path)} if self.path.exists() else {}

    def is_part(self, file: Path) -> bool:
        """Whether `load` would read this file."""
        return file == self.path

    def artifacts(self, task: Task) -> Path:
        """The folder for the task's research and plan."""
        return self.path.parent / "artifacts" / f"{slug(task.title, 40)}-{task.key[:6]}"

    @abstractmethod
    def parse(self, files: Files) -> Listing:
        """Raises `Refusal`, naming the place, if the backlog as a whole cannot be read."""

    @abstractmethod
    def marked(self, files: Files, task: Task, *, done: bool) -> Files:
        """The files with the task done, or open again, and no other byte changed."""

    @abstractmethod
    def split(self, files: Files, task: Task, parts: Sequence[tuple[str, str]]) -> Files:
        """The files with a new task for each title and description, to be worked before `task`."""

    @abstractmethod
    def appended(self, files: Files, new: NewTask) -> Files:
        """The files with one more open task, and no other byte changed."""

    @abstractmethod
    def with_additions(self, before: Files, after: Files) -> Files:
        """`before`, plus the new tasks (left open) and the notes that `after` has. Both parse."""

    def with_field(self, files: Files, task: Task, name: str, value: str) -> Files:
        """The files with the task's `status` or `complexity` set, where the format has a place for that."""
        return files


def read_listing(backlog: BacklogFormat, files: Files | None = None) -> Listing:
    """Parses `files`, or else what is on disk, and refuses repeated ids and cycles."""
    listing = backlog.parse(backlog.load() if files is None else files)
    check_dependencies(listing.tasks, backlog.path)
    return listing
