"""Putting in order the files that a check or a hook had put aside, or was writing, when it was cut short.

In a checkout, the tree goes back to how it was before the command. In the user's folder a change may be their own, so
only these are undone: a change to a file of the task's, an uncommitted change that is gone, a file that has only lost
its end or was deleted, and, since hooks are brief, any change to a clean or new file while hooks ran. What is undone is
saved first.
"""

import math

from msgspec import Struct

from ralph.changes import (
    ABSENT,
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
from ralph.log import Log
from ralph.store.keys import Committing
from ralph.util.files import changed_since, has_only_lost_its_end, nearest_existing
from ralph.util.text import listed
from ralph.workspace.git import restore_command
from ralph.workspace.head import HeadPosition
from ralph.workspace.merging import in_the_way, lacks_lines_of
from ralph.workspace.stash import was_stashed_between
from ralph.workspace.task_tree import TaskTree
from ralph.workspace.user_changes import reverted

_COMMANDS = "A check or a hook"


class InterruptedCommand(Struct, frozen=True):
    tree: TaskTree
    earlier: Changes  # The tree as it was before the command.
    began: float
    log: Log
    is_hook: bool
    last_alive: float = math.inf  # After a crash, what changed later than this is the user's doing.

    def undo(self) -> Changes:
        """Gives the edits to files that stay. The caller scans the tree afterwards."""
        tree, (branch, base, _) = self.tree, self.tree.checkpoint.position
        if not tree.in_git:
            return {}
        position = tree.head.position()
        if is_same_branch := position.branch == branch:
            tree.files.private.restore_or_flag(self.log, put_back=tree.makes_commits, last_alive=self.last_alive)
        committed = tree.snapshots.compare(base, position.commit)
        now = combined(committed, uncommitted := tree.files.scan(position.commit))
        earlier = tree.files.without_private_or_vanished(self.earlier, now)
        changed = self._before_the_end(between(earlier, now))
        gone = self._discarded(without(earlier, committed), uncommitted, changed) if is_same_branch else {}
        edits = {
            path: change
            for path, change in without(changed, gone).items()
            if path in now and (path not in committed or committed[path].new == change.old)
        }
        unfinished = self._unfinished(edits, now)
        no_room = in_the_way(gone | between(unfinished, {}), without(now, unfinished | gone))
        self._save_and_undo(without(unfinished, no_room))
        self._put_back(without(gone, no_room), position)

        left = without(earlier, {*unfinished, *gone, *filter(self._is_put_back_by_guard, earlier)})
        if is_same_branch:
            flag_lost_edits(tree, left, new_entries(committed | uncommitted), _COMMANDS, self.log)
        else:
            _flag_edits_lost_in_a_switch(tree, left, position.commit, self.log)
        staying = tree.work_filter.select(without(edits, unfinished), now)
        return {path: change for path, change in staying.items() if all(map(is_file, change))}

    def _discarded(self, earlier: Changes, now: Changes, changed: Changes) -> Changes:
        """The `earlier` changes that the command took away. After a crash, a stash entry or a file's time shows it."""
        git = self.tree.git
        was_stashed = was_stashed_between(git, self.began, self.last_alive)
        if was_stashed and not git.is_ralphs_checkout:
            self.log.needs_user(
                f"{_COMMANDS} that was cut short has left an entry in the stash. Look at it, and drop it."
            )
        gone = reverted(earlier, now, self.tree.checkpoint.position.staged)
        return {path: change for path, change in gone.items() if was_stashed or path in changed}

    def _before_the_end(self, changes: Changes) -> Changes:
        """Those made while the run was alive. A deleted file has the time of its folder, or of its new name."""
        root = self.tree.root
        timely = {path for path in changes if not changed_since(nearest_existing(root / path), self.last_alive)}
        moved = {changes[path].new for path in timely if changes[path].old == ABSENT}
        return {
            path: change
            for path, change in changes.items()
            if path in timely or (change.new == ABSENT and change.old in moved)
        }

    def _unfinished(self, edits: Changes, now: Changes) -> Changes:
        tree = self.tree
        work, tasks_files = tree.work_filter.select(edits, now), between(tree.checkpoint.user_changes, self.earlier)

        def is_unfinished(path: str, change: Change) -> bool:
            if not all(map(is_file, filter(None, change))) or self._is_put_back_by_guard(path):
                return False
            if change.old == ABSENT and tree.files.private.is_new_secret(path):  # It must not be saved in git.
                return False
            if path not in work:
                return tree.work_filter.is_backlog_file(path) and self._is_truncated(change)
            is_commands = tree.git.is_ralphs_checkout or (self.is_hook and path not in self.earlier)
            return is_commands or path in tasks_files or self._is_truncated(change)

        return {path: change for path, change in edits.items() if is_unfinished(path, change)}

    def _is_put_back_by_guard(self, path: str) -> bool:
        """For a commit, Ralph itself writes the backlog's files, and has a backup of them."""
        return isinstance(self.tree.checkpoint.state, Committing) and self.tree.work_filter.is_backlog_file(path)

    def _is_truncated(self, change: Change) -> bool:
        """Whether the file has only lost its end, or all of it. Undoing that destroys nobody's text."""
        if ABSENT in change:
            return change.new == ABSENT
        blobs = self.tree.git.read_blobs([object_id(entry) for entry in change])
        return has_only_lost_its_end(*(blobs.get(object_id(entry), b"") for entry in change))

    def _save_and_undo(self, edits: Changes) -> None:
        if not edits:
            return
        tree = self.tree
        commit = tree.snapshots.commit(tree.candidate.base, new_entries(edits), "Edits that were cut short")
        ref = tree.git.save_ref(commit, "cut short")
        tree.files.write(old_entries(edits))
        command = "a hook" if self.is_hook else "a check"
        undone = f"{listed(sorted(edits), 5)} changed during {command} that was cut short. That is undone."
        if tree.git.is_ralphs_checkout:
            self.log.warn(f"{undone} It is saved as {ref}.")
        else:
            self.log.needs_user(f"{undone} If it was yours, get it back with: {restore_command(ref, edits)}")

    def _put_back(self, gone: Changes, position: HeadPosition) -> None:
        if not gone:
            return
        self.tree.files.write(new_entries(gone))
        self.tree.head.stage_again(self.tree.checkpoint.position, position, gone)
        self.log.warn(
            f"Put back what a check or a hook had discarded when it was cut short: {listed(sorted(gone), 5)}."
        )


def _flag_edits_lost_in_a_switch(tree: TaskTree, earlier: Changes, head: str, log: Log) -> None:
    """Nothing is put back on another branch. What the user has committed on the first is not lost."""
    (branch, base, _), snapshots = tree.checkpoint.position, tree.snapshots
    committed = snapshots.compare(base, tree.git.resolve(branch or "HEAD") or base)
    earlier = {path: change for path, change in earlier.items() if change != committed.get(path)}
    now = dict.fromkeys(earlier, ABSENT) | snapshots.entries_in(head, earlier) | new_entries(tree.files.scan(head))
    flag_lost_edits(tree, earlier, now, _COMMANDS, log)


def flag_lost_edits(tree: TaskTree, earlier: Changes, now: Entries, suspect: str, log: Log) -> None:
    """The user may have edited or committed a file without seeing that their earlier edits had been put aside."""
    if tree.git.is_ralphs_checkout:
        return
    users = (path for path in earlier.keys() & now if earlier[path] == tree.checkpoint.user_changes.get(path))
    lost = {path: earlier[path] for path in users if lacks_lines_of(tree.git, now[path], earlier[path])}
    if lost:
        tree.user_changes_backup.flagged_as_rewritten.update(lost)
        commit = tree.snapshots.commit(tree.candidate.base, new_entries(lost), "The user's uncommitted files")
        log.needs_user(
            f"Some of your uncommitted lines in {listed(sorted(lost), 5)} are gone. {suspect} that was cut short "
            f"may have put them aside. To see them: git show {tree.git.save_ref(commit, 'uncommitted')}"
        )
