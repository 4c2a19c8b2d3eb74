"""Saving a task's work under a ref, taking it out of the tree so that another task can begin, and putting it back."""

import os
from collections.abc import Collection, Iterable

from msgspec import structs

from ralph.changes import Changes, moved_repositories, nested_repositories, new_entries, old_entries
from ralph.log import Log
from ralph.report import Report
from ralph.store.keys import ABOUT_TESTS, CONFLICT, QUEUED_COPY, SAVED_TASK, SavedTask
from ralph.store.tree_store import TreeStore
from ralph.task import Task
from ralph.util.files import has_room_for_file
from ralph.util.paths import run_folder
from ralph.util.text import listed
from ralph.workspace.checkpoint import Working
from ralph.workspace.conflict import descriptions_of_commits, say_what_was_merged, store_conflict
from ralph.workspace.merging import builds_on, merge
from ralph.workspace.stash import stash_entries
from ralph.workspace.task_tree import TaskTree
from ralph.workspace.user_changes import untracked_conflicts


def as_commit(tree: TaskTree) -> str:
    """The whole tree as a commit on no branch, whose own changes are just the task's work."""
    tree.rescan()
    (parent, work, _), checkpoint = tree.candidate, tree.checkpoint
    others = {
        path: change
        for path, change in tree.uncommitted.items()
        if change.old or path not in tree.files.generated.ignored
    }
    if others.keys() - work.keys() or work.keys() & checkpoint.user_changes.keys():
        parent = tree.snapshots.commit(
            parent, new_entries(others) | old_entries(work), "Uncommitted files that are not the task's"
        )
    return tree.snapshots.commit(parent, new_entries(work), f"Unfinished work on {checkpoint.label}")


def save_work(tree: TaskTree) -> str:
    ref = tree.git.save_ref(as_commit(tree), tree.checkpoint.label)
    tree.files.record_bytes_and_modes(new_entries(tree.candidate.changes))
    return ref


def revert(tree: TaskTree, paths: Collection[str]) -> str:
    """Undoes the task's changes to these files, and names the ref under which all its work was saved first."""
    ref, work = save_work(tree), tree.candidate_with_kept_agent_commits.changes
    tree.write({path: work[path].old for path in paths})
    return ref


def flag_undone_work(tree: TaskTree, work: Changes, commands: str, log: Log) -> None:
    """Saves the work as it was before these commands ran, if they have undone any file of it, and says so."""
    label = tree.checkpoint.label
    if undone := _undone_files(tree, work):
        ref = tree.git.save_ref(
            tree.snapshots.commit(tree.candidate.base, new_entries(work), f"Undone work on {label}"), label
        )
        log.needs_user(f"The work on {listed(undone, 5)} was undone while {commands} ran. It is saved as {ref}.")


def put_back_undone_work(tree: TaskTree, work: Changes, log: Log) -> bool:
    """Restores the files of `work` that are back as they were before the task, as after a hook's `git stash`."""
    if undone := _undone_files(tree, work):
        log.warn(f"The work on {listed(undone, 5)} was discarded while git's hooks ran, and is put back.")
        tree.apply({path: work[path] for path in undone}, tree.candidate.done_report)
    return bool(undone)


def is_all_undone(tree: TaskTree, work: Changes) -> bool:
    return not tree.candidate.changes and bool(_undone_files(tree, work))


def _undone_files(tree: TaskTree, work: Changes) -> list[str]:
    now, gone = tree.uncommitted, sorted(work.keys() - tree.candidate.changes.keys()) if tree.makes_commits else []
    return [path for path in gone if path not in now or now[path].new == work[path].old]


def discard_work(tree: TaskTree) -> None:
    """Undoes the task's work, which must be safe elsewhere, and ends the task."""
    tree.clear_done_report()
    tree.files.write(old_entries(tree.candidate.changes))
    tree.end_task()


