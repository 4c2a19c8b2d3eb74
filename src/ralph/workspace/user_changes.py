"""Protecting the user's uncommitted files: saving them, noticing when they are gone, and not writing over them."""

import os
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from ralph.changes import (
    ABSENT,
    Change,
    Changes,
    Entries,
    is_file,
    is_submodule,
    moved_repositories,
    new_entries,
    object_id,
    old_entries,
)
from ralph.log import Log
from ralph.util.files import is_real_folder
from ralph.util.text import listed
from ralph.workspace.checkpoint import TaskCheckpoint
from ralph.workspace.git import Git, restore_command, show_command
from ralph.workspace.merging import in_the_way
from ralph.workspace.private_files import PrivateFiles
from ralph.workspace.snapshots import Snapshots
from ralph.workspace.work_filter import WorkFilter

_ALIKE_BY_CHANCE_BYTES = 16


class UserChangesBackup:
    def __init__(self, git: Git, snapshots: Snapshots) -> None:
        self._git = git
        self._snapshots = snapshots
        self._refs: dict[tuple[str, str], str] = {}  # The ref that holds each version of each file.
        self._not_saved: set[str] = set()
        self._unreadable: set[str] = set()
        self.flagged_as_rewritten: set[str] = set()
        self._saved_output: Changes = {}

    def save(self, checkpoint: TaskCheckpoint, work_filter: WorkFilter, private: PrivateFiles, log: Log) -> None:
        """Saves the tree and the index as they are without the task, unless every such file is saved already."""
        user = {path: change for path, change in checkpoint.user_changes.items() if path not in private}
        files = {path: change.new for path, change in user.items() if work_filter.is_work(path, change)}
        for path in {path for path in files if _is_nested_repository(user[path])}:
            del files[path]
            if path not in self._not_saved:
                self._not_saved.add(path)
                log.warn(
                    f"{path} is a git repository of its own, so Ralph cannot save it. --worktree keeps agents away."
                )
        if unreadable := sorted(set(self._snapshots.unreadable_at_last_scan) - self._unreadable):
            self._unreadable.update(unreadable)
            log.warn(f"Ralph cannot read {listed(unreadable, 5)}, so it has no copy. --worktree keeps agents away.")
        _, parent, staged = checkpoint.position
        staged = {path: change for path, change in staged.items() if path not in private}
        unlike_the_file = new_entries(staged).items() - new_entries(user).items()
        only_staged = {path: entry for path, entry in unlike_the_file if is_file(entry)}
        if not (files.items() | only_staged.items()) - self._refs.keys():
            return
        if staged:
            parent = self._snapshots.commit(parent, new_entries(staged), "The user's staged changes")
        commit = self._snapshots.commit(parent, old_entries(staged) | new_entries(user), "The user's uncommitted files")
        ref = self._git.save_ref(commit, "uncommitted")
        if not self._refs:
            log.info(f"Your uncommitted files are saved as {ref}: {listed(list(files | only_staged), 5)}.")
        self._refs |= dict.fromkeys(files.items(), ref) | dict.fromkeys(only_staged.items(), f"{ref}~")

    def save_replaced_output(self, base: str, output: Changes, now: Changes, log: Log) -> None:
        """Saves what an agent has removed or overwritten of the files that appeared while the checks ran.

        The user may have made them. Most are logs, so after the first time only a removal is saved, and not flagged.
        """
        unsaved = {path: change for path, change in output.items() if self._saved_output.get(path) != change}
        new = unsaved.keys() - self._saved_output.keys()
        lost = {path: was for path, was in unsaved.items() if path not in now or (path in new and now[path] != was)}
        if not lost:
            return
        ref = self._git.save_ref(
            self._snapshots.commit(base, new_entries(lost), "Files that appeared during checks"), "output"
        )
        self._saved_output |= lost
        (log.needs_user if new & lost.keys() - now.keys() else log.info)(
            f"The agent removed or replaced {listed(list(lost), 5)}, which had appeared while the checks ran. "
            f"If that was yours, get it back with: {restore_command(ref, lost)}"
        )

    def save_dropped_work(self, work: Changes, replaced: list[str], checkpoint: TaskCheckpoint, log: Log) -> None:
        """Saves the task's version of files that the user has since reverted, or `replaced` with their own."""
        label = checkpoint.label
        ref = self._git.save_ref(self._commit_work(work, checkpoint, f"Replaced work on {label}"), label)
        if replaced:
            log.needs_user(
                f"You replaced the unfinished work on {label} in {listed(replaced)}, so your version stays yours. "
                f"The task's version: git show {ref}"
            )
        else:
            log.info(f"The unfinished work on {label} in {listed(list(work), 5)} was undone. It is saved as {ref}.")

    def save_edits_to_work(self, edited: Changes, work: Changes, checkpoint: TaskCheckpoint, log: Log) -> None:
        """Saves the task's files as the user has edited them, since its next agent may start them afresh.

        The commit's parent has them as the task had left them.
        """
        label = checkpoint.label
        before = self._commit_work({path: work[path] for path in edited}, checkpoint, f"Work on {label}")
        commit = self._snapshots.commit(before, new_entries(edited), f"The user's edits to {label}")
        log.needs_user(
            f"Your edit to {listed(list(edited), 5)} became part of the work on {label}, which its agent may change. "
            f"To have it as you left it: {restore_command(self._git.save_ref(commit, f'{label} edited'), edited)}"
        )

    def flag_discarded(self, gone: Changes, when: str, log: Log) -> None:
        for path, change in gone.items():
            if ref := self._refs.get((path, change.new)):
                shown = show_command(ref, path)
                log.needs_user(f"Your uncommitted change to {path} went {when}. Your version: {shown}")

    def flag_rewritten(self, paths: Collection[str], user: Changes, when: str, log: Log) -> None:
        """Names each file once, since a formatter or a log would otherwise be flagged in every round."""
        for path in sorted((user.keys() & paths) - self.flagged_as_rewritten):
            if ref := self._refs.get((path, user[path].new)):
                self.flagged_as_rewritten.add(path)
                log.needs_user(f"Your uncommitted {path} changed {when}. Before that: {show_command(ref, path)}")

    def flag_removed_unreadable(self, log: Log) -> None:
        if gone := sorted(path for path in self._unreadable if not os.path.lexists(self._git.root / path)):
            self._unreadable.difference_update(gone)
            log.needs_user(f"{listed(gone, 5)} went during the run. Ralph could not read that, so it has no copy.")

    def flag_taken_into_work(self, checkpoint: TaskCheckpoint, work: Changes, log: Log) -> None:
        """Names each uncommitted file that the agent has changed, moved or copied, since the commit will hold it."""
        user, staged = checkpoint.user_changes, checkpoint.position.staged
        for path in sorted(staged.keys() & work.keys()):
            if staged[path] != user.get(path) and (ref := self._refs.get((path, staged[path].new))):
                shown = show_command(ref, path)
                log.needs_user(f"The agent changed {path}, of which you had staged a version: {shown}")
        added = {change.new: path for path, change in work.items() if change.old == ABSENT and is_file(change.new)}
        for path, change in user.items():
            copy = added.get(change.new) if (path, change.new) in self._refs else None
            if copy and not self._may_be_alike_by_chance(path, copy):
                log.needs_user(f"The agent's {copy} is a copy of {path}, which you had not committed.")
            if path in work and path in self._not_saved and work[path].new == ABSENT:
                if path not in moved_repositories(work).values():
                    log.needs_user(f"The agent removed the repository {path}. Ralph has no copy of it.")
            elif path in work and (ref := self._refs.get((path, change.new))):
                shown = show_command(ref, path)
                log.needs_user(f"The agent changed {path}, which you had not committed. Your version: {shown}")

    def _commit_work(self, work: Changes, checkpoint: TaskCheckpoint, message: str) -> str:
        """It leaves out the files whose content git has pruned since."""
        entries = new_entries(work)
        missing = self._git.missing_objects(object_id(entry) for entry in entries.values() if entry)
        available = {path: entry for path, entry in entries.items() if object_id(entry) not in missing}
        return self._snapshots.commit(checkpoint.position.commit, available, message)

    def _may_be_alike_by_chance(self, path: str, copy: str) -> bool:
        size = (self._git.root / copy).stat().st_size
        return size <= (0 if PurePosixPath(path).name == PurePosixPath(copy).name else _ALIKE_BY_CHANCE_BYTES)


