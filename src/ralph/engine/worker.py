"""A worker has one tree, and works on one task at a time in it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

from ralph.calls.client import RewritePrompt
from ralph.engine.attempt import attempt
from ralph.engine.attempt_context import AttemptContext
from ralph.engine.context import AttemptSpec
from ralph.engine.folder_watch import watch_users_folder
from ralph.engine.verification import judge_in_tree_and_clean_checkout
from ralph.events import CheckEnded
from ralph.log import Log
from ralph.outcomes import AttemptOutcome, Failed, Passed
from ralph.task import Task
from ralph.verify.check_set import Check, CheckSet
from ralph.verify.checks import judge_work
from ralph.workspace.checkouts import create_checkout
from ralph.workspace.moving_work import move_onto
from ralph.workspace.parked_files import put_back_ignored_files, take_out_ignored_files
from ralph.workspace.saved_work import reapply_work, save_and_clear_checkout_stash, set_aside
from ralph.workspace.users_private_files import refresh_backups

_NO_TASK = Task("", "baseline", "A run of the checks")


class Worker:
    """Works in the run's main tree: the user's folder, or the checkout of a `--worktree` run."""

    def __init__(self, context: AttemptContext, main_worker: "Worker | None" = None) -> None:
        self.context = context
        self.tree = context.tree
        self.main_worker = main_worker or self
        self.is_on_this_machine = True  # False where its attempts and checks run on another machine.

    def prepare_for_task(self, log: Log) -> None:
        """Makes the tree ready for a new task. The main tree is always at the newest commit, so it is only prepared."""
        if self.is_on_this_machine:
            self.context.set_up_if_needed(log)

    def begin_task(self, task: Task, log: Log) -> str | None:
        """Puts the task's earlier work in the tree. Gives the ref of any such work that could not be put there."""
        if self.tree.task_key != task.key:
            self.set_aside(log, reapply_later=True)
            self.prepare_for_task(log)
            save_and_clear_checkout_stash(self.tree, log)
        self.tree.begin_task(task, log)
        earlier_work = reapply_work(self.tree, self.main_worker.tree.store, log)
        put_back_ignored_files(self.tree, self.main_worker.tree.store, log)
        return earlier_work

    def attempt(self, spec: AttemptSpec, log: Log, rewrite_prompt: RewritePrompt) -> AttemptOutcome:
        if self.tree.git.is_ralphs_checkout:
            refresh_backups(self.main_worker.tree, log.within(task=None))  # An earlier change is not this task's.
        guarded = self.tree.git.is_ralphs_checkout and not spec.assignment.read_only
        with watch_users_folder(self.tree, self.main_worker.tree, log) if guarded else nullcontext(log) as watching:
            return attempt(spec, self.context, watching, rewrite_prompt)

    def check(self, checks: Sequence[Check], log: Log) -> list[CheckEnded]:
        return self.context.check(checks, log)

    def check_again(self, passed: Passed, task: Task, checks: CheckSet, log: Log) -> Passed | Failed:
        """Repeats the first two steps of verification, after a hook or newer work has changed the files."""
        checked, results = self.tree.candidate, self.check(checks.for_task(task), log)
        if not self.is_on_this_machine:
            return judge_work(passed, checked, results, self.tree)
        return judge_in_tree_and_clean_checkout(passed, checked, results, self.context, checks.passing, log)

    def check_commands(self, commands: Sequence[str], log: Log) -> list[CheckEnded]:
        """Runs commands whose failure fails no task."""
        return self.check([Check.advisory(command) for command in commands], log)

    def failing_checks(self, commands: Sequence[str], log: Log) -> list[CheckEnded]:
        return [result for result in self.check_commands(commands, log) if not result.passed]

    def failing_between_tasks(self, commands: Sequence[str], log: Log) -> list[CheckEnded]:
        if not commands:
            return []
        with self.between_tasks(log):
            return self.failing_checks(commands, log)

    @contextmanager
    def between_tasks(self, log: Log) -> Iterator[None]:
        """Has the tree at the newest commit, with no task's work in it."""
        self.begin_task(_NO_TASK, log)
        try:
            yield
        finally:
            self.tree.end_task()

    def set_aside(self, log: Log, *, reapply_later: bool, for_task_key: str | None = None) -> str | None:
        return set_aside(
            self.tree, self.main_worker.tree.store, log, reapply_later=reapply_later, for_task_key=for_task_key
        )

    def clear_up_after_parking(self, task: Task, log: Log, *, reapply_later: bool) -> None:
        """Deals with what git did not see of the task's work: its ignored files, and a checkout's changed packages."""
        take_out_ignored_files(self.tree, self.main_worker.tree.store, task.key, log, reapply_later=reapply_later)
        if self.context.set_up:
            self.context.set_up.invalidate()


class CheckoutWorker(Worker):
    """Works in a further checkout, which is made when it is first needed and removed when the run ends."""

    def __init__(self, context: AttemptContext, main_worker: Worker, newest_commit: Callable[[], str]) -> None:
        super().__init__(context, main_worker)
        self._newest_commit = newest_commit
        self._exists = False

    def prepare_for_task(self, log: Log) -> None:
        if self._exists:
            move_onto(self.tree, self._newest_commit())
        else:
            create_checkout(self.tree.git, commit := self._newest_commit())
            self.tree.head.checked_out(commit)
            self.tree.project.mkdir(parents=True, exist_ok=True)
            self._exists = True
        super().prepare_for_task(log)
