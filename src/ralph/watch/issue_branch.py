"""An issue's branch, here and on the remote. The pushed one is the truth, and the local one is a run's work on it."""

import functools
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from ralph.backlog.on_branch import TASK_TRAILER
from ralph.changes import ABSENT
from ralph.cluster import lfs
from ralph.errors import GitError
from ralph.publish.remote import Remote
from ralph.report import Report
from ralph.store.keys import SAVED_TASK, SavedTask
from ralph.store.tree_store import TreeStore
from ralph.watch.feedback import Conflict
from ralph.workspace.branch import Branch
from ralph.workspace.git import Git, nul_split
from ralph.workspace.snapshots import Snapshots


class Merge(NamedTuple):
    tree: str  # With conflict markers.
    conflicts: tuple[str, ...]


def merge_of(git: Git, head: str, base: str) -> Merge:
    """What merging the two commits gives. No work tree is touched."""
    exit_code, output, errors = git.run("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", head, base)
    if exit_code not in (0, 1) or not output:
        raise GitError(f"git cannot try a merge with the base: {errors.strip()}")
    tree, *paths = nul_split(output.decode(errors="surrogateescape"))
    return Merge(tree, tuple(paths))


@functools.lru_cache(maxsize=1024)
def _is_real(conflict: Conflict, branch: str, git: Git, remote: Callable[[], Remote]) -> bool:
    """It is remembered, so that a tick starts no process for a pull request whose commits have not changed."""
    return bool(merge_of(git, remote().fetch(branch), remote().fetch(conflict.base_name)).conflicts)


def marker_check(paths: Sequence[str]) -> str:
    """A command that fails, and says where, while one of these files has a conflict marker."""
    pathspecs = shlex.join(f":(top,literal){path}" for path in paths)
    return f"! git grep --untracked -nIE '^(<{{7}}|>{{7}}) [0-9a-f]{{40}}' -- {pathspecs}"


class IssueBranch:
    def __init__(self, git: Git, remote: Callable[[], Remote], name: str, checkout: TreeStore) -> None:
        """`remote` is called only when it is needed, since it uses the network."""
        self.name, self._ref = name, f"refs/heads/{name}"
        self._git, self._remote, self._checkout = git, remote, checkout

    @property
    def pushed(self) -> str:
        """The commit that it has on the remote, or nothing."""
        return self._remote().branches.get(self.name, "")

    def checked_out_in(self) -> Path | None:
        return Branch(self._git, self.name).checked_out_in()

    def conflict_with(self, base_name: str) -> Conflict | None:
        remote = self._remote()
        if not (self.pushed and base_name in remote.branches):
            return None
        conflict = Conflict(self.pushed, remote.branches[base_name], base_name)
        return conflict if _is_real(conflict, self.name, self._git, self._remote) else None

    def conflicting_files(self, conflict: Conflict) -> Sequence[str]:
        return merge_of(self._git, conflict.head, conflict.base).conflicts

    def local_commit_of(self, key: str) -> str | None:
        return self._commit_of(key, self._ref)

    def pushed_commit_of(self, key: str) -> str | None:
        return self._commit_of(key, self._remote().fetch(self.name)) if self.pushed else None

    def last_commit_by_ralph(self) -> tuple[str, float]:
        """The newest that is pushed, with its time."""
        options = ("-1", "--first-parent", "--no-show-signature", "--format=%H %ct", f"--grep=^{TASK_TRAILER}: ")
        found = self._git("log", *options, self._remote().fetch(self.name), "--") if self.pushed else ""
        commit, _, at = found.partition(" ")
        return commit, float(at or 0)

    def is_at(self, commit: str) -> bool:
        return self._git.resolve(self._ref) == commit

    def is_empty(self, commit: str) -> bool:
        return self._git.succeeds("diff-tree", "--quiet", f"{commit}^", commit)

    def can_push(self, commit: str) -> bool:
        """False if someone has pushed since the work began."""
        return not self.pushed or self._git.is_ancestor(self._remote().fetch(self.name), commit)

    def prepare(self, key: str, base_name: str, done_report: Report | None) -> None:
        """Puts the local branch where the task's run must find it: at the pushed one, or else at the newest base.

        A commit that the task made before someone else pushed becomes its saved work. With its `done_report`, the run
        moves that onto the branch and verifies it again without calling an agent.
        """
        if (commit := self.local_commit_of(key)) and self.can_push(commit):
            return
        if commit:
            saved = SavedTask(self._git.save_ref(commit, self.name), reapply=True, done_report=done_report)
            self._checkout.set(SAVED_TASK.of(key), saved)
        self._move_to(self._remote().fetch(self.name if self.pushed else base_name))

    def prepare_merge(self, key: str, conflict: Conflict) -> None:
        """Puts the local branch at a merge that has the base's side of each conflict, and makes the rest saved work.

        So the base's changes do not count as the agent's, and the original tests have no markers in them.
        """
        subject = f"Merge for the task {key}"
        if self._git.resolve(self._ref) and self._git("log", "-1", "-F", f"--grep={subject}", self._ref, "--"):
            return
        for name in (self.name, conflict.base_name):
            self._remote().fetch(name)
        snapshots, (tree, paths) = Snapshots(self._git), merge_of(self._git, conflict.head, conflict.base)
        merged = {path: change.new for path, change in snapshots.compare(conflict.head, tree).items()}
        in_base, marked = (snapshots.entries_in(side, paths) for side in (conflict.base, tree))
        start = snapshots.commit(conflict.head, merged | {path: in_base.get(path, ABSENT) for path in paths}, subject)
        work = snapshots.commit(start, {path: marked.get(path, ABSENT) for path in paths}, "Conflicts to resolve")
        if snapshots.compare(start, work):
            self._checkout.set(SAVED_TASK.of(key), SavedTask(self._git.save_ref(work, self.name), reapply=True))
        self._move_to(start)

    def as_merge(self, commit: str, conflict: Conflict) -> str:
        """A merge commit with the very files and message of the one that was verified."""
        git, signing = self._git, ["-S"] if self._git.is_set("commit.gpgsign") else []
        message = git("log", "-1", "--no-show-signature", "--format=%B", commit)
        return git(
            "commit-tree", *signing, "-p", conflict.head, "-p", conflict.base, f"{commit}^{{tree}}", stdin=message
        )

    def push(self, commit: str) -> None:
        self._remote().push_without_hooks(commit, self.name, with_lfs=lfs.holds_files(lfs.store_of(self._git)))

    def replace(self, commit: str, pushed: str) -> None:
        """Moves the local branch to what was pushed in a commit's place, unless the user has been at it."""
        if pushed != commit:
            Branch(self._git, self.name).move(pushed, commit)

    def _commit_of(self, key: str, tip: str) -> str | None:
        options = ("-1", "--ignore-missing", "--no-show-signature", "--format=%H", f"--grep=^{TASK_TRAILER}: {key}$")
        return self._git("log", *options, tip, "--") or None

    def _move_to(self, commit: str) -> None:
        """Whatever only the local branch had is kept under a ref."""
        git, old = self._git, self._git.resolve(self._ref)
        if old and not git.is_ancestor(old, commit):
            git.save_ref(old, self.name)
        git("update-ref", "-m", "branch: Moved by Ralph", self._ref, commit, old or "")
