"""After a crash, finding out whether the task's commit was made, and which changes are the task's."""

from ralph.changes import Changes, Entries, between, is_file, new_entries, object_id, without
from ralph.log import NO_LOG, Log
from ralph.store.keys import CHECKPOINT_TASK_TEXT, Committing
from ralph.util.files import changed_since
from ralph.workspace.agents_commits import keep_agent_commits, restore_head
from ralph.workspace.agents_refs import flag_agents_refs
from ralph.workspace.around_agent import suspend_in_place, undo_changes
from ralph.workspace.around_checks import record_edits_by_checks
from ralph.workspace.checkpoint import ReadOnly, Suspended
from ralph.workspace.ended_call import EndedCall
from ralph.workspace.git_locks import lock_holder
from ralph.workspace.head import HeadPosition
from ralph.workspace.interrupted_commands import InterruptedCommand, flag_lost_edits
from ralph.workspace.rollbacks import lost_with_backlog_in_tree
from ralph.workspace.stash_and_hooks import StashAndHooksGuard
from ralph.workspace.task_tree import TaskTree


def recover_task(tree: TaskTree, last_alive: float, log: Log, branch: str | None = None) -> EndedCall | None:
    """Leaves the task as a clean stop would have: ended if its commit was made, and otherwise suspended.

    No process of the crashed run was alive after `last_alive`, so whatever changed later is the user's doing.
    In a checkout, `branch` is the ref that the run moved. Gives a call that was cut short, whose flags are still due.
    """
    if not tree.task_key:
        return None
    _remove_abandoned_lock(tree, last_alive)
    if isinstance(state := tree.checkpoint.state, Suspended):
        if state.checks_began:
            _recover_from_checks(tree, state.uncommitted, state.checks_began, last_alive, log)
        return None
    stash_and_hooks = StashAndHooksGuard.after_a_crash(tree)
    stash_and_hooks.save_dropped_stashes(log)
    flag_agents_refs(tree, log, last_alive)
    now, was = tree.head.position(), tree.checkpoint.position
    moved_later = tree.head.last_moved(was.branch) > last_alive
    if isinstance(state, Committing) and (commit := _commit_that_stays(tree, state, branch, moved_later=moved_later)):
        _restore_index(tree, now, only_if_modified=moved_later)
        log.info(f"The interrupted run had already committed {tree.checkpoint.label}, as {commit[:7]}.")
        tree.end_task()
        return None
    lost: Changes = {}
    if moved_later:
        _restore_index(tree, now, only_if_modified=True)
        if not isinstance(state, Committing):
            keep_agent_commits(tree, tree.head.tip_at(was.branch, last_alive), log)
    elif tree.head.why_tree_must_be_left(was):
        _undo_interrupted_commit(tree, last_alive, log)
        suspend_in_place(tree, tree.checkpoint.user_changes, log, last_alive)
        return None
    else:
        lost = _restore_head(tree, now, last_alive, log)
    _undo_interrupted_commit(tree, last_alive, log)
    was_in_a_call = tree.files.ignored_writes.call_began is not None
    call = EndedCall(tree, tree.checkpoint.user_changes, log, last_alive)
    for violation in call.undo_forbidden_changes(tree.store.get(CHECKPOINT_TASK_TEXT), lost):
        log.warn(violation)
    _suspend(tree, call.changed_later, last_alive, log)
    stash_and_hooks.flag_changed_hooks(log)
    return call if was_in_a_call else None


def _restore_head(tree: TaskTree, now: HeadPosition, last_alive: float, log: Log) -> Changes:
    """Keeps what the user has staged since. Gives the changes that a rollback of the agent's may have taken out."""
    staged_later = _staged_by_user(tree, now, last_alive)  # Before any scan, which renews the objects' times.
    lost = tree.head.missing_from(tree.candidate.base)
    if not (lost or isinstance(tree.checkpoint.state, Committing)):
        lost = lost_with_backlog_in_tree(tree)
    restore_head(tree, log)
    tree.snapshots.stage(staged_later)
    tree.snapshots.reset_index()
    return lost


def _undo_interrupted_commit(tree: TaskTree, last_alive: float, log: Log) -> None:
    if isinstance(state := tree.checkpoint.state, Committing) and state.began and state.uncommitted:
        InterruptedCommand(tree, state.uncommitted, state.began, log, state.hooked, last_alive).undo()


