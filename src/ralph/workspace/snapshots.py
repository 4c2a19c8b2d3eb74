"""Seeing, saving and restoring the whole work tree through a private index.

Of these methods, only `stage` writes the user's own index, and only when it is given no other.
"""

import contextlib
import os
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from ralph.changes import (
    ABSENT,
    SUBMODULE_MODE,
    Candidate,
    Change,
    Changes,
    Entries,
    Entry,
    after,
    before,
    is_submodule,
    nested_repositories,
)
from ralph.util.files import write_atomically
from ralph.util.paths import make_private, tree_folder
from ralph.util.text import keep_start, slug
from ralph.workspace.git import Git, nul_join, nul_split

MAX_DIFF_CHARS = 200_000
_MOST_PATHS_IN_A_DIFF = 500
_RAW = ("--raw", "-z", "--no-renames", "--no-abbrev", "--ignore-submodules=none")
_AS_RALPH = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "Ralph"), ("EMAIL", "ralph@localhost"))
}


class Snapshots:
    def __init__(self, git: Git) -> None:
        folder = make_private(tree_folder(git.root))
        self._git = git
        self._index = folder / "index"
        self._env = {"GIT_INDEX_FILE": str(self._index)}
        self._scan_env = self._env | {"GIT_EXEC_PATH": str(_without_status(git, folder / "bin"))}
        self._last_scan: tuple[str, Changes] | None = None

    def reset_index(self) -> None:
        """Starts from the real index, which knows the files' times and which ignored ones are tracked."""
        self._last_scan = None
        self._index.unlink(missing_ok=True)
        with contextlib.suppress(FileNotFoundError):
            shutil.copy2(self._git.directory / "index", self._index)  # Git trusts entries by its time.

    def scan(self, base: str) -> Changes:
        """How the work tree differs from a commit. Every file's content is then in git's store."""
        if not base:  # Outside git.
            return {}
        # Exit 1 is something that git cannot take, such as a nested repository without a commit.
        exit_code, touched = self._git.run(
            "add", "--all", "--verbose", "--ignore-errors", env=self._scan_env, ok=(0, 1)
        )
        if touched or not self._last_scan or self._last_scan[0] != base:
            self._last_scan = base, self._index_against(base, self._env)
        changes = dict(self._last_scan[1])
        if stale := [path for path in nested_repositories(changes) if not (self._git.root / path / ".git").exists()]:
            self.stage(dict.fromkeys(stale, ABSENT), self._env)  # Git goes on taking the folder for a repository.
            self._last_scan = None
            return self.scan(base)
        if exit_code:
            left = nul_split(self._git("ls-files", "-z", "--others", "--exclude-standard", env=self._env))
            nested = Change(ABSENT, f"{SUBMODULE_MODE} {self._git.empty_tree}")
            changes |= {path.removesuffix("/"): nested for path in left if path.endswith("/")}
        return changes

    def staged(self, base: str) -> Changes:
        return self._index_against(base, None)

    def compare(self, older: str, newer: str) -> Changes:
        return {} if older == newer else _parse_raw(self._git("diff-tree", "-r", *_RAW, older, newer))

    def patch(self, candidate: Candidate) -> str:
        """The diff of the candidate that was last scanned or written, for people and reviewers to read."""
        base, some = candidate.base, [f":(literal){path}" for path in candidate.changes][:_MOST_PATHS_IN_A_DIFF]
        arguments = ("-c", "core.quotePath=false", "diff-index", "--cached", "--patch", "-M", base, "--", *some)
        patch = self._git.first_bytes(MAX_DIFF_CHARS + 1, *arguments, env=self._env) if some else ""
        return keep_start(patch, MAX_DIFF_CHARS)

    def renames(self, candidate: Candidate) -> dict[str, str]:
        """The new name of each file that the candidate has moved."""
        older, newer = (self.tree_id(candidate.base, side(candidate.changes)) for side in (before, after))
        parts = nul_split(self._git("diff-tree", "-r", "-M", "--diff-filter=R", "--name-status", "-z", older, newer))
        return dict(zip(parts[1::3], parts[2::3], strict=True))

    def write(self, entries: Entries) -> None:
        """Makes these files in the work tree what the entries say. Submodules are left as they are."""
        files = {path: entry for path, entry in entries.items() if not is_submodule(entry)}
        for path in (path for path, entry in files.items() if not entry):
            self._remove(self._git.root / path)
        self._last_scan = None
        self.stage(files, self._env)
        if present := [path for path, entry in files.items() if entry]:
            self._git("checkout-index", "--force", "-u", "-z", "--stdin", stdin=nul_join(present), env=self._env)

    def move_git_folder(self, path: str, keep_in: Path) -> None:
        """Moves a nested repository's history out of the tree, which leaves plain files that a snapshot can hold."""
        keep_in.mkdir(parents=True, exist_ok=True)
        shutil.move(self._git.root / path / ".git", keep_in / f"{slug(path)}-{os.urandom(3).hex()}.git")

    def stage(self, entries: Entries, env: dict[str, str] | None = None) -> None:
        if entries:
            info = _index_info(entries, len(self._git.empty_tree))
            self._git("update-index", "--add", "--replace", "-z", "--index-info", stdin=info, env=env)

    def tree_id(self, base: str, entries: Entries) -> str:
        with self._scratch_index(base) as env:
            self.stage(entries, env)
            return self._git("write-tree", env=env)

    def commit(self, parent: str, entries: Entries, message: str) -> str:
        """A commit that is on no branch."""
        parents = [] if parent == self._git.empty_tree else ["-p", parent]
        tree = self.tree_id(parent, entries)
        return self._git("commit-tree", "--no-gpg-sign", *parents, tree, stdin=message, env=_AS_RALPH)

    def replay(self, commit: str, onto: str) -> Changes | None:
        """What a commit's own changes do to another tree, or None if they conflict with it."""
        patch = self._git("diff-tree", "--root", "--no-commit-id", "--patch", "--binary", "--full-index", commit)
        with self._scratch_index(onto) as env:
            arguments = ("apply", "--cached", "--3way", "--whitespace=nowarn")
            if patch and not self._git.succeeds(*arguments, stdin=f"{patch}\n", env=env):
                return None
            return self._index_against(onto, env)

    def _index_against(self, base: str, env: dict[str, str] | None) -> Changes:
        return _parse_raw(self._git("diff-index", "--cached", "--ita-invisible-in-index", *_RAW, base, "--", env=env))

    @contextlib.contextmanager
    def _scratch_index(self, base: str) -> Iterator[dict[str, str]]:
        index = self._index.with_name("scratch-index")
        env = {"GIT_INDEX_FILE": str(index)}
        try:
            self._git("read-tree", base, env=env)
            yield env
        finally:
            index.unlink(missing_ok=True)

    def _remove(self, file: Path) -> None:
        # A folder here is a nested repository, whose content no snapshot holds.
        if file.parent.resolve() == file.parent and (file.is_symlink() or file.is_file()):
            file.unlink()
            with contextlib.suppress(OSError):
                for parent in file.parents[: len(file.relative_to(self._git.root).parts) - 1]:
                    parent.rmdir()


