"""What a file format for backlogs must provide.

A format's edits are pure functions from file contents to file contents. Writing, guarding and recovering the files
is done once, for every format, in `files.py` and `guard.py`.
"""

import copy
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, Self

from ralph.backlog.base import Listing, NewTask
from ralph.backlog.order import check_dependencies
from ralph.errors import Refusal
from ralph.task import Task
from ralph.util.files import read_limited
from ralph.util.text import single_spaced, slug

__all__ = ["BacklogFormat", "Files", "Listing", "NewTask", "Task", "task_key"]  # What plugins may use.

MAX_TASKS = 50_000

Files = dict[Path, bytes]


def task_key(*identity: str) -> str:
    return hashlib.sha256("\0".join(identity).encode(errors="replace")).hexdigest()[:12]


def paragraph(text: str) -> str:
    """The text as one line of Markdown that cannot start a heading, a list or a code block."""
    line = single_spaced(text)
    return f"\\{line}" if line and not line[0].isalpha() else line


class BacklogFormat(ABC):
    places: ClassVar[tuple[str, ...]] = ()  # Glob patterns for where a project usually has such backlogs.
    companion_patterns: ClassVar[tuple[str, ...]] = ()  # For what to read with it, from the folder that it lies in.
    default_rounds: ClassVar[int] = 10
    keeps_progress: ClassVar[bool] = False  # A progress.txt lies beside it.
    is_folder: ClassVar[bool] = False  # It is a folder, with a file for each task.

    def __init__(self, path: Path) -> None:
        self.path = path
        self.unwritten: Files = {}  # What `load` gives besides the files on disk: the ticket that `ralph do` will make.

    @classmethod
    def reads(cls, path: Path) -> bool:
        """Whether the file or folder is in this format. It may not exist."""
        return any(path.match(pattern) for pattern in cls.places)

    @classmethod
    def current(cls, project: Path, found: Sequence[Path]) -> Path | None:
        """Which of the project's backlogs in this format their own tool is working on, if it says."""
        return None

    @property
    def name(self) -> str:
        """What its branch is called by default."""
        return self.path.stem

    def at(self, path: Path) -> Self:
        """The same backlog in a checkout, where its files may not exist yet."""
        other = copy.copy(self)
        other.path, other.unwritten = path, {}
        return other

    def with_tags(self, tags: Sequence[str]) -> Self:
        """The list that the tags name, for a format that keeps several in one file."""
        return self

    def companions(self, task: Task) -> list[Path]:
        """The files that the task's author means its agent to read."""
        found = (file for pattern in self.companion_patterns for file in sorted(self.path.parent.glob(pattern)))
        return list(dict.fromkeys(file.resolve() for file in found if file.is_file()))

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
