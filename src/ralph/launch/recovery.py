"""Putting in order what an earlier run left behind, however it ended."""

import math
from pathlib import Path

from ralph.backlog.files import BacklogFiles
from ralph.backlog.find import open_format
from ralph.backlog.guard import stored_backup
from ralph.log import Log
from ralph.process.lock import TreeLock
from ralph.process.reap import end_tagged
from ralph.store.keys import CHECKPOINT, CHECKPOINT_BACKLOG
from ralph.store.runs import last_run
from ralph.store.state import State
from ralph.util.paths import is_repository, run_folder
from ralph.verify.settings_guard import restore_settings
from ralph.workspace.git import Git
from ralph.workspace.recovery import recover_task
from ralph.workspace.saved_work import set_aside
from ralph.workspace.task_tree import TaskTree
from ralph.workspace.work_filter import NO_BACKLOG
from ralph.workspace.worktrees import existing_worktrees, remove_worktrees


def recover(git: Git, state: State, lock: TreeLock, log: Log) -> None:
    previous = last_run(state.database, git.root)
    if lock.previous_run and not (previous and previous.id == lock.previous_run and previous.result):
        end_tagged(f"{lock.previous_run}/")  # In case its keepers were killed with it.
    for restored in restore_settings(state, run_folder(git.run_id), lock.last_alive):
        log.warn(restored)
    if tree := _unfinished_tree(git, state):
        recover_task(tree, lock.last_alive, log)
    if backup := stored_backup(state):
        backlog = BacklogFiles(open_format(backup.list_path), state, run_folder(git.run_id))
        if backup.closing and not (tree and tree.task_key):
            backlog.committed()
        else:
            backlog.guard.restore(log, lock.last_alive)
    if existing_worktrees(git.root) and is_repository(git.root):
        save_and_remove_worktrees(git, state, log)


def drop_obsolete_task(git: Git, state: State, backlog: BacklogFiles, log: Log) -> None:
    """Ends the unfinished task in the tree if the user has removed it from the backlog, or marked it done."""
    if tree := _unfinished_tree(git, state):
        if not (task := backlog.list().find(tree.checkpoint.key)):
            set_aside(tree, state, log, reapply=True)
        elif task.mark == "done":  # The user finished it, so its files are theirs now.
            tree.end_task()


def save_and_remove_worktrees(git: Git, state: State, log: Log) -> None:
    """Saves the unfinished work in the worktrees, for whichever worker takes its task next, and removes them."""
    if main := _unfinished_tree(git, state):  # First, since a worktree that has the same task has more of it.
        set_aside(main, state, log, reapply=True)
    for path in existing_worktrees(git.root):
        own_state = State(state.database, path)
        if worktree := _unfinished_tree(git.at(path), own_state):
            recover_task(worktree, math.inf, log)
            set_aside(worktree, state, log, reapply=True)
        own_state.clear()
    remove_worktrees(git)


def _unfinished_tree(git: Git, state: State) -> TaskTree | None:
    if not (state.get(CHECKPOINT) and is_repository(git.root)):
        return None
    path = state.get(CHECKPOINT_BACKLOG)
    paths = BacklogFiles(open_format(Path(path)), state, run_folder(git.run_id)).paths if path else NO_BACKLOG
    return TaskTree(git, git.root, state, paths)
