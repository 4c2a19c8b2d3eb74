"""Keeping what git does not: a file's permissions, and its bytes before filters and line-end conversion.

A snapshot holds a file as git would commit it. That lacks a notebook's outputs under nbstripout, CRLF under
`text=auto`, and any mode but 644 and 755. Where a file differs from what git would write, the difference is recorded
here, and applied whenever Ralph writes that version of the file again.
"""

import contextlib
import hashlib
import os
import stat
from collections.abc import Iterable
from pathlib import Path

from ralph.changes import Entries, Entry, is_executable, is_file, object_id
from ralph.store.keys import EXACT_FILES, FileCopy
from ralph.store.tree_store import TreeStore
from ralph.util.files import changed_since
from ralph.workspace.file_copies import FileCopies
from ralph.workspace.git import Git, nul_join, nul_split

_VERSIONS_OF_A_FILE = 4
_ATTRIBUTES = ("filter", "ident", "working-tree-encoding", "text", "eol", "crlf")


class ExactFiles:
    def __init__(self, git: Git, store: TreeStore, copies: FileCopies) -> None:
        self._git = git
        self._store = store
        self._copies = copies
        self._known = store.get(EXACT_FILES) or {}
        self._matched_at: dict[str, float] = {}
        self._converts = True  # False once it is known that git converts none of the repository's files.

    def record_all(self, entries: Entries) -> None:
        self._converts = True
        self._converts = self.record(entries)

    def record(self, entries: Entries) -> bool:
        """Records these files as they are now, each as the version that its entry names. Says if git converts any."""
        files = {path: entry for path, entry in entries.items() if is_file(entry)}
        self._converts |= any(Path(path).name == ".gitattributes" for path in files)
        converted, changed = self._conversions(files) if files and self._converts else {}, False
        for path, entry in files.items():
            versions = self._known.get(path, {})
            if (found := self._difference(path, entry, converted.get(path))) != versions.get(entry):
                versions.pop(entry, None)
                newest = [*versions.items(), *([(entry, found)] if found else [])][-_VERSIONS_OF_A_FILE:]
                self._known[path], changed = dict(newest), True
            self._record_match(path)
        if changed:
            self._store.set(EXACT_FILES, {path: versions for path, versions in self._known.items() if versions})
        return bool(converted)

    def apply(self, entries: Entries, replaced_modes: dict[str, int]) -> None:
        """Makes files that git has just written exact. A version with no record keeps the mode of what it replaced."""
        for path, entry in entries.items():
            if copy := self.copy_of(path, entry):
                self._copies.put_back(path, copy)
            elif is_file(entry) and (mode := replaced_modes.get(path)):
                executable = (mode & 0o444) >> 2 if is_executable(entry) else 0
                self._copies.put_back(path, FileCopy(mode & ~0o111 | executable))
            self._record_match(path)

    def touched(self) -> list[str]:
        """The files with a record that have been written since they last matched it."""
        root = self._git.root
        return [path for path in self._known if changed_since(root / path, self._matched_at.get(path, 0))]

    def undo_rewrites(self, current: Entries, last_alive: float) -> None:
        """Makes these files exact again if git has written them, as `git stash pop` does, before `last_alive`."""
        for path, entry in current.items():
            copy, now = self.copy_of(path, entry), self._copies.look_at(path)
            if copy and now and not now.link and not changed_since(self._git.root / path, last_alive):
                rewritten = copy.digest not in ("", now.digest) and self._is_as_git_writes(path, entry)
                mode = copy.mode if now.mode == _usual_mode(entry) else now.mode
                if rewritten or mode != now.mode:
                    self._copies.put_back(path, FileCopy(mode, copy.digest if rewritten else ""))
            self._record_match(path)

    @property
    def digests(self) -> set[str]:
        return {copy.digest for versions in self._known.values() for copy in versions.values()}

    def copy_of(self, path: str, entry: Entry) -> FileCopy | None:
        return self._known.get(path, {}).get(entry)

    def unusual_modes(self, paths: Iterable[str]) -> dict[str, int]:
        modes = {path: _mode_of(self._git.root / path) for path in paths}
        return {path: mode for path, mode in modes.items() if mode and mode not in (_FILE_MODE, _PROGRAM_MODE)}

    def _record_match(self, path: str) -> None:
        if path in self._known:
            with contextlib.suppress(OSError):
                self._matched_at[path] = (self._git.root / path).lstat().st_ctime

    def _difference(self, path: str, entry: Entry, conversion: str | None) -> FileCopy | None:
        if (mode := _mode_of(self._git.root / path)) is None:
            return self.copy_of(path, entry)
        if conversion and (conversion != "when added" or not bytes_match_entry(self._git.root / path, entry)):
            if not (copy := self._copies.save(path)):
                return None
            if (known := self.copy_of(path, entry)) and known.digest == copy.digest:
                return FileCopy(copy.mode, copy.digest, known.filtered)
            return FileCopy(copy.mode, copy.digest, conversion == "filter" and not self._is_as_git_writes(path, entry))
        return None if mode == _usual_mode(entry) else FileCopy(mode)

    def _is_as_git_writes(self, path: str, entry: Entry) -> bool:
        if bytes_match_entry(file := self._git.root / path, entry):
            return True
        return self._git.run("cat-file", "--filters", f"--path={path}", object_id(entry))[1] == file.read_bytes()

    def _conversions(self, paths: Iterable[str]) -> dict[str, str]:
        """How git converts each file that it does convert: by a "filter", "when added" only, or "both ways"."""
        git = self._git
        writes_crlf = git.is_set("core.autocrlf") or git.config.get("core.eol", "").lower() == "crlf"
        converts_all = git.is_set("core.autocrlf") or git.config.get("core.autocrlf", "").lower() == "input"
        found = dict.fromkeys(paths, "both ways" if writes_crlf else "when added") if converts_all else {}
        parts = nul_split(git("check-attr", "-z", "--stdin", "--all", stdin=nul_join(paths)))
        attributes: dict[str, dict[str, str]] = {}
        for path, name, value in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            if name in _ATTRIBUTES and value != "unset":
                attributes.setdefault(path, {})[name] = value
        for path, named in attributes.items():
            both_ways = writes_crlf or named.get("eol") == "crlf" or named.keys() & {"ident", "working-tree-encoding"}
            found[path] = "filter" if "filter" in named else "both ways" if both_ways else "when added"
            if named.get("filter") == "lfs":  # It keeps every byte itself, and its files are large.
                del found[path]
        return found


def _umask() -> int:
    os.umask(mask := os.umask(0o022))
    return mask


_FILE_MODE, _PROGRAM_MODE = 0o666 & ~_umask(), 0o777 & ~_umask()


def _usual_mode(entry: Entry) -> int:
    return _PROGRAM_MODE if is_executable(entry) else _FILE_MODE


def _mode_of(file: Path) -> int | None:
    with contextlib.suppress(OSError):
        if stat.S_ISREG(mode := file.lstat().st_mode):
            return stat.S_IMODE(mode)
    return None


def bytes_match_entry(file: Path, entry: Entry) -> bool:
    """Whether the file's bytes are exactly the entry's object."""
    wanted = object_id(entry)
    with contextlib.suppress(OSError), file.open("rb") as content:
        header = b"blob %d\0" % os.fstat(content.fileno()).st_size
        digest = hashlib.file_digest(content, lambda: hashlib.new("sha1" if len(wanted) == 40 else "sha256", header))
        return digest.hexdigest() == wanted
    return False
