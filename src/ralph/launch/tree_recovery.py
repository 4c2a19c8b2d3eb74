"""Recovering one work tree: its config, its unfinished task and its backlog.

A file that has changed since the crash is the user's, and stays. The agent may have changed it first, though, and
nothing tells the two edits apart. So where such a file decides what counts as done, it is flagged.
"""

import math
from pathlib import Path

from ralph.backlog.files import BacklogFiles
from ralph.backlog.guard import AgentEdits, BacklogBackup, stored_backup
from ralph.backlog.on_branch import done_at
from ralph.backlog.registry import open_format
from ralph.log import Log
from ralph.store.keys import LAST_BRANCH
from ralph.store.tree_store import TreeStore
from ralph.util.files import changed_since
from ralph.util.paths import run_folder
from ralph.verify.config_guard import flag_changed_config, restore_config
from ralph.workspace.around_agent import changed_by_git
from ralph.workspace.git import Git
from ralph.workspace.recovery import recover_task
from ralph.workspace.task_tree import TaskTree


def recover_tree(tree: TaskTree | None, git: Git, store: TreeStore, last_alive: float, log: Log) -> None:
    """`tree` is None if no task is unfinished there."""
    other_history = bool(tree and tree.forget_missing_objects())  # Then backups of files are of no use here.
    by_git = changed_by_git(tree) if tree and not tree.is_suspended else lambda _: False
    copies, backup = run_folder(git.run_id), stored_backup(store)

    def is_users(path: Path) -> bool:
        return other_history or by_git(path) or changed_since(path, last_alive)

    def is_in_doubt(path: Path) -> bool:
        return changed_since(path, last_alive) and not (other_history or by_git(path))

    flag_changed_config(store, copies, is_in_doubt, log)
    for restored in restore_config(store, copies, is_users):
        log.warn(restored)
    is_finished = bool(tree and backup and not other_history and _was_finished_since(tree, backup, last_alive))
    list_is_in_doubt = bool(backup and not backup.closing and any(map(is_in_doubt, backup.task_files)))
    if git.is_ralphs_checkout:
        call = tree and recover_task(tree, math.inf, log, store.get(LAST_BRANCH))
    else:
        call = tree and recover_task(tree, last_alive, log)
    edits = AgentEdits()
    if backup:
        backlog = BacklogFiles(open_format(backup.list_path), store, copies)
        if is_finished or (backup.closing and not (tree and tree.task_key)) or not git.root.exists():
            backlog.confirm_commit()
        elif (edits := backlog.guard.restore(log, is_users)).marked_done and any(map(is_users, backup.task_files)):
            log.warn(
                f"The interrupted task was marked done in {backup.list_path.name} without a commit, so it is open "
                "again. If you have finished it yourself, stop this run and mark it once more."
            )
        if list_is_in_doubt:
            backlog.guard.flag_changed_tasks(backup, log)
    if call:
        call.flag_unusual_changes(edits.put_back)


def _was_finished_since(tree: TaskTree, backup: BacklogBackup, last_alive: float) -> bool:
    """Whether the user has committed or merged the crashed task's mark, and other files too.

    A mark alone may be the one that the crash left, committed with an edit to the backlog. And one that the agent
    made counts for nothing, whatever is committed with it.
    """
    git, branch = tree.git, tree.checkpoint.position.branch
    if git.is_ralphs_checkout or tree.head.last_moved(branch) <= last_alive:
        return False
    if not (backup.closing or any(changed_since(path, last_alive) for path in backup.task_files)):
        return False
    if not ((then := tree.head.tip_at(branch, last_alive)) and (now := git.resolve("HEAD"))):
        return False
    backlog = open_format(backup.list_path)
    has_work = not all(map(tree.work_filter.is_backlog_file, tree.snapshots.compare(then, now)))
    return has_work and backup.task_key in done_at(git, now, backlog) - done_at(git, then, backlog)
