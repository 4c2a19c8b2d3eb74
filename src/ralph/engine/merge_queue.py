"""The merge queue. Candidates are checked at the same time, each on top of those ahead of it, and land in order.

A task keeps its thread and its checkout while it waits, so a failure in the queue is an ordinary retry. It gives its
slot (`process/slots.py`) to a further worker.
"""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

from ralph.changes import Candidate
from ralph.engine.conflicts import Conflicts
from ralph.engine.context import RunContext
from ralph.engine.landing import SHORT_WAIT_SECONDS, Accepted, BranchChanged, LandingOutcome
from ralph.engine.main_tree_committer import MainTreeCommitter
from ralph.engine.queue_order import QueueEntry, QueueOrder
from ralph.engine.queued_work import QueuedWork
from ralph.engine.worker import Worker
from ralph.events import LandingQueued
from ralph.log import Log
from ralph.outcomes import Failed, Landed
from ralph.task import Task
from ralph.work.source import Assignment

_POLL_SECONDS = 0.1
_QUICK_LANDING_SECONDS = 0.15


class MergeQueue:
    """Lands the work of workers that have checkouts, so that each commit was checked on top of the one before."""

    def __init__(self, run: RunContext, committer: MainTreeCommitter) -> None:
        self._run = run
        self._committer = committer
        self._conflicts = Conflicts(run.store)
        self._changed = threading.Condition()  # Guards the fields below.
        self._order = QueueOrder(Candidate("", {}, None))
        self._entries: dict[Worker, QueueEntry[Candidate]] = {}

    def sync_with_branch(self, log: Log) -> None:
        self._committer.sync_with_branch(log)

    def between_commits(self) -> AbstractContextManager[object]:
        return self._committer.between_commits

    @contextlib.contextmanager
    def around_attempt(self, worker: Worker, task: Task, log: Log) -> Iterator[None]:
        """Brings in the work that the task conflicts with. One that keeps conflicting takes its place in advance."""
        try:
            if self._conflicts.runs_alone(task):
                log.info(f"{task.label} has conflicted twice, so it runs alone: nothing else lands until it has.")
                entry = self._entry_of(worker)
                self._wait_until(lambda: self._order.is_first(entry), log)
            if self._conflicts.needs_newest(task):
                self._conflicts.merge_into(worker.tree, self._committer.newest_commit(), log)
            yield
        finally:
            self._leave(worker, landed=False)

    def land(self, worker: Worker, assignment: Assignment, accepted: Accepted, log: Log) -> LandingOutcome:
        queued, entry = QueuedWork(worker, assignment.task, accepted, self._run.checks, log), self._entry_of(worker)
        self._wait_while_others_land_quickly(entry)
        while True:
            if base := self._wait_for_base_or_turn(entry, log):
                merged = queued.merge_with(base, has_landed=base == self._order.start)
                self._publish_result(entry, base, merged)  # Those behind it need not wait for its checks.
                self._publish_result(entry, base, queued.verify())
            elif outcome := self._finish(worker, assignment, queued, log):
                self._leave(worker, landed=isinstance(outcome, Landed))
                return outcome
            else:
                self._publish_result(entry, None, None)

    def _wait_while_others_land_quickly(self, entry: QueueEntry[Candidate]) -> None:
        """Where checks are instant, going on top of work that has not landed costs more time than it saves."""
        with self._changed:
            while (first := self._order.entries[0]) is not entry:
                if not self._changed.wait_for(lambda: not self._order.is_first(first), _QUICK_LANDING_SECONDS):
                    return

    def _wait_for_base_or_turn(self, entry: QueueEntry[Candidate], log: Log) -> Candidate | None:
        """Gives what the candidate must be tried on next, or None once it is first and has been tried."""
        order = self._order
        while True:
            self._wait_until(lambda: order.is_first(entry) or order.needs_rebase(entry), log)
            with self._changed:
                is_first, base = order.is_first(entry), order.base_for(entry) if order.needs_rebase(entry) else None
            if is_first and base:  # Nobody else sets this while it is first.
                base = order.start = Candidate(self._committer.newest_commit(), {}, None)
            if is_first or base:
                return base

    def _finish(self, worker: Worker, assignment: Assignment, queued: QueuedWork, log: Log) -> LandingOutcome | None:
        """Commits the first candidate, or fails it. None if the user or a hook has changed what it was tried on."""
        with self._committer.locked_for_commit(log) as newest:
            if not queued.was_checked_on(newest):
                return None
            queued.drop_saved_copy()
            try:
                accepted = queued.outcome
                outcome = (
                    accepted
                    if isinstance(accepted, Failed)
                    else self._committer.commit(worker, assignment, accepted, newest, log)
                )
            except BranchChanged:
                return None
            if isinstance(outcome, Landed):
                self._conflicts.record_landed(assignment.task, outcome.commit)
                return outcome
            queued.return_to_worker(newest)
        if isinstance(outcome, Failed) and outcome.type == "conflict":
            self._conflicts.record_conflict(assignment.task)
        return outcome

    def _wait_until(self, is_over: Callable[[], bool], log: Log) -> None:
        """A wait that the user could notice is recorded, so that the worker shows as waiting."""
        noticed_at: float | None = time.monotonic() + SHORT_WAIT_SECONDS
        while True:
            self._run.control.raise_if_stopped(log)
            with self._changed:
                if self._changed.wait_for(is_over, _POLL_SECONDS):
                    return
            if noticed_at and time.monotonic() > noticed_at:
                log(LandingQueued())
                noticed_at = None

    def _entry_of(self, worker: Worker) -> QueueEntry[Candidate]:
        with self._changed:
            if worker not in self._entries:
                self._entries[worker] = QueueEntry()
                self._order.entries.append(self._entries[worker])
            return self._entries[worker]

    def _publish_result(self, entry: QueueEntry[Candidate], base: Candidate | None, result: Candidate | None) -> None:
        with self._changed:
            entry.base, entry.result = base, result
            self._changed.notify_all()

    def _leave(self, worker: Worker, *, landed: bool) -> None:
        with self._changed:
            if entry := self._entries.pop(worker, None):
                self._order.leave(entry, landed=landed)
                self._changed.notify_all()
