"""Protecting the user's files while checks are tried outside a run, which must store nothing in git or the history."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ralph.log import Log
from ralph.util.files import MAX_FILE_BYTES, has_room_for_file
from ralph.util.paths import make_private, tree_folder
from ralph.util.text import listed
from ralph.workspace.caches import is_in_cache
from ralph.workspace.file_copies import FileCopies
from ralph.workspace.git import Git, nul_split
from ralph.workspace.ignored_files import files_outside_builds
from ralph.workspace.private_files import is_named_like_a_secret


@contextlib.contextmanager
def uncommitted_files_backed_up(git: Git, log: Log) -> Iterator[None]:
    """Afterwards, puts back the uncommitted and private files that are gone, and names a copy of each changed one."""
    with tempfile.TemporaryDirectory(dir=make_private(tree_folder(git.root))) as folder:
        copies = FileCopies(git.root, git.run_id, Path(folder))
        earlier = {path: copy for path in _uncommitted_files(git) if (copy := copies.save(path))}
        try:
            yield
        finally:
            now, gone = {path: copies.look_at(path) for path in earlier}, []
            for path, copy in earlier.items():
                if not now[path] and has_room_for_file(git.root / path):
                    copies.put_back(path, copy)
                    gone.append(path)
                elif now[path] != copy and copy.digest:
                    log.warn(f"A check changed {path}. The version before it: {copies.for_the_user(path, copy)}")
            if gone:
                log.warn(f"A check deleted files that you have not committed, and they are back: {listed(gone)}.")


def _uncommitted_files(git: Git) -> list[str]:
    """The changed and the new files, the ignored ones that look like secrets, and what links among them lead to."""
    options = ("--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignored=matching")
    status = [(line[:2], line[3:]) for line in nul_split(git("--no-optional-locks", "status", *options))]
    ignored = files_outside_builds(git.root, (path for mark, path in status if mark == "!!"))
    paths = [path for mark, path in status if mark != "!!" and not is_in_cache(git.root, path)]
    paths += filter(is_named_like_a_secret, ignored)
    files = {file for path in paths for file in (git.root / path, (git.root / path).resolve())}
    small = (file for file in files if file.is_file() and file.stat().st_size <= MAX_FILE_BYTES)
    return sorted(str(file.relative_to(git.root)) for file in small if file.is_relative_to(git.root))
