"""Checking that a repository can be committed to, and moving to a backlog's branch."""

from collections.abc import Callable
from pathlib import Path

from ralph.changes import after, before
from ralph.errors import GitError, Refusal
from ralph.util.paths import is_repository
from ralph.workspace.git import Git, short_name
from ralph.workspace.snapshots import Snapshots


def require_repository(git: Git) -> None:
    if not is_repository(git.root):
        raise Refusal(f"{git.root} is not a git repository. Ralph commits each task: run `git init` first.")
    git("rev-parse", "--git-dir")


def require_committable(git: Git) -> None:
    for operation in git.operations_in_progress():
        raise Refusal(f"A {operation} is in progress. Finish it, or run `git {operation} --abort`.")
    if git("ls-files", "--unmerged"):
        raise Refusal("Some files have unresolved conflicts. `git status` lists them.")
    if not git.branch():
        raise Refusal("HEAD is detached. Check out a branch first, for example with `git switch -c NAME`.")
    if not all(git.succeeds("var", f"GIT_{role}_IDENT") for role in ("AUTHOR", "COMMITTER")):
        raise Refusal(
            "Git has no identity to commit with. Set one: "
            '`git config --global user.name "Your Name"` and `git config --global user.email you@example.com`.'
        )


def require_branch_name(git: Git, name: str) -> None:
    if (
        name.startswith("-")
        or name == "HEAD"
        or "\0" in name
        or not git.succeeds("check-ref-format", f"refs/heads/{name}")
    ):
        raise Refusal(f'"{name}" is not a valid name for a git branch.')
    for other in git("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads").splitlines():
        if other.startswith(f"{name}/") or name.startswith(f"{other}/"):
            raise Refusal(f'Git cannot make the branch "{name}" beside the branch "{other}". Rename one of them.')


class BranchSwitch:
    """A checkout that leaves some files as they are, so that no crash can find them missing."""

    def __init__(self, git: Git, name: str, carried: Callable[[Path], bool]) -> None:
        """Refuses, with nothing changed, if the checkout cannot be done."""
        self._git = git
        self._snapshots = Snapshots(git)
        self._ref = f"refs/heads/{name}"
        self.origin = git.resolve("HEAD")
        self.target = git.resolve(self._ref)
        if not self.target:
            return
        if f"branch {self._ref}" in git("worktree", "list", "--porcelain").splitlines():
            raise Refusal(f"The branch {name} is checked out in another worktree. Run Ralph there.")
        origin = self.origin or git.empty_tree
        differences = self._snapshots.compare(origin, self.target)
        self._carried = {path: change for path, change in differences.items() if carried(git.root / path)}
        self._trees = origin, self._snapshots.tree_id(self.target, before(self._carried))
        git("update-index", "-q", "--refresh", ok=(0, 1))
        try:
            git("read-tree", "--dry-run", "-m", "-u", *self._trees)
        except GitError as error:
            cause = str(error).partition("failed: ")[2].removeprefix("error: ")
            raise Refusal(
                f"Checking out {name} would overwrite uncommitted changes. Commit or stash them.\n{cause}"
            ) from error

    def perform(self) -> None:
        if self.target:
            self._git("read-tree", "-m", "-u", *self._trees)
            self._snapshots.stage(after(self._carried))
        elif self.origin:
            self._git("update-ref", "-m", "branch: Created by Ralph", self._ref, self.origin)
        # `git switch -` reads this message.
        reason = f"checkout: moving from {short_name(self._git.branch())} to {short_name(self._ref)}"
        self._git("symbolic-ref", "-m", reason, "HEAD", self._ref)