def set_aside(
    tree: TaskTree, store: TreeStore, log: Log, *, reapply_later: bool, for_task_key: str | None = None
) -> str | None:
    """Saves the task's work, takes it out of the tree, and names its ref. None means that there was none.

    With `reapply_later`, it is put back when the task, or the one with `for_task_key`, next begins.
    `store` is the main tree's.
    """
    if not (tree.makes_commits and tree.task_key):
        return None
    tree.resume_task(log)
    tree.rescan()
    pass_records_on(store, tree.task_key, (for_task_key or tree.task_key) if reapply_later else None)
    if queued := tree.store.get(QUEUED_COPY):
        store.set(SAVED_TASK.of(tree.task_key), structs.replace(queued, reapply=reapply_later))
        log.info(f"Took the work on {tree.checkpoint.label} out of the merge queue, and saved it as {queued.ref}.")
        discard_work(tree)
        tree.store.remove(QUEUED_COPY)
        return queued.ref
    _take_out_nested_repositories(tree, log)
    (_, work, done_report), label = tree.candidate, tree.checkpoint.label
    if ref := save_work(tree) if work or (done_report and reapply_later) else None:
        store.set(SAVED_TASK.of(for_task_key or tree.task_key), SavedTask(ref, reapply_later, done_report))
    if work:
        then = " It comes back when the task carries on." if reapply_later else ""
        log.info(f"Took the work on {label} out of the tree, and saved it as {ref}: {listed(list(work))}.{then}")
    discard_work(tree)
    if work and not tree.git.is_ralphs_checkout:  # The work may have had a link by which a moved one was still found.
        tree.files.private.restore_or_flag(log, put_back=True)
    return ref if work else None


def _take_out_nested_repositories(tree: TaskTree, log: Log) -> None:
    """No ref can hold one. A repository that the work has moved goes back, and any other becomes plain files."""
    origins = moved_repositories(tree.candidate.changes)
    for path in nested_repositories(tree.candidate.changes):
        if (origin := origins.get(path)) and has_room_for_file(place := tree.root / origin) and not place.exists():
            os.renames(tree.root / path, place)
            log.info(f"Moved the repository {path} back to {origin}.")
        else:
            kept = tree.snapshots.move_git_folder(path, run_folder(tree.git.run_id))
            log.needs_user(f"{path} was a git repository of its own. Until `ralph gc` removes it, its .git is {kept}")
        tree.rescan()


def reapply_as_finished(store: TreeStore, task_key: str, report: Report) -> None:
    """Has work that was set aside as failed put back and verified again, with no call, when its task next begins."""
    if saved := store.get(SAVED_TASK.of(task_key)):
        store.set(SAVED_TASK.of(task_key), SavedTask(saved.ref, True, report))


def save_queued_copy(tree: TaskTree, store: TreeStore) -> None:
    """Saves a task's work before it is merged with work that may never land. A stop or a crash keeps this copy."""
    (base, work, done_report), label = tree.candidate, tree.checkpoint.label
    if not tree.store.get(QUEUED_COPY):
        commit = tree.snapshots.commit(base, new_entries(work), f"Finished work on {label}")
        ref = tree.git.user_git.save_ref(commit, label)
        store.set(SAVED_TASK.of(tree.task_key), saved := SavedTask(ref, True, done_report))
        tree.store.set(QUEUED_COPY, saved)


def drop_queued_copy(tree: TaskTree, store: TreeStore) -> None:
    if queued := tree.store.get(QUEUED_COPY):
        tree.store.remove(QUEUED_COPY)
        store.remove(SAVED_TASK.of(tree.task_key))
        tree.git.user_git("update-ref", "-d", queued.ref)


def pass_records_on(store: TreeStore, key: str, to_key: str | None) -> None:
    """An unresolved conflict, and the reasons for changed tests, go with the work that they are about."""
    if key != to_key:
        store.move(CONFLICT, key, to_key)
        store.move(ABOUT_TESTS, key, to_key)


def save_and_clear_checkout_stash(tree: TaskTree, log: Log) -> None:
    """Saves and drops what an earlier task's agent left in a checkout's stash, so that the next cannot pop it."""
    if entries := stash_entries(tree.git) if tree.git.is_ralphs_checkout else []:
        for entry in entries:
            ref = tree.git.save_ref(tree.files.without_private(tree.snapshots.parent(entry), entry), "stash")
            log.info(f"Work was left in the checkout's stash. It is saved as {ref}.")
        tree.git("stash", "clear")


