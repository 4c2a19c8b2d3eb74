"""Putting in order what an earlier run left behind, however it ended."""

import contextlib
import math
from collections.abc import Sequence
from pathlib import Path

from ralph.backlog.files import BacklogFiles
from ralph.backlog.guard import stored_backup
from ralph.backlog.ordering import parents_of
from ralph.backlog.registry import open_format
from ralph.backlog.worker_copy import WorkerCopy
from ralph.engine.folder_watch import flag_writes_of_unfinished_attempt
from ralph.errors import GitError, Refusal
from ralph.launch.tree_recovery import recover_tree
from ralph.log import Log
from ralph.process.identity import git_tag
from ralph.process.lock import TreeLock, is_holding, is_leased, last_holder, lock_work_tree
from ralph.process.reap import end_tagged
from ralph.process.runner import Runner
from ralph.store.database import Database, storable
from ralph.store.keys import CHECKPOINT, CHECKPOINT_BACKLOG, CONFLICT, SAVED_TASK
from ralph.store.runs import has_ended, latest_in_each_place
from ralph.store.tree_store import TreeStore
from ralph.task import Task
from ralph.util.paths import is_repository, run_folder
from ralph.workspace.checkouts import (
    existing_workers,
    forget_git_worktrees,
    keep_damaged_checkout,
    remove_checkout,
    remove_clean_checkout,
    repair_checkout,
)
from ralph.workspace.checkpoint import Suspended, load_checkpoint
from ralph.workspace.git import Git, nul_split
from ralph.workspace.parked_files import take_out_ignored_files
from ralph.workspace.saved_work import pass_records_on, save_and_clear_checkout_stash, set_aside
from ralph.workspace.stash import stash_entries
from ralph.workspace.task_tree import TaskTree
from ralph.workspace.work_filter import NO_BACKLOG


def lock_and_recover(git: Git, store: TreeStore, runner: Runner, log: Log, stack: contextlib.ExitStack) -> None:
    """Locks the work tree until `stack` closes, and puts in order what a crash has left there."""
    lock = stack.enter_context(lock_work_tree(git.root, git.run_id))
    stack.enter_context(contextlib.closing(runner)).leases.append(lock.lease)
    stack.callback(end_tagged, git_tag(runner.owner))  # A filter in .gitattributes may have started a daemon.
    _recover(git, store, lock, log)
    stack.callback(remove_clean_checkout, git.root)
    runner.start_keepers(1)  # Only now, since a keeper overwrites the time that recovery goes by.


def end_processes_of_killed_runs(database: Database, folder: Path) -> None:
    """Ends what the project's killed runs have left running, also where this run does not work, or is refused."""
    for run in latest_in_each_place(database, storable(folder)):
        if run.status == "interrupted" and not is_leased(run.work_tree):  # Otherwise its keepers are doing that.
            end_tagged(f"{run.id}/")


def recover_users_folder(git: Git, store: TreeStore, log: Log) -> None:
    """Before a run in a checkout, puts the user's folder in order if a run there was killed.

    The new run takes its config, backlog and first commit from there, and the killed agent may have changed them.
    """
    killed = last_holder(git.root)
    if not killed or has_ended(store.database, killed) or is_holding(git.root, killed):
        return
    was_cut_short = (checkpoint := load_checkpoint(store)) and not isinstance(checkpoint.state, Suspended)
    with lock_work_tree(git.root, killed) as lock:  # The next run there ends the processes of whichever run this names.
        _recover(git, store, lock, log)
        tree = open_unfinished_tree(git, store) if was_cut_short else None
        if tree and not tree.head.why_tree_must_be_left(tree.checkpoint.position):
            tree.resume_task(log)
            tree.restore_user_changes(log)
            tree.suspend_task()


def _recover(git: Git, store: TreeStore, lock: TreeLock, log: Log) -> None:
    with contextlib.closing(Runner(git.run_id)) as runner:
        if lock.previous_run and not has_ended(store.database, lock.previous_run):
            end_tagged(f"{lock.previous_run}/")  # In case its keepers were killed with it.
            runner.start_keepers(1)  # It ends git if Ralph dies now. It has no lease, whose time must not change yet.
        recover_tree(open_unfinished_tree(git, store), git, store, lock.last_alive, log)
        remove_clean_checkout(git.root)
        if existing_workers(git.root):
            save_and_remove_workers(git, store, log, last_alive=lock.last_alive)


def drop_obsolete_task(git: Git, store: TreeStore, backlog: BacklogFiles, log: Log) -> None:
    """Ends the unfinished task in the tree if the user has removed it from the backlog, or marked it done."""
    listing = backlog.list()
    if tree := open_unfinished_tree(git, store):
        task, label = listing.find(tree.checkpoint.key), tree.checkpoint.label
        if not task or (task.mark == "done" and git.is_ralphs_checkout) or (task.mark == "open" and task.is_epic):
            ref = set_aside(tree, store, log, reapply_later=True)
            if ref and task and task.mark == "done":
                _flag_mark_of_another(label, log)
            elif ref and not task and any(one.id == label and one.mark == "open" for one in listing.tasks):
                log.needs_user(
                    f"The task {label} has a new title, so it counts as another and starts afresh. "
                    f"The unfinished work is saved as {ref}."
                )
        elif task.mark == "done":  # The user finished it, so its files are theirs now.
            store.remove(CONFLICT.of(tree.task_key))
            tree.end_task()
    _pass_work_to_children(listing.tasks, store)


