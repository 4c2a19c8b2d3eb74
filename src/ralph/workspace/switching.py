"""Checking that the user's folder can be committed to, and switching it to a run's branch."""

from collections.abc import Callable
from pathlib import Path

from ralph.changes import new_entries, old_entries, without
from ralph.errors import GitError, Refusal
from ralph.log import Log
from ralph.store.tree_store import TreeStore
from ralph.util.paths import is_repository
from ralph.util.text import listed
from ralph.workspace.branch import Branch
from ralph.workspace.git import Git, short_name
from ralph.workspace.operations import unfinished_operation
from ralph.workspace.tree_files import TreeFiles
from ralph.workspace.user_changes import untracked_conflicts


def require_repository(git: Git) -> None:
    if not is_repository(git.root):
        raise Refusal(f"{git.root} is not a git repository. Ralph commits each task: run `git init` first.")
    git("rev-parse", "--git-dir")


def require_branch_to_commit_on(git: Git) -> None:
    if reason := unfinished_operation(git):
        raise Refusal(reason)
    if not git.branch():
        raise Refusal("HEAD is detached. Check out a branch first, for example with `git switch -c NAME`.")


def require_identity(git: Git) -> None:
    if not all(git.succeeds("var", f"GIT_{role}_IDENT") for role in ("AUTHOR", "COMMITTER")):
        raise Refusal(
            "Git has no identity to commit with. Set one: "
            '`git config --global user.name "Your Name"` and `git config --global user.email you@example.com`.'
        )


class BranchSwitch:
    """A checkout that leaves some files as they are, so that no crash can find them missing."""

    def __init__(self, git: Git, store: TreeStore, branch: Branch, carried: Callable[[Path], bool]) -> None:
        """Refuses, with nothing changed, if the checkout cannot be done."""
        self._git = git
        self._branch = branch
        self._files = TreeFiles(git, store)
        self._snapshots = self._files.snapshots
        self._trees: tuple[str, ...] = ()
        if branch.checked_out_in():
            raise Refusal(f"The branch {branch.name} is checked out in another worktree. Run Ralph there.")
        origin = git.resolve("HEAD") or git.empty_tree
        if not branch.commit or branch.commit == origin:
            return
        differences = self._snapshots.compare(origin, branch.commit)
        self._carried = {path: change for path, change in differences.items() if carried(git.root / path)}
        self._trees = origin, self._snapshots.tree_id(branch.commit, old_entries(self._carried))
        refusal = f"Checking out {branch.name} would overwrite uncommitted changes. Commit or stash them."
        git("update-index", "-q", "--refresh", ok=(0, 1))
        try:
            git("read-tree", "--dry-run", "-m", "-u", *self._trees)
        except GitError as error:
            raise Refusal(f"{refusal}\n{str(error).partition('failed: ')[2].removeprefix('error: ')}") from error
        written = self._written = without(differences, self._carried)
        if ignored := git.ignored(untracked_conflicts(git.root, written)):  # Git would write over these in silence.
            raise Refusal(f"Checking out {branch.name} would overwrite {listed(sorted(ignored))}. Move that away.")

    def perform(self, log: Log) -> None:
        branch, existed = self._branch, self._branch.exists
        branch.create(log)
        if self._trees:
            self._files.record_bytes_and_modes(old_entries(self._written))
            self._git("read-tree", "-m", "-u", *self._trees)
            self._snapshots.stage(new_entries(self._carried))
            for remark in self._files.after_git_replaced(self._written):
                log.needs_user(remark)
        # `git switch -` reads this message.
        reason = f"checkout: moving from {short_name(self._git.branch())} to {branch.name}"
        self._git("symbolic-ref", "-m", reason, "HEAD", branch.ref)
        log.info(f"{'Checked out' if existed else 'Created'} the branch {branch.name}.")
