"""The backlog of a `--worktree` run: the user's copy gives the tasks, and the branch says which are done.

The run writes and commits only the checkout's copy. The user's is read before every use, and merged into that one.
"""

import contextlib
import os
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

from msgspec import structs

from ralph.backlog.artifacts import TaskResult
from ralph.backlog.base import Listing
from ralph.backlog.files import LAST_BRANCH_FILE, BacklogFiles, Written
from ralph.backlog.format import BacklogFormat, Files, read_listing
from ralph.backlog.joining import joined, left_out
from ralph.backlog.on_branch import done_at, done_since, files_at, moved, tasks_in, with_done
from ralph.backlog.replaced import replaced_lists, restore_notes
from ralph.backlog.users_copy import UsersCopy
from ralph.errors import Refusal
from ralph.log import NO_LOG, Log
from ralph.process.lock import lock_folder
from ralph.store.keys import CHECKPOINT_BACKLOG, MARKS_MERGED_AT, REPLACED_BACKLOG, USERS_BACKLOG
from ralph.store.tree_store import TreeStore
from ralph.task import Task
from ralph.util.files import save_copy, write_atomically
from ralph.util.text import listed
from ralph.workspace.branch import Branch
from ralph.workspace.git import Git


class CheckoutBacklog(BacklogFiles):
    def __init__(
        self,
        user_backlog: BacklogFormat,
        git: Git,
        branch: Branch,
        store: TreeStore,
        copies_folder: Path,
        *,
        resuming: bool = False,
    ) -> None:
        """`git` is in the user's folder, and `store` is the checkout's. Listing needs no checkout yet."""
        super().__init__(user_backlog.at(store.root / user_backlog.path.relative_to(git.root)), store, copies_folder)
        self._user_backlog, self._git, self._branch, self._store = user_backlog, git, branch, store
        self._done: tuple[str, set[str]] | None = None  # As of a commit.
        self._following: UsersCopy | None = None  # None until the run has begun.
        self._log, self._copies_folder = NO_LOG, copies_folder
        found = user_backlog.load()
        named, last = read_listing(user_backlog, found).branch if found else None, self._last_merged()
        is_another_prd = resuming and bool(last) and named != user_backlog.parse(last).branch
        self._has_users_copy = bool(found) and not is_another_prd

    def current(self) -> Files:
        """The list as the checkout should have it."""
        return moved(self._joined(self._from_user()), self._git.root, self._store.root)

    def left_by_earlier_runs(self) -> Files:
        """The list as earlier runs have left it, in the checkout or else on the branch."""
        ours = moved(self.format.load(), self._store.root, self._git.root)
        return ours or files_at(self._git, self._branch.commit, self._user_backlog)

    def save_what_is_left_out(self, current: Files) -> str | None:
        """Saves the agents' additions for which the user's edits leave no place in `current`, and says so."""
        result = moved(current, self._store.root, self._git.root)
        for base, ours in reversed(list(self._runs_versions())):
            if names := left_out(self._user_backlog, base, ours, result):
                changed = [path for path in ours if ours[path] != result.get(path)]
                copies = [str(save_copy(ours[path], self._copies_folder, "earlier", path)) for path in changed]
                return (
                    f"Your edit to the list leaves no place for {listed(names, 5)}, which an agent had added. "
                    f"The list with that: {listed(copies, 5)}"
                )
        return None

    def begin_run(self, log: Log) -> None:
        """Writes the checkout's copy. From now on, only the user's own edits to theirs are taken."""
        self._log = log
        self._write_list()
        beside = [self.progress_file, self.path.with_name(LAST_BRANCH_FILE)] if self.progress_file else []
        folders = [self.format.artifacts(task) for task in self.list().tasks if task.mark == "open"]
        artifacts = (
            folder / file.name
            for folder in folders
            if not folder.exists()
            for file in self._in_users_folder(folder).glob("*")
        )
        for file in [*beside, *artifacts]:
            if not file.exists() and self._in_users_folder(file).is_file():
                write_atomically(file, self._in_users_folder(file).read_bytes())
        self._user_backlog.unwritten.clear()  # The checkout has them now.
        self._store.set(CHECKPOINT_BACKLOG, str(self.path))
        self._following = UsersCopy(self._user_backlog, self._git, self._branch, self._from_user())

    def edit(self, change: Callable[[Files], Files]) -> Written:
        with self.lock:
            return self._write_list() + super().edit(change)

    @contextlib.contextmanager
    def marking_done(self, task: Task, result: TaskResult, log: Log) -> Iterator[Written]:
        with self.lock:
            merged_in = self._write_list()
            with super().marking_done(task, result, log) as written:
                yield merged_in + written

    def _listing_now(self) -> Listing:
        listing, copy = self._parse(self.current()), self._following
        return structs.replace(listing, notices=copy.notices, ignored_edit=copy.problem) if copy else listing

    def _write_list(self) -> Written:
        user_files = self._from_user()
        wanted = moved(self._joined(user_files), self._git.root, self._store.root)
        if any(not path.resolve().is_relative_to(self._store.root) for path in wanted):
            raise Refusal(
                f"{self._user_backlog.path} is a link, which would lead Ralph out of its checkout. Use --tasks."
            )
        with lock_folder(self.path):
            present = self.format.load()
            written = [path for path in {**wanted, **present} if present.get(path) != wanted.get(path)]
            replaced = self._store.get(REPLACED_BACKLOG)
            if (written or replaced) and (remark := self.save_what_is_left_out(wanted)):
                self._log.needs_user(remark)
            for path in written:
                if path in wanted:
                    write_atomically(path, wanted[path])
                else:
                    path.unlink()
        if replaced:
            if self.progress_file:
                restore_notes(self._git, replaced, self._store.root, self.progress_file)
            self._store.remove(REPLACED_BACKLOG)
        # The ticket of a `ralph do` is never in their folder, and must not look removed from it later.
        merged = {path: content for path, content in user_files.items() if path not in self._user_backlog.unwritten}
        if merged != self._last_merged():
            self._store.set(USERS_BACKLOG, {os.path.relpath(path, self._git.root): merged[path] for path in merged})
        return written

    def _runs_versions(self) -> Iterator[tuple[Files, Files]]:
        """Each version of the list that may hold the run's additions, after the one that it grew from."""
        ours = self.left_by_earlier_runs()
        yield (self.path.exists() and self._last_merged()) or self._first_copy, ours
        if replaced := self._store.get(REPLACED_BACKLOG):
            known, overwritten = replaced_lists(self._git, self._user_backlog, replaced)
            yield known, ours | overwritten

    def _joined(self, user_files: Files) -> Files:
        backlog, commit, files = self._user_backlog, self._branch.commit or "", user_files
        for base, ours in self._runs_versions():
            files = joined(self._git, backlog, base, files, ours) if files else ours
        if not self._done or self._done[0] != commit:
            self._done = commit, self._done_on_branch(commit)
        by_user = {task.key for task in tasks_in(backlog, user_files) or () if task.mark == "done"}
        return with_done(backlog, files, self._done[1] | by_user, reopen=True)

    def _done_on_branch(self, commit: str) -> set[str]:
        """What the user had merged before the run is left out. Their copy says that, so they can reopen a task."""
        git, backlog = self._git, self._user_backlog
        done = done_at(git, commit, backlog, since=self._store.get(MARKS_MERGED_AT))
        if not (self._done_at_fork and self._has_users_copy):
            return done
        return done - (self._done_at_fork - done_since(git, self._fork, commit))

    @cached_property
    def _done_at_fork(self) -> set[str]:
        tasks = tasks_in(self._user_backlog, files_at(self._git, self._fork, self._user_backlog))
        return {task.key for task in tasks or () if task.mark == "done"}

    def _last_merged(self) -> Files:
        return {self._git.root / name: content for name, content in (self._store.get(USERS_BACKLOG) or {}).items()}

    @cached_property
    def _fork(self) -> str | None:
        return self._git.merge_base("HEAD", self._branch.commit or "")

    @cached_property
    def _first_copy(self) -> Files:
        """What both copies grew from, where no run has recorded that. A new branch simply takes the user's."""
        git, backlog = self._git, self._user_backlog
        if not (self._branch.exists and self._fork):
            return {}
        if (at_fork := files_at(git, self._fork, backlog)) or backlog.is_folder:
            return at_fork
        commits = git("rev-list", f"{self._fork}..{self._branch.commit}", "--", f":(literal){backlog.path}").split()
        first = files_at(git, commits[-1] if commits else None, backlog)  # Theirs is untracked.
        return with_done(backlog, first, (), reopen=True) if tasks_in(backlog, first) else {}

    def _from_user(self) -> Files:
        if self._following:
            return self._following.read()
        return self._user_backlog.load() if self._has_users_copy else self._last_merged()

    def _in_users_folder(self, path: Path) -> Path:
        return self._git.root / path.relative_to(self._store.root)
