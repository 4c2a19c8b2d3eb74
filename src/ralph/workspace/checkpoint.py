"""The record of which changes in a work tree are a task's. It is stored at each step, for recovery after a crash.

A live run enters each state from `Working`. A task ends with its commit, with its work saved under a ref and taken out
of the tree, or when the user marks it done. Between tasks there is no record, and every change is the user's.

In `Committing`, git and the hooks run, and a hook's rewrite of the task's files is the task's work. After a crash in
that state, the task has ended if its commit was made, and is otherwise suspended.
"""

from msgspec import Struct

from ralph.changes import Changes
from ralph.report import Report
from ralph.store.keys import CHECKPOINT, Committing, StoredCheckpoint
from ralph.store.tree_store import TreeStore
from ralph.workspace.head import HeadPosition


class Working(Struct, frozen=True):
    """An agent runs, or Ralph does. Whatever changes in the tree is the task's work.

    After a crash the task is suspended, and files that changed after the run's last process ended are the user's.
    """


class Suspended(Struct, frozen=True):
    """Checks run, Ralph waits, or no run is live.

    A change is the user's, unless it builds on a file of the task's, or a check has made it to one.
    """

    uncommitted: Changes  # How it differed from its commit when it was suspended.
    checks_began: float | None = None  # The time, if it is suspended while they run.


class ReadOnly(Struct, frozen=True):
    """An agent researches, plans or reviews. Whatever changes is saved and undone, also after a crash."""

    uncommitted: Changes  # What to go back to.


class HandedOver(Struct, frozen=True):
    """Another tree holds the work while it lands. This state is not stored, so recovery finds only that copy."""


TreeState = Working | Suspended | ReadOnly | Committing | HandedOver


class TaskCheckpoint(Struct, frozen=True):
    key: str
    label: str
    position: HeadPosition  # Where the work started from.
    user_changes: Changes  # How the tree would differ from that commit without the task.
    state: TreeState = Working()
    done_report: Report | None = None  # The agent's report that it is done, until that is disproved or lands.


def load_checkpoint(store: TreeStore) -> TaskCheckpoint | None:
    if not (stored := store.get(CHECKPOINT)):
        return None
    found: TreeState = stored.committing or (Working() if stored.read_only is None else ReadOnly(stored.read_only))
    found = found if stored.paused is None else Suspended(stored.paused, stored.checks_began)
    position = HeadPosition(stored.branch, stored.head, stored.staged)
    return TaskCheckpoint(stored.key, stored.label, position, stored.user_changes, found, stored.done_report)


def store_checkpoint(store: TreeStore, checkpoint: TaskCheckpoint | None) -> None:
    if checkpoint is None or isinstance(now := checkpoint.state, HandedOver):
        store.remove(CHECKPOINT)
        return
    branch, head, staged = checkpoint.position
    stored = StoredCheckpoint(
        *(checkpoint.key, checkpoint.label, branch, head, checkpoint.user_changes, staged, checkpoint.done_report),
        paused=now.uncommitted if isinstance(now, Suspended) else None,
        read_only=now.uncommitted if isinstance(now, ReadOnly) else None,
        committing=now if isinstance(now, Committing) else None,
        checks_began=now.checks_began if isinstance(now, Suspended) else None,
    )
    store.set(CHECKPOINT, stored)
