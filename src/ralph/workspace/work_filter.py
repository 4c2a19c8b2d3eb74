"""Telling changes that are somebody's work from the backlog's files and generated ones, such as caches."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from ralph.changes import ABSENT, Change, Changes
from ralph.task import Task
from ralph.workspace.caches import CACHES
from ralph.workspace.generated_files import GeneratedFiles
from ralph.workspace.git import Git


class BacklogPaths(NamedTuple):
    """Where a backlog's files are. Ralph writes them itself, so they are neither the task's nor the user's."""

    path: str | None = None
    locations: Sequence[Path] = ()  # The files and folders in which they lie.
    owns: Callable[[Path], bool] = lambda _: False
    definition_patterns: Sequence[str] = ()  # Its settings and requirements. Those can be a task's work.


NO_BACKLOG = BacklogPaths()


class WorkFilter(NamedTuple):
    git: Git
    generated: GeneratedFiles
    backlog: BacklogPaths
    task: Task | None = None  # A file that it names is work, even where it looks generated.

    def is_backlog_file(self, path: str) -> bool:
        return self.backlog.owns(self.git.root / path)

    def is_named(self, path: str) -> bool:
        return bool(self.task and self.task.names(path))

    def named_in_caches(self) -> list[str]:
        """The files that the task names by a path which leads through a cache, such as a fixture in node_modules."""
        words = re.findall(r"[\w.@/-]*/[\w.@-]*\w", self.task.text) if self.task else []
        paths = (word for word in words if not CACHES.isdisjoint(word.split("/")) and not word.startswith(("/", "..")))
        found = [path for path in paths if (self.git.root / path).is_file()]
        return sorted(set(found) - self.git.ignored(found)) if found else []

    def is_work(self, path: str, change: Change) -> bool:
        generated = change.old == ABSENT and path in self.generated and not self.is_named(path)
        return not (generated or self.is_backlog_file(path))

    def select(self, changes: Changes, uncommitted: Changes) -> Changes:
        """Those of `changes` that are work. `uncommitted` is how the whole tree differs from its commit."""
        work = {path: change for path, change in changes.items() if self.is_work(path, uncommitted.get(path, change))}
        if any(Path(path).name == ".gitignore" for path in uncommitted):  # Scanned files may be ignored by now.
            for path in self.git.ignored((path for path in work if work[path].old == ABSENT), "--no-index"):
                del work[path]
        return work