def reapply_work(tree: TaskTree, store: TreeStore, log: Log) -> str | None:
    """Puts the task's saved work back if it can. If not, gives the ref to point its agent to."""
    key, label, snapshots = SAVED_TASK.of(tree.task_key), tree.checkpoint.label, tree.snapshots
    if not (tree.makes_commits and (saved := store.get(key)) and (commit := tree.git.user_git.resolve(saved.ref))):
        return None
    if tree.git.is_ralphs_checkout:
        tree.git("update-ref", saved.ref, commit)  # Another worker may have saved it.
    if not saved.reapply or tree.candidate.changes:
        return saved.ref
    parent, present = snapshots.parent(commit), snapshots.tree_id(tree.candidate.base, new_entries(tree.uncommitted))
    merged = merge(tree.git, snapshots.compare(parent, commit), snapshots.compare(parent, present))
    changes, conflicts = merged.changes, merged.conflicts
    # Only finished work is worth resolving, and no marker may go into a file that the user is editing.
    may_be_resolved = saved.done_report and tree.uncommitted.keys().isdisjoint(conflicts)
    is_in_the_way = untracked_conflicts(tree.root, changes) or any(path in tree.files.private for path in changes)
    if (conflicts and not may_be_resolved) or is_in_the_way:
        store.remove(CONFLICT.of(tree.task_key))
        log.info(f"The earlier work on {label} no longer applies. It stays saved as {saved.ref}.")
        return saved.ref
    if conflicts:
        others = descriptions_of_commits(tree, f"{parent}..{tree.candidate.base}", conflicts, {})
        store_conflict(tree, store, merged, others, (saved.ref, saved.done_report), log)
    tree.apply(changes, None if conflicts else saved.done_report)
    store.remove(key)
    if changes:
        log.info(f"Put the earlier work on {label} back: {listed(list(changes))}.")
    say_what_was_merged(merged, log)
    return None


def adopt_restored_work(tree: TaskTree, tasks: Iterable[Task], log: Log) -> None:
    """Gives each task the saved work that the user has put back in the tree, as `git cherry-pick -n` does."""
    saved_tasks = tree.store.get_all(SAVED_TASK)
    for task in tasks if saved_tasks else ():
        saved = saved_tasks.get(SAVED_TASK.of(task.key))
        if task.mark != "open" or task.key == tree.task_key or not (saved and (commit := tree.git.resolve(saved.ref))):
            continue
        tree.resume_task(log)
        tree.suspend_task()
        position, work = tree.head.position(), tree.snapshots.compare(tree.snapshots.parent(commit), commit)
        user_changes = tree.checkpoint.user_changes if tree.task_key else tree.files.scan_after_user(position)
        found = {
            path: user_changes[path] for path in work.keys() & user_changes if user_changes[path].new != work[path].old
        }
        versions = [(path, side[path].new) for side in (found, position.staged) for path in found.keys() & side]
        if any(builds_on(tree.git, entry, work[path]) for path, entry in versions):
            _adopt(tree, task, found, log)
            tree.set_done_report(saved.done_report if new_entries(found) == new_entries(work) else None)
            tree.suspend_task()
            tree.store.remove(SAVED_TASK.of(task.key))
        elif found:
            log.needs_user(
                f"You have changed {listed(list(found))}, as the saved work on {task.label} does, but differently. "
                "Those changes stay yours. Commit them if they are part of the task."
            )


def _adopt(tree: TaskTree, task: Task, work: Changes, log: Log) -> None:
    set_aside(tree, tree.store, log, reapply_later=True)
    tree.snapshots.stage(old_entries(work))  # Staged changes are the user's, so these must not stay staged.
    tree.begin_task(task, log)
    tree.assign_changes(work, tree.uncommitted, tree.checkpoint.position, Working())
    log.info(f"The saved work on {task.label} is back in the tree, so it carries on from there: {listed(list(work))}.")
