"""Noticing when an agent that has a checkout of its own writes in the user's folder."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from msgspec import structs

from ralph.events import Event, ToolUsed
from ralph.log import Log
from ralph.util.files import changed_since
from ralph.util.paths import tree_folder
from ralph.util.text import listed
from ralph.workspace.caches import CACHES
from ralph.workspace.git import nul_split
from ralph.workspace.task_tree import TaskTree

_READING_TOOLS = ("read", "grep", "glob", "ls", "list", "search")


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

    (stamp := tree_folder(tree.root) / "attempt-began").touch()  # The clock of files moves in steps of its own.
    began, work_before, is_verifying = stamp.stat().st_ctime, tree.candidate.changes, tree.candidate.done_report
    deleted_before = set(nul_split(tree.git.user_git("ls-files", "-z", "--deleted")))  # Such a file has no time.
    yield structs.replace(log, record=record)
    did_nothing = not (is_verifying or work_before or tree.candidate.changes) and tree.candidate.done_report
    if main_tree.git.is_ralphs_checkout and not (tool_calls or did_nothing):
        return

    def flag_changes() -> None:
        changed = _changed_since(tree, began)
        paths = [path for path in changed if not (path in deleted_before or _is_ralphs(path, main_tree))]
        if main_tree.git.is_ralphs_checkout and not did_nothing:
            paths = [path for path in paths if any(path in call for call in tool_calls)]
        if paths:
            log.needs_user(
                f"{listed(paths)} changed in your folder while an agent ran. If that was not you, the agent wrote "
                "outside its checkout. The change is in no commit."
            )

    main_tree.lock.now_or_after_commit(flag_changes)


def _changed_since(tree: TaskTree, moment: float) -> list[str]:
    user_git = tree.git.user_git
    changed = (
        "ls-files",
        "-z",
        "--modified",
        "--others",
        "--exclude-standard",
        *(f"--exclude={name}" for name in CACHES),
    )
    paths = dict.fromkeys(nul_split(user_git(*changed)))
    return [path for path in paths if changed_since(_nearest_existing(user_git.root / path), moment)]


def _nearest_existing(path: Path) -> Path:
    return next(place for place in (path, *path.parents) if place.exists() or place.is_symlink())


def _is_ralphs(path: str, main_tree: TaskTree) -> bool:
    return (
        main_tree.work_filter.is_backlog_file(path)
        or path in main_tree.files.generated
        or main_tree.files.private.is_log(path)
    )
