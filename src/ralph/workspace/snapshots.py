"""Seeing, saving and restoring the whole work tree through a private index.

Of these methods, only `stage` writes the user's own index, and only when it is given no other.
"""

import contextlib
import os
import re
import shlex
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from ralph.changes import (
    ABSENT,
    SUBMODULE_MODE,
    Candidate,
    Change,
    Changes,
    Entries,
    is_executable,
    is_file,
    is_submodule,
    nested_repositories,
    new_entries,
    old_entries,
)
from ralph.util.files import content_of, is_behind_link, is_executable_script, is_spelled_so, write_atomically
from ralph.util.paths import make_private, tree_folder
from ralph.util.text import slug
from ralph.workspace.caches import CACHES
from ralph.workspace.git import Git, checked, nul_join, nul_split
from ralph.workspace.patches import MAX_PATCH_BYTES, NO_PATCH, RAW, Patch, parse_raw, read_patch

_MOST_PATHS_AS_ARGUMENTS = 500
_INDEX_DIFF = ("diff-index", "--cached", "--ita-invisible-in-index")
_NOT_SCANNED = ("ls-files", "-z", "--others", "--directory")
_AS_RALPH = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "Ralph"), ("EMAIL", "ralph@localhost"))
}


class Snapshots:
    def __init__(self, git: Git) -> None:
        folder = self._folder = make_private(tree_folder(git.root))
        self._git = git
        self._index = folder / "index"
        self._env = {"GIT_INDEX_FILE": str(self._index)}
        self._scan_env = self._env | {"GIT_EXEC_PATH": str(_without_status(git, folder / "bin"))}
        self._last_scan: tuple[str, Changes] | None = None
        self._last_patch = NO_PATCH
        self.last_ignored_listing: list[str] | None = None  # From `list_ignored`, or from a scan `with_ignored`.
        self._listing_is_unused = False
        self.unreadable_at_last_scan: list[str] = []
        self._excluding: tuple[str, ...] = ()
        self._excluded: Collection[str] = ()

    def exclude(self, paths: Collection[str]) -> None:
        """Keeps scans from reading these untracked paths and the caches, so that git's store gets no copy of them."""
        if self._excluding and paths == self._excluded:
            return
        configured = self._git.config.get("core.excludesfile", "")
        default = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")
        literal = ("/" + re.sub(r"[\\*?[ ]", r"\\\g<0>", path).replace("\n", "?") for path in paths)
        user_patterns = content_of(self._git.root / Path(configured).expanduser() if configured else default) or b""
        write_atomically(self._folder / "exclude", user_patterns + os.fsencode("\n".join(["", *CACHES, *literal, ""])))
        self._excluding, self._excluded = ("-c", f"core.excludesFile={self._folder / 'exclude'}"), paths

    def include(self, paths: Collection[str]) -> None:
        """Has scans read these files although they lie in a cache."""
        if paths:
            self._last_scan = None
            self._git.run("update-index", "--add", "-z", "--stdin", stdin=nul_join(paths), env=self._env)

    def reset_index(self) -> None:
        """Starts from the real index, which knows the files' times and which ignored ones are tracked."""
        self._last_scan = None
        self._index.unlink(missing_ok=True)
        with contextlib.suppress(FileNotFoundError):
            shutil.copy2(self._git.directory / "index", self._index)  # Git trusts entries by its time.

    def scan(
        self, base: str, *, with_ignored: bool = False, with_patch: bool = False, expect_no_change: bool = False
    ) -> Changes:
        """How the work tree differs from a commit. Every file's content is then in git's store.

        With `with_ignored`, it sets `last_ignored_listing` at the same time. With `with_patch`, the same
        git command also makes the diff of all the changes, in case `patch` is asked for just that.
        With `expect_no_change`, it first looks without writing the index, which is quicker if that is right.
        """
        if self._git.is_set("core.ignorecase"):
            self._follow_changes_of_case()
        is_unchanged = expect_no_change and self._add_all("--dry-run") == (0, "")
        exit_code, touched = (0, "") if is_unchanged else self._add_all()
        with (
            self._git.in_background(*_NOT_SCANNED, env=self._env)
            if with_ignored
            else contextlib.nullcontext() as listed
        ):
            if touched and with_patch:
                self._last_patch = read_patch(self._git, (*_INDEX_DIFF, base, "--"), MAX_PATCH_BYTES, self._env)
                self._last_scan = base, self._last_patch.changes
            elif touched or not self._last_scan or self._last_scan[0] != base:
                self._last_scan = base, self._index_against(base, self._env)
            if listed:
                self.last_ignored_listing, self._listing_is_unused = nul_split(listed()), True
        changes = dict(self._last_scan[1])
        if stale := [path for path in nested_repositories(changes) if not (self._git.root / path / ".git").exists()]:
            self.stage(dict.fromkeys(stale, ABSENT), self._env)  # Git goes on taking the folder for a repository.
            self._last_scan = None
            return self.scan(base, with_ignored=with_ignored)
        if scripts := self._new_scripts_without_their_mode(changes):
            self._git("update-index", "--chmod=+x", "-z", "--stdin", stdin=nul_join(scripts), env=self._env)
            self._last_scan = None
            return self.scan(base, with_ignored=with_ignored)
        listing = (*self._excluding, "ls-files", "-z", "--others", "--modified", "--exclude-standard")
        left = nul_split(self._git(*listing, env=self._env)) if exit_code else []
        self.unreadable_at_last_scan = [path for path in left if not os.access(self._git.root / path, os.R_OK)]
        for path in (path for path in left if path.endswith("/")):
            changes[path.removesuffix("/")] = Change(ABSENT, f"{SUBMODULE_MODE} {self._git.empty_tree}")
        return changes

    def list_ignored(self) -> list[str]:
        """What the last scan left out: ignored and private files, caches and empty folders. Folders come whole."""
        self.last_ignored_listing = nul_split(self._git(*_NOT_SCANNED, env=self._env))
        return self.last_ignored_listing

    def take_ignored_listing(self) -> list[str]:
        """As `list_ignored`. The listing that came with the scan after an agent's call serves once."""
        is_unused, self._listing_is_unused = self._listing_is_unused, False
        return (self.last_ignored_listing or []) if is_unused else self.list_ignored()

    def forget(self, paths: Iterable[str]) -> None:
        """Has scans stop reading these new files, now that git ignores them."""
        self._last_scan = None
        self.stage(dict.fromkeys(paths, ABSENT), self._env)

    def entries_in(self, commit: str, paths: Collection[str] = ()) -> Entries:
        """The commit's files: all of them, or at least those with these paths."""
        some = paths if len(paths) <= _MOST_PATHS_AS_ARGUMENTS else ()
        listing = self._git("--literal-pathspecs", "ls-tree", "-rz", commit, "--", *some)
        rows = (line.partition("\t") for line in nul_split(listing))
        return {path: " ".join(about.split()[::2]) for about, _, path in rows}

    def staged(self, base: str) -> Changes:
        return self._index_against(base, None)

    def compare(self, older: str, newer: str) -> Changes:
        return {} if older == newer else parse_raw(self._git("diff-tree", "-r", *RAW, older, newer))[0]

    def patch(self, candidate: Candidate) -> Patch:
        """The diff of the candidate that was last scanned or written, for people to read."""
        base, changes, _ = candidate
        if changes == self._last_patch.changes:
            return self._last_patch
        if len(changes) > _MOST_PATHS_AS_ARGUMENTS:
            return read_patch(self._git, ("diff-tree", "-r", *self.trees_around(base, changes)), MAX_PATCH_BYTES)
        command = ("diff-index", "--cached", base, "--", *(f":(literal){path}" for path in changes))
        return read_patch(self._git, command, MAX_PATCH_BYTES, self._env) if changes else NO_PATCH

    def trees_around(self, base: str, changes: Changes) -> tuple[str, str]:
        """The ids of the trees before and after the changes."""
        return self.tree_id(base, old_entries(changes)), self.tree_id(base, new_entries(changes))

    def renames(self, candidate: Candidate) -> dict[str, str]:
        """The new name of each file that the candidate has moved."""
        older, newer = self.trees_around(candidate.base, candidate.changes)
        parts = nul_split(self._git("diff-tree", "-r", "-M", "--diff-filter=R", "--name-status", "-z", older, newer))
        return dict(zip(parts[1::3], parts[2::3], strict=True))

    def write(self, entries: Entries) -> None:
        """Makes these files in the work tree what the entries say. Submodules are left as they are."""
        files = {path: entry for path, entry in entries.items() if not is_submodule(entry)}
        for path in (path for path, entry in files.items() if not entry):
            self._remove(self._git.root / path)
        self._last_scan = None
        self.stage(files, self._env)
        present = [path for path, entry in files.items() if entry]
        present.sort(key=lambda path: Path(path).name != ".gitattributes")
        attributes = sum(Path(path).name == ".gitattributes" for path in present)  # They say how to write the others.
        for paths in filter(None, (present[:attributes], present[attributes:])):
            self._git("checkout-index", "--force", "-u", "-z", "--stdin", stdin=nul_join(paths), env=self._env)

    def move_git_folder(self, path: str, keep_in: Path) -> Path:
        """Moves a nested repository's history out of the tree, which leaves plain files that a snapshot can hold."""
        keep_in.mkdir(parents=True, exist_ok=True)
        shutil.move(self._git.root / path / ".git", kept := keep_in / f"{slug(path)}-{os.urandom(3).hex()}.git")
        return kept

    def stage(self, entries: Entries, env: dict[str, str] | None = None, from_disk: Collection[str] = ()) -> None:
        """Puts the entries in an index, and the files `from_disk` as they are there."""
        command = ("update-index", "--add", "--remove", "--replace", "--ignore-skip-worktree-entries", "-z")
        if len(from_disk) > _MOST_PATHS_AS_ARGUMENTS:
            self._git(*command, "--stdin", stdin=nul_join(from_disk), env=env)
            from_disk = ()
        if entries or from_disk:
            info = _index_info(entries, len(self._git.empty_tree))
            self._git(*command, *(f"./{path}" for path in from_disk), "--index-info", stdin=info, env=env)

    def tree_id(self, base: str, entries: Entries) -> str:
        if self._last_scan and (self._last_scan[0], new_entries(self._last_scan[1])) == (base, entries):
            return self._git("write-tree", env=self._env)  # The private index is just that.
        with self._scratch_index(base) as env:
            self.stage(entries, env)
            return self._git("write-tree", env=env)

    def commit(self, parent: str, entries: Entries, message: str) -> str:
        """A commit that is on no branch."""
        parents = [] if parent == self._git.empty_tree else ["-p", parent]
        tree = self.tree_id(parent, entries)
        return self._git("commit-tree", "--no-gpg-sign", *parents, tree, stdin=message, env=_AS_RALPH)

    def commit_that_reaches(self, commits: Iterable[str]) -> str:
        """An empty commit with these as its parents."""
        parents = (word for commit in sorted(commits) for word in ("-p", commit))
        message = "Keeps these commits during an agent's call"
        return self._git("commit-tree", "--no-gpg-sign", *parents, self._git.empty_tree, stdin=message, env=_AS_RALPH)

    def parent(self, commit: str) -> str:
        return self._git.resolve(f"{commit}^") or self._git.empty_tree

    def _add_all(self, *options: str) -> tuple[int, str]:
        """Brings the private index up to date, and gives git's exit code and its list of the files that differed.

        Exit 1 is something that git cannot take, such as a nested repository without a commit.
        """
        sparse = ("--sparse",) if self._git.is_set("core.sparsecheckout") else ()
        command = (*self._excluding, "add", "--all", "--verbose", "--ignore-errors", *sparse, *options)
        exit_code, output, errors = self._git.run(*command, env=self._scan_env)
        return exit_code, checked(command, exit_code in (0, 1), output, errors)

    def _new_scripts_without_their_mode(self, changes: Changes) -> list[str]:
        """With `core.fileMode` off, git does not see that a new script is executable, and a clone could not run it."""
        if not self._git.ignores_modes:
            return []
        new = (
            path for path, (old, now) in changes.items() if old == ABSENT and is_file(now) and not is_executable(now)
        )
        return [path for path in new if is_executable_script(self._git.root / path)]

    def _follow_changes_of_case(self) -> None:
        """Drops each file whose name has changed only in case, which git would not notice, so that it is added anew."""
        listing = (*self._excluding, "-c", "core.ignoreCase=false", "ls-files", "-zt", "-co", "--exclude-standard")
        tagged = [(line[0], line[2:]) for line in nul_split(self._git(*listing, env=self._env))]
        untracked = {path.casefold() for tag, path in tagged if tag == "?"}
        twins = (path for tag, path in tagged if tag != "?" and path.casefold() in untracked)
        self.stage({path: ABSENT for path in twins if not is_spelled_so(self._git.root, path)}, self._env)

    def _index_against(self, base: str, env: dict[str, str] | None) -> Changes:
        return parse_raw(self._git(*_INDEX_DIFF, *RAW, base, "--", env=env))[0]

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
        if not is_behind_link(file) and (file.is_symlink() or file.is_file()):
            if not os.access(file.parent, os.W_OK):  # Go makes its module cache read-only.
                file.parent.chmod(stat.S_IRWXU)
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


def _index_info(entries: Entries, id_length: int) -> str:
    """Input for `git update-index -z --index-info`. Removals go first, to make room for additions."""
    removal = f"0 {'0' * id_length}"
    ordered = sorted(entries.items(), key=lambda pair: pair[1] != ABSENT)
    return nul_join(f"{entry or removal}\t{path}" for path, entry in ordered)
