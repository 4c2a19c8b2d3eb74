"""A work tree's branch, commit and index: reading them cheaply, and putting them back after an agent."""

import contextlib
from collections.abc import Callable
from typing import NamedTuple

from ralph.changes import Changes, after
from ralph.errors import Halt
from ralph.log import Log
from ralph.workspace.git import Git, short_name
from ralph.workspace.snapshots import Snapshots

_REFTABLE = "reftable/tables.list"


class Position(NamedTuple):
    branch: str | None  # None where HEAD is detached, as in Ralph's worktrees.
    commit: str  # The empty tree before the first commit.
    staged: Changes


class Head:
    def __init__(self, git: Git, snapshots: Snapshots) -> None:
        self._git = git
        self._snapshots = snapshots
        self._known: tuple[Position, object] | None = None  # With the file times at which it was true.
        self._pinned: str | None = None

    def position(self) -> Position:
        """Where HEAD is now. Git is asked only if its files have changed since the last answer."""
        if not self._known or self.has_moved():
            commit = self._git.resolve("HEAD") or self._git.empty_tree
            self._snapshots.reset_index()
            return self.moved_to(Position(self._git.branch(), commit, self._snapshots.staged(commit)))
        return self._known[0]

    def has_moved(self) -> bool:
        return not self._known or self._known[1] != self._file_times(self._known[0].branch)

    def moved_to(self, position: Position) -> Position:
        """Records a move that Ralph itself has made, which spares asking git about it."""
        self._known = position, self._file_times(position.branch)
        return position

    def last_moved(self, branch: str | None) -> float:
        """When HEAD or the branch was last written. The index is left out, since even `git status` writes it."""
        return max(time for name, time, _ in self._file_times(branch) if name != "index") / 1e9

    def pin(self) -> str | None:
        """Makes the current branch the only one that Ralph works on, and gives its name."""
        self._pinned = self.position().branch
        return self._pinned

    def require_branch(self) -> None:
        """Stops the run if the user has checked out another branch than the pinned one."""
        if self._pinned and self.position().branch != self._pinned:
            name = short_name(self._pinned)
            raise Halt("blocked", f"This run works on {name}, which is no longer checked out. Run `git switch {name}`.")

    def missing_from(self, commit: str) -> Changes:
        """The changes that `commit` has, and that the commit which is checked out now does not build on."""
        git = self._git
        if commit in (tip := git.resolve("HEAD"), git.empty_tree):
            return {}
        fork = git("merge-base", commit, tip, ok=(0, 1)) if tip else ""
        return self._snapshots.compare(fork or git.empty_tree, commit)

    def restore(self, position: Position, save: Callable[[str], str], log: Log) -> Position:
        """Returns the branch and the index to `position`, and leaves the files as they are.

        Each commit that this takes off the branch is passed to `save`. Commits that were pushed stay on it.
        """
        git, branch = self._git, position.branch
        for operation in git.operations_in_progress():
            git.succeeds(operation, "--quit")
        tips = {git.resolve("HEAD")}
        if branch and git.branch() != branch:
            log.warn(f"The agent left the branch; its files are back on {short_name(branch)}.")
            tips.add(git.resolve(branch))
            git("symbolic-ref", "HEAD", branch)
        elif not branch and git.branch():  # A worktree has no branch, and must not move one.
            git("update-ref", "--no-deref", "HEAD", git.resolve("HEAD") or position.commit)
        commit = self._newest_pushed(position.commit)
        for tip in filter(None, tips - {commit}):
            log.info(f"The agent's own commits are folded into the task's work, and saved as {save(tip)}.")
        if commit != git.empty_tree:
            git("reset", "--quiet", "--mixed", commit, "--")
        else:
            git("update-ref", "-d", "HEAD")
            git("read-tree", "--empty")
        self._snapshots.stage(after(position.staged))
        return self.moved_to(position._replace(commit=commit))

    def _newest_pushed(self, base: str) -> str:
        git = self._git
        tip, unborn = git.resolve("HEAD"), base == git.empty_tree
        if not tip or tip == base or not (unborn or git.is_ancestor(base, tip)):
            return base
        since = ("rev-list", "--first-parent", tip, *([] if unborn else [f"^{base}"]))
        unpushed = set(git(*since, "--not", "--remotes").split())
        return next((commit for commit in git(*since).split() if commit not in unpushed), base)

    def _file_times(self, branch: str | None) -> list[tuple[str, int, int]]:
        """The name, time and inode of each file in which git keeps the index, HEAD and the branch."""
        own, common = self._git.directory, self._git.common_directory
        found = []
        for file in (own / "index", own / "HEAD", common / (branch or "HEAD"), own / _REFTABLE, common / _REFTABLE):
            with contextlib.suppress(OSError):
                status = file.stat()
                found.append((str(file).removeprefix(f"{own}/"), status.st_mtime_ns, status.st_ino))
        return found
