"""Protecting the user's files while checks are tried outside a run, which must store nothing in git or the history."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ralph.log import Log
from ralph.util.files import MAX_FILE_BYTES, content_of, has_only_lost_its_end, has_room_for_file
from ralph.util.paths import make_private, tree_folder
from ralph.util.text import listed
from ralph.workspace.caches import is_in_cache
from ralph.workspace.file_copies import FileCopies
from ralph.workspace.git import Git, nul_join, nul_split
from ralph.workspace.ignored_files import files_outside_builds
from ralph.workspace.private_file_search import is_named_like_a_secret

_STATUS = ("--no-optional-locks", "status", "--porcelain", "-z", "--no-renames")


@contextlib.contextmanager
def uncommitted_files_backed_up(git: Git, log: Log) -> Iterator[None]:
    """Afterwards, puts back what was discarded, deleted or left half written, and names other files that changed."""
    with tempfile.TemporaryDirectory(dir=make_private(tree_folder(git.root))) as folder:
        backup = _Backup(git, FileCopies(git.root, git.run_id, Path(folder)))
        try:
            yield
        finally:
            backup.restore(log)


class _Backup:
    def __init__(self, git: Git, copies: FileCopies) -> None:
        self._git, self._copies = git, copies
        self._files = {path: copy for path in _uncommitted_files(git) if (copy := copies.save(path))}
        self._branch, self._index, self._unstaged = git.branch(), _index_entries(git), _unstaged_files(git)
        self._deleted = {path for path in self._unstaged if not os.path.lexists(git.root / path)}

    def restore(self, log: Log) -> None:
        """If the user has switched branch meanwhile, it only names the copies."""
        git, copies = self._git, self._copies
        may_write = git.branch() == self._branch
        not_staged_since = {entry.partition("\t")[2] for entry in self._index & _index_entries(git)}
        unstaged = _unstaged_files(git)
        reverted = (self._unstaged & not_staged_since) - unstaged
        gone = [path for path in self._deleted & reverted if may_write and (git.root / path).is_file()]
        for path in gone:
            (git.root / path).unlink()
        for path, copy in self._files.items():
            if (now := copies.look_at(path)) == copy:
                continue
            is_lost = not now or path in reverted or self._is_shorter_than(path, content_of(copies.file_of(copy)))
            if may_write and is_lost and has_room_for_file(git.root / path):
                copies.put_back(path, copy)
                gone.append(path)
            elif copy.digest:
                log.warn(f"{path} changed during the checks. The version before: {copies.for_the_user(path, copy)}")
        if gone:
            log.warn(f"A check discarded changes that you have not committed, and they are back: {listed(gone)}.")
        if may_write:
            self._restore_clean_files(sorted((unstaged & not_staged_since) - self._unstaged - self._files.keys()), log)

    def _restore_clean_files(self, changed: list[str], log: Log) -> None:
        """They need no backup, since the index has them."""
        git = self._git
        files = (path for path in changed if has_room_for_file(git.root / path))
        if cut := [path for path in files if self._is_shorter_than(path, git.file_at("", git.root / path))]:
            git("checkout-index", "--force", "-z", "--stdin", stdin=nul_join(cut))
            log.warn(f"{listed(cut, 5)} was shortened or deleted during the checks. That is undone.")
        if others := [path for path in changed if path not in cut]:
            log.warn(f"{listed(others, 5)} changed during the checks. `git diff` shows how.")

    def _is_shorter_than(self, path: str, earlier: bytes | None) -> bool:
        return has_only_lost_its_end(earlier or b"", content_of(self._git.root / path) or b"")


def _index_entries(git: Git) -> set[str]:
    return set(nul_split(git("ls-files", "-z", "--stage")))


def _unstaged_files(git: Git) -> set[str]:
    status = nul_split(git(*_STATUS, "--untracked-files=no"))
    return {line[3:] for line in status if line[1] != " "}


def _uncommitted_files(git: Git) -> list[str]:
    """The changed and the new files, the ignored ones that look like secrets, and what links among them lead to."""
    lines = nul_split(git(*_STATUS, "--untracked-files=all", "--ignored=matching"))
    status = [(line[:2], line[3:]) for line in lines]
    ignored = files_outside_builds(git.root, (path for mark, path in status if mark == "!!"))
    paths = [path for mark, path in status if mark != "!!" and not is_in_cache(git.root, path)]
    paths += filter(is_named_like_a_secret, ignored)
    files = {file for path in paths for file in (git.root / path, (git.root / path).resolve())}
    small = (file for file in files if file.is_file() and file.stat().st_size <= MAX_FILE_BYTES)
    return sorted(str(file.relative_to(git.root)) for file in small if file.is_relative_to(git.root))
