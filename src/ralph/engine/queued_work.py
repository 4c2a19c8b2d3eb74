"""One task's finished work while it is in the merge queue, where it is tried on top of other work."""

from msgspec import structs

from ralph.changes import Candidate, after
from ralph.engine.landing import Accepted
from ralph.engine.worker import Worker
from ralph.log import Log
from ralph.outcomes import Failed, Verified
from ralph.task import Task
from ralph.util.text import listed
from ralph.verify.check_set import CheckSet
from ralph.verify.checks import apply_check_results
from ralph.workspace.merging import merge
from ralph.workspace.moving_work import move_onto, put_on
from ralph.workspace.saved_work import drop_queued_copy, save_queued_copy


class QueuedWork:
    """Each try starts from the work as its agent left it, so nothing stays of other work that has since failed."""

    def __init__(self, worker: Worker, task: Task, work: Accepted, checks: CheckSet, log: Log) -> None:
        self._worker, self._tree, self._task, self._check_set, self._log = worker, worker.tree, task, checks, log
        self._own, self._accepted = worker.tree.candidate, work
        self._tried_on = self._own.base
        self._checks = self._own_checks = checks.for_task(task)
        self._kept_both: list[str] = []
        self.conflicts: list[str] = []  # The files, in the last try.
        self.outcome: Accepted | Failed = work  # Of the last try.

    @property
    def result(self) -> Candidate | None:
        """What work behind it can be tried on."""
        return None if isinstance(self.outcome, Failed) else self._tree.candidate._replace(completion=None)

    def put_on(self, base: Candidate) -> None:
        """Puts the work on top of `base`, whose changes are other work that has not landed yet."""
        tree, snapshots, own = self._tree, self._tree.snapshots, self._own
        commit = base.base
        if base.changes:
            save_queued_copy(tree, self._worker.main.tree.store)
            commit = snapshots.commit(commit, after(base.changes), "Work that is ahead in Ralph's merge queue")
        merged = merge(tree.git, own.changes, snapshots.compare(own.base, commit), lock_files_conflict=True)
        self._tried_on, self._kept_both, self.conflicts = commit, merged.files("kept both"), merged.conflicts
        if self.conflicts:
            details = f"The work on {listed(self.conflicts)} conflicts with what has landed since."
            self.outcome = Failed("conflict", details, self._accepted.report, reported=True)
        else:
            put_on(tree, commit, merged.changes)
            self.outcome = self._accepted

    def check(self) -> None:
        """Runs the checks on the last try, unless that is just what has passed them already."""
        self._checks = self._check_set.for_task(self._task)
        is_as_verified = (self._tried_on, self._checks) == (self._own.base, self._own_checks)
        if is_as_verified or not isinstance(self.outcome, Verified):
            return
        self._tree.record_completion(self._own.completion)
        self.outcome = apply_check_results(self.outcome, self._worker.check(self._checks, self._log), self._tree)
        if isinstance(failed := self.outcome, Failed):
            why = "It passed alone, but not with the newer work that is now in the tree."
            if self._kept_both:  # Ralph's own merge may be at fault, so this spends no retry.
                why += f" Both added lines at one place in {listed(self._kept_both)}, and Ralph kept all of them."
            kind = "conflict" if self._kept_both else failed.type
            self.outcome = structs.replace(failed, type=kind, details=f"{why} {failed.details}")

    def holds_for(self, commit: str) -> bool:
        """Whether the last try was made on the same files as this commit has, apart from the backlog's own."""
        differences = self._tree.snapshots.compare(self._tried_on, commit)
        is_the_same = all(map(self._worker.main.tree.filter.is_backlog_file, differences))
        return is_the_same and self._checks == self._check_set.for_task(self._task)

    def settle_on(self, commit: str) -> None:
        """Leaves the work on a commit of the branch: this one, or after a conflict the one that it was made on."""
        if self.conflicts:
            put_on(self._tree, self._own.base, self._own.changes)
        else:
            move_onto(self._tree, commit)
        is_disproved = isinstance(self.outcome, Failed) and not self.conflicts
        self._tree.record_completion(None if is_disproved else self._own.completion)
        drop_queued_copy(self._tree, self._worker.main.tree.store)
