"""One task's finished work while it is in the merge queue, where it is tried on top of other work."""

from msgspec import structs

from ralph.changes import Candidate, Changes, new_entries
from ralph.engine.landing import Accepted
from ralph.engine.worker import Worker
from ralph.log import Log
from ralph.outcomes import Failed, Passed
from ralph.task import Task
from ralph.util.text import listed
from ralph.verify.check_set import CheckSet
from ralph.workspace.conflict import say_what_was_merged
from ralph.workspace.merging import Merged, merge
from ralph.workspace.moving_work import move_onto, reset_with_work
from ralph.workspace.saved_work import drop_queued_copy, save_queued_copy


class QueuedWork:
    """Each try starts from the work as its agent left it, so nothing stays of other work that has since failed."""

    def __init__(self, worker: Worker, task: Task, accepted: Accepted, checks: CheckSet, log: Log) -> None:
        self._worker, self._tree, self._task, self._check_set, self._log = worker, worker.tree, task, checks, log
        self._store = worker.main_worker.tree.store
        self._own, self._accepted = worker.tree.candidate, accepted
        self._tried_on = self._own.base
        self._checks = self._own_checks = checks.for_task(task)
        self._is_speculative = False
        self._upstream: Changes = {}  # How `_tried_on` differs from the work's own base.
        self._merged = Merged(self._own.changes, {}, {})
        self.outcome: Accepted | Failed = accepted  # Of the last try.

    def merge_with(self, base: Candidate, *, has_landed: bool) -> Candidate | None:
        """Gives the work on top of `base`, or None if they conflict."""
        tree, snapshots, own = self._tree, self._tree.snapshots, self._own
        message, self._is_speculative = "Work that is ahead in Ralph's merge queue", not has_landed
        self._tried_on = snapshots.commit(base.base, new_entries(base.changes), message) if base.changes else base.base
        self._upstream = snapshots.compare(own.base, self._tried_on)
        self._merged = merge(tree.git, own.changes, self._upstream)
        return None if self._merged.conflicts else Candidate(self._tried_on, self._merged.changes, None)

    def verify(self) -> Candidate | None:
        """Puts the last merge in the tree and checks it. Gives it as the checks leave it, or None if it cannot land."""
        self._checks = self._check_set.for_task(self._task)
        if conflicts := self._merged.conflicts:
            details = f"The work on {listed(conflicts)} conflicts with what has landed since."
            self.outcome = Failed("conflict", details, self._accepted.report)
            return None
        if self._is_speculative:
            save_queued_copy(self._tree, self._store)
        is_unmoved = self._tree.candidate.base == self._own.base
        reset_with_work(self._tree, self._tried_on, self._merged.changes, self._upstream if is_unmoved else None)
        self._tree.set_done_report(self._own.done_report)
        self.outcome = self._checked()
        return None if isinstance(self.outcome, Failed) else self._tree.candidate._replace(done_report=None)

    def was_checked_on(self, commit: str) -> bool:
        """Whether the last try was made on the same files as this commit has, apart from the backlog's own."""
        differences = self._tree.snapshots.compare(self._tried_on, commit)
        is_the_same = all(map(self._worker.main_worker.tree.work_filter.is_backlog_file, differences))
        return is_the_same and self._checks == self._check_set.for_task(self._task)

    def drop_saved_copy(self) -> None:
        """Makes the tree the task's only copy again, now that all the work under it has landed."""
        if self._merged.conflicts:
            self._restore_own()
        else:
            say_what_was_merged(self._merged, self._log)
        drop_queued_copy(self._tree, self._store)

    def return_to_worker(self, commit: str) -> None:
        """Leaves work that has not landed on this commit of the branch, for its next attempt."""
        if not self._merged.conflicts:
            move_onto(self._tree, commit)

    def _restore_own(self) -> None:
        """Makes the tree what its agent left, on the commit where it left that."""
        reset_with_work(self._tree, self._own.base, self._own.changes)
        self._tree.set_done_report(self._own.done_report)

    def _checked(self) -> Accepted | Failed:
        """Runs the checks, unless the tree is just what has passed them already."""
        is_as_verified = (self._tried_on, self._checks) == (self._own.base, self._own_checks)
        if is_as_verified or not isinstance(self._accepted, Passed):
            return self._accepted
        judged = self._worker.check_again(self._accepted, self._task, self._check_set, self._log)
        if isinstance(judged, Passed):
            return judged
        self._tree.clear_done_report()
        why = "It passed alone, but not with the newer work that is now in the tree, so only that is to be mended."
        if kept_both := self._merged.files("settled"):  # Ralph's own merge may be at fault, so this spends no retry.
            why += f" Both added lines at one place in {listed(kept_both)}, and Ralph kept all of them."
        return structs.replace(judged, type="conflict" if kept_both else judged.type, details=f"{why} {judged.details}")
