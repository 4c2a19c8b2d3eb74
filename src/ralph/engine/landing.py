"""How a candidate becomes a commit on the branch. Here it is committed in the folder where it was made."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Protocol

from msgspec import structs

from ralph.backlog.artifacts import TaskResult
from ralph.backlog.base import Backlog
from ralph.backlog.on_branch import TASK_TRAILER
from ralph.changes import Candidate, Changes
from ralph.engine.commit_messages import CommitMessages
from ralph.engine.context import RunContext
from ralph.engine.worker import Worker
from ralph.errors import Halt
from ralph.log import Log
from ralph.outcomes import GIT_HOOK, Blocked, Continued, Failed, Landed, Passed
from ralph.report import Report
from ralph.store.keys import REVIEW_APPROVAL, SAVED_TASK
from ralph.task import Task
from ralph.util.text import keep_end, listed
from ralph.verify.check_set import CheckSet
from ralph.verify.checks import MAX_DETAILS_CHARS
from ralph.work.source import Assignment
from ralph.workspace.agents_secrets import why_keys_must_go
from ralph.workspace.branch import Branch
from ralph.workspace.commit import Committed, Committer, NotCommitted
from ralph.workspace.saved_work import flag_undone_work, is_all_undone, put_back_undone_work, revert

Accepted = Passed | Continued  # Unfinished work lands only under `ralph loop --commit`.
LandingOutcome = Landed | Continued | Blocked | Failed
CheckAgain = Callable[[Passed, Task, CheckSet, Log], Passed | Failed]
SHORT_WAIT_SECONDS = 0.5  # A landing that takes no longer is not shown as a wait, and its worker waits for it.


class BranchChanged(Exception):
    """The user moved the branch, or checked it out, just as the merge queue was committing. The work is kept."""


class Landing(Protocol):
    def sync_with_branch(self, log: Log) -> None:
        """Brings the run's checkout up to its branch, or stops the run if work can no longer land there."""

    def between_commits(self) -> AbstractContextManager[object]:
        """Waits for any commit that is under way, and keeps the next from starting."""

    def around_attempt(self, worker: Worker, task: Task, log: Log) -> AbstractContextManager[None]:
        """Is entered for an attempt and its landing. It may keep other work from landing meanwhile."""

    def land(self, worker: Worker, assignment: Assignment, accepted: Accepted, log: Log) -> LandingOutcome:
        """Commits the worker's candidate. Unless the outcome is `Landed`, the worker still has the task."""


