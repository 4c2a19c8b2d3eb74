"""Noticing when an agent that has a checkout of its own writes in the user's folder."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from ralph.events import Event, ToolUsed
from ralph.log import Log
from ralph.util.files import changed_between, nearest_existing
from ralph.util.paths import tree_folder
from ralph.util.text import listed
from ralph.workspace.caches import CACHES
from ralph.workspace.git import nul_split
from ralph.workspace.task_tree import TaskTree

_READING_TOOLS = ("read", "grep", "glob", "ls", "list", "search")


class _Start(NamedTuple):
    time: float
    deleted: set[str]  # The tracked files that were missing from the user's folder by then.


@contextlib.contextmanager
def watch_users_folder(tree: TaskTree, main_tree: TaskTree, log: Log) -> Iterator[Log]:
    """Runs around an attempt in a checkout, and gives the log for it. Nothing in the user's folder is touched.

    Under `--worktree` the user is expected to work meanwhile, so a change is flagged only if there is a sign that it
    was the agent's: a tool call that names the file, or an attempt that changed nothing in its own checkout.
    """
    tool_calls: list[str] = []

    def record(event: Event) -> None:
        if isinstance(event, ToolUsed) and str(tree.git.user_git.root) in event.detail:
            tool_calls.extend([] if event.name.lower().startswith(_READING_TOOLS) else [event.detail])
        log.record(event)

    deleted = tree.git.user_git("ls-files", "-z", "--deleted")  # Such a file has no time of its own.
    _stamp(tree).write_bytes(os.fsencode(deleted))
    start, work_before, is_verifying = _start_of_attempt(tree), tree.candidate.changes, tree.candidate.done_report
    yield structs.replace(log, record=record)
    _stamp(tree).unlink(missing_ok=True)
    did_nothing = not (is_verifying or work_before or tree.candidate.changes) and tree.candidate.done_report
    needs_a_tool_call = main_tree.git.is_ralphs_checkout and not did_nothing
    if needs_a_tool_call and not tool_calls:
        return

    def flag_changes() -> None:
        paths = _changed_files(tree, main_tree, start, math.inf)
        _flag([path for path in paths if not needs_a_tool_call or any(path in call for call in tool_calls)], log)

    main_tree.lock.now_or_after_commit(flag_changes)


def flag_writes_of_unfinished_attempt(tree: TaskTree, main_tree: TaskTree, last_alive: float, log: Log) -> None:
    """Does the same for a parallel worker's attempt that a stop or a crash has cut short."""
    if _stamp(tree).exists():
        _flag(_changed_files(tree, main_tree, _start_of_attempt(tree), last_alive), log)


def _stamp(tree: TaskTree) -> Path:
    """A file that exists during an attempt. It gives the time, since the clock of files moves in steps of its own."""
    return tree_folder(tree.root) / "unfinished-attempt"


def _start_of_attempt(tree: TaskTree) -> _Start:
    return _Start(_stamp(tree).stat().st_ctime, set(nul_split(os.fsdecode(_stamp(tree).read_bytes()))))


def _changed_files(tree: TaskTree, main_tree: TaskTree, start: _Start, last_alive: float) -> list[str]:
    user_git = tree.git.user_git
    excluded = ("--exclude-standard", *(f"--exclude={name}" for name in CACHES))
    return [
        path
        for path in dict.fromkeys(nul_split(user_git("ls-files", "-z", "--modified", "--others", *excluded)))
        if path not in start.deleted and changed_between(nearest_existing(user_git.root / path), start.time, last_alive)
        if not (tree.work_filter.is_backlog_file(path) or path in main_tree.files.generated)
        if not main_tree.files.private.is_log(path)
    ]


def _flag(paths: list[str], log: Log) -> None:
    if paths:
        log.needs_user(
            f"{listed(paths)} changed in your folder while an agent ran. If that was not you, the agent wrote "
            "outside its checkout. The change is in no commit."
        )
