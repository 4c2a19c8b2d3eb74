"""Making the one commit that closes a task, with the repository's hooks."""

import contextlib
import time
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from ralph.changes import ABSENT, Changes, new_entries, old_entries, without
from ralph.errors import GitError, Halt
from ralph.log import NO_LOG, Log
from ralph.process.commands import CommandRunner
from ralph.process.runner import Command
from ralph.store.keys import Committing
from ralph.workspace.agents_commits import restore_head
from ralph.workspace.branch import Branch
from ralph.workspace.checkpoint import Suspended, Working
from ralph.workspace.confined_hooks import confined_hooks
from ralph.workspace.git import LOCK_TRIES, NO_HOOKS, QUIET_CONFIG, nul_split
from ralph.workspace.head import HeadPosition
from ralph.workspace.hooks import commit_hooks, on_branch, user_hooks
from ralph.workspace.interrupted_commands import InterruptedCommand
from ralph.workspace.task_tree import TaskTree

_REFLOG_ACTION = "commit (ralph)"


class Committed(NamedTuple):
    commit: str
    is_altered: bool = False  # It is not what was verified, but it has been pushed or built on, so it must stay.


class NotCommitted(NamedTuple):
    """Hooks rejected the commit, or changed the files so that they are no longer what was verified."""

    output: str
    rewritten: bool
    approved_message: str | None  # They accepted the commit with this message, and need not be asked again.
    branch_changed: bool = False  # The user has moved the branch, or checked it out, at the last moment.
    message_refused: bool = False  # They had no objection to the files.


class _UserMovedHead(Exception):
    """The user has committed, or switched branch, while Ralph was committing."""

    def __init__(self, own_commit: str | None) -> None:
        self.own_commit = own_commit  # Ralph's, if it was made first.


class _HookTimedOut(Exception):
    """The pre-commit hook was ended at `checkTimeoutMs`. That refuses the commit, and its edits may be unfinished."""


