"""Keeping out of a task's work the secrets that its agent has made or copied."""

import math
from collections.abc import Collection

from ralph.changes import ABSENT, Change, is_file, object_id
from ralph.log import NO_LOG, Log
from ralph.task import names_file
from ralph.util.files import MAX_FILE_BYTES, changed_since
from ralph.util.text import listed
from ralph.workspace.agents_files import record_written_by_agent
from ralph.workspace.task_tree import TaskTree


def withhold_new_secrets(tree: TaskTree, task_text: str, log: Log, last_alive: float = math.inf) -> None:
    """Makes private the new files that are secrets as a whole, unless the task names them."""
    tree.files.private.learn_users_secrets()
    added = (path for path, change in _written(tree, last_alive).items() if change.old == ABSENT)
    unasked = (path for path in added if not names_file(task_text, path))
    if secrets := list(filter(tree.files.private.is_new_secret, unasked)):
        record_written_by_agent(tree, secrets, NO_LOG)
        tree.files.private.withhold(secrets, log)
        tree.rescan()


def undo_copied_keys(tree: TaskTree, last_alive: float = math.inf) -> list[str]:
    """Puts back each file that has gained a key from one of the user's private files, and says so."""
    private, undone = tree.files.private, []
    if not (tree.makes_commits and tree.candidate.changes and private.known.keys):
        return []
    for path, change in _written(tree, last_alive).items():
        if keys := _keys_gained(tree, path, change):
            copy = private.copy_for_the_user(path)
            tree.write({path: change.old})
            undone.append(
                f"{path} was given {_described(tree, keys)}, so that change is undone. "
                f"Write it without that value. The undone version is at {copy}."
            )
    return undone


def flag_keys_in_backlog(tree: TaskTree, written: Collection[str], log: Log) -> None:
    """Its notes and its log are no part of the work, so they are not undone with that."""
    known = tree.files.private.known
    for path in filter(tree.work_filter.is_backlog_file, written if known.keys else ()):
        if keys := _not_in_repository(tree, known.keys_in_file(tree.root / path)):
            log.needs_user(f"{path} holds {_described(tree, keys)}. Take it out before you push.")


def flag_secrets_in_commits(tree: TaskTree, tip: str, private: Collection[str], subject: str, log: Log) -> None:
    """Names the `private` files, or else the keys, in an agent's commits that Ralph cannot take back."""
    if held := listed(sorted(private)) or _keys_in_commits(tree, tip):
        log.needs_user(f"{subject} holds {held}. Do not push that. If it is pushed already, change those keys.")


def _keys_in_commits(tree: TaskTree, tip: str) -> str:
    git, known = tree.git, tree.files.private.known
    options = "--patch", "--format=%B", "--no-ext-diff", "--no-textconv", "--no-show-signature"
    commits = git.commits_since(tree.candidate.base, tip)
    found = known.keys_in(git.first_bytes(MAX_FILE_BYTES, "log", *options, *commits, "--")) if known.keys else set()
    return _described(tree, keys) if (keys := _not_in_repository(tree, found)) else ""


def why_keys_must_go(tree: TaskTree) -> str | None:
    """Names the keys that a commit of the work would add, as where the user had put one in a file of it."""
    known = tree.files.private.known
    for path in tree.candidate.changes if tree.makes_commits and known.keys else ():
        if keys := _not_in_repository(tree, known.keys_in_file(tree.root / path)):
            return f"The commit would hold {_described(tree, keys)}. Take that out of {path}."
    return None


def _written(tree: TaskTree, last_alive: float) -> dict[str, Change]:
    work = tree.candidate.changes
    return {path: work[path] for path in work if not changed_since(tree.root / path, last_alive)}


def _keys_gained(tree: TaskTree, path: str, change: Change) -> set[str]:
    known = tree.files.private.known
    keys = known.keys_in_file(tree.root / path)
    if keys and is_file(change.old):
        keys -= known.keys_in(*tree.git.read_blobs([object_id(change.old)]).values())
    return _not_in_repository(tree, keys)


def _not_in_repository(tree: TaskTree, keys: set[str]) -> set[str]:
    """A key that the repository has already is no secret: `.env` often begins as a copy of an example."""
    search = ("grep", "--quiet", "--fixed-strings", "-f", "-", tree.candidate.base)
    return {key for key in keys if tree.git.run(*search, stdin=key)[0]}


def _described(tree: TaskTree, keys: set[str]) -> str:
    names = sorted(tree.files.private.known.keys[key] for key in keys)
    return f"the real value of {listed(names)} from a private file"
