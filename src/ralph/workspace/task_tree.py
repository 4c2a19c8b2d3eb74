"""A work tree that the user shares with one task at a time.

The task's work is whatever differs from the tree as it was when the task began. All the rest is the user's, and is
neither committed nor undone. Only this class changes the task's checkpoint. Whatever in this package lets files
change also has them scanned again, so code outside it always finds `candidate` current.
"""

import hashlib
from collections.abc import Collection
from pathlib import Path

from msgspec import structs

from ralph.changes import (
    ABSENT,
    Candidate,
    Change,
    Changes,
    Entries,
    between,
    combined,
    is_file,
    new_entries,
    object_id,
    old_entries,
    without,
)
from ralph.errors import Halt
from ralph.log import Log
from ralph.process.sandbox import SandboxMounts
from ralph.report import Report
from ralph.store.keys import CHECKPOINT_BACKLOG, CHECKPOINT_TASK_TEXT
from ralph.store.tree_store import TreeStore
from ralph.task import Task
from ralph.util.commit_lock import CommitLock
from ralph.util.masking import Secrets
from ralph.util.paths import is_repository
from ralph.util.text import listed
from ralph.workspace.checkpoint import Suspended, TaskCheckpoint, TreeState, Working, load_checkpoint, store_checkpoint
from ralph.workspace.git import Git
from ralph.workspace.head import Head, HeadPosition
from ralph.workspace.hooks import hooks_directory
from ralph.workspace.kept_agent_commits import KeptAgentCommits
from ralph.workspace.merging import builds_on, rebased
from ralph.workspace.tree_files import TreeFiles
from ralph.workspace.user_changes import UserChangesBackup, discarded_files
from ralph.workspace.work_filter import NO_BACKLOG, BacklogPaths, WorkFilter


