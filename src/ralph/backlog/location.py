"""Where a backlog's files are. A format overrides what differs from one file at a known path."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, Self

from ralph.task import Task
from ralph.util.files import read_limited
from ralph.util.text import slug

Files = dict[Path, bytes]


class BacklogLocation:
    places: ClassVar[tuple[str, ...]] = ()  # Glob patterns for where a project usually has such backlogs.
    companion_patterns: ClassVar[tuple[str, ...]] = ()  # For what to read with it, from the folder that it lies in.
    definition_patterns: ClassVar[tuple[str, ...]] = ()  # Other files that say what the tasks are.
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
    def is_a_plan(self) -> bool:
        """Whether it is another tool's plan. Ralph's own formats are found by other means than `places`."""
        return bool(self.places)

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
