"""Backing a backlog's files up before an agent or a commit, and putting back what should not have changed."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct, structs

from ralph.backlog import progress_log
from ralph.backlog.format import BacklogFormat, Files, read_listing
from ralph.errors import Refusal
from ralph.log import Log
from ralph.process.lock import lock_folder
from ralph.store.tree_store import TreeStore
from ralph.task import Task
from ralph.util.files import IsUsers, content_of, none_is_users, restore_files, save_copy, write_atomically
from ralph.util.masking import Secrets
from ralph.util.paths import BACKLOG_BACKUP_NAME, tree_folder
from ralph.util.text import listed, one_line


class AgentEdits(Struct):
    marked_done: bool = False  # The agent marked its own task done, which counts as a report of completion.
    # The list's files that had to be put back, each with a copy of the agent's version. None is for a deleted one.
    put_back: dict[Path, Path | None] = msgspec.field(default_factory=dict)


class _Reconciled(NamedTuple):
    kept: Files
    marked_done: bool  # The round's tasks were.
    damaged: bool  # Some other edit is dropped.
    left_out: list[str]  # The work that such edits had added, as a first subtask, which would replace its parent.


EditGuard = Callable[[Task, Log, IsUsers], AbstractContextManager[AgentEdits]]


def no_guard(task: Task, log: Log, is_users: IsUsers) -> AbstractContextManager[AgentEdits]:
    """The guard for a work tree that holds no backlog."""
    return contextlib.nullcontext(AgentEdits())


class BacklogBackup(msgspec.Struct, frozen=True):
    """The files as they were. It is stored in a file, being too big to put through the database in every round."""

    list_path: Path
    task_key: str
    closing: bool  # It was made before the task's commit, and not before an agent.
    task_files: Files = msgspec.field(name="listed")
    side_files: dict[Path, bytes | None] = msgspec.field(name="beside")  # The progress log and the task's artifacts.
    links: list[Path]  # Which of all those were symbolic links.
    other_keys: tuple[str, ...] = ()  # Of the tasks that are worked together with it.


def stored_backup(store: TreeStore) -> BacklogBackup | None:
    if not (packed := content_of(_backup_file(store))):  # A power cut can leave it empty.
        return None
    return msgspec.msgpack.decode(packed, type=BacklogBackup, dec_hook=lambda _, name: Path(os.fsdecode(name)))


class BacklogGuard:
    def __init__(
        self, file_format: BacklogFormat, progress_file: Path | None, store: TreeStore, copies_folder: Path
    ) -> None:
        self._format = file_format
        self._progress_file = progress_file
        self._store = store
        self._backup_file = _backup_file(store)
        self._copies_folder = copies_folder
        self._backup: BacklogBackup | None = None  # Also in memory, since an agent can delete the stored one.

    @contextlib.contextmanager
    def guard_edits(self, task: Task, log: Log, is_users: IsUsers = none_is_users) -> Iterator[AgentEdits]:
        """Runs around an agent. Afterwards the backlog has its new tasks and notes, and none of its other edits."""
        side_files = [*filter(None, [self._progress_file]), *self._format.artifacts(task).glob("*")]
        self.back_up(task, side_files, closing=False)
        edits = AgentEdits()
        try:
            yield edits
        finally:
            edits.marked_done, edits.put_back = structs.astuple(self.restore(log, is_users))

    def back_up(self, task: Task, side_files: Iterable[Path], *, closing: bool) -> None:
        task_files, others = self._format.load(), {path: content_of(path) for path in side_files}
        links = [path for path in (*task_files, *others) if path.is_symlink()]
        other_keys = tuple(member.key for member in task.group[1:])
        self._backup = BacklogBackup(self._format.path, task.key, closing, task_files, others, links, other_keys)
        write_atomically(self._backup_file, msgspec.msgpack.encode(self._backup, enc_hook=os.fsencode))

    def drop_backup(self) -> None:
        self._backup = None
        self._backup_file.unlink(missing_ok=True)

    def restore(self, log: Log, is_users: IsUsers = none_is_users) -> AgentEdits:
        """Puts the files back, except for additions and for files that the user has changed."""
        # If the folder has been moved, the backup is left for the next run in its new place.
        if not (backup := self._backup or stored_backup(self._store)) or not self._store.root.exists():
            return AgentEdits()
        for path in {*backup.task_files, *backup.side_files}.difference(backup.links):
            if path.is_symlink():
                path.unlink()  # Ralph must not read or write through a link that an agent made.
        wanted = {
            path: old for path, old in backup.side_files.items() if backup.closing or self._lost_content(path, old)
        }
        for path, copy in restore_files(wanted, self._copies_folder, is_users, backup.links).items():
            if not backup.closing:
                log.warn(f"{path.name} lost some of its content during the round. It is put back.{_saved_as(copy)}")
        for path, old in backup.side_files.items():
            now = content_of(path)
            if now and now != old and not is_users(path) and (masked := _without_new_keys(path, old, now, log)) != now:
                write_atomically(path, masked)
        with lock_folder(self._format.path):
            edits = self._restore_list(backup, log, is_users)
        self.drop_backup()
        return edits

    def flag_changed_tasks(self, backup: BacklogBackup, log: Log) -> None:
        """After a crash, names the tasks whose changes cannot be put back, since the user may have made them."""
        with contextlib.suppress(Refusal):  # The run says so if the list is unreadable.
            files = self._format.load()
            wanted = _without_ids(self._format.parse(self._format.with_additions(backup.task_files, files)).tasks)
            found = _without_ids(self._format.parse(files).tasks)
            if titles := [f'"{one_line(task.title, 80)}"' for key, task in wanted.items() if found.get(key) != task]:
                changed = (item for item in backup.task_files.items() if files.get(item[0]) != item[1])
                copies = [str(save_copy(old, self._copies_folder, "earlier", path)) for path, old in changed]
                log.needs_user(
                    f"Marked done, changed or removed during or since the interrupted call: {listed(titles, 5)}. "
                    f"Ralph takes that for your edit. The list before the call: {listed(copies, 5)}"
                )

    def _lost_content(self, path: Path, old: bytes | None) -> bool:
        if old is None or (new := content_of(path)) is None:
            return old is not None
        return path == self._progress_file and not progress_log.only_gained(old, new)

    def _restore_list(self, backup: BacklogBackup, log: Log, is_users: IsUsers) -> AgentEdits:
        after: Files = {}
        with contextlib.suppress(Refusal):
            after = self._format.load()
        if after == backup.task_files:
            return AgentEdits()
        by_agent = (path for path in after if not is_users(path))
        after |= {path: _without_new_keys(path, backup.task_files.get(path), after[path], log) for path in by_agent}
        before = {path: content for path, content in backup.task_files.items() if not is_users(path)}
        before |= {path: content for path, content in after.items() if is_users(path)}
        try:
            kept, marked_done, damaged, left_out = self._reconcile(before, after, {backup.task_key, *backup.other_keys})
        except Refusal:
            kept, marked_done, damaged, left_out = _Reconciled(before, False, True, [])
        restored = restore_files(dict.fromkeys(after) | kept, self._copies_folder, links=backup.links)
        if damaged and restored and not backup.closing:
            name, saved = self._format.path.name, _saved_as(next(filter(None, restored.values()), None))
            changed = f"The list in {name} was changed during the round."
            if left_out:
                names = listed([f'"{one_line(text, 80)}"' for text in dict.fromkeys(left_out)], 5)
                log.needs_user(
                    f"{changed} The agent's version of {names} is left out, since it would change a task.{saved}"
                )
            else:
                log.warn(f"{changed} {'It' if kept == before else 'All but new tasks and notes'} is put back.{saved}")
        return AgentEdits(marked_done, restored if damaged else {})

    def _reconcile(self, before: Files, after: Files, keys: set[str]) -> _Reconciled:
        marked_done = keys <= {task.key for task in self._format.parse(after).tasks if task.mark == "done"}
        kept = self._reopened(self._format.with_additions(before, after), keys)  # No task is done without its commit.
        as_edited = _without_ids(self._format.parse(self._reopened(after, keys)).tasks)
        as_kept = _without_ids(read_listing(self._format, kept).tasks)
        return _Reconciled(kept, marked_done, as_edited != as_kept, list(_work_only_in(as_edited, as_kept)))

    def _reopened(self, files: Files, keys: set[str]) -> Files:
        for task in self._format.parse(files).tasks:
            if task.key in keys and task.mark == "done":
                files = self._format.marked(files, task, done=False)
        return files


def _backup_file(store: TreeStore) -> Path:
    return tree_folder(store.root) / BACKLOG_BACKUP_NAME


def _without_new_keys(path: Path, old: bytes | None, new: bytes, log: Log) -> bytes:
    """Masks the keys from private files in the lines that an agent has added, since those will be committed."""
    mask = Secrets({}).mask
    if new == old or mask(text := os.fsdecode(new)) == text:
        return new
    known = set((old or b"").splitlines())
    lines = new.splitlines(keepends=True)
    masked = b"".join(one if one.rstrip(b"\r\n") in known else os.fsencode(mask(os.fsdecode(one))) for one in lines)
    if masked != new:
        log.warn(f"The agent wrote a key from a private file in {path.name}. It is masked there.")
    return masked


def _saved_as(copy: Path | None) -> str:
    return f" The changed copy is saved as {copy}." if copy else ""


def _work_only_in(edited: dict[str, Task], kept: dict[str, Task]) -> Iterator[str]:
    """The titles of the unfinished tasks, and the criteria, that are not kept."""
    for key, task in edited.items():
        if key in kept:
            yield from (criterion for criterion in task.criteria if criterion not in kept[key].criteria)
        elif task.mark != "done":
            yield task.title


def _without_ids(tasks: Iterable[Task]) -> dict[str, Task]:
    """The tasks by key, for comparing. An id may be a position, which a new task shifts."""
    return {task.key: structs.replace(task, id="") for task in tasks}
