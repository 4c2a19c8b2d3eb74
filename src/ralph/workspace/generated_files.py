"""New files that are nobody's work: caches, the output of checks, and what git used to ignore."""

import contextlib
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ralph.changes import ABSENT, Changes
from ralph.store.keys import EDITED_BY_CHECKS, IGNORED_FILES, UNTRACKED_CHECK_OUTPUT
from ralph.store.tree_store import TreeStore
from ralph.util.files import changed_since
from ralph.workspace.caches import is_in_cache
from ralph.workspace.git import Git, nul_split
from ralph.workspace.ignored_files import IgnoredWrites, files_in

_LOG_NAME = re.compile(r"\.log$|(^|/)(junit[^/]*\.xml|coverage\.(out|xml))$")


class GeneratedFiles:
    def __init__(self, git: Git, store: TreeStore, by_agents: IgnoredWrites) -> None:
        self._root = git.root
        self.ignored = IgnoredAtStart(git, store, by_agents)
        self.check_output = CheckOutput(git.root, store, self.__contains__)

    def __contains__(self, path: str) -> bool:
        return is_in_cache(self._root, path) or path in self.check_output or path in self.ignored

    def record_at_start(self) -> None:
        """Looks at the tree once in a run, and again after a commit has changed what git ignores."""
        if not self.ignored.is_recorded:
            self.ignored.record()
            self.check_output.forget_deleted()


class IgnoredAtStart:
    """What git ignored when the run began. It stays out of commits even if an agent breaks `.gitignore`."""

    def __init__(self, git: Git, store: TreeStore, by_agents: IgnoredWrites) -> None:
        self._git = git
        self._store = store
        self._by_agents = by_agents
        self._places = store.get(IGNORED_FILES) or set()
        self._files_in_folders: set[str] | None = None
        self._is_ignored: dict[str, bool] = {}
        self.is_recorded = False

    def __contains__(self, path: str) -> bool:
        """Whether git ignored it, or its folder. That does not hold for an agent's own new file."""
        parts = path.split("/")
        places = [path, *("/".join(parts[:depth]) + "/" for depth in range(1, len(parts)))]
        return not (self._places.isdisjoint(places) or self._by_agents.is_new(path))

    def existed(self, path: str) -> bool:
        """Whether this very file was there. After a crash, it is taken to have been."""
        known = self._files_in_folders
        return path in self and (known is None or path in known or path in self._places)

    def missing_with_name(self, name: str) -> str | None:
        """One that has this file name, and is no longer there."""
        named = (path for path in (*self._places, *(self._files_in_folders or ())) if path.rpartition("/")[2] == name)
        return next((path for path in named if not os.path.lexists(self._git.root / path)), None)

    def record(self) -> None:
        status = self._git(
            *("--no-optional-locks", "status", "--porcelain", "-z", "--no-renames"),
            *("--ignored=matching", "--untracked-files=normal", "--ignore-submodules=all"),
        )
        self._places = {line[3:] for line in nul_split(status) if line.startswith("!! ")}
        folders = (path for path in self._places if path.endswith("/"))
        self._files_in_folders = {path for folder in folders for path in files_in(self._git.root, folder)}
        self._store.set(IGNORED_FILES, self._places)
        self._is_ignored, self.is_recorded = {}, True

    def gitignore_committed(self) -> None:
        self._is_ignored, self.is_recorded = {}, False

    def not_ignored(self, paths: set[str]) -> set[str]:
        """Those that git does not ignore. Answers are remembered, since every round asks about the backlog's files."""
        known = self._is_ignored if self.is_recorded else {}
        if unknown := paths - known.keys():
            ignored = self._git.ignored(unknown)
            known |= {path: path in ignored for path in unknown}
        return {path for path in paths if not known[path]}


class WrittenByChecks(NamedTuple):
    """What the checks of any of a run's workers have written."""

    untracked: set[str]
    edits: Changes


class CheckOutput:
    """What checks have written: untracked files that git does not ignore, and edits to tracked files."""

    def __init__(self, root: Path, store: TreeStore, is_generated: Callable[[str], bool]) -> None:
        self._root = root
        self._store = store
        self._is_generated = is_generated
        self._paths = store.get(UNTRACKED_CHECK_OUTPUT) or set()
        self._of_any_worker = WrittenByChecks(set(), {})
        self._overwritten_by_agent: set[str] = set()
        self._from_earlier_checks: set[str] = set()  # Those that the last run of the checks did not write.
        self._edited = store.get(EDITED_BY_CHECKS) or {}

    def __contains__(self, path: str) -> bool:
        return path in self._paths

    def add(self, paths: Iterable[str]) -> None:
        if new := {path for path in paths if not self._is_generated(path)}:
            self._paths |= new
            self._of_any_worker.untracked.update(new)
            self._store.set(UNTRACKED_CHECK_OUTPUT, self._paths)

    def add_edits(self, edits: Changes, uncommitted: Changes) -> None:
        """Records how checks have changed tracked files, and forgets the earlier edits that are no longer there."""
        self._edited = self.edits_among(uncommitted) | edits
        self._of_any_worker.edits.update(edits)
        self._store.set(EDITED_BY_CHECKS, self._edited)

    def edits_among(self, changes: Changes) -> Changes:
        own, others = self._edited, self._of_any_worker.edits
        return {path: change for path, change in changes.items() if change in (own.get(path), others.get(path))}

    def forget_deleted(self) -> None:
        self._paths = {path for path in self._paths if (self._root / path).exists()}

    def share(self, shared: WrittenByChecks) -> None:
        """Uses one record for all of a run's workers, since only one of them runs the checks before its agent does."""
        shared.untracked.update(self._paths)
        shared.edits.update(self._edited)
        self._of_any_worker = shared

    def written_by_agent(self, paths: Iterable[str]) -> None:
        """Counts these as the agent's work, but an earlier output or a log only until a check writes it again."""
        known = self._paths | self._of_any_worker.untracked
        found = {path for path in paths if path in known or _LOG_NAME.search(path)}
        self._paths -= found
        self._overwritten_by_agent |= found

    def assume_written_again(self, paths: Iterable[str]) -> None:
        """Counts as the checks' output at once those that would be so if a check wrote them again."""
        self.add(self._overwritten_by_agent.intersection(paths))

    @contextlib.contextmanager
    def checks_running(self) -> Iterator[None]:
        """Afterwards, a file that an agent wrote over is generated again if a check has written it once more."""
        root, known = self._root, self._paths | self._overwritten_by_agent
        times = {path: (root / path).lstat().st_ctime if os.path.lexists(root / path) else 0 for path in known}
        try:
            yield
        finally:
            rewritten = {path for path, time in times.items() if changed_since(root / path, time)}
            self._from_earlier_checks = self._paths - rewritten
            self._overwritten_by_agent -= rewritten
            self.add(rewritten)

    def among(self, changes: Changes) -> Changes:
        return {path: change for path, change in changes.items() if path in self and change.old == ABSENT}

    def may_have_been_read(self, uncommitted: Changes) -> Changes:
        """What checks have written and may since have read. That leaves out what each run writes anew, as a log."""
        earlier = {path: change for path, change in uncommitted.items() if path in self._from_earlier_checks}
        return earlier | self.edits_among(uncommitted)