class Committer:
    def __init__(
        self,
        tree: TaskTree,
        commands: CommandRunner,
        message: str,
        log: Log,
        *,
        hooks: bool,
        branch: Branch | None = None,
    ) -> None:
        """In a checkout, whose HEAD is detached, the commit counts only once `branch` has been moved to it."""
        self._branch = branch
        self._tree = tree
        self._git = tree.git
        self._commands = commands
        self._message = message
        self._log = log
        self._runs_hooks = hooks and bool(commit_hooks(tree.git))
        self._changes_to_commit = tree.candidate.changes
        self._staged_by_hooks: Changes = {}
        self._hooks_have_run = False  # They may have made commits of their own.
        self._got_past_pre_commit = False  # In the last `git commit`.

    def commit(
        self, backlog_files: Iterable[Path] = (), on_committed: Callable[[], None] = lambda: None
    ) -> Committed | NotCommitted:
        """Commits the task's work with the backlog's files, and ends the task. Or else leaves both as they were.

        `on_committed` is called whenever the commit stays, even if recording that has failed, as on a full disk.
        """
        tree = self._tree
        tree.head.require_branch()
        if self._runs_hooks:
            tree.files.record_all_bytes_and_modes(tree.checkpoint.position, tree.uncommitted)
        uncommitted, began, result = tree.uncommitted, time.time(), None
        tree.set_state(Committing(self._message.partition("\n")[0], self._runs_hooks, uncommitted, began))
        try:
            result = self._commit(backlog_paths := self._backlog_paths(backlog_files))
            return result
        except _HookTimedOut as event:
            return NotCommitted(str(event), rewritten=False, approved_message=None)
        except _UserMovedHead as event:
            return self._keep_users_commit(event.own_commit, uncommitted, backlog_paths)
        finally:
            if not tree.task_key:
                on_committed()
            elif not tree.is_working:
                restore_head(tree, NO_LOG)
                if result is None and self._runs_hooks:
                    self._after_interrupted_hooks(uncommitted, began)
                else:
                    tree.rescan()
                tree.set_state(Working())

    def _commit(self, backlog_paths: set[str]) -> Committed | NotCommitted:
        tree, git, (branch, base, staged) = self._tree, self._git, self._tree.checkpoint.position
        paths = self._changes_to_commit.keys() | backlog_paths
        tree.snapshots.stage(old_entries(staged))
        succeeded, output = self._stage_and_commit(backlog_paths)
        # A formatter that tidied only the backlog's files has no objection to the work.
        if not succeeded and not self._was_rewritten(paths) and self._differ_from_index(backlog_paths):
            succeeded, output = self._stage_and_commit(backlog_paths)
        rewritten = self._was_rewritten(paths) or (succeeded and self._backlog_was_unstaged(backlog_paths))
        if not succeeded or (rewritten and not (tree.candidate.changes and tree.head.has_pushed_since(base))):
            message = git("log", "-1", "--no-show-signature", "--format=%B") if succeeded else None
            return NotCommitted(output, rewritten, message, message_refused=self._got_past_pre_commit and not succeeded)
        commit = tree.head.tip(branch)
        if self._branch and not self._branch.move(commit, base):
            return NotCommitted(output, rewritten=False, approved_message=None, branch_changed=True)
        staged = without(staged, paths)
        tree.snapshots.stage(new_entries(staged))
        if any(Path(path).name == ".gitignore" for path in paths):
            tree.files.generated.ignored.gitignore_committed()
        tree.end_task(HeadPosition(branch, commit, staged), paths)
        return Committed(commit, is_altered=rewritten)

    def _keep_users_commit(self, own_commit: str | None, uncommitted: Changes, backlog_paths: set[str]) -> Committed:
        """Leaves the user's new commit or branch as it is, and gives them their index back.

        If Ralph's own commit was not made, the task is resumed on top of theirs, and the run stops.
        """
        tree, tip, paths = self._tree, self._git("rev-parse", "HEAD"), self._changes_to_commit.keys() | backlog_paths
        (_, base, staged), now = tree.checkpoint.position, tree.snapshots.entries_in(tip, paths)
        still_staged = staged.keys() - tree.snapshots.compare(base, tip).keys()
        tree.snapshots.stage({path: now.get(path, ABSENT) for path in paths} | {p: staged[p].new for p in still_staged})
        if not own_commit:
            tree.set_state(Suspended(uncommitted))
            tree.resume_task(self._log)
            tree.head.require_branch()
            why = "You committed after this work's checks had passed. Your commit stays."
            raise Halt("blocked", f"{why} `ralph resume` lands the finished work with no further call.")
        made = new_entries(tree.snapshots.compare(base, own_commit))
        is_altered = {path: made[path] for path in made.keys() - backlog_paths} != new_entries(self._changes_to_commit)
        tree.end_task()
        return Committed(own_commit, is_altered)

    def _raise_if_head_moved(self) -> None:
        """The work was verified on its base, so it must not go on top of what the user has committed since."""
        branch, base, _ = self._tree.checkpoint.position
        if not (self._git.is_ralphs_checkout or self._hooks_have_run) and self._tree.head.tip(branch) != base:
            raise _UserMovedHead(None)

    def _raise_if_user_switched(self, *, made_own: bool) -> None:
        """If git has put the commit on the user's new branch, the run's branch gets it too, as if they had waited."""
        tree, git, (branch, base, _) = self._tree, self._git, self._tree.checkpoint.position
        if not branch or git.branch() == branch:
            return
        made = (commit for commit, action in tree.head.reflog() if made_own and action.startswith(_REFLOG_ACTION))
        own = next((commit for commit in made if tree.snapshots.parent(commit) == base), None)
        tip = git.resolve(branch)  # None before the first commit, or if the user has renamed the branch.
        if own and (tip or git.empty_tree) == base:
            git("update-ref", branch, tip := own)
        raise _UserMovedHead(own if own and git.is_ancestor(own, tip or "HEAD") else None)

    def _raise_if_user_committed(self, *, made_own: bool) -> None:
        """A hook's own commits are known by the reflog, since hooks inherit the name that Ralph gives its commit."""
        git, base = self._git, self._tree.checkpoint.position.commit
        new = git("rev-list", *git.commits_since(base, "HEAD"), "--", ok=(0, 128)).split()
        reflog = self._tree.head.reflog() if new else []
        if reflog and set(new) - {commit for commit, action in reflog if action.startswith(_REFLOG_ACTION)}:
            raise _UserMovedHead(new[-1] if made_own else None)

    def _backlog_paths(self, written: Iterable[Path]) -> set[str]:
        """The backlog's files that had changed before, and those just written, unless git ignores them."""
        tree = self._tree
        dirty = set(filter(tree.work_filter.is_backlog_file, tree.uncommitted))
        targets = (file.resolve() for file in written)
        inside = {str(file.relative_to(tree.root)) for file in targets if file.is_relative_to(tree.root)}
        return dirty | tree.files.generated.ignored.not_ignored(inside - dirty)

    def _stage_and_commit(self, backlog_paths: set[str]) -> tuple[bool, str]:
        self._tree.snapshots.stage(new_entries(self._changes_to_commit), from_disk=sorted(backlog_paths))
        with contextlib.ExitStack() as stack:
            config: tuple[str, ...] = () if self._runs_hooks else NO_HOOKS
            if self._runs_hooks and self._git.is_ralphs_checkout:
                stack.enter_context(user_hooks(self._git))
            if self._runs_hooks and self._branch:
                stack.enter_context(on_branch(self._git, self._branch.ref))
            if self._runs_hooks and (sandbox := self._commands.sandbox):
                folder = stack.enter_context(confined_hooks(self._git, sandbox, self._tree.mounts(), self._log))
                config = "-c", f"core.hooksPath={folder}"
            try:
                outcome = self._run_git_commit(config)
            except Halt:  # Once a hook has pushed the commit, a stop cannot take it back.
                if not (self._runs_hooks and self._tree.head.has_pushed_since(self._tree.checkpoint.position.commit)):
                    raise
                outcome = True, ""
        if self._runs_hooks:
            self._hooks_have_run = True
            self._after_hooks()
        return outcome

    def _run_git_commit(self, config: tuple[str, ...]) -> tuple[bool, str]:
        git = self._git
        argv = [
            git.program,
            *QUIET_CONFIG,
            *config,
            "commit",
            "--quiet",
            "--allow-empty",
            "--cleanup=whitespace",
            "-F-",
        ]
        command = Command(
            argv, git.root, {"LANGUAGE": "en", "GIT_REFLOG_ACTION": _REFLOG_ACTION}, self._message.encode()
        )
        draft = self._message_draft()
        for _ in range(LOCK_TRIES):
            self._raise_if_head_moved()
            exit_code, output, _errors = self._commands.run(command, self._log)
            if not (exit_code and git.wait_for_lock_in(output)):
                break
        self._got_past_pre_commit = self._message_draft() != draft
        if not git.is_ralphs_checkout and (self._runs_hooks or git.is_set("commit.gpgsign")):  # Those take time.
            self._raise_if_user_switched(made_own=exit_code == 0)
        if self._runs_hooks and not git.is_ralphs_checkout:
            self._raise_if_user_committed(made_own=exit_code == 0)
        if exit_code is None and self._runs_hooks and not self._got_past_pre_commit:
            raise _HookTimedOut(f"{output}\nThe pre-commit hook ran past checkTimeoutMs.")
        if exit_code is None:
            signing = " Signing may be waiting for a passphrase." if git.is_set("commit.gpgsign") else ""
            hooks = " A hook may be hanging." if self._runs_hooks else ""
            raise GitError(f"git commit did not finish in time (checkTimeoutMs).{signing}{hooks}\n{output}".strip())
        # Hooks answer through exit 1. Anything else is git's own trouble, which no agent can mend.
        if exit_code and (exit_code != 1 or not self._runs_hooks or "No space left" in output):
            raise GitError(f"git commit failed: {output.strip()}")
        return exit_code == 0, output

    def _message_draft(self) -> tuple[int, bytes] | None:
        """The time and content of the file in which git puts the message, once the pre-commit hook has passed."""
        file = self._git.directory / "COMMIT_EDITMSG"
        return (file.stat().st_mtime_ns, file.read_bytes()) if file.exists() else None

    def _after_interrupted_hooks(self, earlier: Changes, began: float) -> None:
        """Leaves the task with the files that it had before them."""
        InterruptedCommand(self._tree, earlier, began, self._log, is_hook=True).undo()
        self._tree.rescan()
        self._limit_work_to(self._changes_to_commit.keys())

    def _after_hooks(self) -> None:
        """Adds what hooks rewrote or staged to the task's work, except in the user's files."""
        tree, checkpoint = self._tree, self._tree.checkpoint
        tree.rescan()
        tree.restore_user_changes(self._log)
        tree.files.private.restore_or_flag(self._log, put_back=True)
        tree.files.undo_rewrites(checkpoint.position.commit, tree.uncommitted)
        staged = self._staged_by_hooks = tree.snapshots.staged(checkpoint.position.commit)
        by_hooks = (path for path, change in tree.candidate.changes.items() if change.old != ABSENT or path in staged)
        self._limit_work_to(self._changes_to_commit.keys() | (set(by_hooks) - checkpoint.user_changes.keys()))

    def _limit_work_to(self, paths: Collection[str]) -> None:
        """Gives the user what has changed in any other file."""
        tree, checkpoint = self._tree, self._tree.checkpoint
        work = {path: change for path, change in tree.candidate.changes.items() if path in paths}
        if rewritten := tree.candidate.changes.keys() - work.keys():
            tree.user_changes_backup.flag_rewritten(rewritten, checkpoint.user_changes, "while hooks ran", self._log)
            tree.assign_changes(work, tree.uncommitted, checkpoint.position, checkpoint.state)

    def _was_rewritten(self, paths: set[str]) -> bool:
        extra = (
            path for path in self._staged_by_hooks.keys() - paths if not self._tree.work_filter.is_backlog_file(path)
        )
        restaged = (
            self._staged_by_hooks.get(path) != self._tree.uncommitted.get(path) for path in self._changes_to_commit
        )
        return (
            self._tree.candidate.changes != self._changes_to_commit
            or any(extra)
            or (self._runs_hooks and any(restaged))
        )

    def _backlog_was_unstaged(self, backlog_paths: set[str]) -> bool:
        """Whether any of the backlog's changes was unstaged meanwhile, as by a `git stash` and its `pop`."""
        return self._runs_hooks and bool(backlog_paths & self._tree.uncommitted.keys() - self._staged_by_hooks.keys())

    def _differ_from_index(self, paths: set[str]) -> bool:
        return not paths.isdisjoint(nul_split(self._git("diff-files", "--name-only", "-z", "--ignore-submodules")))
