"""A bench holds one task at a time: it takes it up, has it attempted, and lands it or sets it aside."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from ralph.engine.attempt import AttemptContext, AttemptSpec, attempt, judge
from ralph.engine.context import RunContext
from ralph.events import CheckEnded
from ralph.log import Log
from ralph.outcomes import AttemptOutcome, Continued, Failed, Landed, RoundOutcome, Verified
from ralph.report import Report
from ralph.task import Task
from ralph.util.text import keep_end, printable
from ralph.verify.check_set import Check
from ralph.verify.checks import MAX_DETAILS_CHARS
from ralph.workspace.commit import Commit, Tried
from ralph.workspace.saved_work import SavedWork
from ralph.workspace.task_tree import TaskTree

A_HOOK = "a git hook"  # Stands for a check in a failure whose output names none of the task's files.

Checker = Callable[[Sequence[Check], Log], list[CheckEnded]]


class Worker:
    """This one is the user's own work tree."""

    original: "Worker | None" = None  # For a copy of that tree on this machine.

    def __init__(self, session: RunContext, site: AttemptContext) -> None:
        self.session = session
        self.site = site
        self.workspace = workspace = site.workspace
        self._repository = workspace if isinstance(workspace, TaskTree) and workspace.commits else None
        self._shelf = SavedWork(session.state)

    @property
    def current(self) -> str | None:
        """The key of the task whose work is here."""
        return self._repository.claim.key if self._repository and self._repository.claim else None

    def catch_up(self, log: Log) -> None:
        """Makes the tree exist, at the newest verified commit. The user's own always does."""

    def take(self, task: Task, log: Log) -> str | None:
        """Gives the ref of earlier work on the task that is not in the tree, if there is any."""
        if self.current not in (None, task.key):
            self.set_aside(log, comes_back=True)
        self.workspace.take(task, log)
        return self._shelf.bring_back(self._repository, log) if self._repository else None

    def attempt(self, brief: AttemptSpec, log: Log) -> AttemptOutcome:
        return attempt(brief, self.site, log)

    def check(self, checks: Sequence[Check], log: Log) -> list[CheckEnded]:
        return self.site.shell.check(checks, self.workspace, log)

    def right_of_way(self, task: Task, log: Log) -> AbstractContextManager[None]:
        """Around an attempt and its landing, for a bench that may have to keep others out of the way."""
        return nullcontext()

    def land(self, brief: AttemptSpec, work: Verified | Continued, log: Log) -> RoundOutcome:
        if not self._repository or not (self.workspace.work or brief.assignment.task.id):
            self.workspace.note_completion(None)
            return Landed(work, None, tuple(self.workspace.work))
        return self.overtaken(brief, work) or self.commit(brief, work, self.check, log)

    def overtaken(self, brief: AttemptSpec, work: Verified | Continued) -> Continued | None:
        """Work on a task that a person has rewritten meanwhile does not close the new one."""
        if self.session.source.still_asks_for(brief.assignment.task):
            return None
        self.workspace.note_completion(None)
        step = "The task was edited while this work was done. Check the work against the task as it is now."
        return Continued(Report("continue", work.report.summary, next_steps=(step,)))

    def require_branch(self) -> None:
        self.workspace.require_branch()

    def set_aside(self, log: Log, *, comes_back: bool, key: str | None = None) -> str | None:
        if not (self._repository and self.current):
            return None
        return self._shelf.put(self._repository, log, comes_back=comes_back, key=key)

    def leave(self) -> None:
        self.workspace.leave()

    def commit(self, brief: AttemptSpec, work: Verified | Continued, check: Checker, log: Log) -> Landed | Failed:
        """Hooks may refuse the commit, or rewrite files. What they rewrite is checked again."""
        repository, accepted_message = self._repository, None
        assert repository
        for tries_left in (2, 1, 0):
            files = tuple(repository.work)
            tried = self._try_commit(repository, brief, work, accepted_message, log)
            if tried.commit:
                self._shelf.forget(brief.assignment.task.key)
                return Landed(work, tried.commit, files)
            if not (tried.rewritten and tries_left):
                break
            log.info("A git hook changed files, so the checks run again.")
            accepted_message = tried.accepted_message
            if isinstance(work, Verified):
                if isinstance(verdict := judge(check(brief.checks, log), work, repository), Failed):
                    return verdict
                work = verdict
        repository.note_completion(None)
        details = f"A git hook rejected the commit.\n{keep_end(tried.output.strip(), MAX_DETAILS_CHARS)}"
        about_the_work = any(Path(path).name in tried.output for path in files)
        return Failed("checks", details, work.report, reported=True, red=() if about_the_work else (A_HOOK,))

    def _try_commit(
        self, repository: TaskTree, brief: AttemptSpec, work: Verified | Continued, accepted: str | None, log: Log
    ) -> Tried:
        source, task = self.session.source, brief.assignment.task
        message = accepted or printable(self.site.shell.secrets.mask(source.commit_message(task, work)))
        shell = self.site.shell
        commit = Commit(repository, message, lambda command: shell.run(command, log), shell.sandbox, hooks=not accepted)
        tried = None
        try:
            tried = commit.make(
                source.close(task, work, list(repository.work), self.session.budget.unsettled(log.task)), log
            )
            return tried
        finally:
            if tried and tried.commit:
                source.confirm()
            else:
                commit.withdraw(log)
                source.undo(log)
