"""Work that is taken out of the tree so that another task can start clean, and may come back."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct

from ralph.changes import after, before
from ralph.log import Log
from ralph.report import Report
from ralph.store.runs import StoredRun
from ralph.store.state import State
from ralph.util.paths import is_repository, run_folder
from ralph.util.text import listed
from ralph.workspace.git import Git
from ralph.workspace.task_tree import SAVED_REFS, TaskTree
from ralph.workspace.untracked import untracked_conflicts

_PREFIX = "shelf:"


class Shelved(Struct, frozen=True):
    ref: str
    comes_back: bool  # Work that failed is only pointed to; work that was interrupted is put back.
    completion: Report | None = None


class SavedWork:
    def __init__(self, state: State) -> None:
        self._state = state

    def put(self, repository: TaskTree, log: Log, *, comes_back: bool, key: str | None = None) -> str | None:
        """Saves the open task's work and returns the tree to its last verified state."""
        if repository.open_claim.left is not None:
            repository.reopen()
        claim = repository.open_claim
        repository.look()
        for path in repository.nested_repositories():
            repository.snapshots.flatten(path, run_folder(repository.run_id))
            repository.look()
        ref = None
        if work := repository.work:
            ref = repository.save_work()
            self._state.set(_PREFIX + (key or claim.key), Shelved(ref, comes_back, claim.completion))
            claim.completion = None
            repository.store()
            repository.snapshots.write(before(work))
            log.info(f"Took the work on {claim.label} out of the tree, and saved it as {ref}: {listed(list(work))}.")
        repository.release()
        return ref

    def bring_back(self, repository: TaskTree, log: Log) -> str | None:
        """Puts the open task's saved work back if it can. If not, gives the ref to point its agent to."""
        claim = repository.open_claim
        shelved = self._state.get(_PREFIX + claim.key, Shelved)
        if not shelved or not repository.git.resolve(shelved.ref):
            return None
        if not shelved.comes_back or repository.work:
            return shelved.ref
        changes = repository.snapshots.replay(
            shelved.ref, repository.snapshots.tree(claim.head, after(repository.seen))
        )
        if changes is None or untracked_conflicts(repository.root, changes):
            log.info(f"The earlier work on {claim.label} no longer applies. It stays saved as {shelved.ref}.")
            return shelved.ref
        repository.snapshots.write(after(changes))
        repository.look()
        claim.completion = shelved.completion
        repository.store()
        self.forget(claim.key)
        log.info(f"Put the earlier work on {claim.label} back: {listed(list(changes))}.")
        return None

    def forget(self, key: str) -> None:
        self._state.clear(_PREFIX + key)

    def refs(self) -> set[str]:
        shelved = (self._state.get(key, Shelved) for key in self._state.keys(_PREFIX))
        return {entry.ref for entry in shelved if entry}


def drop_saved_refs(runs: Iterable[StoredRun]) -> Iterator[str]:
    """Deletes what these runs saved in git, except the work that an open task may come back to."""
    for run in runs:
        if is_repository(Path(run.tree)):
            git, wanted = Git(Path(run.tree)), SavedWork(State(run.database, Path(run.tree))).refs()
            for ref in git("for-each-ref", "--format=%(refname)", f"{SAVED_REFS}/{run.id}").splitlines():
                if ref not in wanted:
                    git("update-ref", "-d", ref)
                    yield ref
