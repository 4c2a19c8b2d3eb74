"""Putting in order the files that a check or a hook had put aside, or was writing, when it was cut short."""

import math

from ralph.changes import ABSENT, Change, Changes, Entries, between, is_file, new_entries, object_id, old_entries
from ralph.log import Log
from ralph.util.files import changed_between, changed_since
from ralph.util.text import listed
from ralph.workspace.git import restore_command
from ralph.workspace.merging import lacks_lines_of
from ralph.workspace.stash import was_stashed_between
from ralph.workspace.task_tree import TaskTree
from ralph.workspace.user_changes import reverted

_COMMANDS = "A check or a hook"


def put_back_discarded_files(
    tree: TaskTree, earlier: Changes, began: float, log: Log, last_alive: float = math.inf
) -> Changes:
    """Restores those of the `earlier` changes that are gone, be they the task's or the user's, and private files.

    It leaves out what the user has committed since the commands `began`. After a crash, the user may have discarded
    them, so it needs a sign that the commands did: a stash entry, or else the file's time, since pre-commit keeps edits
    in a patch of its own. It gives what it has restored, and the caller scans the tree afterwards.
    """
    (branch, base, staged), position = tree.checkpoint.position, tree.head.position()
    if not tree.makes_commits:
        return {}
    if position.branch != branch:
        _flag_edits_lost_in_a_switch(tree, earlier, position.commit, log)
        return {}
    if (was_stashed := was_stashed_between(tree.git, began, last_alive)) and not tree.git.is_ralphs_checkout:
        log.needs_user("A check or a hook that was cut short has left an entry in the stash. Look at it, and drop it.")
    if restores_all := was_stashed or last_alive == math.inf:
        tree.files.private.restore_or_flag(log, put_back=True, last_alive=last_alive)
    now, committed = tree.files.scan(position.commit), tree.snapshots.compare(base, position.commit)
    earlier = tree.files.without_private_or_vanished(earlier, now)
    gone = {
        path: change
        for path, change in reverted(earlier, now, staged).items()
        if path not in committed and (restores_all or changed_between(tree.root / path, began, last_alive))
    }
    if gone:
        tree.files.write(new_entries(gone))
        tree.head.stage_again(tree.checkpoint.position, position, gone)
        log.warn(f"Put back what a check or a hook had discarded when it was cut short: {listed(sorted(gone), 5)}.")
    left = {path: earlier[path] for path in earlier.keys() - gone.keys()}
    flag_lost_edits(tree, left, new_entries(committed | now), _COMMANDS, log)
    return gone


def undo_unfinished_edits(
    tree: TaskTree, earlier: Changes, log: Log, last_alive: float = math.inf, *, by_hooks: bool
) -> Changes:
    """Undoes what the commands wrote since the tree was as `earlier`, since a file may be half written.

    In the user's folder, an edit may be their own. So it is undone only if it has just cut a file short, or if hooks
    ran and the file was clean or is new. It gives the edits that stay, and the caller scans the tree afterwards.
    """
    in_checkout = tree.git.is_ralphs_checkout
    edits = _edits_since(tree, earlier, last_alive, with_new_and_deleted=by_hooks or in_checkout)
    unfinished = {
        path: change
        for path, change in edits.items()
        if in_checkout or (by_hooks and path not in earlier) or _is_cut_short(tree, change)
    }
    if unfinished:
        commit = tree.snapshots.commit(tree.candidate.base, new_entries(unfinished), "Edits that were cut short")
        ref = tree.git.save_ref(commit, "cut short")
        tree.files.write(old_entries(unfinished))
        command = "a hook" if by_hooks else "a check"
        undone = f"{listed(sorted(unfinished), 5)} changed during {command} that was cut short. That is undone."
        if in_checkout:
            log.warn(f"{undone} It is saved as {ref}.")
        else:
            log.needs_user(f"{undone} If it was yours, get it back with: {restore_command(ref, unfinished)}")
    return {path: edits[path] for path in edits.keys() - unfinished.keys()}


def _edits_since(tree: TaskTree, earlier: Changes, last_alive: float, *, with_new_and_deleted: bool) -> Changes:
    if not tree.makes_commits or tree.head.position()[:2] != tree.checkpoint.position[:2]:
        return {}
    now = tree.files.scan(tree.candidate.base)

    def counts(path: str, change: Change) -> bool:
        file = tree.root / path
        if changed_since(file if change.new else file.parent, last_alive):  # A deleted file has no time of its own.
            return False
        if all(map(is_file, change)):
            return True
        is_new_or_deleted = path not in earlier and ABSENT in change and any(map(is_file, change))
        return with_new_and_deleted and is_new_or_deleted and not tree.files.private.is_new_secret(path)

    changes = tree.work_filter.select(between(earlier, now), now)
    return {path: change for path, change in changes.items() if path in now and counts(path, change)}


def _is_cut_short(tree: TaskTree, change: Change) -> bool:
    blobs = tree.git.read_blobs([object_id(entry) for entry in change])
    old, new = (blobs.get(object_id(entry), b"") for entry in change)
    return old.startswith(new)


def _flag_edits_lost_in_a_switch(tree: TaskTree, earlier: Changes, head: str, log: Log) -> None:
    """Nothing is put back on another branch. What the user has committed on the first is not lost."""
    (branch, base, _), snapshots = tree.checkpoint.position, tree.snapshots
    committed = snapshots.compare(base, tree.git.resolve(branch or "HEAD") or base)
    earlier = {path: change for path, change in earlier.items() if change != committed.get(path)}
    now = dict.fromkeys(earlier, ABSENT) | snapshots.entries_in(head, earlier) | new_entries(tree.files.scan(head))
    flag_lost_edits(tree, tree.files.without_private_or_vanished(earlier, earlier), now, _COMMANDS, log)


def flag_lost_edits(tree: TaskTree, earlier: Changes, now: Entries, suspect: str, log: Log) -> None:
    """The user may have edited or committed a file without seeing that their earlier edits had been put aside."""
    if tree.git.is_ralphs_checkout:
        return
    users = (path for path in earlier.keys() & now if earlier[path] == tree.checkpoint.user_changes.get(path))
    lost = {path: earlier[path] for path in users if lacks_lines_of(tree.git, now[path], earlier[path])}
    if lost:
        commit = tree.snapshots.commit(tree.candidate.base, new_entries(lost), "The user's uncommitted files")
        log.needs_user(
            f"Some of your uncommitted lines in {listed(sorted(lost), 5)} are gone. {suspect} that was cut short "
            f"may have put them aside. To see them: git show {tree.git.save_ref(commit, 'uncommitted')}"
        )
