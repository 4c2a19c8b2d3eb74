"""How a candidate becomes a commit on the branch. Here it is committed in the folder where it was made."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Protocol

from ralph.backlog.artifacts import TaskResult
from ralph.backlog.base import Backlog
from ralph.backlog.on_branch import TASK_TRAILER
from ralph.changes import Candidate
from ralph.engine.context import RunContext
from ralph.engine.worker import Worker
from ralph.events import CheckEnded
from ralph.log import Log
from ralph.outcomes import Blocked, Continued, Failed, Landed, Verified
from ralph.report import Report
from ralph.store.keys import SAVED_TASK
from ralph.task import Task
from ralph.util.masking import Secrets
from ralph.util.text import keep_end, keep_start, one_line, printable
from ralph.verify.check_set import Check
from ralph.verify.checks import MAX_DETAILS_CHARS, judge
from ralph.work.source import Assignment
from ralph.workspace.branch import Branch
from ralph.workspace.commit import Committer, NotCommitted

GIT_HOOK = "a git hook"  # In `Failed.red` if a hook rejects the commit without naming a changed file.

Accepted = Verified | Continued  # Unfinished work lands only under `ralph loop --commit`.
LandingOutcome = Landed | Continued | Blocked | Failed
RunChecks = Callable[[Sequence[Check], Log], list[CheckEnded]]


class BranchTaken(Exception):
    """The user moved the branch, or checked it out, just as the merge queue was committing. The work is kept."""


class Landing(Protocol):
    def require_branch(self, log: Log) -> None:
        """Stops the run if work can no longer land on its branch."""

    def around_attempt(self, worker: Worker, task: Task, log: Log) -> AbstractContextManager[None]:
        """Covers an attempt and its landing, in case other work has to wait for them."""

    def land(
        self, worker: Worker, assignment: Assignment, candidate: Candidate, work: Accepted, log: Log
    ) -> LandingOutcome:
        """Unless the outcome is `Landed`, the worker still has the task."""


class FolderLanding:
    def __init__(self, run: RunContext, worker: Worker, backlog: Backlog | None, branch: Branch | None = None) -> None:
        """Commits are made in the tree of `worker`. If that is a checkout, `branch` is moved to each."""
        self._branch = branch
        self._run = run
        self._tree = worker.tree
        self._commands = worker.context.commands
        self._backlog = backlog

    def require_branch(self, log: Log) -> None:
        self._tree.head.require_branch()

    def around_attempt(self, worker: Worker, task: Task, log: Log) -> AbstractContextManager[None]:
        return nullcontext()

    def land(
        self, worker: Worker, assignment: Assignment, candidate: Candidate, work: Accepted, log: Log
    ) -> LandingOutcome:
        if not self._tree.commits or not (candidate.changes or self._backlog):
            self._tree.record_completion(None)
            return self._landed(Landed(work, None, tuple(candidate.changes)), assignment.task, candidate.base)
        return self.commit(assignment, work, worker.check, log)

    def commit(self, assignment: Assignment, work: Accepted, check: RunChecks, log: Log) -> LandingOutcome:
        """Commits the tree's candidate. Hooks may refuse it, or rewrite files, which are then checked again."""
        tree, task, accepted_message = self._tree, assignment.task, None
        if self._backlog and not self._backlog.list().still_asks_for(task):
            tree.record_completion(None)
            step = "The task was edited while this work was done. Check the work against the task as it is now."
            return Continued(Report("continue", work.report.summary, next_steps=(step,)))
        tries_left = 3
        while True:
            base, files = tree.candidate.base, tuple(tree.candidate.changes)
            result = self._commit_once(assignment, work, accepted_message, log)
            if isinstance(result, str):
                self._run.state.set(SAVED_TASK.of(task.key), None)
                return self._landed(Landed(work, result, files), task, base)
            if result.branch_taken:
                raise BranchTaken
            if not (result.rewritten and (tries_left := tries_left - 1)):
                break
            log.info("A git hook changed files, so the checks run again.")
            accepted_message = result.accepted_message
            if isinstance(work, Verified):
                if isinstance(judged := judge(work, check(self._run.checks.for_task(task), log), tree), Failed):
                    return judged
                work = judged
        tree.record_completion(None)
        details = f"A git hook rejected the commit.\n{keep_end(result.output.strip(), MAX_DETAILS_CHARS)}"
        about_the_work = any(Path(path).name in result.output for path in files)
        return Failed("checks", details, work.report, reported=True, red=() if about_the_work else (GIT_HOOK,))

    def _landed(self, landed: Landed, task: Task, base: str) -> Landed:
        self._run.checks.mark_passed(landed.work.green if isinstance(landed.work, Verified) else ())
        return self._run.originals.take_in(landed, task, self._tree, base)

    def _commit_once(self, assignment: Assignment, work: Accepted, message: str | None, log: Log) -> str | NotCommitted:
        """With a `message` that hooks have already accepted, they do not run again."""
        text = message or printable(Secrets().mask(_commit_message(assignment.task, work)))
        if self._branch and self._backlog and not message:
            text += f"\n{TASK_TRAILER}: {assignment.task.key}\n"
        committer = Committer(self._tree, self._commands, text, log, hooks=not message, branch=self._branch)
        if not (self._backlog and isinstance(work, Verified)):
            return committer.commit([])
        spent = assignment.earlier_usage + self._run.calls.budget.round_usage(log.task)
        summary = TaskResult(work, list(self._tree.candidate.changes), assignment.earlier_rounds + 1, spent)
        with self._backlog.closing(assignment.task, summary, log) as backlog_files:
            if isinstance(result := committer.commit(backlog_files), str):
                self._backlog.committed()
        return result


def _commit_message(task: Task, work: Accepted) -> str:
    if task.id:
        return f"feat: {task.id} - {task.title}\n\n{keep_start(work.report.summary, 2000)}\n"
    kind = "feat" if isinstance(work, Verified) else "wip"
    return f"{kind}: {one_line(work.report.summary, 66)}\n\nToward: {task.title}\n"
