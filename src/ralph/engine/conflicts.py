"""Setting a conflict out in a task's tree, so that an agent resolves it and need not do the task again."""

from collections import Counter
from collections.abc import Iterable

from ralph.log import Log
from ralph.store.keys import CONFLICT, Conflict
from ralph.store.tree_store import TreeStore
from ralph.task import Task
from ralph.util.text import keep_start, listed
from ralph.workspace.merging import has_conflict_markers, merge
from ralph.workspace.moving_work import put_on
from ralph.workspace.saved_work import save_work
from ralph.workspace.task_tree import TaskTree

_BEFORE_RUNNING_ALONE = 2
_MOST_OTHERS, _MOST_CHARS_EACH = 5, 3000


def why_unresolved(tree: TaskTree, conflicted: Iterable[str]) -> str:
    """Names the files that still have Ralph's conflict markers. No check may read those files, so Ralph looks."""
    work = tree.candidate.changes
    marked = [path for path in conflicted if path in work and has_conflict_markers(tree.git, work[path].new)]
    return f"Conflict markers are left in {listed(marked)}. Resolve the conflict, and remove them." if marked else ""


class Conflicts:
    """Counts each task's conflicts, and knows which task each of the run's commits is for."""

    def __init__(self, store: TreeStore) -> None:
        self._store = store
        self._counts: Counter[str] = Counter()
        self._unmerged: set[str] = set()
        self._landed: dict[str | None, Task] = {}  # By commit.

    def note_conflict(self, task: Task) -> None:
        self._counts[task.key] += 1
        self._unmerged.add(task.key)

    def note_landed(self, task: Task, commit: str | None) -> None:
        self._landed[commit] = task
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
        merged = merge(tree.git, work, tree.snapshots.compare(base, commit), lock_files_conflict=True)
        if merged.conflicts:
            key, others = CONFLICT.of(tree.task_key), self._others(tree, base, commit, merged.conflicts)
            marked = {*merged.files("marked"), *(earlier.marked if (earlier := self._store.get(key)) else ())}
            left = merged.files("lock file"), merged.files("unmerged")
            self._store.set(key, Conflict(sorted(marked), *left, others, save_work(tree), report))
            tree.record_completion(None)
            log.info(f"An agent is to resolve the conflict in {listed(merged.conflicts)}.")
        put_on(tree, commit, merged.changes)

    def _others(self, tree: TaskTree, base: str, commit: str, paths: list[str]) -> list[str]:
        """What the commits that changed these files were for: a task's text, or else the commit's message."""
        touching = ("rev-list", f"--max-count={_MOST_OTHERS}", f"{base}..{commit}", "--", *paths[:100])
        texts = [
            f"{task.label}: {task.text}"
            if (task := self._landed.get(other))
            else tree.git("log", "-1", "--no-show-signature", "--format=%B", other)
            for other in tree.git("--literal-pathspecs", *touching).split()
        ]
        return [keep_start(text.strip(), _MOST_CHARS_EACH) for text in texts]
