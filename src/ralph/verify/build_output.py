"""Noticing when what the checks have built may have outlasted its source, and so let broken work pass.

The checks, and the original tests, also run without ignored output if it has the name of a removed, moved or
uncommitted file, or the work names it or changes a build's settings.
"""

import contextlib
import os
import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from ralph.changes import ABSENT, between, combined
from ralph.errors import GitError
from ralph.store.keys import LAST_CHECKED, PREPARED_PATHS, REMOVED_NAMES
from ralph.util.files import changed_between, changed_since
from ralph.util.paths import tree_folder
from ralph.verify.check_files import role_of
from ralph.workspace.caches import BUILD_FOLDER
from ralph.workspace.ignored_files import files_in
from ralph.workspace.task_tree import TaskTree


class BuildOutput:
    """Follows the versions of one tree that checks run on. Builds seldom remove what they no longer make."""

    def __init__(self, tree: TaskTree) -> None:
        self.tree = tree
        self._first_checked_at = self._last_checked_at = 0.0
        self._ignored: list[str] = []  # The files and folders that were there when the last checks began.

    def record_start_of_checks(self) -> None:
        """Stores the names of the files that have gone since checks last ran here."""
        tree, (base, work, _) = self.tree, self.tree.candidate
        (stamp := tree_folder(tree.root) / "checks-began").touch()  # The clock of files has its own steps.
        self._last_checked_at = stamp.stat().st_ctime
        self._first_checked_at = self._first_checked_at or self._last_checked_at - 1e-6
        self._ignored = tree.snapshots.take_ignored_listing()
        if self._ignored:
            (earlier_base, earlier_work), changes = tree.store.get(LAST_CHECKED) or (base, {}), dict(work)
            with contextlib.suppress(GitError):  # The earlier commit may have been pruned.
                changes |= between(earlier_work, combined(tree.snapshots.compare(earlier_base, base), work))
            if names := _names_in(path for path, change in changes.items() if change.new == ABSENT):
                tree.store.set(REMOVED_NAMES, names.union(tree.store.get(REMOVED_NAMES) or ()))
        tree.store.set(LAST_CHECKED, (base, work))

    def possibly_stale(self) -> list[str]:
        """The ignored files and folders that may be stale, as `dist/util.js` is once `src/util.ts` has gone.

        They hold the name of a file that is removed, backdated or not in the commit. If the work changes the build, all
        that was built counts. So does any that its new lines name, since a test may read it before it is built.
        """
        tree, work = self.tree, self.tree.candidate.changes
        if not self._ignored:
            return []
        names = {_bare_name(path) for path in work if _is_backdated(tree.root / path)}
        names |= {*(tree.store.get(REMOVED_NAMES) or ()), *map(_bare_name, self.sources_left_out())}
        changes_the_build = any(role_of(path) == "setting" for path in work)
        added_lines = "\n".join(re.findall(r"^\+.*", tree.snapshots.patch(tree.candidate).text, re.M))
        named = {place for place in self._ignored if _is_named_in(added_lines, place)}
        named -= set(tree.store.get(PREPARED_PATHS) or ())  # The set-up comes before any check.
        return [
            place
            for place in self._ignored
            if (names and names.intersection(self._names_of_output(place).values()))
            or ((changes_the_build or place in named) and self._was_built(place))
        ]

    def sources_left_out(self) -> list[str]:
        """The files that a build sees here, and that the commit lacks: the user's, and an agent's ignored ones."""
        tree = self.tree
        untracked = (path for path, change in tree.uncommitted.items() if not change.old)
        ignored = (path for path, about in tree.files.ignored_writes.files.items() if about.is_new)
        return sorted({*untracked, *ignored} - tree.candidate.changes.keys())

    def left_by_removed_sources(self) -> list[str]:
        """The files that have the name of a removed one, and that the last checks did not write.

        In the user's folder, they must lie in a build's folder or have been written during this run.
        """
        tree, names = self.tree, self.tree.store.get(REMOVED_NAMES) or set()
        named = (
            path for place in self._ignored if names for path in self._output_in(place) if _bare_name(path) in names
        )
        return [
            path
            for path in named
            if (file := tree.root / path).is_file()
            and not (changed_since(file, self._last_checked_at) or tree.files.ignored_writes.is_installed(path))
            and (
                tree.git.is_ralphs_checkout or BUILD_FOLDER.search(path) or changed_since(file, self._first_checked_at)
            )
        ]

    def written_between(self, start: float, end: float) -> list[str]:
        """Those of the ignored files and folders from before the last checks that have a file from that time."""

        def is_from_then(path: str) -> bool:
            return changed_between(self.tree.root / path, start, end)

        return [place for place in self._ignored if any(map(is_from_then, self._output_in(place)))]

    def compare_with_fresh_build(self, root: Path, places: list[str]) -> None:
        """Forgets the removed names that no stale output has, so that later tasks need no second run for them."""
        names = {path: name for place in places for path, name in self._names_of_output(place).items()}
        stale = {name for path, name in names.items() if not os.path.lexists(root / path)}
        if self._ignored and (removed := self.tree.store.get(REMOVED_NAMES)):
            self.tree.store.set(REMOVED_NAMES, removed & stale or None)

    def built_paths(self) -> list[str]:
        """The ignored files and folders that have been written since checks first ran here."""
        return list(filter(self._was_built, self.tree.snapshots.list_ignored()))

    def built_from(self, sources: Iterable[str]) -> list[str]:
        """Those of `built_paths` that hold the name of one of these files."""
        names = set(map(_bare_name, sources))
        built = self.built_paths() if names else []
        return [place for place in built if names.intersection(self._names_of_output(place).values())]

    def _names_of_output(self, place: str) -> dict[str, str]:
        """By path. A folder has one too, since Python imports a removed package while its `__pycache__` is left."""
        own = {place: f"{PurePosixPath(place).name}/"} if place.endswith("/") else {}
        return own | {path: _bare_name(path) for path in self._output_in(place)}

    def _was_built(self, place: str) -> bool:
        """Whether it has been written since checks first ran here, and not by a package manager."""
        tree = self.tree
        written = (path for path in self._output_in(place) if changed_since(tree.root / path, self._first_checked_at))
        return not all(map(tree.files.ignored_writes.is_installed, written))

    def _output_in(self, place: str) -> list[str]:
        tree = self.tree
        files = files_in(tree.root, place)
        return [path for path in files if path not in tree.files.private and not tree.work_filter.is_backlog_file(path)]


def _is_named_in(text: str, place: str) -> bool:
    """Whether the file's or the folder's name is there as a path, or a part of one."""
    name = PurePosixPath(place).name
    return name in text and bool(re.search(rf"""[/"'.]{re.escape(name)}\b|\b{re.escape(name)}[/.]""", text))


def _is_backdated(file: Path) -> bool:
    """Whether it is dated before its last change, as after `mv` or `cp -p`, so that `make` would not rebuild it."""
    return file.is_file() and (status := file.stat()).st_mtime < status.st_ctime - 1


def _names_in(paths: Iterable[str]) -> set[str]:
    """The files' names without extensions, and those of their folders, which end in a slash."""
    return {name for path in paths for name in (_bare_name(path), *(f"{part}/" for part in path.split("/")[:-1]))}


def _bare_name(path: str) -> str:
    return path.rpartition("/")[2].lstrip(".").partition(".")[0]
