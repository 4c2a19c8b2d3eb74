"""Telling what the checks wrote in a tree from the task's work and from the user's files."""

import contextlib
import time
from collections.abc import Iterator

from ralph.changes import ABSENT, Changes, is_submodule, without
from ralph.log import NO_LOG, Log
from ralph.util.text import listed
from ralph.workspace.checkpoint import Suspended
from ralph.workspace.interrupted_commands import InterruptedCommand
from ralph.workspace.saved_work import flag_undone_work
from ralph.workspace.task_tree import TaskTree
from ralph.workspace.user_changes import reverted


class TreeUnderCheck:
    """What Ralph may do to the tree between one check and the next."""

    def __init__(self, tree: TaskTree, log: Log) -> None:
        self._tree, self._log = tree, log
        self.began, self.earlier = time.time(), tree.uncommitted
        paths = tree.candidate.changes.keys() - tree.checkpoint.position.staged.keys() if tree.makes_commits else set()
        changes = ((path, change) for path, change in self.earlier.items() if path in paths)
        # The task's work, except where the user has staged something.
        self.stageable = {path: change for path, change in changes if not any(map(is_submodule, change))}
        self._staged: Changes = {}

    def stage_only(self, changes: Changes) -> None:
        """Has just these of `stageable` staged, until the task resumes. After a commit, the checks run again anyway."""
        head = self._tree.head
        if changes != self._staged and (position := head.position()).commit == self._tree.candidate.base:
            position = head.unstage(position, (self._staged.keys() - changes.keys()) & position.staged.keys())
            head.stage(position, changes)
            self._staged = changes

    def after_interrupted_check(self) -> None:
        """Undoes what it may have half written, and puts back what it had stashed."""
        InterruptedCommand(self._tree, self.earlier, self.began, self._log, is_hook=False).undo()


@contextlib.contextmanager
def checks_running(tree: TaskTree, log: Log) -> Iterator[TreeUnderCheck]:
    """Suspends the task, so that what checks write is not its work, except in its own files."""
    under_check = TreeUnderCheck(tree, log)
    earlier, (base, work, _), output = tree.uncommitted, tree.candidate, tree.files.generated.check_output
    tree.set_state(Suspended(earlier, under_check.began))
    were_cut_short = True
    try:
        with output.checks_running(), tree.files.ignored_writes.checks_running():
            yield under_check
        were_cut_short = False
    finally:
        tree.head.require_branch()
        if were_cut_short:
            under_check.after_interrupted_check()
        tree.resume_after_checks()
        if tree.in_git and not tree.git.is_ralphs_checkout:
            tree.files.private.restore_or_flag(log, put_back=tree.makes_commits)
            _keep_users_new_secrets_private(tree, earlier)
        output.add(_new_files(tree, earlier))
        if tree.candidate.base == base:  # Otherwise the user has committed what is gone.
            flag_undone_work(tree, work, "the checks", log)
            _flag_users_changed_files(tree, earlier, work, log)
        _record_edits_to_tracked_files(tree, earlier, log)


def _record_edits_to_tracked_files(tree: TaskTree, earlier: Changes, log: Log) -> None:
    """Records and flags those that were clean before the checks, or that only earlier checks had edited."""
    output, now = tree.files.generated.check_output, tree.uncommitted
    others = earlier.keys() - output.edits_among(earlier).keys()
    changed = {path: change for path, change in now.items() if path not in others and change != earlier.get(path)}
    if edited := tree.work_filter.select(changed, now).keys() - tree.candidate.changes.keys():
        record_edits_by_checks(tree, {path: changed[path] for path in edited}, now, log)


def record_edits_by_checks(tree: TaskTree, edits: Changes, uncommitted: Changes, log: Log) -> None:
    tree.files.generated.check_output.add_edits(edits, uncommitted)
    names = listed(sorted(edits))
    log.needs_user(f"{names} changed while the checks ran. That is left uncommitted, unless they need it.")


def _new_files(tree: TaskTree, earlier: Changes) -> list[str]:
    return [path for path, change in tree.uncommitted.items() if path not in earlier and change.old == ABSENT]


def _keep_users_new_secrets_private(tree: TaskTree, earlier: Changes) -> None:
    """A secret that appeared while the checks ran would otherwise be saved under a ref, with the user's other files."""
    if secrets := list(filter(tree.files.private.is_new_secret, _new_files(tree, earlier))):
        tree.files.private.withhold(secrets, NO_LOG)
        tree.rescan()


def _flag_users_changed_files(tree: TaskTree, earlier: Changes, work: Changes, log: Log) -> None:
    """They are not put back, since the user may have discarded or edited them."""
    others = work.keys() | tree.files.generated.check_output.edits_among(earlier).keys()
    users, now = without(earlier, others), tree.uncommitted
    gone = reverted(users, now, tree.checkpoint.position.staged)
    tree.user_changes_backup.flag_discarded(gone, "while the checks ran", log)
    rewritten = [path for path, was in without(users, gone).items() if now[path] != was]
    tree.user_changes_backup.flag_rewritten(rewritten, users, "while the checks ran", log)


@contextlib.contextmanager
def excluded_from_task(tree: TaskTree, log: Log) -> Iterator[None]:
    """Runs around a command, such as an installer, whose files are no task's work, whether or not one has begun."""
    if tree.is_working:
        with checks_running(tree, log):
            yield
    else:
        tree.suspend_task()
        yield
