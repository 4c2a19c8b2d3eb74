"""Telling changes that are somebody's work from the backlog's files and generated ones, such as caches."""

import contextlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ralph.changes import ABSENT, Change, Changes
from ralph.store.keys import IGNORED_FILES, UNTRACKED_CHECK_OUTPUT
from ralph.store.tree_store import TreeStore
from ralph.task import Task
from ralph.util.files import changed_since
from ralph.workspace.caches import CACHES, is_in_cache
from ralph.workspace.git import Git, nul_split
from ralph.workspace.ignored_files import IgnoredWrites, files_in

_LOG_NAME = re.compile(r"\.log$|(^|/)(junit[^/]*\.xml|coverage\.(out|xml))$")


class GeneratedFiles:
    """New files that are nobody's work: caches, the output of checks, and what git used to ignore."""

    def __init__(self, git: Git, store: TreeStore, by_agents: IgnoredWrites) -> None:
        self._git = git
        self._by_agents = by_agents
        self._store = store
        self._from_checks = store.get(UNTRACKED_CHECK_OUTPUT) or set()
        self._ignored = store.get(IGNORED_FILES) or set()
        self._in_ignored_folders: set[str] | None = None
        self._also_from_agent: set[str] = set()
        self._from_any_workers_checks: set[str] = set()
        self._from_earlier_checks: set[str] = set()  # Those that the last run of the checks did not write.
        self.edited_by_checks: Changes = {}  # Tracked files that changed while checks ran.
        self._is_ignored: dict[str, bool] | None = None  # None until `record_ignored` has asked git.

    def __contains__(self, path: str) -> bool:
        return is_in_cache(self._git.root, path) or path in self._from_checks or self.was_ignored(path)

    def was_ignored(self, path: str) -> bool:
        """Whether git ignored it, or its folder, when the run began. That does not hold for an agent's own new file."""
        parts = path.split("/")
        places = [path, *("/".join(parts[:depth]) + "/" for depth in range(1, len(parts)))]
        return not (self._ignored.isdisjoint(places) or self._by_agents.is_new(path))

    def existed_at_start(self, path: str) -> bool:
        """Whether this very file was there, and ignored, when the run began. After a crash, it is taken to be."""
        known = self._in_ignored_folders
        return self.was_ignored(path) and (known is None or path in known or path in self._ignored)

    def record_ignored(self) -> None:
        """Records what git ignores now, so that it stays out of commits even if an agent breaks `.gitignore`."""
        if self._is_ignored is not None:
            return
        self._is_ignored = {}
        status = self._git(
            *("--no-optional-locks", "status", "--porcelain", "-z", "--no-renames"),
            *("--ignored=matching", "--untracked-files=normal", "--ignore-submodules=all"),
        )
        self._ignored = {line[3:] for line in nul_split(status) if line.startswith("!! ")}
        folders = (path for path in self._ignored if path.endswith("/"))
        self._in_ignored_folders = {path for folder in folders for path in files_in(self._git.root, folder)}
        self._store.set(IGNORED_FILES, self._ignored)
        self._from_checks = {path for path in self._from_checks if (self._git.root / path).exists()}

    def gitignore_committed(self) -> None:
        self._is_ignored = None

    def not_ignored(self, paths: set[str]) -> set[str]:
        """Those that git does not ignore. Answers are remembered, since every round asks about the backlog's files."""
        known = {} if self._is_ignored is None else self._is_ignored
        if unknown := paths - known.keys():
            ignored = self._git.ignored(unknown)
            known |= {path: path in ignored for path in unknown}
        return {path for path in paths if not known[path]}

    def share_check_output(self, paths: set[str]) -> None:
        """Uses one set for all the workers of a run, since only one of them runs the checks before its agent does."""
        paths |= self._from_checks
        self._from_any_workers_checks = paths

    def written_by_agent(self, paths: Iterable[str]) -> None:
        """Counts these as the agent's work, but an earlier output or a log only until a check writes it again."""
        known = self._from_checks | self._from_any_workers_checks
        found = {path for path in paths if path in known or _LOG_NAME.search(path)}
        self._from_checks -= found
        self._also_from_agent |= found

    def assume_from_checks(self, paths: Iterable[str]) -> None:
        """Counts as the checks' output at once those that would be so if a check wrote them again."""
        self.made_by_checks(self._also_from_agent.intersection(paths))

    def made_by_checks(self, paths: Iterable[str]) -> None:
        if new := {path for path in paths if path not in self}:
            self._from_checks |= new
            self._from_any_workers_checks |= new
            self._store.set(UNTRACKED_CHECK_OUTPUT, self._from_checks)

    @contextlib.contextmanager
    def checks_running(self) -> Iterator[None]:
        """Afterwards, a file that an agent wrote over is generated again if a check has written it once more."""
        root, known = self._git.root, self._from_checks | self._also_from_agent
        times = {path: (root / path).lstat().st_ctime if os.path.lexists(root / path) else 0 for path in known}
        try:
            yield
        finally:
            rewritten = {path for path, time in times.items() if changed_since(root / path, time)}
            self._from_earlier_checks = self._from_checks - rewritten
            self._also_from_agent -= rewritten
            self.made_by_checks(rewritten)

    def appeared_during_checks(self, changes: Changes) -> Changes:
        return {path: change for path, change in changes.items() if path in self._from_checks and change.old == ABSENT}

    def left_by_checks(self, uncommitted: Changes) -> Changes:
        """What checks have written and may since have read. That leaves out what each run writes anew, as a log."""
        return {
            path: change
            for path, change in uncommitted.items()
            if path in self._from_earlier_checks or self.edited_by_checks.get(path) == change
        }


class BacklogPaths(NamedTuple):
    """Where a backlog's files are. Ralph writes them itself, so they are neither the task's nor the user's."""

    path: str | None = None
    locations: Sequence[Path] = ()  # The files and folders in which they lie.
    owns: Callable[[Path], bool] = lambda _: False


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
