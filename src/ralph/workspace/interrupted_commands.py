"""Putting back the files that a check or a hook had stashed when it was cut short."""

import math

from ralph.changes import Changes, new_entries
from ralph.log import Log
from ralph.util.text import listed
from ralph.workspace.task_tree import TaskTree


def put_back_discarded_files(tree: TaskTree, earlier: Changes, log: Log, last_alive: float = math.inf) -> None:
    """Restores those of the `earlier` changes that are gone, be they the task's or the user's, and private files.

    Nothing is restored once the user has committed or switched branch. The caller scans the tree afterwards.
    """
    (branch, base, staged), position = tree.checkpoint.position, tree.head.position()
    if not tree.makes_commits or (position.branch, position.commit) != (branch, base):
        return
    tree.files.private.restore_or_flag(log, put_back=True, last_alive=last_alive)
    now = tree.files.scan(base)
    gone = {
        path: change
        for path, change in tree.files.without_private_or_vanished(earlier, now).items()
        if path not in now or change != now[path] == staged.get(path)
    }
    if gone:
        tree.files.write(new_entries(gone))
        tree.snapshots.stage({path: staged[path].new for path in gone.keys() & staged})
        log.warn(f"Put back what a check or a hook had discarded when it was cut short: {listed(sorted(gone), 5)}.")
