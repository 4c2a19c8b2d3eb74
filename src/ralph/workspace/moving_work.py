"""Moving a task's work onto a newer commit, and lending it to the tree in which it lands."""

import contextlib
from collections.abc import Iterator

from ralph.changes import Changes, between, new_entries, old_entries, without
from ralph.log import Log
from ralph.store.keys import LAST_BRANCH, REPLACED_BACKLOG, USERS_BACKLOG, ReplacedBacklog
from ralph.util.files import content_of
from ralph.workspace.branch import Branch
from ralph.workspace.checkpoint import HandedOver, Working
from ralph.workspace.head import HeadPosition
from ralph.workspace.merging import merge
from ralph.workspace.saved_work import discard_work, set_aside
from ralph.workspace.task_tree import TaskTree
from ralph.workspace.user_changes import untracked_conflicts


def move_onto(tree: TaskTree, commit: str) -> bool:
    """Puts a checkout, with its task's work if it has any, on another commit. False if they conflict."""
    if (base := tree.head.position().commit) == commit:
        return True
    upstream = tree.snapshots.compare(base, commit)
    merged = merge(tree.git, tree.candidate.changes if tree.task_key else {}, upstream)
    if not merged.conflicts:
        reset_with_work(tree, commit, merged.changes, upstream)
    return not merged.conflicts


def reset_with_work(tree: TaskTree, commit: str, work: Changes, upstream: Changes | None = None) -> None:
    """Puts a checkout on the commit, with `work` in place of its task's work. `upstream` is how the commits differ."""
    base = tree.head.position().commit
    upstream = tree.snapshots.compare(base, commit) if upstream is None else upstream
    old_work = tree.candidate.changes if tree.task_key else {}
    if (commit, work) == (base, old_work):
        return
    _save_backlog_files(tree, base, list(filter(tree.work_filter.is_backlog_file, upstream)))
    wanted, present = old_entries(old_work) | new_entries(upstream) | new_entries(work), new_entries(old_work)
    tree.snapshots.write({path: entry for path, entry in wanted.items() if present.get(path) != entry})
    tree.git("reset", "--quiet", commit, "--")
    position = tree.head.moved_to(HeadPosition(None, commit, {}))
    if tree.task_key:
        rest = tree.uncommitted.keys() - wanted.keys()
        tree.assign_changes(work, {path: tree.uncommitted[path] for path in rest} | work, position, Working())


def _save_backlog_files(tree: TaskTree, base: str, paths: list[str]) -> None:
    """Before they are overwritten in the run's own checkout. Its backlog then takes the additions from them."""
    if not paths or tree.store.get(LAST_BRANCH) is None or tree.store.get(REPLACED_BACKLOG) is not None:
        return
    files = {path: content for path in paths if (content := content_of(tree.root / path)) is not None}
    with tree.store.database.transaction():
        tree.store.set(REPLACED_BACKLOG, ReplacedBacklog(base, files, tree.store.get(USERS_BACKLOG) or {}))
        tree.store.remove(USERS_BACKLOG)


def follow_branch(tree: TaskTree, branch: Branch, log: Log) -> None:
    """Moves a checkout to its branch's commit, which the user may have changed. Work that conflicts is set aside."""
    if (commit := branch.refresh()) != tree.head.position().commit:
        tree.resume_task(log)
        if not move_onto(tree, commit):
            set_aside(tree, tree.store, log, reapply_later=True)
            move_onto(tree, commit)


@contextlib.contextmanager
def handed_over(tree: TaskTree, to: TaskTree) -> Iterator[None]:
    """Lends the task's work to another tree with the same files, and takes it back unless it was committed there.

    At every instant, the stored checkpoint of one of the two trees covers all of the work.
    """
    try:
        to.apply(tree.candidate.changes, tree.candidate.done_report)
        tree.set_state(HandedOver())
        yield
    finally:
        if not to.task_key:
            discard_work(tree)  # A move to a later commit writes only what that has changed, which may not include it.
        elif isinstance(to.checkpoint.state, Working):  # Or else its commit failed halfway, and is left to recovery.
            if isinstance(tree.checkpoint.state, HandedOver):
                take_back(tree, to)
            discard_work(to)


def take_back(tree: TaskTree, holder: TaskTree) -> None:
    """Makes the task's work in `tree` what it has become in the tree that it was handed over to."""
    tree.set_state(Working())
    tree.apply(between(tree.candidate.changes, holder.candidate.changes), holder.candidate.done_report)


def uncommitted_in_the_way(tree: TaskTree, changes: Changes) -> list[str]:
    """The user's uncommitted files that writing these changes would overwrite."""
    dirty = changes.keys() & (tree.uncommitted.keys() | tree.checkpoint.position.staged.keys())
    edited = [path for path in sorted(dirty) if path not in tree.files.generated]
    edited += [path for path in changes if path in tree.files.private and changes[path].old]
    return edited + untracked_conflicts(tree.root, without(changes, dirty))
