"""A task list on disk, with its progress log and artifacts: read, edited, guarded and recovered."""

import contextlib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ralph.backlog import artifacts, progress_log
from ralph.backlog.find import open_list
from ralph.backlog.format import BacklogFormat, Files, Listing
from ralph.backlog.guard import BacklogBackup
from ralph.backlog.order import check_dependencies
from ralph.errors import Refusal
from ralph.log import Log
from ralph.store.state import State
from ralph.task import Task
from ralph.util.files import changed_since, save_copy, write_atomically
from ralph.workspace.base import Workspace

LAST_BRANCH = ".last-branch"
_ARCHIVE_NAME = re.compile(r"\d{4}-\d\d-\d\d-.+")


@dataclass
class Watch:
    marked_done: bool = False  # The agent marked its own task done, which is a claim like any other.


class BacklogFiles:
    def __init__(self, task_list: BacklogFormat, state: State, copies: Path) -> None:
        """`copies` is the folder for changed files that Ralph had to put back."""
        self.list = task_list
        self.progress_file = task_list.path.with_name(progress_log.NAME) if task_list.keeps_progress else None
        self._state = state
        self.copies = copies
        self._checked: tuple[Files, Listing] | None = None
        own = [task_list.path]
        if self.progress_file:
            own += [self.progress_file, task_list.path.with_name(LAST_BRANCH)]
        self.places = [*own, *(task_list.path.with_name(name) for name in ("archive", "artifacts"))]
        self._own = {*own, *(path.resolve() for path in own)}

    def read(self) -> Listing:
        return self._parse(self.list.load())

    def find(self, key: str) -> Task | None:
        return _find(self.read(), key)

    def progress(self) -> bytes:
        return (self.progress_file and _content(self.progress_file)) or b""

    def edit(self, change: Callable[[Files], Files]) -> list[Path]:
        with self.list.locked():
            files = self.list.load()
            return _write(change(files), files)

    def keep_books_in(self, workspace: Workspace) -> None:
        """Tells the workspace which files are Ralph's own, and notes that for recovery."""
        workspace.is_bookkeeping, workspace.bookkeeping_places = self.owns, self.places
        self._state.set("list", str(self.list.path))

    def owns(self, path: Path) -> bool:
        if path in self._own or (path.parent in self._own and path.suffix == ".md"):
            return True
        holder = path.parent.parent
        if path.name in artifacts.NAMES:
            return holder.name == "artifacts" and holder.parent in (self.list.path, self.list.path.parent)
        archived = path.name in (self.list.path.name, progress_log.NAME) and _ARCHIVE_NAME.fullmatch(path.parent.name)
        return bool(archived) and holder == self.list.path.with_name("archive")

    @contextlib.contextmanager
    def watching(self, task: Task, log: Log) -> Iterator[Watch]:
        """Around an agent. Afterwards the list has its new tasks and notes, and none of its other edits."""
        beside = [self.progress_file] if self.progress_file else []
        held = self._hold(task, [*beside, *self.list.artifacts(task).glob("*")], closing=False)
        watch = Watch()
        try:
            yield watch
        finally:
            watch.marked_done = self._repair(held, log)
            BacklogBackup.clear(self._state)

    def close(self, task: Task, beside: Files) -> list[Path]:
        """Marks the task done and writes the files that go with that, until `confirm` or `undo`."""
        self._hold(task, list(beside), closing=True)
        return self.edit(lambda files: self._closed(files, task)) + _write(beside, {})

    def confirm(self) -> None:
        BacklogBackup.clear(self._state)

    def undo(self, log: Log, quiet_since: float = float("inf")) -> None:
        if held := BacklogBackup.stored(self._state):
            self._repair(held, log, quiet_since)
            BacklogBackup.clear(self._state)

    def _closed(self, files: Files, task: Task) -> Files:
        """An epic closes with its last child."""
        closing: Task | None = _find(self._parse(files), task.key)
        while closing:
            files = self.list.marked(files, closing, done=True)
            closing = finished_epic(self._parse(files))
        return files

    def _parse(self, files: Files) -> Listing:
        if not self._checked or self._checked[0] != files:
            listing = self.list.parse(files)
            check_dependencies(listing.tasks, self.list.path)
            self._checked = files, listing
        return self._checked[1]

    def _hold(self, task: Task, beside: list[Path], *, closing: bool) -> BacklogBackup:
        listed = self.list.load()
        links = [path for path in (*listed, *beside) if path.is_symlink()]
        held = BacklogBackup(
            self.list.path, task.key, closing, listed, {path: _content(path) for path in beside}, links
        )
        held.store(self._state)
        return held

    def _repair(self, held: BacklogBackup, log: Log, quiet_since: float = float("inf")) -> bool:
        """Says whether the task had been marked done. Files changed after `quiet_since` are a person's."""
        for path in {*held.listed, *held.beside}.difference(held.links):
            if path.is_symlink():
                path.unlink()  # Putting the file back must not write through it.
        for path, content in held.beside.items():
            if not changed_since(path, quiet_since):
                self._repair_beside(path, content, log, exactly=held.closing)
        with self.list.locked():
            return self._repair_list(held, log, quiet_since)

    def _repair_list(self, held: BacklogBackup, log: Log, quiet_since: float) -> bool:
        try:
            after = self.list.load()
        except Refusal:
            after = {}
        if after == held.listed:
            return False
        before = held.listed | {path: content for path, content in after.items() if changed_since(path, quiet_since)}
        try:
            kept, marked_done, damaged = self._reconcile(before, after, held.task_key)
        except Refusal:
            kept, marked_done, damaged = before, False, True
        copies = [save_copy(self.copies, path, content) for path, content in after.items() if kept.get(path) != content]
        for path in after.keys() - kept.keys():
            path.unlink()
        _write(kept, after)
        if damaged and not held.closing and after != kept:
            saved = f" The changed copy is saved as {copies[0]}." if copies else ""
            name = self.list.path.name
            log.warn(f"{name} was changed during the round. All but new tasks and notes is put back.{saved}")
        return marked_done

    def _reconcile(self, before: Files, after: Files, key: str) -> tuple[Files, bool, bool]:
        changed = self.list.parse(after)
        kept = self.list.with_additions(before, after)
        if (own := _find(self._parse(kept), key)) and own.mark == "done":
            kept = self.list.marked(kept, own, done=False)  # No task is done without its commit.
        claimed = _find(changed, key)
        reopened = {task.key: replace(task, mark="open") if task.key == key else task for task in changed.tasks}
        damaged = _contents(reopened) != _contents({task.key: task for task in self._parse(kept).tasks})
        return kept, bool(claimed and claimed.mark == "done"), damaged

    def _repair_beside(self, path: Path, before: bytes | None, log: Log, *, exactly: bool) -> None:
        after = _content(path)
        if after == before:
            return
        if before is None:
            if exactly:
                path.unlink()
        elif exactly or after is None or (path == self.progress_file and not progress_log.only_gained(before, after)):
            saved = f" The changed copy is saved as {save_copy(self.copies, path, after)}." if after else ""
            write_atomically(path, before)
            if not exactly:
                log.warn(f"{path.name} lost some of its content during the round. It is put back.{saved}")


