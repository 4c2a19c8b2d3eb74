"""Landing for parallel work: one candidate at a time is moved onto the newest commit, checked again, and committed."""

import contextlib
import threading
from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec import structs

from ralph.backlog.base import Backlog
from ralph.changes import Candidate
from ralph.engine.context import RunContext
from ralph.engine.landing import Accepted, FolderLanding, LandingOutcome
from ralph.engine.worker import Worker
from ralph.events import CheckEnded
from ralph.log import Log
from ralph.outcomes import Blocked, Failed, Verified
from ralph.report import Report
from ralph.task import Task
from ralph.util.text import keep_start, listed
from ralph.verify.check_set import Check
from ralph.verify.checks import judge
from ralph.work.source import Assignment
from ralph.workspace.checkpoint import HandedOver
from ralph.workspace.user_changes import untracked_conflicts
from ralph.workspace.worktrees import handed_over, move_onto, take_back

_CONFLICTS_BEFORE_RUNNING_ALONE = 2


class MergeQueue:
    def __init__(self, run: RunContext, main: Worker, backlog: Backlog) -> None:
        """Commits are made in the tree of `main`, so that the user's hooks run where they are installed."""
        self._run = run
        self._main = main.tree
        self._backlog = backlog
        self._folder = FolderLanding(run, main, backlog)
        self._landing_lock = threading.RLock()  # Only its holder may land, so the newest commit stays the newest.
        self._conflicts: Counter[str] = Counter()
        self._empty_commit: str | None = None

    def newest_commit(self) -> str:
        with self._main.lock:
            self._main.head.require_branch()
            if (commit := self._main.head.position().commit) != self._main.git.empty_tree:
                return commit
            # A worktree needs a commit, even where the repository has none yet.
            self._empty_commit = self._empty_commit or self._main.snapshots.commit(commit, {}, "Nothing yet")
            return self._empty_commit

    def require_branch(self) -> None:
        self.newest_commit()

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
        assert isinstance(work, Verified)
        with self._landing_lock:
            while True:  # The user may commit while the combination is being checked.
                self._run.calls.control.raise_if_stopped(log)
                with self._main.lock, self._backlog.lock:
                    if (newest := self.newest_commit()) == candidate.base:
                        return self._commit(worker, assignment, candidate, work, log)
                if not move_onto(worker.tree, newest):
                    return self._start_over(worker, assignment.task, work.report, log)
                judged = judge(work, worker.check(self._run.checks.for_task(assignment.task), log), worker.tree)
                if isinstance(judged, Failed):
                    details = f"It passed alone, but not with the newer work that is now in the tree. {judged.details}"
                    return structs.replace(judged, details=details)
                candidate, work = worker.tree.candidate, judged

    def _start_over(self, worker: Worker, task: Task, report: Report, log: Log) -> Failed:
        self._conflicts[task.key] += 1
        candidate = worker.tree.candidate
        patch, ref = worker.tree.snapshots.patch(candidate), worker.set_aside(log, reapply=False)
        worker.begin_task(task, log)
        details = (
            f"The work on {listed(list(candidate.changes))} conflicts with what has landed since. The tree is now at "
            f"the newest commit, without that work, which is saved as {ref}. It was:\n{keep_start(patch, 5000)}"
        )
        return Failed("conflict", details, report, reported=True)

    def _commit(
        self, worker: Worker, assignment: Assignment, candidate: Candidate, work: Verified, log: Log
    ) -> LandingOutcome:
        main = self._main
        main.pause_task()  # The user has had the tree since its last commit.
        main.begin_task(assignment.task, log)
        if in_the_way := self._in_the_way(candidate):
            main.end_task()
            blocker = f"It is verified, but would overwrite what you have not committed: {listed(in_the_way)}."
            return Blocked(Report("blocked", work.report.summary, blocker=f"{blocker} Commit that, or move it."))

        def check_in_worktree(checks: Sequence[Check], log: Log) -> list[CheckEnded]:
            """Checks what a hook rewrote without the user's uncommitted files, like all the rest."""
            take_back(worker.tree, main)
            results = worker.check(checks, log)
            worker.tree.set_state(HandedOver())
            return results

        with handed_over(worker.tree, main):
            return self._folder.commit(assignment, work, check_in_worktree, log)

    def _in_the_way(self, candidate: Candidate) -> list[str]:
        main, changes = self._main, candidate.changes
        dirty = changes.keys() & main.uncommitted.keys()
        edited = [path for path in sorted(dirty) if path not in main.filter.generated]
        return edited + untracked_conflicts(main.root, {path: changes[path] for path in changes.keys() - dirty})
