"""What the user can do to a backlog's tasks while a run is live."""

from ralph.errors import Refusal
from ralph.events import TaskParked, TaskUnparked
from ralph.log import Log
from ralph.store.tree_store import TreeStore
from ralph.work.run_tasks import RunTasks
from ralph.work.source import Steering
from ralph.work.summary import RunSummary
from ralph.work.task_decisions import SKIPPED
from ralph.work.task_progress import update_progress


class TaskSteering(Steering):
    def __init__(self, run_tasks: RunTasks, summary: RunSummary, store: TreeStore) -> None:
        self._run_tasks, self._summary, self._store = run_tasks, summary, store

    def reload_while_paused(self, log: Log) -> str:
        try:
            self._run_tasks.reload()
        except Refusal as refusal:
            return str(refusal)
        self._run_tasks.announce(log)
        return self._run_tasks.listing.ignored_edit

    def skip(self, name: str, log: Log) -> None:
        task = self._run_tasks.listing.find(name) or next(
            (task for task in self._run_tasks.tasks if task.id == name), None
        )
        if not task:
            log.warn("A task that was to be skipped is not in the backlog.")
        elif task.mark == "open" and task.key not in self._summary.parked:
            self._summary.park(task, SKIPPED)
            log.within(task=task.id)(TaskParked(task.title, SKIPPED.why, SKIPPED.reason, None, task.key))

    def unpark(self, key: str, log: Log) -> bool:
        if not ((task := self._run_tasks.listing.find(key)) and self._summary.unpark(task)):
            return False
        update_progress(self._store, task, park_reason="")
        log.within(task=task.id)(TaskUnparked(key))
        return True
