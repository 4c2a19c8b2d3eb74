"""Taking a work tree for one run or command."""

import contextlib

from ralph.launch.recovery import recover
from ralph.log import Log
from ralph.process.lock import lock_work_tree
from ralph.process.runner import Runner
from ralph.store.tree_store import TreeStore
from ralph.workspace.checkouts import remove_clean_checkout
from ralph.workspace.git import Git


def lock_and_recover(git: Git, store: TreeStore, runner: Runner, log: Log, stack: contextlib.ExitStack) -> None:
    """Locks the work tree until `stack` closes, and puts in order what a crash has left there."""
    lock = stack.enter_context(lock_work_tree(git.root, git.run_id))
    stack.enter_context(contextlib.closing(runner)).leases.append(lock.lease)
    recover(git, store, lock, log)
    stack.callback(remove_clean_checkout, git.root)
    runner.start_keepers(1)  # Only now, since a keeper overwrites the time that recovery goes by.