def _is_nested_repository(change: Change) -> bool:
    return change.old == ABSENT and is_submodule(change.new)


def reverted(earlier: Changes, now: Changes, staged: Changes) -> Changes:
    """Those of the `earlier` changes whose files are `now` back at their committed or staged state."""
    return {path: was for path, was in earlier.items() if path not in now or was != now[path] == staged.get(path)}


def discarded_files(
    user: Changes, staged: Changes, uncommitted: Changes, work: Changes, work_filter: WorkFilter
) -> Entries:
    """The user's version of each file that is back at its committed or staged state, unless the task names it.

    Nor does it count where the task has put a file or a link in its folder's place, or a folder in its own.
    """

    as_staged = {path for path in staged.keys() & work.keys() if uncommitted.get(path) == staged[path]}
    user = {path: Change(staged[path].old, staged[path].old) for path in as_staged} | user

    def is_discarded(path: str) -> bool:
        if work_filter.is_backlog_file(path):  # Such as another task's plan. A draft marker is Ralph's own to remove.
            return user[path].old == ABSENT and not path.endswith(".draft")
        if _is_nested_repository(user[path]):
            return False
        return path in work and work_filter.is_work(path, user[path]) and not work_filter.is_named(path)

    lost = {path: user[path] for path in sorted(user.keys() - uncommitted.keys() | as_staged) if is_discarded(path)}
    replaced = in_the_way(lost, work) if lost else set()
    return {path: change.new for path, change in lost.items() if path not in replaced}


def untracked_conflicts(root: Path, changes: Changes) -> list[str]:
    """Files and folders, ignored ones included, that stand where the changes add something."""
    removed = {root / path for path, change in changes.items() if change.new == ABSENT}
    found = []
    for path in (path for path, change in changes.items() if change.old == ABSENT):
        places = [root / place for place in reversed(PurePosixPath(path).parents[:-1])]
        blocking = next(
            (place for place in places if os.path.lexists(place) and not is_real_folder(place)), root / path
        )
        inside = (
            (file for file in blocking.rglob("*") if not is_real_folder(file))
            if is_real_folder(blocking)
            else [blocking]
        )
        if os.path.lexists(blocking) and any(file not in removed for file in inside):
            found.append(str(blocking.relative_to(root)))
    return list(dict.fromkeys(found))