class InPlaceLanding:
    """Commits a task's work in the tree that holds it, together with the backlog's record that it is done."""

    def __init__(self, run: RunContext, worker: Worker, backlog: Backlog | None, branch: Branch | None = None) -> None:
        """Commits are made in the tree of `worker`. If that is a checkout, `branch` is moved to each."""
        self._branch = branch
        self._run = run
        self._worker, self._tree = worker, worker.tree
        self._commands = worker.context.commands
        self._backlog = backlog
        self._messages = CommitMessages(run.config.commit_message)

    def sync_with_branch(self, log: Log) -> None:
        self._tree.head.require_branch()

    def between_commits(self) -> AbstractContextManager[object]:
        return nullcontext()

    def around_attempt(self, worker: Worker, task: Task, log: Log) -> AbstractContextManager[None]:
        return nullcontext()

    def land(self, worker: Worker, assignment: Assignment, accepted: Accepted, log: Log) -> LandingOutcome:
        candidate = self._tree.candidate
        if not self._tree.makes_commits or not (candidate.changes or self._backlog):
            self._tree.clear_done_report()
            return self._landed(Landed(accepted, None, tuple(candidate.changes)), assignment.task, candidate.base)
        return self.commit(assignment, accepted, worker.check_again, log)

    def commit(self, assignment: Assignment, accepted: Accepted, check_again: CheckAgain, log: Log) -> LandingOutcome:
        """Commits the tree's candidate. Hooks may refuse it, or rewrite files, which are then checked again."""
        tree, task = self._tree, assignment.task
        if self._backlog and not self._backlog.list().still_asks_for(task):
            tree.clear_done_report()
            next_step = "The task was edited while this work was done. Check the work against the task as it is now."
            return Continued(Report("continue", accepted.report.summary, next_steps=(next_step,)))
        tries_left, approved_message, was_put_back, own_files = 3, None, False, set(tree.candidate.changes)
        while True:
            changes, candidate = tree.candidate.changes, tree.candidate_with_kept_agent_commits
            if approved_message:
                result = self._commit_once(assignment, accepted, approved_message, log, hooks=False)
            else:
                result = self._try_each_message(assignment, accepted, log)
            if isinstance(result, Committed):
                return self._after_commit(result, task, accepted, candidate, changes, log)
            if result.branch_changed:
                raise BranchChanged
            if not was_put_back and put_back_undone_work(tree, changes, log):
                approved_message, was_put_back = None, True  # A hook that does it again means it.
            elif result.rewritten and (tries_left := tries_left - 1):
                flag_undone_work(tree, changes, "git's hooks", log)
                approved_message = result.approved_message
            else:
                return self._rejected(result, accepted, changes)
            if isinstance(judged_again := self._judge_after_hooks(task, accepted, changes, check_again, log), Failed):
                tree.clear_done_report()
                return self._blame_hooks(judged_again, own_files)
            accepted = judged_again

    def _judge_after_hooks(
        self, task: Task, accepted: Accepted, changes: Changes, check_again: CheckAgain, log: Log
    ) -> Accepted | Failed:
        if not isinstance(accepted, Passed) or self._tree.candidate.changes == changes:
            return accepted
        if is_all_undone(self._tree, changes):
            return Failed("checks", "A git hook undid all of the work.", accepted.report, failing_checks=(GIT_HOOK,))
        if reason := why_keys_must_go(self._tree):
            return Failed("checks", f"A git hook changed files. {reason}", accepted.report, failing_checks=(GIT_HOOK,))
        log.info("A git hook changed files, so the checks run again.")
        return check_again(accepted, task, self._run.checks, log)

    def _blame_hooks(self, failure: Failed, own_files: set[str]) -> Failed:
        """Says that the work had passed before the hooks, and undoes their changes to files that it had left alone.

        Otherwise later attempts would fail on those changes, as if they were the task's.
        """
        if GIT_HOOK in failure.failing_checks:
            return failure
        if not (others := sorted(self._tree.candidate.changes.keys() - own_files)):
            cause = "The checks passed until a git hook rewrote the work."
            return structs.replace(failure, details=f"{failure.details}\n{cause}")
        cause = (
            f"The checks passed until a git hook changed {listed(others, 5)}, which the work had not touched. "
            f"That is undone, and saved as {revert(self._tree, others)}."
        )
        failing = (*failure.failing_checks, GIT_HOOK)
        details = f"{cause}\n{failure.details}"
        return structs.replace(failure, details=details, failing_checks=failing, not_caused_by_work=True)

    def _after_commit(
        self, made: Committed, task: Task, accepted: Accepted, candidate: Candidate, committed: Changes, log: Log
    ) -> Landed:
        self._run.store.remove(SAVED_TASK.of(task.key))
        if candidate.changes != committed and isinstance(accepted, Passed):
            self._tree.kept_agent_commits.forget()
        if made.is_altered:
            accepted = self._check_altered_commit(made.commit, accepted, log)
        else:
            fingerprints = (self._tree.fingerprint_of(made.commit, left) for left in ({}, self._tree.uncommitted))
            self._run.checks.record_passing_commit(made.commit, *fingerprints)
        return self._landed(Landed(accepted, made.commit, tuple(candidate.changes)), task, candidate.base)

    def _check_altered_commit(self, commit: str, accepted: Accepted, log: Log) -> Accepted:
        """Runs the checks on a commit that cannot be taken back. If they fail, no further task is begun on it."""
        altered = f"A hook or you changed the commit {commit[:7]}, and it stays, since it was pushed or built on."
        log.warn(altered)
        self._tree.suspend_task()
        if not isinstance(accepted, Passed):
            return accepted
        failures = self._worker.failing_between_tasks(accepted.passing_checks, log)
        if failing := tuple(result.command for result in failures):
            self._run.control.wind_down(Halt("failed", f"{altered} `{failing[0]}` fails on it."))
        passing = tuple(command for command in accepted.passing_checks if command not in failing)
        return structs.replace(accepted, passing_checks=passing, failing_checks=(*failing, *accepted.failing_checks))

    def _rejected(self, result: NotCommitted, accepted: Accepted, changes: Changes) -> Failed:
        self._tree.clear_done_report()
        details = f"A git hook rejected the commit.\n{keep_end(result.output.strip(), MAX_DETAILS_CHARS)}"
        not_caused_by_work = not any(Path(path).name in result.output for path in changes)
        return Failed(
            "checks", details, accepted.report, failing_checks=(GIT_HOOK,), not_caused_by_work=not_caused_by_work
        )

    def _try_each_message(self, assignment: Assignment, accepted: Accepted, log: Log) -> Committed | NotCommitted:
        """Commits with the first message that the hooks accept. If they accept none, it stops the run."""
        members = assignment.task.tasks_in_round if self._branch and self._backlog else ()
        trailer = "\n".join(f"{TASK_TRAILER}: {member.key}" for member in members)
        complaint = ""
        for message in self._messages.to_try(assignment.task, accepted, trailer, log):
            if complaint:
                log.info("A git hook refused the commit message, so Ralph tries a strictly conventional one.")
            result = self._commit_once(assignment, accepted, message, log, hooks=True)
            if isinstance(result, Committed) or result.rewritten or not result.message_refused:
                if complaint and self._run.config.commit_message:
                    log.warn(complaint)
                    log.needs_user(
                        'A git hook refused the message from "commitMessage", so a plain one was used instead.'
                    )
                return result
            complaint = f"A git hook refused the commit message.\n{keep_end(result.output.strip(), 2000)}"
        remedy = 'Set "commitMessage" in the config to a form that it accepts, or mend the hook if it cannot run.'
        raise Halt("failed", f"{complaint}\n{remedy} The work is kept, and costs no further call.")

    def _landed(self, landed: Landed, task: Task, base: str) -> Landed:
        self._tree.user_folder_store.remove(REVIEW_APPROVAL.of(task.key))
        self._run.checks.record_passed_checks(
            landed.accepted.passing_checks if isinstance(landed.accepted, Passed) else ()
        )
        return self._run.verification_history.record_landed(landed, task, self._tree, base)

    def _commit_once(
        self, assignment: Assignment, accepted: Accepted, message: str, log: Log, *, hooks: bool
    ) -> Committed | NotCommitted:
        """Marks a finished task done, and commits. Hooks that have already accepted the commit need not run again."""
        committer = Committer(self._tree, self._commands, message, log, hooks=hooks, branch=self._branch)
        if not (self._backlog and isinstance(accepted, Passed)):
            return committer.commit()
        spent = assignment.earlier_usage + self._run.budget.round_usage(log.task)
        summary = TaskResult(accepted, list(self._tree.candidate.changes), assignment.earlier_rounds + 1, spent)
        with self._backlog.marking_done(assignment.task, summary, log) as backlog_files:
            return committer.commit(backlog_files, self._backlog.confirm_commit)
