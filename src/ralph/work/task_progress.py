"""What is stored of an unfinished task from one round to the next."""

from msgspec import structs

from ralph.store.keys import TASK_PROGRESS, TaskProgress
from ralph.store.tree_store import TreeStore
from ralph.task import Task


def progress_of(store: TreeStore, task: Task) -> TaskProgress:
    return store.get(TASK_PROGRESS.of(task.key)) or TaskProgress()


def update_progress(store: TreeStore, task: Task, **changes: object) -> None:
    store.set(TASK_PROGRESS.of(task.key), structs.replace(progress_of(store, task), **changes))
