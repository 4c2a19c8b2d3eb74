"""Setting a conflict out in a task's tree, so that an agent resolves it and need not do the task again."""

from collections import Counter

from ralph.log import Log
from ralph.store.tree_store import TreeStore
from ralph.task import Task
from ralph.workspace.conflict import descriptions_of_commits, store_conflict
from ralph.workspace.merging import merge
from ralph.workspace.moving_work import reset_with_work
from ralph.workspace.saved_work import save_work
from ralph.workspace.task_tree import TaskTree

_BEFORE_RUNNING_ALONE = 2


class Conflicts:
    """Counts each task's conflicts, and knows which task each of the run's commits is for."""

    def __init__(self, store: TreeStore) -> None:
        self._store = store
        self._counts: Counter[str] = Counter()
        self._unmerged: set[str] = set()
        self._purposes: dict[str | None, str] = {}  # By commit.

    def record_conflict(self, task: Task) -> None:
        self._counts[task.key] += 1
        self._unmerged.add(task.key)

    def record_landed(self, task: Task, commit: str | None) -> None:
        self._purposes[commit] = f"{task.label}: {task.text}"
        del self._counts[task.key]

    def runs_alone(self, task: Task) -> bool:
        return self._counts[task.key] >= _BEFORE_RUNNING_ALONE

    def needs_newest(self, task: Task) -> bool:
        """Whether its next attempt must start on the newest commit."""
        return task.key in self._unmerged or self.runs_alone(task)

    def merge_into(self, tree: TaskTree, commit: str, log: Log) -> None:
        """Puts the task's work on the commit, with conflict markers, and stores what its agent must be told."""
        self._unmerged.discard(tree.checkpoint.key)
        base, work, report = tree.candidate
        merged = merge(tree.git, work, landed := tree.snapshots.compare(base, commit))
        if merged.conflicts:
            others = descriptions_of_commits(tree, f"{base}..{commit}", merged.conflicts, self._purposes)
            store_conflict(tree, self._store, merged, others, (save_work(tree), report), log)
            tree.clear_done_report()
        reset_with_work(tree, commit, merged.changes, landed)
