"""Putting back the files that a check or a hook had stashed when it was cut short."""

import math

from ralph.changes import Changes, new_entries
from ralph.log import Log
from ralph.util.text import listed
from ralph.workspace.stash import was_stashed_between
from ralph.workspace.task_tree import TaskTree


def put_back_discarded_files(
    tree: TaskTree, earlier: Changes, began: float, log: Log, last_alive: float = math.inf
) -> Changes:
    """Restores those of the `earlier` changes that are gone, be they the task's or the user's, and private files.

    It leaves out what the user has committed since the commands `began`. It gives what it has restored, and the
    caller scans the tree afterwards.
    """
    (branch, base, staged), position = tree.checkpoint.position, tree.head.position()
    if not tree.makes_commits or position.branch != branch:
        return {}
    if not tree.git.is_ralphs_checkout and was_stashed_between(tree.git, began, last_alive):
        log.needs_user("A check or a hook that was cut short has left an entry in the stash. Look at it, and drop it.")
    tree.files.private.restore_or_flag(log, put_back=True, last_alive=last_alive)
    now, committed = tree.files.scan(position.commit), tree.snapshots.compare(base, position.commit)
    gone = {
        path: change
        for path, change in tree.files.without_private_or_vanished(earlier, now).items()
        if path not in committed and (path not in now or change != now[path] == staged.get(path))
    }
    if gone:
        tree.files.write(new_entries(gone))
        tree.head.stage_again(tree.checkpoint.position, position, gone)
        log.warn(f"Put back what a check or a hook had discarded when it was cut short: {listed(sorted(gone), 5)}.")
    return gone
