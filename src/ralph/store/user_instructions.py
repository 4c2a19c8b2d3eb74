"""What the user has told Ralph's agents, kept until an agent has had it. It outlives a stop and a crash."""

import hashlib
import os
from pathlib import Path
from typing import TypeVar

import msgspec

from ralph.options import Request
from ralph.store.keys import ADVICE, NOTES, Advice
from ralph.store.stored_run import StoredRun
from ralph.store.tree_store import Key, TreeStore
from ralph.util.masking import Secrets

_T = TypeVar("_T")


class UserInstructions:
    """Commands add to it while a run reads it, so each change is a transaction. Secrets are stored masked."""

    def __init__(self, store: TreeStore, request: Request) -> None:
        """`store` is that of the user's work tree."""
        self._store = store
        self._secrets = Secrets(from_files=False)
        kind, folder, text, tasks, branch = request.work_identity
        backlog = os.path.relpath(Path(folder, tasks or "").resolve(), store.root)  # The same after a rename.
        self._notes = NOTES.of(hashlib.sha256(ascii((kind, backlog, text, branch)).encode()).hexdigest()[:12])

    def notes(self) -> list[str]:
        """The notes for the next round."""
        return [self._secrets.unmask(note) for note in self._store.get(self._notes) or ()]

    def add_note(self, text: str) -> None:
        self._append(self._notes, self._secrets.mask(text))

    def remove_notes(self, delivered: list[str]) -> None:
        with self._store.database.transaction():
            notes = self.notes()
            for note in filter(notes.__contains__, delivered):
                notes.remove(note)
            self._store.set(self._notes, [self._secrets.mask(note) for note in notes] or None)

    def advice(self, task_key: str) -> list[Advice]:
        """All that the user has said about the task, oldest first. It holds until the task is done."""
        stored = self._store.get(ADVICE.of(task_key)) or ()
        return [msgspec.structs.replace(advice, text=self._secrets.unmask(advice.text)) for advice in stored]

    def advise(self, task_key: str, *advice: Advice) -> None:
        mask = self._secrets.mask
        masked = (msgspec.structs.replace(one, text=mask(one.text), about=mask(one.about)) for one in advice)
        self._append(ADVICE.of(task_key), *masked)

    def task_finished(self, task_key: str) -> None:
        self._store.remove(ADVICE.of(task_key))

    def _append(self, key: Key[list[_T]], *values: _T) -> None:
        with self._store.database.transaction():
            self._store.set(key, [*(self._store.get(key) or ()), *values])


def user_instructions_for(run: StoredRun) -> UserInstructions:
    return UserInstructions(TreeStore(run.database, Path(run.tree)), run.request())
