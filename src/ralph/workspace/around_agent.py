"""Sorting out what an agent did to the tree: what is the task's work, and what must be undone."""

import contextlib
import math
from collections.abc import Callable, Iterator
from pathlib import Path

from ralph.changes import ABSENT, Changes, between, old_entries, without
from ralph.errors import Halt
from ralph.log import Log
from ralph.util.text import listed
from ralph.workspace.agents_commits import keep_agent_commits, restore_head
from ralph.workspace.agents_files import save_replaced_output
from ralph.workspace.agents_refs import flag_agents_refs, users_commits_kept
from ralph.workspace.checkpoint import ReadOnly, Suspended, Working
from ralph.workspace.ended_call import EndedCall
from ralph.workspace.git import restore_command
from ralph.workspace.operations import operations_in_progress
from ralph.workspace.pulled_files import files_just_pulled
from ralph.workspace.rollbacks import AgentsBacklog, lost_with_restored_backlog, lost_with_staged_backlog
from ralph.workspace.saved_work import save_work
from ralph.workspace.stash_and_hooks import StashAndHooksGuard
from ralph.workspace.task_tree import TaskTree


@contextlib.contextmanager
def agent_running(
    tree: TaskTree,
    backlog_as_agent_left_it: Callable[[], AgentsBacklog],
    on_violation: Callable[[str], None],
    log: Log,
    *,
    read_only: bool,
) -> Iterator[None]:
    """Afterwards, undoes what the agent did to git and to the user's files, and to every file if `read_only`.

    Anything that should fail the attempt is passed to `on_violation`. If the user may have switched branch or begun a
    merge meanwhile, nothing is undone, and the run stops.
    """
    earlier = tree.uncommitted
    tree.files.record_all_bytes_and_modes(tree.checkpoint.position, earlier)
    stash_and_hooks = StashAndHooksGuard.before_a_call(tree)
    if tree.in_git and not tree.git.is_ralphs_checkout:
        tree.files.private.restore_or_flag(log, put_back=tree.makes_commits)  # They may have changed since.
        tree.user_changes_backup.save(tree.checkpoint, tree.work_filter, tree.files.private, log)
    if read_only:
        tree.set_state(ReadOnly(earlier))
    try:
        with users_commits_kept(tree, stash_and_hooks.stashes):
            tree.files.ignored_writes.begin_call()
            try:
                yield
            finally:
                stash_and_hooks.save_dropped_stashes(log)
                flag_agents_refs(tree, log)
    finally:
        if reason := _why_tree_must_be_left(tree):
            suspend_in_place(tree, earlier, log)
            raise Halt("blocked", reason)
        for violation in _after_agent(tree, earlier, backlog_as_agent_left_it(), log):
            on_violation(violation)
        stash_and_hooks.flag_changed_hooks(log)
        if read_only:
            undo_changes(tree, earlier, log)
            tree.set_state(Working())


def changed_by_git(tree: TaskTree) -> Callable[[Path], bool]:
    """Tells which files a switch, a merge or a pull that stays has changed in the call. No guard may put those back."""
    paths = _paths_of_switch_or_merge(tree) if _why_tree_must_be_left(tree) else set()
    return ({tree.root / path for path in paths} | files_just_pulled(tree, only_staying=True)).__contains__


def suspend_in_place(tree: TaskTree, earlier: Changes, log: Log, last_alive: float = math.inf) -> None:
    """Suspends the task in a tree that is on another branch or in mid-merge. What git itself wrote is not its work."""
    by_switch_or_merge, now = _paths_of_switch_or_merge(tree), tree.files.scan(tree.head.position().commit)
    save_replaced_output(tree, now, log)
    keep_agent_commits(tree, tip := tree.git.resolve(tree.checkpoint.position.branch or "HEAD"), log)
    written = without(now, by_switch_or_merge)
    _flag_users_missing_files(tree, written, tip, log)
    tree.files.private.restore_or_flag(log, put_back=False, last_alive=last_alive)
    tree.set_state(Suspended(earlier if isinstance(tree.checkpoint.state, ReadOnly) else earlier | written))


def _flag_users_missing_files(tree: TaskTree, present: Changes, tip: str | None, log: Log) -> None:
    """They are not put back, since the user may have cleared them away in order to switch or merge."""
    user = tree.checkpoint.user_changes
    missing = [path for path in user.keys() - present.keys() if tree.work_filter.is_work(path, user[path])]
    committed = tree.snapshots.entries_in(tip, missing) if tip and missing else {}
    if gone := {path: user[path] for path in sorted(missing) if committed.get(path, ABSENT) != user[path].new}:
        tree.user_changes_backup.save(tree.checkpoint, tree.work_filter, tree.files.private, log)
        tree.user_changes_backup.flag_discarded(gone, "during the agent's call", log)


def undo_changes(tree: TaskTree, wanted: Changes, log: Log) -> None:
    """Saves and undoes what has changed, under a read-only agent, since the tree was `wanted`."""
    stray = tree.work_filter.select(
        between(tree.files.without_private_or_vanished(wanted, tree.uncommitted), tree.uncommitted), tree.uncommitted
    )
    if not stray:
        return
    ref = save_work(tree)
    tree.write(old_entries(stray))
    if tree.git.is_ralphs_checkout:
        log.warn(f"An agent that should only look changed {listed(list(stray))}. That is set aside as {ref}.")
    else:
        log.needs_user(
            f"{listed(list(stray))} changed while an agent that should only look was running. "
            f"That change is undone. If it was yours, get it back with: {restore_command(ref, stray)}"
        )


def _why_tree_must_be_left(tree: TaskTree) -> str | None:
    return (
        tree.head.why_tree_must_be_left(tree.checkpoint.position)
        if tree.makes_commits and tree.head.has_moved()
        else None
    )


def _paths_of_switch_or_merge(tree: TaskTree) -> set[str]:
    (_, base, staged), tip = tree.checkpoint.position, tree.git.resolve("HEAD") or tree.git.empty_tree
    merged = tree.snapshots.staged(tip).keys() - staged.keys() if operations_in_progress(tree.git) else set()
    return tree.snapshots.compare(base, tip).keys() | merged


def _after_agent(tree: TaskTree, earlier: Changes, agents_backlog: AgentsBacklog, log: Log) -> list[str]:
    call = EndedCall(tree, earlier, log)
    lost = lost_with_restored_backlog(tree, agents_backlog) if tree.makes_commits else {}
    if tree.makes_commits and tree.head.has_moved():
        lost = tree.head.missing_from(tree.candidate.base) or lost_with_staged_backlog(tree) or lost
        restore_head(tree, log)
    violations = call.undo_forbidden_changes(tree.task.text, lost)
    tree.restore_user_changes(log)
    if tree.makes_commits:
        tree.files.undo_rewrites(tree.candidate.base, tree.uncommitted)
    call.flag_unusual_changes(agents_backlog)
    return violations
