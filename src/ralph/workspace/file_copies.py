"""Exact copies of a work tree's files, kept in Ralph's own folder and not in git."""

import contextlib
import hashlib
import shutil
import stat
import time
from collections.abc import Collection
from pathlib import Path

from ralph.store.keys import FileCopy
from ralph.util.files import UNFINISHED_SUFFIX, has_room_for_file
from ralph.util.paths import make_private, run_folder, tree_folder

_KEPT_SECONDS = 30 * 86400


class FileCopies:
    def __init__(self, root: Path, run_id: str, folder: Path | None = None) -> None:
        self._root = root
        self._run_id = run_id
        self._folder = folder or tree_folder(root) / "copies"

    def look_at(self, path: str) -> FileCopy | None:
        """What a copy of the file would be now. None if it is neither a link nor a file that can be read."""
        with contextlib.suppress(OSError):
            if (self._root / path).is_symlink():
                return FileCopy(0, link=str((self._root / path).readlink()))
            if stat.S_ISREG(mode := (self._root / path).lstat().st_mode):
                with (self._root / path).open("rb") as file:
                    return FileCopy(stat.S_IMODE(mode), hashlib.file_digest(file, "sha256").hexdigest())
        return None

    def save(self, path: str) -> FileCopy | None:
        if (copy := self.look_at(path)) and copy.digest and not self.file_of(copy).exists():
            _copy(self._root / path, make_private(self._folder) / copy.digest, 0o600)
        return copy

    def file_of(self, copy: FileCopy) -> Path:
        return self._folder / copy.digest

    def put_back(self, path: str, copy: FileCopy) -> None:
        file = self._root / path
        if not has_room_for_file(file):
            return
        if copy.link:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.unlink(missing_ok=True)
            file.symlink_to(copy.link)
        elif copy.digest and self.file_of(copy).exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            _copy(self.file_of(copy), file, copy.mode)
        elif file.is_file() and not file.is_symlink():
            file.chmod(copy.mode)

    def for_the_user(self, path: str, copy: FileCopy) -> Path:
        """Puts the copy among the run's files, under a name that the user will recognise."""
        make_private((named := self.place_for_the_user(path, copy)).parent)
        _copy(self.file_of(copy), named, 0o600)
        return named

    def place_for_the_user(self, path: str, copy: FileCopy) -> Path:
        return run_folder(self._run_id) / f"saved-{copy.digest[:6]}-{Path(path).name}"

    def remove_old(self, still_wanted: Collection[str]) -> None:
        for file in self._folder.glob("*"):
            if file.name in still_wanted:
                file.touch()
            elif file.stat().st_mtime < time.time() - _KEPT_SECONDS:
                file.unlink()


def _copy(source: Path, target: Path, mode: int) -> None:
    unfinished = target.with_name(f".{target.name}{UNFINISHED_SUFFIX}")
    unfinished.unlink(missing_ok=True)
    unfinished.touch(0o600)
    shutil.copyfile(source, unfinished)
    unfinished.chmod(mode)
    unfinished.replace(target)
