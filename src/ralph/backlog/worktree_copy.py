"""A backlog's files, copied into another work tree for an agent there to see.

Only the coordinator writes the real ones. Of the agent's edits, new tasks and notes find their way back.
"""

import contextlib
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from ralph.backlog.files import BacklogFiles, Watch
from ralph.backlog.format import Files
from ralph.backlog.order import check_dependencies
from ralph.errors import Refusal
from ralph.log import Log
from ralph.task import Task
from ralph.util.files import write_atomically


class WorktreeCopy:
    def __init__(
        self, real: BacklogFiles, root: Path, copy: BacklogFiles, copy_root: Path, lock: AbstractContextManager[object]
    ):
        self._real = real
        self._root = root
        self._copy = copy
        self._copy_root = copy_root
        self._lock = lock

    def refresh(self, task: Task) -> Files:
        """Brings the copy up to date, and gives the list's files as they now are there."""
        real = self._real
        with self._lock:
            listed = _moved(real.list.load(), self._root, self._copy_root)
            beside = [*filter(None, [real.progress_file]), *real.list.artifacts(task).glob("*.md")]
            others = _moved({path: path.read_bytes() for path in beside if path.is_file()}, self._root, self._copy_root)
        present = self._copy.list.load()
        for path in present.keys() - listed.keys():
            path.unlink()
        for path, content in (listed | others).items():
            if present.get(path) != content:
                write_atomically(path, content)
        return listed

    @contextlib.contextmanager
    def watching(self, task: Task, log: Log) -> Iterator[Watch]:
        given = self.refresh(task)
        try:
            with self._copy.watching(task, log) as watch:
                yield watch
        finally:
            self.send_back(given, log)

    def send_back(self, given: Files, log: Log) -> None:
        if (kept := self._copy.list.load()) == given:
            return
        real = self._real.list

        def with_additions(files: Files) -> Files:
            merged = real.with_additions(files, _moved(kept, self._copy_root, self._root))
            check_dependencies(real.parse(merged).tasks, real.path)
            return merged

        try:
            with self._lock:
                self._real.edit(with_additions)
        except Refusal as refusal:
            log.warn(f"The agent's additions to the list no longer fit it, and are left out: {refusal}")


def _moved(files: Files, old_root: Path, new_root: Path) -> Files:
    return {new_root / path.relative_to(old_root): content for path, content in files.items()}
