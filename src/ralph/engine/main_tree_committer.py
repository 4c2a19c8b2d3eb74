"""Committing work that was done in a checkout. The commit is made in the run's main tree, one at a time."""

import contextlib
import threading
import time
from collections.abc import Iterator

from ralph.backlog.files import BacklogFiles
from ralph.engine.context import RunContext
from ralph.engine.landing import Accepted, BranchChanged, InPlaceLanding, LandingOutcome
from ralph.engine.worker import Worker
from ralph.events import BranchHeld
from ralph.log import Log
from ralph.outcomes import Blocked, Failed, Passed
from ralph.report import Report
from ralph.task import Task
from ralph.util.text import listed
from ralph.verify.check_set import CheckSet
from ralph.work.source import Assignment
from ralph.workspace.branch import Branch
from ralph.workspace.checkpoint import HandedOver
from ralph.workspace.hooks import commit_hooks
from ralph.workspace.moving_work import follow_branch, handed_over, move_onto, take_back, uncommitted_in_the_way


class MainTreeCommitter:
    """Owns the main tree while workers have checkouts, and knows the branch's newest commit."""

    def __init__(
        self, run: RunContext, main_worker: Worker, backlog: BacklogFiles | None, branch: Branch | None
    ) -> None:
        """The tree of `main_worker` is the user's folder, or with `branch` a checkout that moves that."""
        self._run = run
        self._main_tree = main_worker.tree
        self._main_worker = main_worker
        self._backlog = backlog if run.options.is_parallel else None  # Only other workers need a snapshot of it.
        self._branch = branch
        self._in_place = InPlaceLanding(run, main_worker, backlog, branch)
        self._empty_commit: str | None = None
        self.between_commits = threading.Lock()

    def newest_commit(self) -> str:
        with self._main_tree.lock.acquire_unless_committing() as before_commit:
            if before_commit:
                return before_commit
            if self._branch:
                return self._branch.refresh()
            self._main_tree.head.require_branch()
            if (commit := self._main_tree.head.position().commit) != self._main_tree.git.empty_tree:
                return commit
            # A checkout needs a commit, even where the repository has none yet.
            self._empty_commit = self._empty_commit or self._main_tree.snapshots.commit(commit, {}, "Nothing yet")
            return self._empty_commit

    def sync_with_branch(self, log: Log) -> None:
        with self._main_tree.lock.acquire_unless_committing() as before_commit:
            if before_commit:  # The commit that is under way finds out.
                return
            if self._branch:
                follow_branch(self._main_tree, self._branch, log)
            else:
                self._main_tree.head.require_branch()

    @contextlib.contextmanager
    def locked_for_commit(self, log: Log) -> Iterator[str]:
        """Gives the newest commit, and keeps the main tree and the backlog for the next one.

        The backlog is let go last, so that no worker sees a task as done before it can see the task's commit.
        """
        self._wait_while_checked_out(log)
        backlog = self._backlog
        backlog_lock = backlog.lock.during_commit(backlog.snapshot) if backlog else contextlib.nullcontext()
        with self.between_commits, self._main_tree.lock, backlog_lock:
            newest = self.newest_commit()
            with self._main_tree.lock.during_commit(lambda: newest):
                yield newest

    def commit(self, worker: Worker, assignment: Assignment, accepted: Accepted, base: str, log: Log) -> LandingOutcome:
        """Commits the worker's changes on `base`, which `locked_for_commit` gave. They must fit that as they are."""
        main_tree, candidate = self._main_tree, worker.tree.candidate
        if self._branch:
            move_onto(main_tree, base)
        if worker.tree is main_tree:
            return self._in_place.land(worker, assignment, accepted, log)
        if self._branch and commit_hooks(main_tree.git):  # They may need the project's tools.
            self._main_worker.context.set_up_if_needed(log)
        main_tree.suspend_task()  # The user has had the tree since its last commit.
        main_tree.begin_task(assignment.task, log)
        if main_tree.candidate.base not in (base, main_tree.git.empty_tree):
            main_tree.end_task()
            raise BranchChanged
        if not self._branch and (in_the_way := uncommitted_in_the_way(main_tree, candidate.changes)):
            main_tree.end_task()
            blocker = (
                f"It has passed its checks, but would overwrite what you have not committed: {listed(in_the_way)}."
            )
            remedy = "Move that, or commit it if it holds no secret."
            return Blocked(Report("blocked", accepted.report.summary, blocker=f"{blocker} {remedy}"))

        def check_in_checkout(passed: Passed, task: Task, checks: CheckSet, log: Log) -> Passed | Failed:
            """Checks what a hook rewrote without the user's uncommitted files, like all the rest."""
            take_back(worker.tree, main_tree)
            judged = worker.check_again(passed, task, checks, log)
            worker.tree.set_state(HandedOver())
            return judged

        with handed_over(worker.tree, main_tree):
            for remark in main_tree.files.warnings_of_filtered_files(candidate.changes):
                log.needs_user(remark)
            return self._in_place.commit(assignment, accepted, check_in_checkout, log)

    def _wait_while_checked_out(self, log: Log) -> None:
        control, branch = self._run.control, self._branch
        control.raise_if_stopped(log)
        if not (branch and (holder := branch.checked_out_in())):
            return
        log(BranchHeld(branch.name, str(holder)))
        while branch.checked_out_in():
            self._run.budget.require_time_until(time.time())
            control.sleep(0.3, log)
        log.info(f"{branch.name} is no longer checked out, so the work goes on.")