def _pass_work_to_children(tasks: Sequence[Task], store: TreeStore) -> None:
    """Gives the saved work of a task that is now worked through its subtasks to the first of those."""
    by_id = {task.id: task for task in tasks}
    for epic in (task for task in tasks if task.is_epic and task.mark == "open"):
        if store.get(SAVED_TASK.of(epic.key)):
            open_tasks = (task for task in tasks if task.mark == "open" and not task.is_epic)
            child = next((task for task in open_tasks if epic in parents_of(task, by_id)), None)
            if child and not store.get(SAVED_TASK.of(child.key)):
                pass_records_on(store, epic.key, child.key)
                store.move(SAVED_TASK, epic.key, child.key)


def save_and_remove_workers(
    git: Git, store: TreeStore, log: Log, *, keep_main: bool = False, last_alive: float = math.inf
) -> None:
    """Saves the unfinished work in a parallel run's checkouts, for whoever takes its task next, and removes them.

    `last_alive` is the time of the run's crash, if it had one.
    """
    if not is_repository(git.user_git.root):  # It was moved. The next run in its new place finds the checkouts.
        return
    # The main tree goes first, since a worker with the same task has more of it.
    if not keep_main and (main_tree := open_unfinished_tree(git, store)):
        set_aside(main_tree, store, log, reapply_later=True)
    for path in (paths := existing_workers(git.root)):
        own_state = TreeStore(store.database, path)
        checkpoint, own_git = own_state.get(CHECKPOINT), git.in_checkout(path)
        if checkpoint and (worker := open_unfinished_tree(own_git, own_state)):
            _recover_worker(worker, git, store, last_alive, log)
            set_aside(worker, store, log, reapply_later=True)
            take_out_ignored_files(worker, store, checkpoint.key, log, reapply_later=True)
        elif checkpoint or (last_alive < math.inf and own_state.is_empty() and _has_changes(own_git)):
            keep_damaged_checkout(own_git, f"damaged-{path.name}", log)  # The history may have been lost.
        with contextlib.suppress(GitError):  # The user's `git gc` may have pruned the entries.
            if stash_entries(own_git) and (tree := open_unfinished_tree(own_git, own_state, even_without_a_task=True)):
                save_and_clear_checkout_stash(tree, log)
        own_state.clear()
        remove_checkout(path)
    forget_git_worktrees(git.user_git, paths)


def _recover_worker(worker: TaskTree, main_git: Git, main_store: TreeStore, last_alive: float, log: Log) -> None:
    """Recovers its checkout, and then sees to what a call that was cut short means for the main tree."""
    backup, copies = stored_backup(worker.store), run_folder(main_git.run_id)
    recover_tree(worker, worker.git, worker.store, math.inf, log)  # The user changes nothing there.
    if not main_git.is_ralphs_checkout:
        flag_writes_of_unfinished_attempt(worker, TaskTree(main_git, main_git.root, main_store), last_alive, log)
    if backup:
        real_list = main_git.root / backup.list_path.relative_to(worker.root)
        with contextlib.suppress(Refusal):  # It may be unreadable by now. The run then says so.
            real = BacklogFiles(open_format(real_list), main_store, copies)
            WorkerCopy(real, main_git.root, worker.store, copies).send_back(backup.task_files, log)
            if (task := real.list().find(backup.task_key)) and task.mark == "done":
                _flag_mark_of_another(task.id, log)


def _flag_mark_of_another(label: str, log: Log) -> None:
    """An agent in a checkout can reach the real list by its path."""
    log.needs_user(
        f"{label} is marked done, but not by Ralph, which has not committed its unfinished work. "
        "If that was not you, take the mark off and run again."
    )


def _has_changes(checkout: Git) -> bool:
    """Whether it has files or commits of its own. Deletions do not count, since its removal may have been cut short."""
    if not repair_checkout(checkout):
        return False
    written = nul_split(checkout("ls-files", "-z", "--modified", "--others", "--exclude-standard"))
    staged = checkout("diff-index", "--cached", "--name-only", "HEAD", "--")
    own_commit = checkout.user_git("rev-list", "-1", checkout("rev-parse", "HEAD"), "--not", "--all")
    return bool(staged or own_commit) or any((checkout.root / path).exists() for path in written)


def open_unfinished_tree(git: Git, store: TreeStore, *, even_without_a_task: bool = False) -> TaskTree | None:
    usable = repair_checkout(git) if git.is_ralphs_checkout else is_repository(git.root)
    if not (usable and (store.get(CHECKPOINT) is not None or even_without_a_task)):
        return None
    path = store.get(CHECKPOINT_BACKLOG)
    paths = BacklogFiles(open_format(Path(path)), store, run_folder(git.run_id)).paths if path else NO_BACKLOG
    return TaskTree(git, git.root, store, paths)
