"""Files that stay out of snapshots, and so out of commits, saved refs and the history.

They are untracked files that look like secrets, whatever the sandbox hides, files that the user has told git not to
watch, what a link among those leads to, and the run's own log. Each but the log is backed up outside git, and an edit
to one is flagged.
"""

import contextlib
import math
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from ralph.errors import GitError
from ralph.log import Log
from ralph.store.keys import FURTHER_PRIVATE_PATHS, INDEX_MARKS, PRIVATE_FILES, WITHHELD_COPIES, FileCopy
from ralph.store.tree_store import TreeStore
from ralph.util.files import MAX_FILE_BYTES, changed_since, has_room_for_file, small_content
from ralph.util.paths import is_repository, work_tree_of
from ralph.util.patterns import lazy_compile
from ralph.util.text import listed
from ralph.workspace.caches import CACHES, TEST_FOLDER
from ralph.workspace.file_copies import FileCopies
from ralph.workspace.git import Git, nul_join, nul_split
from ralph.workspace.ignored_files import files_outside_builds
from ralph.workspace.known_secrets import (
    KnownSecrets,
    is_private_key,
    may_hold_a_private_key,
    recognise_keys,
    secret_looking_settings,
)

_SECRET_NAME = lazy_compile(
    r"\.env([._-].*)?|_netrc|\.(netrc|pypirc|pgpass|git-credentials)|id_(rsa|dsa|ecdsa|ed25519)"
    r"|(\.?credentials|service[_-]?account.*|client_secret.*)\.json",
    re.I,
)
# Projects commit these too, so they count only if the user has left them untracked.
_PERHAPS_SECRET_NAME = lazy_compile(
    r"\.(envrc|npmrc|htpasswd|dev\.vars)|.*\.(env|pem|key|der|p8|p12|pfx|ppk|kdbx|jks|keystore|tfvars|tfstate)"
    r"|id_(rsa|dsa|ecdsa|ed25519)[_-][\w-]+|[\w-]*(deploy|private|priv|ssh_host_\w+)[_-]?key"
    r"|\.?(credentials|secrets?)(\.(json|ya?ml|toml|ini|txt))?"
    r"|kubeconfig(\.ya?ml)?|([\w-]*[_-])?(password|secret|token)\.txt",
    re.I,
)
_ENV_EXAMPLE = lazy_compile(r"env[._-](example|sample|template)$", re.I)
_NO_CACHES = [f"--exclude={name}" for name in CACHES]
_TEMPLATE_OR_CODE = lazy_compile(r"(^|[._-])(example|sample|template|dist|defaults)($|[._-])|\.[cm]?[jt]s$", re.I)


def _is_named_like(path: str, *patterns: re.Pattern[str]) -> bool:
    name = path.rpartition("/")[2]
    return any(pattern.fullmatch(name) for pattern in patterns) and not _TEMPLATE_OR_CODE.search(name)


def is_named_like_a_secret(path: str) -> bool:
    """Whether a file that the user has left untracked is private by its name."""
    return _is_named_like(path, _SECRET_NAME, _PERHAPS_SECRET_NAME)


def mask_users_keys(folder: Path) -> None:
    """Has the private files' keys masked, where no task's tree does that. Outside git, it reads no subfolder."""
    with contextlib.suppress(GitError, OSError):
        if is_repository(root := work_tree_of(folder)):
            contents = _contents_of_secret_files(Git(root))
        else:
            contents = (small_content(file.resolve()) for file in folder.iterdir() if is_named_like_a_secret(file.name))
        for content in contents:
            recognise_keys(content)


def files_named_like_secrets(git: Git) -> Iterator[str]:
    """The untracked and the ignored ones."""
    untracked = nul_split(git("ls-files", "-z", "--others", "--directory", *_NO_CACHES))
    return filter(is_named_like_a_secret, files_outside_builds(git.root, untracked))


def _contents_of_secret_files(git: Git) -> Iterator[bytes]:
    return (small_content((git.root / path).resolve()) for path in files_named_like_secrets(git))


class PrivateFiles:
    def __init__(self, git: Git, store: TreeStore, copies: FileCopies) -> None:
        self._git = git
        self._store = store
        self._copies = copies
        self._hidden, self._logs = store.get(FURTHER_PRIVATE_PATHS) or ([], [])
        self._files: dict[str, FileCopy | None] = store.get(PRIVATE_FILES) or {}
        self._withheld_copies = store.get(WITHHELD_COPIES) or set()
        self.known = KnownSecrets()  # What they hold, and held: an agent may copy one, then edit it.
        self._learn_secrets()
        self._marks = store.get(INDEX_MARKS) or {}

    def __contains__(self, path: str) -> bool:
        return path in self._files or path in self._logs or self.is_hidden(path)

    @property
    def paths(self) -> list[str]:
        return [*self._files, *self._logs, *self._hidden]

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
            for content in _contents_of_secret_files(self._git.user_git):
                self.known.learn(content)

    def is_log(self, path: str) -> bool:
        return path in self._logs

    def find(self, also_untracked: Iterable[str], work: Collection[str]) -> None:
        """Lists and backs them up afresh, after the user has had the tree. The task's `work` is never private."""
        listing = self._git("ls-files", "-z", "-v", "--cached", "--others", "--exclude-standard", *_NO_CACHES)
        tagged = [*((line[0], line[2:]) for line in nul_split(listing)), *(("?", path) for path in also_untracked)]
        found = [
            path
            for tag, path in tagged
            if tag.islower() or tag == "S" or self.is_hidden(path) or (tag == "?" and self._is_secret(path))
        ]
        found += filter(self._is_key_outside_tests, (line[2:] for line in nul_split(listing) if line[0] == "?"))
        present = [path for path in found if path not in work and (self._git.root / path).is_file()]
        tracked = {path for tag, path in tagged if tag != "?"}
        targets = (target for target in map(self._target_of, present) if target not in tracked and target not in work)
        self._store_files({path: self._save(path) for path in dict.fromkeys((*present, *targets))})
        marks = {path: tag for tag, path in tagged if (tag.islower() or tag == "S") and path in self._files}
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
        holds_key = _is_named_like(path, _PERHAPS_SECRET_NAME) and may_hold_a_private_key(content)
        is_secret = holds_key or is_private_key(content) or _is_named_like(path, _SECRET_NAME)
        return is_secret and not TEST_FOLDER.search(path)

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

    def _is_key_outside_tests(self, path: str) -> bool:
        return not TEST_FOLDER.search(path) and is_private_key(small_content(self._git.root / path))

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
        return any(self._is_committed_as(path, content) for path in self._marks)

    def _is_committed_as(self, path: str, content: bytes) -> bool:
        return self._git.file_at("HEAD", self._git.root / path) == content

    def is_hidden(self, path: str) -> bool:
        return any(path == place or path.startswith(f"{place}/") for place in self._hidden)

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
