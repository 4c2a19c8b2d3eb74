"""A backlog that is kept in files: the list itself, its progress log, and each task's artifacts."""

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from ralph.backlog import progress_log
from ralph.backlog.artifacts import ARTIFACT_FILES, Artifacts, TaskResult
from ralph.backlog.base import Listing, NewTask, TaskUpdate
from ralph.backlog.format import BacklogFormat, Files, read_listing, reopened
from ralph.backlog.guard import BacklogGuard
from ralph.backlog.ordering import finished_epic
from ralph.errors import Refusal
from ralph.log import Log
from ralph.process.lock import lock_folder
from ralph.store.tree_store import TreeStore
from ralph.task import Task
from ralph.util.commit_lock import CommitLock
from ralph.util.files import content_of, write_atomically
from ralph.workspace.work_filter import BacklogPaths

LAST_BRANCH_FILE = ".last-branch"
_ARCHIVE_NAME = re.compile(r"\d{4}-\d\d-\d\d-.+")

Written = list[Path]  # The files that an edit changed.


class Snapshot(NamedTuple):
    """What other workers read while a commit has the files."""

    listing: Listing
    files: Files
    progress: bytes


class BacklogFiles:
    """Implements `Backlog` for every file format."""

    def __init__(self, file_format: BacklogFormat, store: TreeStore, copies_folder: Path) -> None:
        """`copies_folder` is for changed files that Ralph had to put back."""
        path = self.path = file_format.path
        self.format = file_format
        self.lock = CommitLock[Snapshot]()
        self.progress_file = path.with_name(progress_log.NAME) if file_format.keeps_progress else None
        self.guard = BacklogGuard(file_format, self.progress_file, store, copies_folder)
        own = [path, self.progress_file, path.with_name(LAST_BRANCH_FILE)] if self.progress_file else [path]
        self._own = {*own, *(file.resolve() for file in own)}
        locations = [*own, path.with_name("archive"), path.with_name("artifacts")]
        self.paths = BacklogPaths(str(path), locations, self._owns, file_format.definition_patterns)
        self._last_read: tuple[Files, Listing] | None = None

    def list(self) -> Listing:
        with self.lock.acquire_unless_committing() as snapshot:
            return snapshot.listing if snapshot else self._listing_now()

    def update(self, task: Task, change: TaskUpdate) -> None:
        if change == "done":
            self._edit_task(task, self._closed)
        else:
            name = "status" if change == "in_progress" else "complexity"

            def with_field(files: Files, found: Task) -> Files:
                return self.format.with_field(files, found, name, change) if found.mark == "open" else files

            self.lock.now_or_after_commit(lambda: self._edit_task(task, with_field))

    def split(self, task: Task, parts: Sequence[tuple[str, str]]) -> None:
        self._edit_task(task, lambda files, found: self.format.split(files, found, parts))

    def add(self, new: NewTask) -> Task:
        with self.lock, lock_folder(self.path):
            files = self.format.load()
            earlier = {task.key for task in self._parse(files).tasks} if files else set()
            wanted = self.format.appended(files, new)
            added = [task for task in self._parse(wanted).tasks if task.key not in earlier]
            if [task.mark for task in added] != ["open"]:
                raise Refusal(f"A task at the end of {self.path} would not be read as one. Close any open code block.")
            _write(wanted, files)
            return added[0]

    def artifacts(self, task: Task) -> Artifacts:
        return Artifacts(self.format.artifacts(task), self.lock)

    def recent_progress(self) -> str:
        with self.lock.acquire_unless_committing() as snapshot:
            return progress_log.excerpt(snapshot.progress if snapshot else self.progress())

    def snapshot(self) -> Snapshot:
        with self.lock:
            return Snapshot(self._listing_now(), self.format.load(), self.progress())

    @contextlib.contextmanager
    def marking_done(self, task: Task, result: TaskResult, log: Log) -> Iterator[Written]:
        with self.lock:
            side_files = self.artifacts(task).summary(task, result) if self.list().is_ticket_queue else {}
            if self.progress_file:
                entry = progress_log.with_entry(self.progress(), task, result.passed.report, result.files)
                side_files[self.progress_file] = entry
            yield from self._until_committed(task, lambda: self._edit_task(task, self._closed), side_files, log)

    @contextlib.contextmanager
    def reopening(self, task: Task, why: str, log: Log, *, taken_out: bool) -> Iterator[Written]:
        """Like `closing`, but it opens a finished task again."""
        with self.lock:
            entry = progress_log.with_rejection(self.progress(), task, why, taken_out=taken_out)
            side_files = {self.progress_file: entry} if self.progress_file else {}
            # With its key, the guard would keep the task open even if the commit fails.
            yield from self._until_committed(structs.replace(task, key=""), lambda: self.reopen(task), side_files, log)

    def reopen(self, task: Task) -> Written:
        """Marks the task open, and with it every finished epic that it is part of."""
        return self._edit_task(task, self._reopened)

    def confirm_commit(self) -> None:
        self.guard.drop_backup()

    def progress(self) -> bytes:
        return (self.progress_file and content_of(self.progress_file)) or b""

    def edit(self, change: Callable[[Files], Files]) -> Written:
        with self.lock, lock_folder(self.path):
            files = self.format.load()
            return _write(change(files), files)

    def _listing_now(self) -> Listing:
        return self._parse(self.format.load())

    def _edit_task(self, task: Task, change: Callable[[Files, Task], Files]) -> Written:
        """Edits a task as it is now. Nothing happens to one that the user has removed or renamed meanwhile."""

        def changed(files: Files) -> Files:
            for member in task.tasks_in_round:
                files = change(files, found) if (found := self._parse(files).find(member.key)) else files
            return files

        return self.edit(changed)

    def _until_committed(
        self, task: Task, edit: Callable[[], Written], side_files: Files, log: Log
    ) -> Iterator[Written]:
        self.guard.back_up(task, side_files, closing=True)
        try:
            yield edit() + _write(side_files, {})
        finally:
            self.guard.restore(log)

    def _reopened(self, files: Files, task: Task) -> Files:
        return reopened(self.format, files, task, {other.id: other for other in self._parse(files).tasks})

    def _closed(self, files: Files, task: Task) -> Files:
        """The files with the task done, and with it every epic whose last open child that was."""
        closing: Task | None = task
        while closing:
            files = self.format.marked(files, closing, done=True)
            closing = finished_epic(self._parse(files).tasks)
        return files

    def _parse(self, files: Files) -> Listing:
        if not self._last_read or self._last_read[0] != files:
            self._last_read = files, read_listing(self.format, files)
        return self._last_read[1]

    def _owns(self, path: Path) -> bool:
        if path in self._own or (path.parent in self._own and path.suffix == ".md"):
            return True
        holder = path.parent.parent
        if path.name in ARTIFACT_FILES:
            return holder.name == "artifacts" and holder.parent in (self.path, self.path.parent)
        archived = path.name in (self.path.name, progress_log.NAME) and _ARCHIVE_NAME.fullmatch(path.parent.name)
        return bool(archived) and holder == self.path.with_name("archive")


def _write(wanted: Files, present: Files) -> Written:
    changed = [path for path, content in wanted.items() if present.get(path) != content]
    for path in changed:
        write_atomically(path, wanted[path])
    return changed
