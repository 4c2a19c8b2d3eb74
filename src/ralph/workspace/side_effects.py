"""Sorting out what an agent or a check did to the tree: what is the task's work, and what must be undone."""

import contextlib
from collections.abc import Iterator

from ralph.changes import ABSENT, Changes, before, between
from ralph.log import Log
from ralph.util.text import listed
from ralph.workspace.checkpoint import Paused, ReadOnly, Working
from ralph.workspace.saved_work import save_work
from ralph.workspace.task_tree import TaskTree


@contextlib.contextmanager
def agent_running(tree: TaskTree, violations: list[str], log: Log, *, read_only: bool) -> Iterator[None]:
    """Afterwards, undoes what the agent did to git and to the user's files, and to every file if `read_only`.

    Anything that should fail the attempt is added to `violations`.
    """
    earlier = tree.uncommitted
    if read_only:
        tree.set_state(ReadOnly(earlier))
    try:
        yield
    finally:
        violations += _after_agent(tree, earlier, log)
        if read_only:
            undo_changes(tree, earlier, log)
            tree.set_state(Working())


@contextlib.contextmanager
def checks_running(tree: TaskTree, log: Log) -> Iterator[None]:
    """Pauses the task, so that what checks write is not its work, except in its own files."""
    earlier = tree.uncommitted
    tree.set_state(Paused(earlier))
    try:
        with tree.filter.generated.checks_running():
            yield
    finally:
        tree.head.require_branch()
        tree.resume_task()
        new = {path: change for path, change in tree.uncommitted.items() if path not in earlier}
        tree.filter.generated.made_by_checks(path for path, change in new.items() if change.old == ABSENT)
    if edited := tree.filter.select(new, tree.uncommitted).keys() - tree.candidate.changes.keys():
        log.flag(f"{listed(sorted(edited))} changed while the checks ran. That is left uncommitted.")


def undo_changes(tree: TaskTree, wanted: Changes, log: Log) -> None:
    """Saves and undoes what a read-only agent has changed since the tree was `wanted`."""
    if stray := tree.filter.select(between(wanted, tree.uncommitted), tree.uncommitted):
        ref = save_work(tree)
        tree.write(before(stray))
        log.warn(f"An agent that should only look changed {listed(list(stray))}. That is set aside as {ref}.")


def _after_agent(tree: TaskTree, earlier: Changes, log: Log) -> list[str]:
    lost: Changes = {}
    if tree.commits and tree.head.has_moved():
        lost = tree.head.missing_from(tree.candidate.base)
        tree.restore_head(log)
    tree.rescan(after_agent=True)
    written = between(earlier, tree.uncommitted)
    if undone := {path: written[path] for path in lost.keys() & written if written[path].new == lost[path].old}:
        return _undo_checkout(tree, written, undone, log)
    left_out = written.keys() - tree.candidate.changes.keys()
    if ignored := sorted(filter(tree.filter.generated.was_ignored, left_out)):
        log.flag(f"Left uncommitted, since git ignored them before {tree.checkpoint.label}: {listed(ignored, 5)}.")
    tree.restore_user_changes(log)
    if tree.commits:
        tree.backup.flag_overwritten(tree.checkpoint.user_changes, tree.candidate.changes, log)
    return []


def _undo_checkout(tree: TaskTree, written: Changes, undone: Changes, log: Log) -> list[str]:
    """Undoes a move to a commit that lacks earlier work, since keeping its files would delete that work."""
    harmless = all(map(tree.filter.is_backlog_file, undone))
    ref = save_work(tree)
    tree.write(before(undone if harmless else undone | tree.filter.select(written, tree.uncommitted)))
    tree.restore_user_changes(log)
    violation = f"The attempt moved to a commit without the earlier tasks' work. That is undone, and saved as {ref}."
    return [] if harmless else [violation]