def last_ledger(state: State, copies: Path) -> BacklogFiles | None:
    path = state.get("list", str)
    return BacklogFiles(open_list(Path(path)), state, copies) if path else None


def recover_ledger(state: State, copies: Path, quiet_since: float, log: Log, *, committed: bool) -> None:
    """Puts back what an agent, or a commit that never happened, did to a list before a crash."""
    if held := BacklogBackup.stored(state):
        ledger = BacklogFiles(open_list(held.list_path), state, copies)
        if held.closing and committed:
            ledger.confirm()
        else:
            ledger.undo(log, quiet_since)


def finished_epic(listing: Listing) -> Task | None:
    if epics := [task for task in listing.tasks if task.is_epic and task.mark == "open"]:
        settled = {task.id for task in listing.tasks if task.mark != "open"}
        return next((epic for epic in epics if settled.issuperset(epic.depends_on)), None)
    return None


def _find(listing: Listing, key: str) -> Task | None:
    return next((task for task in listing.tasks if task.key == key), None)


def _contents(tasks: dict[str, Task]) -> dict[str, Task]:
    """Without ids, which may be positions that a new task has shifted."""
    return {key: replace(task, id="") for key, task in tasks.items()}


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def _write(wanted: Files, present: Files) -> list[Path]:
    changed = [path for path, content in wanted.items() if present.get(path) != content]
    for path in changed:
        write_atomically(path, wanted[path])
    return changed