class TaskTree:
    """Tells the task's changes from the user's, in the states that `checkpoint.py` names."""

    def __init__(
        self,
        git: Git,
        project: Path,
        store: TreeStore,
        backlog: BacklogPaths = NO_BACKLOG,
        *,
        makes_commits: bool = True,
    ) -> None:
        """Without `makes_commits`, it stores nothing, and leaves the branch and the index to the agent."""
        self.git, self.root, self.project, self.store, self.makes_commits = git, git.root, project, store, makes_commits
        self.in_git = makes_commits or is_repository(git.root)  # Outside git, no change is ever seen.
        self.files = TreeFiles(git, store)
        self.work_filter = WorkFilter(git, self.files.generated, backlog)
        self.snapshots = self.files.snapshots
        self.head = Head(git, self.snapshots)
        self.user_changes_backup = UserChangesBackup(git, self.snapshots)
        self.kept_agent_commits = KeptAgentCommits(self.user_folder_store, self.snapshots)
        self.lock = CommitLock[str]()  # For the main tree, which threads share. Its value is the newest commit.
        self._checkpoint = load_checkpoint(store) if makes_commits else None
        self._uncommitted: Changes = {}
        self._work: Changes = {}
        self._last_commit: str | None = None  # Ralph's last commit, while no user has had the tree since.

    @property
    def task_key(self) -> str | None:
        """The key of the task whose work is in the tree, if there is one."""
        return self._checkpoint.key if self._checkpoint else None

    @property
    def is_working(self) -> bool:
        return bool(self._checkpoint and isinstance(self._checkpoint.state, Working))

    @property
    def is_suspended(self) -> bool:
        return bool(self._checkpoint and isinstance(self._checkpoint.state, Suspended))

    @property
    def checkpoint(self) -> TaskCheckpoint:
        assert self._checkpoint, "no task has begun"
        return self._checkpoint

    @property
    def task(self) -> Task:
        assert self.work_filter.task, "no task has begun"
        return self.work_filter.task

    @property
    def candidate(self) -> Candidate:
        return Candidate(self.checkpoint.position.commit, self._work, self.checkpoint.done_report)

    @property
    def candidate_with_kept_agent_commits(self) -> Candidate:
        """The candidate, with agents' commits that had to stay. Those are judged too, but not committed again."""
        committed = self.kept_agent_commits.still_in(self.candidate.base) if self.makes_commits else {}
        return self.candidate._replace(changes=combined(committed, self._work)) if committed else self.candidate

    @property
    def uncommitted(self) -> Changes:
        """Every difference from the task's base: the task's, the user's, the backlog's, and generated files."""
        return self._uncommitted

    @property
    def edits_by_checks(self) -> Changes:
        """The tracked files that are as a check has edited them."""
        return self.files.generated.check_output.edits_among(self._uncommitted)

    @property
    def users_project(self) -> Path:
        """The same project in the user's folder, for a tree that is a checkout."""
        return self.git.user_git.root / self.project.relative_to(self.root)

    @property
    def user_folder_store(self) -> TreeStore:
        """The stored values of the user's folder, which outlast a checkout's."""
        return TreeStore(self.store.database, self.git.user_git.root)

    @property
    def git_dirs(self) -> tuple[Path, ...]:
        return self.git.directories if self.in_git else ()

    def mounts(self) -> SandboxMounts:
        git = [self.git.user_git.common_directory, self.git.directory, hooks_directory(self.git)] if self.in_git else []
        return SandboxMounts.around(self.root, self.project, git, self.work_filter.backlog.locations)

    def fingerprint(self) -> str:
        """A short hash of all the files that are anybody's work. It is empty outside git."""
        return self.fingerprint_of(self.candidate.base, self._uncommitted)

    def fingerprint_of(self, commit: str, changes: Changes) -> str:
        files = sorted((path, change.new) for path, change in changes.items() if self.work_filter.is_work(path, change))
        return commit and hashlib.sha256(ascii((commit, files)).encode()).hexdigest()[:16]

    def begin_task(self, task: Task, log: Log) -> None:
        """Starts the task, or resumes it. From now on, changes are its work."""
        if self.task_key not in (None, task.key):
            label = self.checkpoint.label
            raise Halt("failed", f"The work on {label} could not be put away. The same command carries on.")
        self.work_filter = self.work_filter._replace(task=task)
        self.files.private.learn_users_secrets()  # So that they are masked in what agents and checks print.
        if self._checkpoint and not self.is_suspended:
            return
        self.head.require_branch()
        if self._checkpoint:
            self.resume_task(log)
            self.restore_user_changes(log)  # An agent or a hook may have been killed with them stashed.
        else:
            self._start(task)
        if not self.git.is_ralphs_checkout:
            self.user_changes_backup.save(self.checkpoint, self.work_filter, self.files.private, log)

    def suspend_task(self) -> None:
        """From now on, changes are the user's. A step that failed halfway keeps its state, for recovery."""
        self._last_commit = None
        if self.is_working:
            self.rescan()
            self.set_state(Suspended(self._uncommitted))

    def resume_task(self, log: Log) -> None:
        """Resumes a suspended task. What the user changed stays theirs, unless it builds on the task's own file."""
        if not self.is_suspended:
            return
        position, work = self._work_at_head()
        now = self.files.scan_after_user(position, work)
        kept = {path: change for path, change in work.items() if self._is_still_work(path, change, now, position)}
        if dropped := without(work, kept):
            self.clear_done_report()
            replaced = [path for path, change in dropped.items() if path in now and now[path].new != change.old]
            self.user_changes_backup.save_dropped_work(dropped, replaced, self.checkpoint, log)
        edited = {path: now[path] for path in kept if path in now and now[path].new != kept[path].new}
        if edited and not self.git.is_ralphs_checkout:
            self.user_changes_backup.save_edits_to_work(edited, work, self.checkpoint, log)
        self.assign_changes(kept, now, self._unstage(work, edited, position), Working())

    def resume_after_checks(self) -> None:
        """Resumes a task where only Ralph's commands have run. Whatever they did to its files is its work."""
        position, work = self._work_at_head()
        now = self.files.scan(position.commit, expect_no_change=True)
        if self.makes_commits:  # A `git stash` and its `pop` unstage the user's files.
            position = self.head.stage_again(self.checkpoint.position, position, now)
        self.assign_changes(work, now, self._unstage(work, now, position), Working())

    def end_task(self, new_position: HeadPosition | None = None, paths: Collection[str] = ()) -> None:
        """Forgets the task. Its `paths` were committed at `new_position`. The rest of its work becomes the user's."""
        if new_position:
            self._last_commit = self.head.moved_to(new_position).commit
            self._uncommitted = without(self._uncommitted, paths)
            self.files.record_bytes_and_modes(new_entries(self._work))
            self.files.ignored_writes.forget(paths)
        self._save(None)
        self._work = {}

    def set_state(self, state: TreeState) -> None:
        """Enters the state and stores it. Each state begins and ends in `Working`, and any may be suspended."""
        assert self.is_working or isinstance(state, Working | Suspended)
        self._save(structs.replace(self.checkpoint, state=state))

    def set_done_report(self, report: Report | None) -> None:
        """Stores the agent's report that it is done, so that a stop or a crash costs no second call."""
        if self.checkpoint.done_report != report:
            self._save(structs.replace(self.checkpoint, done_report=report))

    def clear_done_report(self) -> None:
        """Forgets that report, so that the next attempt calls an agent."""
        self.set_done_report(None)

    def apply(self, changes: Changes, done_report: Report | None) -> None:
        """Writes changes that were made elsewhere to the tree, as the task's work."""
        self.clear_done_report()
        self.files.generated.check_output.written_by_agent(changes)
        self.files.record_bytes_and_modes(old_entries(changes))
        try:
            self.files.write(new_entries(changes))
        finally:  # Even if only some were written, so that undoing the work removes them.
            self.set_uncommitted(combined(self._uncommitted, changes))
        self.set_done_report(done_report)

    def adopt(self, changes: Changes) -> None:
        """Makes changes that are already in the tree part of the task's work."""
        self.files.generated.check_output.written_by_agent(changes)
        self.assign_changes(self._work | changes, self._uncommitted, self.checkpoint.position, self.checkpoint.state)

    def write(self, entries: Entries) -> None:
        self.files.write(entries)
        self.rescan()

    def rescan(self) -> None:
        self.set_uncommitted(self.files.scan(self.candidate.base))

    def set_uncommitted(self, uncommitted: Changes) -> None:
        """Replaces what is known of the tree with a new scan, and works out which part of that is the task's."""
        self._uncommitted, self._work = uncommitted, self._work_in(uncommitted)

    def assign_changes(self, work: Changes, uncommitted: Changes, position: HeadPosition, state: TreeState) -> None:
        """Gives the task the files of `work`, and the user every other change in `uncommitted`."""
        earlier = self.checkpoint.user_changes
        user = without(uncommitted, work)
        user |= {path: earlier[path] for path in work.keys() & earlier if earlier[path].new == work[path].old}
        self._save(structs.replace(self.checkpoint, position=position, user_changes=user, state=state))
        self.set_uncommitted(uncommitted)

    def forget_missing_objects(self) -> bool:
        """Drops from the checkpoint what git no longer has, as after a new clone or a `git gc --prune=now`.

        Returns whether the task's base commit was among that.
        """
        was = self.checkpoint
        entries = [change.new for change in (*was.user_changes.values(), *was.position.staged.values())]
        missing = self.git.missing_objects(
            [was.position.commit, *(object_id(entry) for entry in entries if is_file(entry))]
        )

        def available(changes: Changes) -> Changes:
            return {path: change for path, change in changes.items() if object_id(change.new) not in missing}

        if was.position.commit in missing:  # The task's files, if they are still there, carry on from the new HEAD.
            state = was.state if isinstance(was.state, Suspended) else Suspended(was.user_changes)
            self._save(structs.replace(was, position=self.head.position(), state=state))
        elif missing and not isinstance(was.state, Suspended):
            position = was.position._replace(staged=available(was.position.staged))
            self._save(structs.replace(was, position=position, user_changes=available(was.user_changes)))
        return was.position.commit in missing

    def move_base(self, position: HeadPosition) -> None:
        """Moves the task's base to a later commit. What that has of the user's is no longer uncommitted."""
        was = self.checkpoint
        committed = self.snapshots.compare(was.position.commit, position.commit)
        user = without(was.user_changes, committed)
        self._save(structs.replace(was, position=position, user_changes=user))

    def restore_user_changes(self, log: Log) -> None:
        """Puts back the uncommitted files that `git stash`, `git clean` or `git reset --hard` has discarded."""
        user = self.files.without_private_or_vanished(self.checkpoint.user_changes, self._uncommitted)
        lost = discarded_files(user, self.checkpoint.position.staged, self._uncommitted, self._work, self.work_filter)
        if lost and self.makes_commits:  # Otherwise removing them may be the objective.
            self.write(lost)
            log.warn(f"Your uncommitted changes had been discarded, and are back: {listed(list(lost))}.")

    def _start(self, task: Task) -> None:
        position = self.head.position() if self.in_git else HeadPosition(None, "", {})
        if self._last_commit != position.commit:
            self._uncommitted = self.files.scan_after_user(position)
        else:
            self.files.generated.record_at_start()
        self._last_commit = None
        if self.makes_commits:
            self.store.set(CHECKPOINT_BACKLOG, self.work_filter.backlog.path)
            self.store.set(CHECKPOINT_TASK_TEXT, Secrets().mask(task.text))
        self._save(TaskCheckpoint(task.key, task.label, position, self._uncommitted))

    def _is_still_work(self, path: str, change: Change, now: Changes, position: HeadPosition) -> bool:
        if path not in now:
            return self.snapshots.entries_in(position.commit, [path]).get(path, ABSENT) == change.new
        # In a checkout, all is the task's.
        return self.git.is_ralphs_checkout or builds_on(self.git, now[path].new, change)

    def _unstage(self, work: Changes, now: Changes, position: HeadPosition) -> HeadPosition:
        """Takes the task's files out of the index, as they were or are `now`. Whatever stays staged is the user's."""
        earlier = self.checkpoint.position.staged
        newly_staged = {path: change for path, change in position.staged.items() if change != earlier.get(path)}
        own = [p for p in work.keys() & newly_staged if newly_staged[p].new in (work[p].new, now.get(p, work[p]).new)]
        return self.head.unstage(position, own)

    def _work_at_head(self) -> tuple[HeadPosition, Changes]:
        """Where HEAD is now, and the suspended work as changes to that. The user may have committed meanwhile.

        Where the agent makes the commits, the base stays, so that what it has committed is still its work.
        """
        suspended = self.checkpoint.state
        assert isinstance(suspended, Suspended)
        work = self._work_in(self.files.without_private_or_vanished(suspended.uncommitted, suspended.uncommitted))
        position = self.head.position() if self.makes_commits else self.checkpoint.position
        committed = self.snapshots.compare(self.candidate.base, position.commit)
        work |= {path: rebased(self.git, work[path], committed[path]) for path in work.keys() & committed}
        return position, work

    def _work_in(self, uncommitted: Changes) -> Changes:
        user = self.files.without_private_or_vanished(self.checkpoint.user_changes, uncommitted)
        return self.work_filter.select(between(user, uncommitted), uncommitted)

    def _save(self, checkpoint: TaskCheckpoint | None) -> None:
        self._checkpoint = checkpoint
        if self.makes_commits:
            store_checkpoint(self.store, checkpoint)
