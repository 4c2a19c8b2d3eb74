"""Files that stay out of snapshots, and so out of commits, saved refs and the history.

They are untracked files that look like secrets, whatever the sandbox hides, files that the user has told git not to
watch, what a link among those leads to, and the run's own log. Each but the log is backed up outside git, and an edit
to one is flagged.
"""

import math
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from ralph.log import Log
from ralph.store.keys import FURTHER_PRIVATE_PATHS, INDEX_MARKS, PRIVATE_FILES, WITHHELD_COPIES, FileCopy
from ralph.store.tree_store import TreeStore
from ralph.util.files import MAX_FILE_BYTES, changed_since, has_room_for_file, small_content
from ralph.util.patterns import lazy_compile
from ralph.util.text import listed
from ralph.workspace.file_copies import FileCopies
from ralph.workspace.git import Git, nul_join
from ralph.workspace.known_secrets import (
    KnownSecrets,
    secret_looking_settings,
)
from ralph.workspace.private_file_search import (
    find_in_users_folder,
    find_private_files,
    is_in,
    is_marked_unwatched,
    is_named_like_a_secret,
    is_secret_even_from_an_agent,
)

_ENV_EXAMPLE = lazy_compile(r"env[._-](example|sample|template)$", re.I)


class PrivateFiles:
    def __init__(self, git: Git, store: TreeStore, copies: FileCopies) -> None:
        self._git = git
        self._store = store
        self._copies = copies
        self.hidden, self._logs = store.get(FURTHER_PRIVATE_PATHS) or ([], [])
        self._files: dict[str, FileCopy | None] = store.get(PRIVATE_FILES) or {}
        self._withheld_copies = store.get(WITHHELD_COPIES) or set()
        self.known = KnownSecrets()  # What they hold, and held: an agent may copy one, then edit it.
        self._learn_secrets()
        self._marks = store.get(INDEX_MARKS) or {}
        self._users_tracked: list[str] = []  # In a checkout: the private files of the user's folder that git tracks.

    def __contains__(self, path: str) -> bool:
        return path in self._files or path in self._logs or self.is_hidden(path)

    @property
    def paths(self) -> list[str]:
        return [*self._files, *self._logs, *self.hidden]

    @property
    def tracked_but_unseen(self) -> list[str]:
        """The tracked ones, which may differ from the commit without git saying so."""
        return list(self._marks)

    @property
    def digests(self) -> set[str]:
        return {copy.digest for copy in self._files.values() if copy}

    def learn_users_secrets(self) -> None:
        """In a checkout, reads the user's private files as they are now, since its commands can fetch them."""
        if self._git.is_ralphs_checkout:
            paths, tracked = find_in_users_folder(self._git.user_git, self.hidden)
            self._users_tracked = [path for path in paths if path in tracked]
            for path in paths:
                self.known.learn(small_content((self._git.user_git.root / path).resolve()))

    def is_log(self, path: str) -> bool:
        return path in self._logs

    def find(self, also_untracked: Iterable[str], work: Collection[str]) -> None:
        """Lists and backs them up afresh, after the user has had the tree. The task's `work` is never private."""
        found, tracked = find_private_files(self._git, self.hidden, also_untracked, self._is_secret)
        present = [path for path in found if path not in work]
        targets = (target for target in map(self._target_of, present) if target not in tracked and target not in work)
        self._store_files({path: self._save(path) for path in dict.fromkeys((*present, *targets))})
        marks = {path: tracked[path] for path in present if is_marked_unwatched(tracked.get(path, ""))}
        if marks != self._marks:
            self._marks = marks
            self._store.set(INDEX_MARKS, marks or None)

    def restore_marks(self) -> None:
        """Marks the tracked ones again. Git forgets a mark when a file leaves the index, as with `git rm --cached`."""
        for option, tags in (("--assume-unchanged", "hs"), ("--skip-worktree", "Ss")):
            if paths := [path for path, tag in self._marks.items() if tag in tags]:
                self._git.run("update-index", option, "-z", "--stdin", stdin=nul_join(paths))

    def is_new_secret(self, path: str) -> bool:
        """Whether an agent's new file is a copy of a private one, holds a private key, or has a name that says so."""
        content = small_content(self._git.root / path)
        is_harmless_example = _ENV_EXAMPLE.search(path) and not secret_looking_settings(content)
        if self.known.is_copy(content) and not (is_harmless_example or self._is_committed_anyway(content)):
            return True
        return is_secret_even_from_an_agent(path, content)

    def withhold(self, paths: Collection[str], log: Log) -> None:
        """Makes private the files that an agent has added and that look like secrets."""
        copies = {path: self._save(path) for path in paths}
        self._store_files(self._files | copies)
        self._store_withheld_copies(
            self._withheld_copies | {path for path in paths if not is_named_like_a_secret(path)}
        )
        for path, copy in copies.items():
            saved = f" There is a copy at {self._copies.for_the_user(path, copy)}." if copy and copy.digest else ""
            remedy = "A task that names such a file may commit it, but not with a key of yours."
            log.needs_user(
                f"The agent added {path}, which looks like a secret, so it is not committed.{saved} {remedy}"
            )

    def release_rewritten(self) -> set[str]:
        """Gives back to git the withheld copies that an agent has written anew, so that they are judged afresh."""
        known = self._withheld_copies & self._files.keys()
        rewritten = {path for path in known if self._copies.look_at(path) not in (None, self._files[path])}
        self._store_files({path: copy for path, copy in self._files.items() if path not in rewritten})
        self._store_withheld_copies(known - rewritten)
        return rewritten

    def copy_for_the_user(self, path: str) -> Path:
        """Keeps a small file that git must not have among the run's files."""
        copy = self._copies.save(path)
        assert copy
        return self._copies.for_the_user(path, copy)

    def restore_or_flag(self, log: Log, *, put_back: bool, last_alive: float = math.inf) -> None:
        """Flags each one that has been edited, and puts back those that were discarded before `last_alive`."""
        now, discarded = dict(self._files), []
        for path, copy in self._files.items():
            if not copy or (found := self._copies.look_at(path)) == copy:
                continue
            if changed_since(file := self._git.root / path, last_alive):
                now[path] = self._save(path)
                if copy.digest and not (copy.link or (found and found.digest == copy.digest)):
                    earlier = self._copies.for_the_user(path, copy)
                    log.warn(f"{path} has changed since the run was cut short. The version from before: {earlier}")
                continue
            is_discarded = (
                not found or found.digest == copy.digest != "" or self._is_committed_as(path, file.read_bytes())
            )
            if put_back and is_discarded and not Path(path).is_absolute() and has_room_for_file(file):
                self._copies.put_back(path, copy)
                discarded.append(path)
                continue
            now[path] = self._save(path)
            if copy.link:  # It was replaced, but the file that it led to is still there.
                continue
            log.needs_user(
                f"{path} was {'changed' if found else 'removed'} during a round. Ralph keeps that file out "
                f"of git, so the change is in no commit. The version before it: {self._copies.for_the_user(path, copy)}"
            )
        self._store_files(now)
        if discarded:
            what = "The checkout's private files" if self._git.is_ralphs_checkout else "Your uncommitted changes"
            log.warn(f"{what} had been discarded, and are back: {listed(discarded)}.")

    def copy_those_unlike(self, users_root: Path, log: Log) -> None:
        """Copies a checkout's private files out of it, unless the user's folder has the same."""
        users = FileCopies(users_root, self._git.run_id)
        for path, copy in self._files.items():
            if copy and copy.digest and copy.digest != (users.look_at(path) or FileCopy(0)).digest:
                log.info(f"There is a copy of its {path} at {self._copies.for_the_user(path, copy)}.")

    def _is_secret(self, path: str) -> bool:
        """Whether an untracked file is named like one, or was withheld earlier and has not been edited since."""
        known = self._files.get(path)
        return is_named_like_a_secret(path) or bool(known and known == self._copies.look_at(path))

    def _target_of(self, path: str) -> str:
        """The file that a write to this path changes. It is given as an absolute path if it is outside the tree."""
        file = (self._git.root / path).resolve()
        return str(file.relative_to(self._git.root) if file.is_relative_to(self._git.root) else file)

    def _learn_secrets(self) -> None:
        for copy in self._files.values():
            if copy and copy.digest:
                self.known.learn(small_content(self._copies.file_of(copy)))

    def _is_committed_anyway(self, content: bytes) -> bool:
        """Whether it is the committed version of a tracked private file."""
        return any(self._is_committed_as(path, content) for path in (*self._marks, *self._users_tracked))

    def _is_committed_as(self, path: str, content: bytes) -> bool:
        return self._git.file_at("HEAD", self._git.root / path) == content

    def is_hidden(self, path: str) -> bool:
        return is_in(self.hidden, path)

    def _save(self, path: str) -> FileCopy | None:
        file = self._git.root / path
        return None if file.is_file() and file.stat().st_size > MAX_FILE_BYTES else self._copies.save(path)

    def _store_withheld_copies(self, paths: set[str]) -> None:
        if paths != self._withheld_copies:
            self._withheld_copies = paths
            self._store.set(WITHHELD_COPIES, paths or None)

    def _store_files(self, files: dict[str, FileCopy | None]) -> None:
        if files != self._files:
            self._files = files
            self._learn_secrets()
            self._store.set(PRIVATE_FILES, files or None)
