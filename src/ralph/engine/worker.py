"""A worker has one tree, and works on one task at a time in it."""

from collections.abc import Callable, Sequence

from ralph.engine.attempt import AttemptSpec, attempt
from ralph.engine.context import AttemptContext
from ralph.events import CheckEnded
from ralph.log import Log
from ralph.outcomes import AttemptOutcome
from ralph.store.state import State
from ralph.task import Task
from ralph.verify.check_set import Check
from ralph.workspace.saved_work import reapply_work, set_aside
from ralph.workspace.worktrees import add_worktree, move_onto


class Worker:
    """Works in the user's own folder."""

    main_worker: "Worker | None" = None  # For one in a worktree: the one in the user's folder, on this machine.

    def __init__(self, context: AttemptContext, main: "Worker | None" = None) -> None:
        self.context = context
        self.tree = context.tree
        self._main_state: State = (main or self).tree.store

    def check_out_newest(self, log: Log) -> None:
        """Makes the tree exist, at the newest commit. The user's own folder always does."""

    def begin_task(self, task: Task, log: Log) -> str | None:
        """Puts the task's earlier work in the tree. Gives the ref of any such work that could not be put there."""
        if self.tree.task_key != task.key:
            self.set_aside(log, reapply=True)
            self.check_out_newest(log)
        self.tree.begin_task(task, log)
        return reapply_work(self.tree, self._main_state, log)

    def attempt(self, spec: AttemptSpec, log: Log) -> AttemptOutcome:
        return attempt(spec, self.context, log)

    def check(self, checks: Sequence[Check], log: Log) -> list[CheckEnded]:
        return self.context.checks.run(checks, log)

    def set_aside(self, log: Log, *, reapply: bool, key: str | None = None) -> str | None:
        return set_aside(self.tree, self._main_state, log, reapply=reapply, key=key)


class WorktreeWorker(Worker):
    """Works in a worktree, which is made when it is first needed."""

    def __init__(self, context: AttemptContext, main: Worker, newest_commit: Callable[[], str]) -> None:
        super().__init__(context, main)
        self.main_worker = main
        self._main_git = main.tree.git
        self._newest_commit = newest_commit
        self._exists = False

    def check_out_newest(self, log: Log) -> None:
        if self._exists:
            move_onto(self.tree, self._newest_commit())
        else:
            add_worktree(self._main_git, self.tree.git, self._newest_commit())
            self.tree.project.mkdir(parents=True, exist_ok=True)
            self._exists = True
            self.set_up(log)

    def set_up(self, log: Log) -> None:
        self.context.set_up(log)
