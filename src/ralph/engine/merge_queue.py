"""Parallel work: each worker has a bench in a worktree, and finished work lands through one queue."""

import contextlib
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from msgspec import structs

from ralph.backlog.files import BacklogFiles
from ralph.backlog.find import open_list
from ralph.backlog.worktree_copy import WorktreeCopy
from ralph.changes import after, before
from ralph.engine.attempt import AttemptSpec, judge
from ralph.engine.attempt_context import Outfit, prepare_tree, unwatched
from ralph.engine.context import RunContext
from ralph.engine.worker import Worker
from ralph.events import CheckEnded
from ralph.log import Log
from ralph.outcomes import Blocked, Continued, Failed, Landed, RoundOutcome, Verified
from ralph.report import Report
from ralph.store.state import State
from ralph.task import Task
from ralph.util.text import keep_start, listed
from ralph.verify.check_set import Check
from ralph.workspace.git import Git
from ralph.workspace.task_tree import TaskTree
from ralph.workspace.untracked import untracked_conflicts
from ralph.workspace.worktrees import add_worktree, move_onto, worktree_path

_CONFLICTS_BEFORE_RUNNING_ALONE = 2


@dataclass
class MergeQueue:
    """Whoever holds `lock` is the only one who can land, so the newest commit stays the newest."""

    home: Worker
    main: TaskTree
    ledger: BacklogFiles
    lock: threading.RLock = field(default_factory=threading.RLock)
    conflicts: Counter[str] = field(default_factory=Counter)
    _empty_commit: str | None = None

    def newest(self) -> str:
        with self.home.session.turn:
            self.main.require_branch()
            if (head := self.main.position()[1]) != self.main.git.empty_tree:
                return head
            # A worktree needs a commit, even where the repository has none yet.
            self._empty_commit = self._empty_commit or self.main.snapshots.commit(head, {}, "Nothing yet")
            return self._empty_commit


class WorktreeWorker(Worker):
    def __init__(self, session: RunContext, queue: MergeQueue, outfit: Outfit, number: int) -> None:
        main = queue.main
        root = worktree_path(main.root, number)
        state = State(session.state.database, root)
        project = root / main.project.relative_to(main.root)
        self.repository = TaskTree(Git(root, main.git.lease), project, state, session.id)
        self.queue = queue
        self.mirror: WorktreeCopy | None = None
        if (path := queue.ledger.list.path).is_relative_to(main.root):
            copy = BacklogFiles(
                open_list(root / path.relative_to(main.root), like=queue.ledger.list), state, outfit.caller.logs
            )
            copy.keep_books_in(self.repository)
            self.mirror = WorktreeCopy(queue.ledger, main.root, copy, root, session.turn)
        watching = self.mirror.watching if self.mirror else unwatched
        super().__init__(session, outfit.site(self.repository, watching, number))
        self.original = queue.home
        self._exists = False

    def take(self, task: Task, log: Log) -> str | None:
        if self.current != task.key:
            self.set_aside(log, comes_back=True)
            self.catch_up(log)
        return super().take(task, log)

    @contextlib.contextmanager
    def right_of_way(self, task: Task, log: Log) -> Iterator[None]:
        if self.queue.conflicts[task.key] < _CONFLICTS_BEFORE_RUNNING_ALONE:
            yield
            return
        with self.queue.lock:
            log.info(f"{task.label} has conflicted twice, so it runs alone: nothing else lands until it has.")
            move_onto(self.repository, self.queue.newest())
            yield

    def land(self, brief: AttemptSpec, work: Verified | Continued, log: Log) -> RoundOutcome:
        assert isinstance(work, Verified)
        task = brief.assignment.task
        with self.queue.lock:
            while True:  # A person may commit while the combination is being checked.
                self.session.control.check(log)
                with self.session.turn:
                    if (newest := self.queue.newest()) == self.repository.open_claim.head:
                        return self.overtaken(brief, work) or self._commit_at_home(brief, work, log)
                if not move_onto(self.repository, newest):
                    return self._start_over(task, work.report, log)
                verdict = judge(self.check(self.session.gates.for_task(task), log), work, self.workspace)
                if isinstance(verdict, Failed):
                    details = f"It passed alone, but not with the newer work that is now in the tree. {verdict.details}"
                    return structs.replace(verdict, details=details)
                work = verdict

    def require_branch(self) -> None:
        self.queue.home.require_branch()

    def prepare(self, log: Log) -> None:
        prepare_tree(self.session.config.setup, self.site, log)

    def catch_up(self, log: Log) -> None:
        if self._exists:
            move_onto(self.repository, self.queue.newest())
        else:
            add_worktree(self.queue.main.git, self.repository.git, self.queue.newest())
            self.repository.project.mkdir(parents=True, exist_ok=True)
            self._exists = True
            self.prepare(log)

    def _start_over(self, task: Task, report: Report, log: Log) -> Failed:
        self.queue.conflicts[task.key] += 1
        patch, files = self.repository.patch(), listed(list(self.repository.work))
        ref = self.set_aside(log, comes_back=False)
        self.take(task, log)
        details = (
            f"The work on {files} conflicts with what has landed since. The tree is now at the newest commit, "
            f"without that work, which is saved as {ref}. It was:\n{keep_start(patch, 5000)}"
        )
        return Failed("conflict", details, report, reported=True)

    def _commit_at_home(self, brief: AttemptSpec, work: Verified, log: Log) -> Landed | Blocked | Failed:
        """At every instant, one of the two trees has a claim that holds all of the work."""
        main, ours = self.queue.main, self.repository
        main.leave()  # Since its last commit, the user has had the tree.
        main.take(brief.assignment.task, log)
        if in_the_way := self._in_the_way():
            main.release()
            blocker = f"It is verified, but would overwrite what you have not committed: {listed(in_the_way)}."
            return Blocked(Report("blocked", work.report.summary, blocker=f"{blocker} Commit that, or move it."))
        claim, changes = ours.open_claim, ours.work

        def check_here(checks: Sequence[Check], log: Log) -> list[CheckEnded]:
            """What a hook rewrote is checked without the user's uncommitted files, like all the rest."""
            ours.claim = claim
            ours.snapshots.write(before(changes) | after(main.work))
            ours.look()
            try:
                return self.check(checks, log)
            finally:
                ours.release()

        outcome = None
        try:
            main.litter.forget(changes)
            main.apply(changes)
            main.note_completion(work.report)
            ours.release()
            outcome = self.queue.home.commit(brief, work, check_here, log)
        finally:
            if main.claim and not main.claim.landing:
                ours.claim, claim.completion = claim, None if outcome else work.report
                ours.look()
                ours.store()
                main.snapshots.write(before(main.work))
                main.release()
        if isinstance(outcome, Landed):
            self.session.note_green(work.green)  # Before the next in the queue is checked.
        return outcome

    def _in_the_way(self) -> list[str]:
        main, work = self.queue.main, self.repository.work
        dirty = work.keys() & main.seen.keys()
        edited = [path for path in sorted(dirty) if path not in main.litter]
        return edited + untracked_conflicts(main.root, {path: work[path] for path in work.keys() - dirty})