def _without_status(git: Git, folder: Path) -> Path:
    """A folder with a `git` that skips `git status`.

    `git add` runs that in nested repositories, for nothing, under a config that an agent can write.
    """
    script = os.fsencode(f'#!/bin/sh\n[ "$1" = status ] || exec {shlex.quote(git.program)} "$@"\n')
    if not (file := folder / "git").exists() or file.read_bytes() != script:
        write_atomically(file, script)
    file.chmod(0o700)
    return folder


def _parse_raw(output: str) -> Changes:
    """Reads git's `--raw -z --no-renames`."""
    parts = nul_split(output)
    changes = {}
    for summary, path in zip(parts[::2], parts[1::2], strict=True):
        old_mode, new_mode, old_id, new_id, _ = summary.removeprefix(":").split()
        changes[path] = Change(_entry(old_mode, old_id), _entry(new_mode, new_id))
    return changes


def _index_info(entries: Entries, id_length: int) -> str:
    """Input for `git update-index -z --index-info`. Removals go first, to make room for additions."""
    removal = f"0 {'0' * id_length}"
    ordered = sorted(entries.items(), key=lambda pair: pair[1] != ABSENT)
    return nul_join(f"{entry or removal}\t{path}" for path, entry in ordered)


def _entry(mode: str, identifier: str) -> Entry:
    return f"{mode} {identifier}" if int(mode) else ABSENT
