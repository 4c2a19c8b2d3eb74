"""A backlog's files, copied into a checkout for the agent there to see.

Only the run itself writes the real ones. Of the agent's edits to the copy, new tasks and notes are carried over.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from ralph.backlog.files import BacklogFiles
from ralph.backlog.format import Files, read_listing
from ralph.backlog.guard import AgentEdits
from ralph.backlog.on_branch import moved
from ralph.errors import Refusal
from ralph.log import Log
from ralph.store.tree_store import TreeStore
from ralph.task import Task
from ralph.util.files import IsUsers, write_atomically


class WorkerCopy:
    def __init__(self, real: BacklogFiles, root: Path, checkout: TreeStore, copies_folder: Path) -> None:
        """`root` is the work tree that holds the real files."""
        self._real = real
        self._root = root
        self._checkout = checkout.root
        self.name = real.path.relative_to(root)
        self.files = BacklogFiles(real.format.at(checkout.root / self.name), checkout, copies_folder)

    def refresh(self, task: Task) -> Files:
        """Brings the copy up to date, and gives the list's files as they now are there."""
        real = self._real
        with real.lock.acquire_unless_committing() as earlier:
            listed = moved(earlier.files if earlier else real.format.load(), self._root, self._checkout)
            beside = {path: path.read_bytes() for path in real.format.artifacts(task).glob("*.md") if path.is_file()}
            if real.progress_file and (progress := earlier.progress if earlier else real.progress()):
                beside[real.progress_file] = progress
        others = moved(beside, self._root, self._checkout)
        present = self.files.format.load()
        for path in present.keys() - listed.keys():
            path.unlink()
        for path, content in (listed | others).items():
            if present.get(path) != content:
                write_atomically(path, content)
        return listed

    @contextlib.contextmanager
    def guard_edits(self, task: Task, log: Log, is_users: IsUsers) -> Iterator[AgentEdits]:
        given = self.refresh(task)
        try:
            with self.files.guard.guard_edits(task, log, is_users) as edits:
                yield edits
        finally:
            self.send_back(given, log)

    def send_back(self, given: Files, log: Log) -> None:
        """Adds to the real backlog whatever the copy has gained since `refresh` gave `given`."""
        if (kept := self.files.format.load()) == given:
            return

        def with_additions(files: Files) -> Files:
            merged = self._real.format.with_additions(files, moved(kept, self._checkout, self._root))
            read_listing(self._real.format, merged)
            return merged

        def add() -> None:
            try:
                self._real.edit(with_additions)
            except Refusal as refusal:
                log.warn(f"The agent's additions to the list no longer fit it, and are left out: {refusal}")

        self._real.lock.now_or_after_commit(add)
