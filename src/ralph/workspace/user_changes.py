"""The user's uncommitted files: saved before an agent starts, and put back if it discards them."""

from typing import TYPE_CHECKING

from ralph.changes import ABSENT, Changes, after, before
from ralph.log import Log
from ralph.util.text import listed

if TYPE_CHECKING:
    from ralph.workspace.task_tree import TaskTree


class UsersFiles:
    def __init__(self, repository: "TaskTree") -> None:
        self._repository = repository
        self._refs: dict[tuple[str, str], str] = {}  # The ref that holds each version of each file.

    def save(self, log: Log) -> None:
        repository, claim = self._repository, self._repository.open_claim
        files = after(self._files())
        if not files.items() - self._refs.keys():
            return
        parent = claim.head
        if claim.staged:
            parent = repository.snapshots.commit(parent, after(claim.staged), "The user's staged changes")
        tree = before(claim.staged) | after(claim.others)
        ref = repository.keep(repository.snapshots.commit(parent, tree, "The user's uncommitted files"), "uncommitted")
        if not self._refs:
            log.info(f"Your uncommitted files are saved as {ref}: {listed(list(files), 5)}.")
        self._refs |= dict.fromkeys(files.items(), ref)

    def rescue(self, log: Log) -> None:
        """Undoes what `git stash`, `git clean` or `git reset --hard` did to them, for an agent or a hook."""
        repository = self._repository
        if not repository.commits:  # Removing them may be the objective.
            return
        work, others = repository.work, repository.open_claim.others
        touched = {path: change for path, change in self._files().items() if path in work}
        wiped = [path for path in touched if work[path].new == touched[path].old and not repository.is_named(path)]
        wiped += self._wiped_bookkeeping()
        if wiped:
            repository.snapshots.write({path: others[path].new for path in wiped})
            repository.look()
            log.warn(f"Your uncommitted changes had been discarded, and are back: {listed(wiped)}.")

    def flag_changed(self, log: Log) -> None:
        for path, change in self._files().items():
            if (
                self._repository.commits
                and path in self._repository.work
                and (ref := self._refs.get((path, change.new)))
            ):
                log.flag(f"The agent changed {path}, which you had not committed. Your version: git show {ref}:{path}")

    def _files(self) -> Changes:
        others = self._repository.open_claim.others
        return {path: change for path, change in others.items() if self._repository.counts(path, change)}

    def _wiped_bookkeeping(self) -> list[str]:
        """Such as another task's plan, not yet committed. A draft marker is Ralph's own to remove."""
        repository = self._repository
        others = repository.open_claim.others
        gone = (path for path in others.keys() - repository.seen.keys() if others[path].old == ABSENT)
        return [
            path for path in gone if repository.is_bookkeeping(repository.root / path) and not path.endswith(".draft")
        ]
