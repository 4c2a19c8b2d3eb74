"""Copying ignored files from the user's folder into a checkout."""

import contextlib
import itertools
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from ralph.util.files import MAX_FILE_BYTES, is_behind_link, is_real_folder, prose, read_limited, remove
from ralph.workspace.caches import CACHES
from ralph.workspace.git import Git, nul_split

INCLUDE_FILE = ".worktreeinclude"
_MOST_LENT_FILES = 2000


def copy_included(git: Git) -> list[str]:
    """Copies the ignored files and folders that `.worktreeinclude` names, as `.gitignore` would, and lists them."""
    user_git, patterns = git.user_git, git.user_git.root / INCLUDE_FILE
    if not patterns.is_file():
        return []
    text = os.fsdecode(prose(read_limited(patterns), patterns).encode())  # Git gets UTF-8 in any locale.
    listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-from=/dev/stdin")
    named = nul_split(user_git(*listing, stdin=text))
    named += [path for path in nul_split(user_git(*listing, "--directory", stdin=text)) if path.endswith("/")]
    paths = sorted(user_git.ignored(named) - set(nul_split(git("ls-files", "-z")))) if named else []
    _copy(git, paths)
    return paths


def copy_built_by_install(git: Git, sources: Iterable[Path]) -> None:
    """Copies the ignored modules that an editable install has made among its sources, such as `_version.py`."""
    user_git = git.user_git
    folders = [str(source) for source in sources if source.is_relative_to(user_git.root)]
    found = _ignored_by_user(git, *folders) if folders else []
    _copy(git, [path for path in found if path.endswith((".py", ".so")) and not (git.root / path).exists()])


@contextlib.contextmanager
def with_users_ignored_files(git: Git) -> Iterator[list[str]]:
    """Lends the checkout a copy of the user's smaller ignored files, to find out whether a check needs them."""
    lent: dict[str, list[str]] = {}
    for entry in _ignored_by_user(git):
        source = git.user_git.root / entry
        if CACHES.isdisjoint(entry.split("/")) and not os.path.lexists(git.root / entry):
            inside = itertools.islice(source.rglob("*"), _MOST_LENT_FILES) if entry.endswith("/") else [source]
            files = [file for file in inside if file.is_file()]
            if len(files) < _MOST_LENT_FILES // 2 and sum(file.stat().st_size for file in files) < MAX_FILE_BYTES:
                lent[entry] = [str(file.relative_to(git.user_git.root)) for file in files] or [entry]
    try:
        _copy(git, [path for paths in lent.values() for path in paths])
        yield list(lent)
    finally:
        for copy in (git.root / entry for entry in lent):
            if not is_behind_link(copy):
                remove(copy)


def _ignored_by_user(git: Git, *folders: str) -> list[str]:
    """A folder that is ignored as a whole is listed once, with a slash at its end."""
    options = ("--others", "--ignored", "--exclude-standard", "--directory")
    return nul_split(git.user_git("--literal-pathspecs", "ls-files", "-z", *options, "--", *folders))


def _copy(git: Git, paths: list[str]) -> None:
    for source, target in ((git.user_git.root / path, git.root / path) for path in paths):
        if is_behind_link(target):
            continue
        if is_real_folder(source) and not os.path.lexists(target):
            target.mkdir(parents=True)
        elif source.is_file() or source.is_symlink():
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)
            shutil.copy2(source, target, follow_symlinks=source.is_file())
