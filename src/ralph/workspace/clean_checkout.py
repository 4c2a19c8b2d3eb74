"""A checkout in which checks can run on any version of a task's work, while the task's own tree stays as it is.

Besides that version, it has only the tree's installed packages, and a copy of the ignored files that no agent has
written since a run last completed. Earlier checks, which may build, run there before the one that is wanted.
"""

import contextlib
import itertools
import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from ralph.changes import Entries, new_entries
from ralph.process.sandbox import SandboxMounts
from ralph.util.files import is_behind_link, is_real_folder, remove
from ralph.workspace.caches import CACHES
from ralph.workspace.checkouts import clean_checkout_path, create_checkout
from ralph.workspace.environment import checkout_variables
from ralph.workspace.git import nul_split
from ralph.workspace.ignored_files import files_in, is_build_cache, is_virtual_environment
from ralph.workspace.local_packages import layer_venv, link_node_modules
from ralph.workspace.submodules import clone_submodules, submodules_of
from ralph.workspace.task_tree import TaskTree

# An ignored folder that is over either of these is left out.
_MOST_COPIED_FILES = 20_000
_MOST_COPIED_BYTES = 256 << 20


class CleanCheckout:
    def __init__(self, tree: TaskTree) -> None:
        self._tree = tree
        self.root = clean_checkout_path(tree.root)
        self.project = self.root / tree.project.relative_to(tree.root)
        self.git = tree.git.in_checkout(self.root)
        self._exists = False
        self._packages: list[Path] = []  # The tree's folders that this checkout links to.

    def check_out(self, entries: Entries, also: Collection[str], without: Collection[str]) -> None:
        """Makes it the task's base with these entries, and with the paths in `also` as they are in the tree.

        It gets no copy of the ignored files and folders in `without`.
        """
        tree = self._tree
        backlog = {path: change for path, change in tree.uncommitted.items() if tree.work_filter.is_backlog_file(path)}
        commit = tree.snapshots.commit(tree.candidate.base, new_entries(backlog) | entries, "A version to check")
        if self._exists:
            self._empty()
            self.git("reset", "--quiet", "--hard", "--no-recurse-submodules", commit)
        else:
            create_checkout(self.git, commit)
            self._exists = True
        if submodules_of(self.git):
            clone_submodules(self.git, tree.root)
        self._add_ignored_files(without)
        self._copy(path for path in also if path not in entries)
        self.project.mkdir(parents=True, exist_ok=True)

    @contextlib.contextmanager
    def changes_staged(self) -> Iterator[None]:
        """Has the version's differences from the task's base staged, and not committed."""
        base, commit = self._tree.candidate.base, self.git("rev-parse", "HEAD")
        self.git("update-ref", "--no-deref", "HEAD", commit if base == self.git.empty_tree else base)
        try:
            yield
        finally:
            self.git("update-ref", "--no-deref", "HEAD", commit)

    def variables(self, of_the_tree: dict[str, str | None], commands: str) -> dict[str, str | None]:
        """What makes commands here use this checkout's code, given the variables that they have in the tree."""
        tree = self._tree
        if not tree.git.is_ralphs_checkout:
            return checkout_variables(self.root, tree.root, tree.project, commands)
        return {name: value and value.replace(str(tree.root), str(self.root)) for name, value in of_the_tree.items()}

    def mounts(self) -> SandboxMounts:
        read_only = [self.git.user_git.common_directory, self.git.directory, *self._packages]
        return SandboxMounts.around(self.root, self.project, read_only)

    def _empty(self) -> None:
        """Removes all that is not committed but build caches, which spare a full build each time."""
        untracked = nul_split(self.git("ls-files", "-z", "--others", "--directory"))
        for place in (self.root / path for path in (*untracked, *submodules_of(self.git))):
            is_kept = is_build_cache(place) and place.name not in CACHES  # Python's go by the second, and are stale.
            if not is_kept and not is_behind_link(place):
                remove(place)

    def _add_ignored_files(self, without: Collection[str]) -> None:
        tree, skipped = self._tree, list[str]()
        by_agents = tree.files.ignored_writes.files
        agents_folders = tuple(f"{path}/" for path in by_agents if is_real_folder(tree.root / path))
        for place in (
            *tree.snapshots.list_ignored(),
            *(path for path in tree.uncommitted if path in tree.files.generated.ignored),
        ):
            files = list(itertools.islice(files_in(tree.root, place, skipped.append), _MOST_COPIED_FILES))
            if place in without or len(files) == _MOST_COPIED_FILES:
                continue
            if _size_of(tree.root / path for path in files) < _MOST_COPIED_BYTES:
                others = (path for path in files if not (path in by_agents or path.startswith(agents_folders)))
                self._copy(path for path in others if not os.path.lexists(self.root / path))
        self._packages = []
        for path in skipped:
            self._add_packages(tree.root / path, self.root / path)

    def _add_packages(self, theirs: Path, own: Path) -> None:
        is_python = is_virtual_environment(theirs) and (theirs / "bin").is_dir()
        is_node = theirs.name == "node_modules" and theirs.is_dir()
        if (is_python or is_node) and own.parent.is_dir() and not is_behind_link(own):
            (layer_venv if is_python else link_node_modules)(theirs, own, self._tree.root, self.root)
            self._packages.append(theirs)

    def _copy(self, paths: Iterable[str]) -> None:
        for path in itertools.filterfalse(self._tree.files.private.is_hidden, paths):
            source, target = self._tree.root / path, self.root / path
            if is_behind_link(target):
                continue  # Ralph must not write through a link.
            with contextlib.suppress(OSError):  # Such as a socket. The checks will show whether it matters.
                target.parent.mkdir(parents=True, exist_ok=True)
                if is_real_folder(source):
                    target.mkdir(exist_ok=True)
                    continue
                remove(target)
                shutil.copy2(source, target, follow_symlinks=False)


def _size_of(files: Iterable[Path]) -> int:
    return sum(file.stat().st_size for file in files if file.is_file())
