"""A work tree's branch, commit and index: reading them cheaply, and putting them back after an agent."""

import contextlib
import functools
import itertools
import os
from collections.abc import Callable, Collection, Container
from pathlib import Path
from typing import NamedTuple

from ralph.changes import Changes, Entries, combined, new_entries, without
from ralph.errors import Halt
from ralph.log import Log
from ralph.util.files import content_of
from ralph.util.patterns import lazy_compile
from ralph.workspace.git import Git, short_name
from ralph.workspace.operations import operations_in_progress, unfinished_operation
from ralph.workspace.snapshots import Snapshots

_REFTABLE = "reftable/tables.list"
_REFLOG_ENTRIES = 200  # The most that are read.
_ONLY_MOVES_HEAD = lazy_compile(r"checkout|reset|clone|(?!commit).*(\((start|finish)\):|: Fast-forward$)")


class HeadPosition(NamedTuple):
    """Where a work tree stands in git: its branch, its commit, and what is staged."""

    branch: str | None  # None where HEAD is detached, as in Ralph's checkouts.
    commit: str  # The empty tree before the first commit.
    staged: Changes


class Head:
    def __init__(self, git: Git, snapshots: Snapshots) -> None:
        self._git = git
        self._snapshots = snapshots
        self._known: tuple[HeadPosition, object] | None = None  # With the file times at which it was true.
        self._pinned: str | None = None
        self._seen_tips: set[str] = set()  # Of the branches that agents have made in a checkout.
        self._older_branches: dict[str, str] = {}  # Those that existed when the run began.
        self._branches_at_last_look: dict[str, str] = {}

    def position(self) -> HeadPosition:
        """Where HEAD is now. Git is asked only if its files have changed since the last answer."""
        if not self._known or self.has_moved():
            commit = self._git.resolve("HEAD") or self._git.empty_tree
            self._snapshots.reset_index()
            return self.moved_to(HeadPosition(self._git.branch(), commit, self._snapshots.staged(commit)))
        return self._known[0]

    def has_moved(self) -> bool:
        """Whether HEAD, the branch or the index has changed since Ralph last looked, or a merge or the like is open."""
        unchanged = self._known and self._known[1] == self._file_times(self._known[0].branch)
        return not unchanged or bool(operations_in_progress(self._git))

    def moved_to(self, position: HeadPosition) -> HeadPosition:
        """Records a move that Ralph itself has made, which spares asking git about it."""
        self._known = position, self._file_times(position.branch)
        return position

    def checked_out(self, commit: str) -> None:
        """Records that Ralph has just made this checkout, at that commit."""
        self._snapshots.reset_index()
        self.moved_to(HeadPosition(None, commit, {}))

    def tip(self, branch: str | None) -> str:
        """The commit that HEAD is at this moment. Reading the ref's file, where there is one, spares a git command."""
        file = self._git.common_directory / branch if branch else self._git.directory / "HEAD"
        written = (content_of(file) or b"").strip().decode(errors="replace")
        return (
            written
            if len(written) == len(self._git.empty_tree) and written.isalnum()
            else self._git.resolve("HEAD") or self._git.empty_tree
        )

    def last_moved(self, branch: str | None) -> float:
        """When HEAD or the branch was last written. The index is left out, since even `git status` writes it."""
        times = [time / 1e9 for file, time, _ in self._file_times(branch) if file != self._git.directory / "index"]
        common = self._git.common_directory
        if branch and not (common / branch).exists() and (common / "packed-refs").exists():  # As after `git gc`.
            times.append((common / "packed-refs").stat().st_mtime)
        return max(times)

    def pin_current_branch(self) -> str | None:
        """Makes the current branch the only one that Ralph works on, and gives its name."""
        self._pinned = self.position().branch
        self._older_branches = self._branches_at_last_look = self._branches()
        return self._pinned

    def other_branches(self) -> dict[str, str]:
        """Where each was when the run began, or when `moved_since` was last asked."""
        return {branch: tip for branch, tip in self._branches_at_last_look.items() if branch != self._pinned}

    def moved_since(self, earlier: dict[str, str]) -> dict[str, str]:
        """Those of the branches that have moved or gone, each with where it was."""
        now = self._branches_at_last_look = self._branches()
        return {branch: tip for branch, tip in earlier.items() if now.get(branch) != tip}

    def require_branch(self) -> None:
        """Stops the run unless the pinned branch is checked out, and a commit there would disturb nothing."""
        if not self._pinned:
            return
        branch, _, staged = self.position()
        if reason := unfinished_operation(self._git, conflicts=bool(staged)):  # Conflicts show as staged changes.
            raise Halt("blocked", f"{reason} Then `ralph resume` carries on.")
        if branch != self._pinned:
            raise Halt("blocked", _not_checked_out(self._pinned))

    def why_tree_must_be_left(self, position: HeadPosition) -> str | None:
        """Why the tree must be left as it is, if somebody has switched branch or begun a merge since `position`.

        Ralph cannot tell who did that. It undoes only a switch to a new branch that changed no file, as agents make.
        """
        if not position.branch:  # Only agents work in a checkout.
            return None
        if reason := unfinished_operation(self._git, conflicts=False):
            return f"{reason} Then `ralph resume` carries on."
        if (branch := self._git.branch()) == position.branch:
            return None
        harmless = branch not in self._older_branches and self._switches_kept_the_commit(position)
        return None if harmless else _not_checked_out(position.branch)

    def missing_from(self, commit: str) -> Changes:
        """The changes that `commit` has, and that the commit which is checked out now does not build on."""
        git = self._git
        if commit in (tip := git.resolve("HEAD"), git.empty_tree) or self._has_only_committed_since(commit):
            return {}
        fork = tip and git.merge_base(commit, tip)
        return self._snapshots.compare(fork or git.empty_tree, commit)

    def restore(self, position: HeadPosition, save: Callable[[str], str], log: Log) -> HeadPosition:
        """Returns the branch and the index to `position`, and leaves the files as they are.

        Each commit that this takes off the branch is passed to `save`. Commits that were pushed stay on the user's
        branch. A checkout has none, and the run's branch lacks them, so there they are taken off too.
        """
        git, branch = self._git, position.branch
        git.wait_for_index()  # The user may be writing a commit's message, and that commit must be saved too.
        for operation in operations_in_progress(git):
            git.succeeds(operation, *(("reset", "HEAD") if operation == "bisect" else ("--quit",)))
        tips = {git.resolve("HEAD")}
        if branch and git.branch() != branch:
            log.warn(f"The agent left the branch; its files are back on {short_name(branch)}.")
            tips.add(git.resolve(branch))
            git("symbolic-ref", "HEAD", branch)
        elif not branch and git.branch():  # A checkout has no branch.
            git("update-ref", "--no-deref", "HEAD", git.resolve("HEAD") or position.commit)
        commit = position.commit if git.is_ralphs_checkout else self.newest_pushed(position.commit)
        for tip in (tip for tip in tips - {commit} if tip and not git.is_ancestor(tip, commit)):
            log.info(f"Commits made during the call are folded into the task's work, and saved as {save(tip)}.")
            if self.has_remotes_commits(commit, tip):
                self._flag_folded_commits_of_remote(commit, tip, log)
        if git.is_ralphs_checkout:
            self._save_side_branches({position.commit, *filter(None, tips)}, save, log)
        if commit != git.empty_tree:
            git("reset", "--quiet", "--mixed", commit, "--")
        else:
            git("update-ref", "-d", "HEAD")
            git("read-tree", "--empty")
        self._snapshots.stage(new_entries(position.staged))
        return self.moved_to(position._replace(commit=commit))

    def _flag_folded_commits_of_remote(self, base: str, tip: str, log: Log) -> None:
        if self.own_changes(base, pushed := self.newest_pushed(base)):
            flag = f"{pushed[:7]} was pushed before Ralph verified it. The run's branch gets a commit of its own."
        else:
            flag = "Commits that a remote has, since the agent pulled or pushed them, are folded into the task's work."
        log.needs_user(flag)

    def stage(self, position: HeadPosition, changes: Changes) -> HeadPosition:
        return self._stage(position, new_entries(changes), changes)

    def unstage(self, position: HeadPosition, paths: Collection[str]) -> HeadPosition:
        return self._stage(position, {path: position.staged[path].old for path in paths}, {})

    def stage_again(self, earlier: HeadPosition, position: HeadPosition, only: Container[str]) -> HeadPosition:
        """Stages what was staged `earlier` of these files, unless they have been staged or committed since."""
        paths = {path for path in earlier.staged.keys() - position.staged.keys() if path in only}
        paths -= self._snapshots.compare(earlier.commit, position.commit).keys() if paths else set()
        return self.stage(position, {path: earlier.staged[path] for path in paths})

    def _stage(self, position: HeadPosition, entries: Entries, staged: Changes) -> HeadPosition:
        if not entries:
            return position
        self._snapshots.stage(entries)
        others = without(position.staged, entries)
        return self.moved_to(position._replace(staged=others | staged))

    def has_pushed_since(self, base: str) -> bool:
        return self.newest_pushed(base) != base

    def own_changes(self, base: str, tip: str) -> Changes:
        """What has been committed here in between, and not pulled. Without a reflog, every commit counts."""
        git, changes, reflog = self._git, Changes(), self.reflog()
        made_here = {commit for commit, action in reflog if makes_a_commit(action)}
        reflog_reaches_base = 0 < len(reflog) < _REFLOG_ENTRIES or base in dict(reflog)
        for commit in git("rev-list", "--first-parent", "--reverse", *git.commits_since(base, tip), "--").split():
            if commit in made_here or not reflog_reaches_base:
                changes = combined(changes, self.changes_made_in(commit))
        return changes

    def changes_made_in(self, commit: str) -> Changes:
        """For a merge, that is only the files which are unlike every parent's, which its maker may have edited."""
        parents = self._git("rev-list", "--parents", "-1", commit, "--").split()[1:] or [self._git.empty_tree]
        first, *others = (self._snapshots.compare(parent, commit) for parent in parents)
        return {path: change for path, change in first.items() if all(path in other for other in others)}

    def branches_made_in_checkout(self) -> dict[str, str]:
        """Their commits by their names. They are the loose refs, since the copies of the user's are packed."""
        folder = self._git.directory / "refs/heads"
        names = sorted(str(file.relative_to(folder)) for file in folder.rglob("*") if file.is_file())
        return {name: tip for name in names if (tip := self._git.resolve(f"refs/heads/{name}"))}

    def tip_at(self, branch: str | None, moment: float) -> str | None:
        """Where the branch was at that time, to the second. It is empty if there is no reflog."""
        name = f"{branch}@{{{int(moment)}}}"
        return self._git("rev-parse", "--verify", "--quiet", name, ok=(0, 1, 128)) if branch else None

    def _branches(self) -> dict[str, str]:
        rows = self._git("for-each-ref", "--format=%(refname) %(objectname)", "refs/heads").split("\n")
        return dict(row.split(" ") for row in rows if row)

    def _save_side_branches(self, kept: set[str], save: Callable[[str], str], log: Log) -> None:
        """Saves what an agent has committed on a branch that it then left. A checkout's branches go with it."""
        git = self._git
        for name, tip in self.branches_made_in_checkout().items():
            if tip not in self._seen_tips:
                self._seen_tips.add(tip)
                if git.user_git("rev-list", "-1", tip, "--not", "--branches", "--remotes", "--tags", *kept, "--"):
                    log.needs_user(
                        f"The agent left commits on a branch {name}, which do not land. They are saved as {save(tip)}."
                    )

    def reflog(self) -> list[tuple[str, str]]:
        """The commits that HEAD has been at, newest first, each with the action that took it there."""
        output = self._git.run(
            "log", "--walk-reflogs", f"-{_REFLOG_ENTRIES}", "--no-show-signature", "--format=%H %gs", "HEAD", "--"
        )
        parts = (line.partition(" ") for line in os.fsdecode(output[1]).splitlines())
        return [(commit, action) for commit, _, action in parts]

    def _has_only_committed_since(self, base: str) -> bool:
        """Whether HEAD has left `base` only by commits. An amended commit replaces it, but leaves every file alone."""
        for commit, action in self.reflog():
            if commit == base or not action.startswith("commit"):
                return commit == base
        return False

    def _switches_kept_the_commit(self, position: HeadPosition) -> bool:
        for (commit, action), (previous, _) in itertools.pairwise(self.reflog()):
            if action.startswith("checkout: ") and commit != previous:
                return False
            if action.startswith(f"checkout: moving from {short_name(position.branch)} to "):
                return True
        return (self._git.resolve("HEAD") or self._git.empty_tree) == position.commit

    def has_remotes_commits(self, base: str, tip: str) -> bool:
        """Whether a remote has any of those in between, as after a `git pull --rebase` or one that merges."""
        since = ("rev-list", "--count", *self._git.commits_since(base, tip))
        return self._git(*since, "--") != self._git(*since, "--not", "--remotes", "--")

    def newest_pushed(self, base: str) -> str:
        """The last commit from `base` to HEAD that a remote has, or else `base`."""
        git = self._git
        tip, unborn = git.resolve("HEAD"), base == git.empty_tree
        if not tip or tip == base or not (unborn or git.is_ancestor(base, tip)):
            return base
        since = ("rev-list", "--first-parent", *git.commits_since(base, tip))
        unpushed = set(git(*since, "--not", "--remotes").split())
        return next((commit for commit in git(*since).split() if commit not in unpushed), base)

    def _file_times(self, branch: str | None) -> list[tuple[Path, int, int]]:
        """The path, time and inode of each file in which git keeps the index, HEAD and the branch."""
        found = []
        for file in _position_files(self._git.directory, self._git.common_directory, branch):
            with contextlib.suppress(OSError):
                status = file.stat()
                found.append((file, status.st_mtime_ns, status.st_ino))
        return found


def makes_a_commit(reflog_action: str) -> bool:
    return not _ONLY_MOVES_HEAD.match(reflog_action)


@functools.lru_cache(maxsize=256)
def _position_files(own: Path, common: Path, branch: str | None) -> tuple[Path, ...]:
    return own / "index", own / "HEAD", common / (branch or "HEAD"), own / _REFTABLE, common / _REFTABLE


def _not_checked_out(branch: str) -> str:
    name = short_name(branch)
    return f"This run works on {name}, which is no longer checked out. Run `git switch {name}`."
