"""Files that no commit of the task can hold: those that git ignores, empty folders, and the inside of submodules.

Checks see them all the same. So Ralph notes which of them agents write, and then also checks the commit without them.
"""

import contextlib
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePosixPath

from ralph.store.keys import IGNORED_CHECK_OUTPUT, WRITTEN_BY_AGENTS, IgnoredFile
from ralph.store.tree_store import TreeStore
from ralph.util.files import is_real_folder
from ralph.util.paths import tree_folder
from ralph.workspace.caches import BUILD_FOLDER, TEST_FOLDER, is_in_cache

_KEPT_BY_TOOLS = re.compile(
    r"\.(git|ralph|idea|vscode|claude|hypothesis|eslintcache|nyc_output|coverage(\..*)?)|htmlcov"
    r"|.*\.(pyc|swp|tsbuildinfo)"
)
_INSTALLED = re.compile(r"(^|/)(\.yarn/|\.pnp\.|[^/]+\.(egg|dist)-info/|vendor/bundle/)")
_LEFT_BY_INSTALLERS = ("composer/installed.json", "modules.txt", "Manifest.lock", ".hex")


def is_virtual_environment(folder: Path) -> bool:
    return os.path.lexists(folder / "pyvenv.cfg")


def is_build_cache(folder: Path) -> bool:
    """Whether the folder says so itself, as Cargo's `target` does."""
    return os.path.lexists(folder / "CACHEDIR.TAG")


def files_in(root: Path, place: str, on_skipped: Callable[[str], object] = str) -> Iterator[str]:
    """The files, links and empty folders at or under a path. Caches, packages and tools' own files are skipped."""
    file = root / (place := place.removesuffix("/"))
    is_folder = is_real_folder(file)
    is_not_work = is_folder and (is_virtual_environment(file) or is_build_cache(file))
    if is_not_work or _KEPT_BY_TOOLS.fullmatch(file.name) or is_in_cache(root, place):
        on_skipped(place)
        return
    with contextlib.suppress(OSError):
        names = [child.name for child in file.iterdir()] if is_folder else []
        for name in names:
            yield from files_in(root, f"{place}/{name}", on_skipped)
        if not names:
            yield place


class IgnoredWrites:
    """The files of that kind which agents have written, and which the checks do not write themselves."""

    def __init__(self, root: Path, store: TreeStore, *, is_ralphs_checkout: bool) -> None:
        self._root = root
        self._store = store
        self._is_ralphs_checkout = is_ralphs_checkout
        self._stamp = tree_folder(root) / "call-began"  # A file, since the clock of files has steps of its own.
        self._written = store.get(WRITTEN_BY_AGENTS) or {}
        self._check_output = store.get(IGNORED_CHECK_OUTPUT) or set()

    @property
    def files(self) -> dict[str, IgnoredFile]:
        return {path: about for path, about in self._written.items() if os.path.lexists(self._root / path)}

    def is_new(self, path: str) -> bool:
        return path in self._written and self._written[path].is_new

    @property
    def call_began(self) -> float | None:
        """When the call began whose files have not been recorded yet, if there is one."""
        return _times_of(self._stamp)[0] or None

    def begin_call(self) -> None:
        self._stamp.touch()

    def written_in_call(self, places: Iterable[str], last_alive: float = math.inf) -> list[str]:
        """Gives the files in these places that were written during the call, and before `last_alive`."""
        if not (began := self.call_began):
            return []
        files = (path for place in places for path in files_in(self._root, place))
        return [path for path in files if began <= _times_of(self._root / path)[0] <= last_alive]

    def add(self, files: dict[str, IgnoredFile]) -> None:
        new = {
            path: about for path, about in files.items() if not (path in self._check_output or self.is_installed(path))
        }
        self._store_files(self._written | {path: about for path, about in new.items() if not self.is_new(path)})
        self._stamp.unlink(missing_ok=True)

    def forget(self, paths: Iterable[str]) -> None:
        """For files that git sees now, as after their commit."""
        self._store_files({path: self._written[path] for path in self._written.keys() - set(paths)})

    def run_completed(self) -> None:
        """In the user's folder, the next run takes what is left for files that were there before."""
        if not self._is_ralphs_checkout:
            self._store_files({})

    def made_by_checks(self, paths: set[str]) -> None:
        if paths:
            self._check_output = {path for path in self._check_output | paths if os.path.lexists(self._root / path)}
            self._store.set(IGNORED_CHECK_OUTPUT, self._check_output)
            self.forget(paths)

    @contextlib.contextmanager
    def checks_running(self) -> Iterator[None]:
        """Afterwards, a file that the checks wrote again is their output, if it is an old one or in a build folder.

        Any other may be one that they need and also write to, such as a database or an empty folder.
        """
        known = (path for path, about in self.files.items() if not about.is_new or BUILD_FOLDER.search(path))
        modified = {path: _times_of(self._root / path)[1] for path in known if not is_real_folder(self._root / path)}
        yield
        self.made_by_checks({path for path, time in modified.items() if _times_of(self._root / path)[1] > time})

    def is_installed(self, path: str) -> bool:
        """Whether a package manager wrote it. Any clean checkout would get it the same way."""
        folders = (self._root / folder for folder in PurePosixPath(path).parents[-3:-1])
        markers = (folder / name for folder in folders for name in _LEFT_BY_INSTALLERS)
        return bool(_INSTALLED.search(path)) or any(map(os.path.lexists, markers))

    def _store_files(self, written: dict[str, IgnoredFile]) -> None:
        if written != self._written:
            self._written = {path: about for path, about in written.items() if os.path.lexists(self._root / path)}
            self._store.set(WRITTEN_BY_AGENTS, self._written or None)


def _times_of(file: Path) -> tuple[float, float]:
    """When it was last changed in any way, and when its content was."""
    with contextlib.suppress(OSError):
        status = file.lstat()
        return status.st_ctime, status.st_mtime
    return 0, 0


def files_outside_builds(root: Path, places: Iterable[str]) -> Iterator[str]:
    """The files at these places, except in folders of build output, dependencies or tests' data."""
    for place in places:
        if not (place.endswith("/") and BUILD_FOLDER.search(place)):
            for path in files_in(root, place):
                is_tests_data = TEST_FOLDER.search(path) and "/.env" not in path
                if path == place or not (BUILD_FOLDER.search(path) or is_tests_data):
                    yield path
