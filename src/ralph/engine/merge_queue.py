"""Landing from a checkout: one candidate at a time is moved onto the newest commit, checked again, and committed."""

import contextlib
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec import structs

from ralph.backlog.base import Backlog
from ralph.changes import Candidate
from ralph.engine.context import RunContext
from ralph.engine.landing import Accepted, BranchTaken, FolderLanding, LandingOutcome
from ralph.engine.landing_wait import after_other_landings
from ralph.engine.worker import Worker
from ralph.events import BranchHeld, CheckEnded
from ralph.log import Log
from ralph.outcomes import Blocked, Failed, Verified
from ralph.report import Report
from ralph.task import Task
from ralph.util.text import keep_start, listed
from ralph.verify.check_set import Check
from ralph.verify.checks import apply_check_results
from ralph.work.source import Assignment
from ralph.workspace.branch import Branch
from ralph.workspace.checkpoint import HandedOver
from ralph.workspace.moving_work import follow_branch, handed_over, move_onto, take_back, uncommitted_in_the_way

_CONFLICTS_BEFORE_RUNNING_ALONE = 2


class MergeQueue:
    """Lands the work of workers that have checkouts, so that each commit was checked on top of the one before."""

    def __init__(self, run: RunContext, main: Worker, backlog: Backlog | None, branch: Branch | None) -> None:
        """Commits are made in the tree of `main`: the user's folder, or with `branch` a checkout that moves that."""
        self._run = run
        self._main = main.tree
        self._main_worker = main
        self._backlog = backlog
        self._branch = branch
        self._folder = FolderLanding(run, main, backlog, branch)
        self._landing_lock = threading.RLock()  # Only its holder may land, so the newest commit stays the newest.
        self._conflicts: Counter[str] = Counter()
        self._empty_commit: str | None = None

    def newest_commit(self) -> str:
        with self._main.lock:
            if self._branch:
                return self._branch.refresh()
            self._main.head.require_branch()
            if (commit := self._main.head.position().commit) != self._main.git.empty_tree:
                return commit
            # A checkout needs a commit, even where the repository has none yet.
            self._empty_commit = self._empty_commit or self._main.snapshots.commit(commit, {}, "Nothing yet")
            return self._empty_commit

    def require_branch(self, log: Log) -> None:
        with self._main.lock:
            if self._branch:
                follow_branch(self._main, self._branch, log)
            else:
                self._main.head.require_branch()

    @contextlib.contextmanager
    def around_attempt(self, worker: Worker, task: Task, log: Log) -> Iterator[None]:
        if self._conflicts[task.key] < _CONFLICTS_BEFORE_RUNNING_ALONE:
            yield
            return
        with self._landing_lock:
            log.info(f"{task.label} has conflicted twice, so it runs alone: nothing else lands until it has.")
            move_onto(worker.tree, self.newest_commit())
            yield

    def land(
        self, worker: Worker, assignment: Assignment, candidate: Candidate, work: Accepted, log: Log
    ) -> LandingOutcome:
        with after_other_landings(self._landing_lock, log):
            while True:  # The user may commit while the combination is being checked.
                self._wait_while_checked_out(log)
                with self._main.lock, self._backlog.lock if self._backlog else contextlib.nullcontext():
                    if (newest := self.newest_commit()) == candidate.base:
                        with contextlib.suppress(BranchTaken):
                            return self._commit(worker, assignment, candidate, work, log)
                        candidate = worker.tree.candidate
                        continue
                if not move_onto(worker.tree, newest):
                    return self._start_over(worker, assignment.task, work.report, log)
                if isinstance(work, Verified):
                    judged = apply_check_results(
                        work, worker.check(self._run.checks.for_task(assignment.task), log), worker.tree
                    )
                    if isinstance(judged, Failed):
                        newer = "It passed alone, but not with the newer work that is now in the tree."
                        return structs.replace(judged, details=f"{newer} {judged.details}")
                    work = judged
                candidate = worker.tree.candidate

    def _wait_while_checked_out(self, log: Log) -> None:
        control, branch = self._run.calls.control, self._branch
        control.raise_if_stopped(log)
        if not (branch and (holder := branch.holder())):
            return
        log(BranchHeld(branch.name, str(holder)))
        while branch.holder():
            self._run.calls.budget.require_time_until(time.time())
            control.sleep(0.3, log)
        log.info(f"{branch.name} is no longer checked out, so the work goes on.")

    def _start_over(self, worker: Worker, task: Task, report: Report, log: Log) -> Failed:
        self._conflicts[task.key] += 1
        candidate = worker.tree.candidate
        patch, ref = worker.tree.snapshots.patch(candidate, 5000).text, worker.set_aside(log, reapply=False)
        self.require_branch(log)
        worker.begin_task(task, log)
        details = (
            f"The work on {listed(list(candidate.changes))} conflicts with what has landed since. The tree is now at "
            f"the newest commit, without that work, which is saved as {ref}. It was:\n{keep_start(patch, 6000)}"
        )
        return Failed("conflict", details, report, reported=True)

    def _commit(
        self, worker: Worker, assignment: Assignment, candidate: Candidate, work: Accepted, log: Log
    ) -> LandingOutcome:
        main = self._main
        if worker.tree is main:
            return self._folder.land(worker, assignment, candidate, work, log)
        if self._branch:
            move_onto(main, candidate.base)
            if main.git.commit_hooks():  # They may need the project's tools.
                self._main_worker.context.prepare(log)
        main.pause_task()  # The user has had the tree since its last commit.
        main.begin_task(assignment.task, log)
        if main.candidate.base not in (candidate.base, main.git.empty_tree):
            main.end_task()
            raise BranchTaken
        if not self._branch and (in_the_way := uncommitted_in_the_way(main, candidate.changes)):
            main.end_task()
            blocker = f"It is verified, but would overwrite what you have not committed: {listed(in_the_way)}."
            return Blocked(Report("blocked", work.report.summary, blocker=f"{blocker} Commit that, or move it."))

        def check_in_checkout(checks: Sequence[Check], log: Log) -> list[CheckEnded]:
            """Checks what a hook rewrote without the user's uncommitted files, like all the rest."""
            take_back(worker.tree, main)
            results = worker.check(checks, log)
            worker.tree.set_state(HandedOver())
            return results

        with handed_over(worker.tree, main):
            for remark in main.files.filtered_versions(candidate.changes):
                log.needs_user(remark)
            return self._folder.commit(assignment, work, check_in_checkout, log)
