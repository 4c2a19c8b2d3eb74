"""Reading and writing a work tree's files: git's snapshots, less the private files, plus what git does not keep."""

import math
from collections.abc import Collection

from ralph.changes import ABSENT, Changes, Entries, new_entries
from ralph.store.tree_store import TreeStore
from ralph.workspace.exact_files import ExactFiles
from ralph.workspace.file_copies import FileCopies
from ralph.workspace.generated_files import GeneratedFiles
from ralph.workspace.git import Git, nul_split
from ralph.workspace.head import HeadPosition
from ralph.workspace.ignored_files import IgnoredWrites, files_outside_builds
from ralph.workspace.private_files import PrivateFiles
from ralph.workspace.snapshots import Snapshots


class TreeFiles:
    def __init__(self, git: Git, store: TreeStore) -> None:
        self._git = git
        self.ignored_writes = IgnoredWrites(git.root, store, is_ralphs_checkout=git.is_ralphs_checkout)
        self.generated = GeneratedFiles(git, store, self.ignored_writes)
        self._copies = FileCopies(git.root, git.run_id)
        self._exact = ExactFiles(git, store, self._copies)
        self._backed_up = False
        self.snapshots = Snapshots(git)
        self.private = PrivateFiles(git, store, self._copies)

    def scan(self, base: str, **options: bool) -> Changes:
        """`Snapshots.scan` without the private files. It is empty outside git, where `base` is."""
        if not base:
            return {}
        self.snapshots.exclude(self.private.paths)
        changes = self.snapshots.scan(base, **options)
        return {path: change for path, change in changes.items() if path not in self.private}

    def scan_after_user(self, position: HeadPosition, work: Collection[str] = ()) -> Changes:
        """Scans a tree that the user may have changed in any way, such as by adding a secret."""
        if position.commit:
            self.generated.record_at_start()
            newly_staged = (path for path, change in position.staged.items() if change.old == ABSENT)
            ignored = files_outside_builds(self._git.root, self.snapshots.list_ignored())
            self.private.find([*newly_staged, *ignored], work)
        self._backed_up = False
        return self.scan(position.commit)

    def without_private_or_vanished(self, earlier: Changes, now: Changes) -> Changes:
        """An earlier scan, less the files that are now private, or are generated and gone. Those are no deletions."""

        def is_left_out(path: str) -> bool:
            return path in self.private or (path not in now and earlier[path].old == ABSENT and path in self.generated)

        return {path: change for path, change in earlier.items() if not is_left_out(path)}

    def write(self, entries: Entries) -> None:
        modes = self._exact.unusual_modes(entries)
        self.snapshots.write(entries)
        self._exact.apply(entries, modes)

    def record_bytes_and_modes(self, entries: Entries) -> None:
        """Records the exact bytes and modes of these files, which are on disk as the entries say."""
        if not self._git.is_ralphs_checkout:
            self._exact.record(entries)

    def record_all_bytes_and_modes(self, position: HeadPosition, uncommitted: Changes) -> None:
        """Records every file exactly, before an agent or a hook can change it, if the user has had the tree since."""
        if position.commit and not (self._backed_up or self._git.is_ralphs_checkout):
            self._exact.record_all(self.snapshots.entries_in(position.commit) | new_entries(uncommitted))
            self._copies.remove_old(self._exact.digests | self.private.digests)
            self._backed_up = True

    def undo_rewrites(self, base: str, uncommitted: Changes, last_alive: float = math.inf) -> None:
        """Gives files their exact bytes and modes back, where another git command has rewritten them."""
        if paths := self._exact.touched():
            committed = self.snapshots.entries_in(base, paths)
            current = {path: uncommitted[path].new if path in uncommitted else committed.get(path) for path in paths}
            self._exact.undo_rewrites({path: entry for path, entry in current.items() if entry}, last_alive)

    def warnings_of_filtered_files(self, changes: Changes) -> list[str]:
        """Says where the user's version is of each changed file that git had only part of, such as a notebook."""
        copies = {path: self._exact.copy_of(path, change.old) for path, change in changes.items()}
        return [
            f"{path} was replaced, and git has only a filtered copy. Yours: {self._copies.for_the_user(path, copy)}"
            for path, copy in copies.items()
            if copy and copy.filtered
        ]

    def after_git_replaced(self, changes: Changes) -> list[str]:
        """After a switch or a merge, gives the remembered files their modes back, and points to filtered versions."""
        copies = {path: self._exact.copy_of(path, change.old) for path, change in changes.items()}
        self._exact.apply(new_entries(changes), {path: copy.mode for path, copy in copies.items() if copy})
        return self.warnings_of_filtered_files(changes)

    def private_in(self, base: str, tip: str) -> set[str]:
        """The private files that any commit since `base` holds."""
        options = ("--root", "-m", "--format=", "--name-status", "--no-renames", "--no-show-signature", "-z")
        parts = nul_split(self._git("log", *options, *self._git.commits_since(base, tip), "--"))
        changed = zip(parts[::2], parts[1::2], strict=True)
        return {
            path for how, path in changed if path in self.private or ("A" in how and self.private.is_new_secret(path))
        }

    def without_private(self, base: str, tip: str) -> str:
        """The commit, or if any commit since `base` holds a private file, one commit with all their other changes."""
        if not (secrets := self.private_in(base, tip)):
            return tip
        entries = new_entries(self.snapshots.compare(base, tip))
        rest = {path: entry for path, entry in entries.items() if path not in secrets}
        return self.snapshots.commit(base, rest, "The agent's commits, without private files")