def _recover_from_checks(tree: TaskTree, earlier: Changes, began: float, last_alive: float, log: Log) -> None:
    left = InterruptedCommand(tree, earlier, began, log, is_hook=False, last_alive=last_alive).undo()
    if edits := without(left, earlier):
        record_edits_by_checks(tree, edits, earlier | edits, log)
    if left and not tree.git.is_ralphs_checkout:
        tree.user_changes_backup.save(tree.checkpoint, tree.work_filter, tree.files.private, NO_LOG)
        tree.user_changes_backup.flag_rewritten(left, tree.checkpoint.user_changes, "while the checks ran", log)
    tree.set_state(Suspended(earlier))


def _suspend(tree: TaskTree, changed_later: set[str], last_alive: float, log: Log) -> None:
    """Suspends the task without the files that the user has changed since the crash."""
    state, user, later = tree.checkpoint.state, tree.checkpoint.user_changes, set(changed_later)
    written = between(user, tree.uncommitted)
    if not isinstance(state, Committing):
        edited = {path: tree.uncommitted[path].new for path in later & tree.uncommitted.keys()}
        flag_lost_edits(tree, user, edited, "An agent", log)
    if isinstance(state, ReadOnly):
        undo_changes(tree, _overlay(later, source=tree.uncommitted, rest=state.uncommitted), log)
    as_left = user
    if isinstance(state, ReadOnly | Committing) and state.uncommitted is not None:  # The work is known.
        as_left = state.uncommitted
        later |= between(user, as_left).keys() - between(user, tree.uncommitted).keys()  # The user cleared that away.
        later |= written.keys() - between(user, as_left).keys()  # A hook or the user wrote that, and no agent.
    tree.set_state(Suspended(_overlay(later, source=as_left, rest=tree.uncommitted)))
    # Last, because the files that it writes would look as if the user had changed them.
    tree.files.undo_rewrites(tree.candidate.base, tree.uncommitted, last_alive)


def _remove_abandoned_lock(tree: TaskTree, last_alive: float) -> None:
    """Removes a lock that the crashed run left, without the wait that one of unknown origin gets."""
    lock = tree.git.directory / "index.lock"
    if lock.exists() and not changed_since(lock, last_alive) and not lock_holder(lock, [tree.root]):
        lock.unlink(missing_ok=True)


def _commit_that_stays(
    tree: TaskTree, committing: Committing, moved_branch: str | None, *, moved_later: bool
) -> str | None:
    """The task's commit, if it was made. Hooks may have rewritten it unverified; then it must be pushed or built on."""
    git, (branch, base, _) = tree.git.user_git if moved_branch else tree.git, tree.checkpoint.position
    if committing.hooked and not (moved_branch or moved_later or tree.head.has_pushed_since(base)):
        return None
    if not (tip := git.resolve(moved_branch or branch or "HEAD")):
        return None
    commits = git.commits_since(base, tip)
    newest_first = git("rev-list", "--fixed-strings", f"--grep={committing.subject}", *commits, "--").split()
    return newest_first[-1] if newest_first else None


def _restore_index(tree: TaskTree, now: HeadPosition, *, only_if_modified: bool) -> None:
    """Gives the user back what they had staged, without the backlog that Ralph had staged for a commit.

    Ralph unstages their files for a moment to commit, and to undo an agent's commit. File times cannot tell whether
    it died in that moment, because its git commands may finish after it, so this goes by content.
    """
    earlier, was_committing = tree.checkpoint.position, isinstance(tree.checkpoint.state, Committing)
    now = tree.head.unstage(now, list(filter(tree.work_filter.is_backlog_file, now.staged)) if was_committing else [])
    tree.head.stage_again(earlier, now, tree.files.scan(now.commit) if only_if_modified else earlier.staged)


def _staged_by_user(tree: TaskTree, now: HeadPosition, last_alive: float) -> Entries:
    """The files that were staged after the crash. The index has no time for that, but their objects do."""
    if tree.git.is_ralphs_checkout or not changed_since(tree.git.directory / "index", last_alive):
        return {}
    return {
        path: entry
        for path, entry in new_entries(now.staged).items()
        if is_file(entry) and tree.git.was_stored_since(object_id(entry), last_alive)
        if not tree.work_filter.is_backlog_file(path)
    }


def _overlay(paths: set[str], *, source: Changes, rest: Changes) -> Changes:
    """A tree with these paths as they are in `source`, and all others as they are in `rest`."""
    return without(rest, paths) | {path: source[path] for path in source.keys() & paths}
