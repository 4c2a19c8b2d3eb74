"""A git work tree, shared by the user and one task at a time.

The task's work is whatever differs from the tree as it was when the task was taken. All the rest
is someone else's: it is neither committed nor rolled back.
"""

import contextlib
import hashlib
from collections.abc import Collection, Iterator
from pathlib import Path

from ralph.changes import ABSENT, Change, Changes, after, before, between, is_submodule
from ralph.errors import Halt
from ralph.log import Log
from ralph.report import Report
from ralph.store.state import State
from ralph.task import Task
from ralph.util.paths import make_private, tree_folder
from ralph.util.text import listed, slug
from ralph.workspace.base import Workspace
from ralph.workspace.checkpoint import TaskCheckpoint
from ralph.workspace.generated_files import GeneratedFiles
from ralph.workspace.git import Git
from ralph.workspace.head import commits_left_behind, put_head_back, undo_checkout
from ralph.workspace.snapshots import Snapshots
from ralph.workspace.user_changes import UsersFiles

SAVED_REFS = "refs/ralph/saved"


class TaskTree(Workspace):
    sees_changes = True

    def __init__(self, git: Git, project: Path, state: State, run_id: str, *, commits: bool = True) -> None:
        """Without `commits`, Ralph only watches: the branch and the index are the agent's to change."""
        super().__init__(git.root, project, state)
        self.git = git
        self.commits = commits
        self.snapshots = Snapshots(git, make_private(tree_folder(git.root)))
        self.claim = state.get("claim", TaskCheckpoint) if commits else None
        self.litter = GeneratedFiles(git, state)
        self.seen: Changes = {}  # How the whole tree differed from the claim's head at the last look.
        self.run_id = run_id
        self.task: Task | None = None
        self.run_branch: str | None = None  # Once set, Ralph works on no other.
        self._position: tuple[str | None, str, Changes] | None = None
        self._stamp: object = None
        self._just_committed: tuple[str, Changes] | None = None
        self.users_files = UsersFiles(self)

    @property
    def git_dirs(self) -> tuple[Path, ...]:
        return tuple(dict.fromkeys((self.git.directory, self.git.common_directory)))

    @property
    def git_places(self) -> tuple[Path, ...]:
        return (*self.git_dirs, self.git.hooks_directory)

    @property
    def open_claim(self) -> TaskCheckpoint:
        assert self.claim, "no task is being worked on"
        return self.claim

    def position(self) -> tuple[str | None, str, Changes]:
        """The branch, its head, and what is staged."""
        if not self._position or self._stamp != self.git.stamp(self._position[0]):
            head = self.git.resolve("HEAD") or self.git.empty_tree
            self.snapshots.reseed()
            self.note_position(self.git.branch(), head, self.snapshots.staged(head))
        assert self._position
        return self._position

    def require_branch(self) -> None:
        if self.run_branch and self.position()[0] != self.run_branch:
            name = self.run_branch.removeprefix("refs/heads/")
            raise Halt("blocked", f"This run works on {name}, which is no longer checked out. Run `git switch {name}`.")

    def note_position(self, branch: str | None, head: str, staged: Changes) -> None:
        self._position = branch, head, staged
        self._stamp = self.git.stamp(branch)

    def take(self, task: Task, log: Log) -> None:
        if self.claim and self.claim.key != task.key:
            raise Halt("failed", f"The work on {self.claim.label} could not be put away. The same command carries on.")
        self.task = task
        if self.claim and self.claim.left is None:
            return
        self.require_branch()
        if self.claim:
            self.reopen()
            self.users_files.rescue(log)  # An agent or a hook may have been killed with them stashed.
        else:
            self.litter.learn_ignored()
            branch, head, staged = self.position()
            known, self._just_committed = self._just_committed, None
            self.seen, self.work = known[1] if known and known[0] == head else self.snapshots.scan(head), {}
            self.claim = TaskCheckpoint(task.key, task.label, branch, head, dict(self.seen), staged)
            self.store()
        self.users_files.save(log)

    def reopen(self) -> None:
        """Takes up a claim that was left. What has changed since is a person's doing."""
        claim = self.open_claim
        assert claim.left is not None
        work = self._work_in(claim.left)
        claim.branch, head, claim.staged = self.position()
        if head != claim.head:
            committed = self.snapshots.compare(claim.head, head)
            work |= {path: Change(committed[path].new, work[path].new) for path in work.keys() & committed}
        claim.head, claim.left = head, None
        self.seen = self.snapshots.scan(head)
        self.own_only(work)

    def collect(self, log: Log) -> str | None:
        claim, earlier = self.open_claim, self.seen
        left_behind: Changes = {}
        if self.commits and self._stamp != self.git.stamp(claim.branch):
            left_behind = commits_left_behind(self.git, self.snapshots, claim.head)
            self.restore_head(log)
        self.look()
        written = between(earlier, self.seen)
        if undone := [
            path for path, change in left_behind.items() if path in written and written[path].new == change.old
        ]:
            return undo_checkout(self, written, undone, log)
        self.litter.forget(written)
        self.work = self._work_in(self.seen)
        if unignored := [path for path in written.keys() - self.work.keys() if self.litter.was_ignored(path)]:
            log.flag(f"Left uncommitted, since git ignored them before {claim.label}: {listed(sorted(unignored), 5)}.")
        self.users_files.rescue(log)
        self.users_files.flag_changed(log)
        return None

    def nested_repositories(self) -> list[str]:
        """New ones in the work. A commit would hold a pointer to each, and none of its files."""
        if ".gitmodules" in self.work:
            return []
        new = [path for path, change in self.work.items() if is_submodule(change.new) and change.old == ABSENT]
        if flattened := [path for path in new if not (self.root / path / ".git").exists()]:
            for path in flattened:
                self.snapshots.forget(path)
            self.look()
        return [path for path in new if path not in flattened]

    def look(self) -> None:
        self.seen = self.snapshots.scan(self.open_claim.head)
        self.work = self._work_in(self.seen)

    def apply(self, changes: Changes) -> None:
        """Writes changes that were made on the claim's head elsewhere, as the task's work."""
        self.snapshots.write(after(changes))
        self.seen = self.seen | changes
        self.work = self._work_in(self.seen)

    def restore_head(self, log: Log) -> None:
        """Folds the agent's commits back into the work tree, and returns the index to the user."""
        claim = self.open_claim
        pushed = put_head_back(self.git, claim, lambda tip: self.keep(tip, f"{claim.label} commits"), log)
        if pushed != claim.head:
            committed = self.snapshots.compare(claim.head, pushed)
            claim.others = {path: change for path, change in claim.others.items() if path not in committed}
            claim.head = pushed
            self.store()
        self.snapshots.stage(after(claim.staged))
        self.note_position(claim.branch, claim.head, claim.staged)

    @contextlib.contextmanager
    def checking(self, log: Log) -> Iterator[None]:
        earlier = self.open_claim.left = self.seen
        doubted = self.litter.doubted()
        self.store()
        try:
            yield
        finally:
            self.require_branch()
            self.reopen()
            self.litter.note_checks(
                (path for path in self.seen.keys() - earlier.keys() if self.seen[path].old == ABSENT), doubted
            )
            self.work = self._work_in(self.seen)
        edited = self.countable(
            {path: self.seen[path] for path in self.seen.keys() - earlier.keys() - self.work.keys()}, self.seen
        )
        if edited:
            log.flag(f"{listed(sorted(edited))} changed while the checks ran. That is left uncommitted.")

    @contextlib.contextmanager
    def read_only(self, log: Log) -> Iterator[None]:
        self.open_claim.frozen = self.seen
        self.store()
        try:
            yield
        finally:
            self.thaw(log)

    def thaw(self, log: Log) -> None:
        claim = self.open_claim
        assert claim.frozen is not None
        if stray := self.countable(between(claim.frozen, self.seen), self.seen):
            ref = self.save_work()
            self.snapshots.write(before(stray))
            self.look()
            log.warn(f"An agent that should only look changed {listed(list(stray))}. That is set aside as {ref}.")
        claim.frozen = None
        self.store()

    @property
    def completion(self) -> Report | None:
        return self.open_claim.completion

    def note_completion(self, report: Report | None) -> None:
        if self.completion != report:
            self.open_claim.completion = report
            self.store()

    def put_back(self, paths: Collection[str]) -> str:
        ref = self.save_work()
        self.snapshots.write({path: self.work[path].old for path in paths})
        self.look()
        return ref

    def save_work(self) -> str:
        """Saves the whole tree as a commit whose own changes are just the task's work."""
        return self.keep(self.work_as_commit(), self.open_claim.label)

    def work_as_commit(self) -> str:
        claim = self.open_claim
        rest = after(self.seen) | before(self.work)
        parent = claim.head
        if self.seen.keys() - self.work.keys() or self.work.keys() & claim.others.keys():
            parent = self.snapshots.commit(parent, rest, "Uncommitted files that are not the task's")
        return self.snapshots.commit(parent, after(self.work), f"Unfinished work on {claim.label}")

    def keep(self, commit: str, name: str) -> str:
        ref = f"{SAVED_REFS}/{self.run_id}/{slug(name, 40)}-{commit[:7]}"
        self.git("update-ref", ref, commit)
        return ref

    def fingerprint(self) -> str:
        files = [(path, change.new) for path, change in self.seen.items() if self.counts(path, change)]
        return hashlib.sha256(ascii((self.open_claim.head, sorted(files))).encode()).hexdigest()[:16]

    def patch(self) -> str:
        return self.snapshots.patch(self.open_claim.head, self.work)

    def leave(self) -> None:
        self._just_committed = None
        # A commit that could be neither finished nor withdrawn is left to recovery.
        if self.claim and self.claim.left is None and not self.claim.landing:
            self.look()
            self.claim.left = self.seen
            self.store()

    def committed(self, head: str, paths: Collection[str]) -> None:
        """The next task follows at once unless `leave` comes first, so the tree need not be scanned for it."""
        self._just_committed = head, {path: change for path, change in self.seen.items() if path not in paths}
        if any(Path(path).name == ".gitignore" for path in paths):
            self.litter.relearn()
        self.release()

    def release(self) -> None:
        """The task has nothing in the tree any more."""
        self.claim, self.work = None, {}
        if self.commits:
            self.state.clear("claim")

    def store(self) -> None:
        if self.commits:
            self.state.set("claim", self.claim)

    def own_only(self, work: Changes) -> None:
        """Hands every change that was last seen to someone else, except those in the task's own files."""
        claim = self.open_claim
        others = {path: change for path, change in self.seen.items() if path not in work}
        for path, change in work.items():
            if path in claim.others and claim.others[path].new == change.old:
                others[path] = claim.others[path]
        claim.others = others
        self.work = self._work_in(self.seen)
        self.store()

    def _work_in(self, tree: Changes) -> Changes:
        return self.countable(between(self.open_claim.others, tree), tree)

    def countable(self, changes: Changes, tree: Changes) -> Changes:
        work = {path: change for path, change in changes.items() if self.counts(path, tree.get(path, change))}
        if any(Path(path).name == ".gitignore" for path in tree):
            added = (path for path, change in work.items() if change.old == ABSENT)
            for path in self.git.ignored(added, "--no-index"):
                del work[path]
        return work

    def counts(self, path: str, change: Change) -> bool:
        """Whether a change is somebody's work, and not Ralph's bookkeeping or litter."""
        if self.is_bookkeeping(self.root / path):
            return False
        return not (change.old == ABSENT and path in self.litter and not self.is_named(path))

    def is_named(self, path: str) -> bool:
        return bool(self.task and self.task.names(path))
