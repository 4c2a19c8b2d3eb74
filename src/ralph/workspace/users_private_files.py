"""Backups of the private files in the user's folder, while the work is done in checkouts.

A command in a checkout can still reach them, by their path or through a link that `setup` has made. They are never put
back, since the user may be working in that folder. The backups are listed in the history, so a kill loses none.
"""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path

from ralph.errors import EXPECTED_ERRORS
from ralph.log import Log
from ralph.store.keys import USERS_PRIVATE_FILES, FileCopy
from ralph.util.files import MAX_FILE_BYTES, remove
from ralph.util.paths import is_repository, tree_folder
from ralph.workspace.file_copies import FileCopies
from ralph.workspace.private_file_search import find_in_users_folder
from ralph.workspace.task_tree import TaskTree

_FOLDER = "users-copies"
_lock = threading.Lock()  # The workers of a parallel run share the backups.


@contextlib.contextmanager
def users_private_files_backed_up(main_tree: TaskTree, log: Log, *, has_checkouts: bool) -> Iterator[None]:
    """Runs around a run. One without checkouts only flags what happened to the files of a killed run that had some."""
    (refresh_backups if has_checkouts else _drop_backups)(main_tree, log)
    try:
        yield
    finally:
        with contextlib.suppress(*EXPECTED_ERRORS):  # With a full disk, the backups stay for the next run.
            _drop_backups(main_tree, log)


def refresh_backups(main_tree: TaskTree, log: Log) -> None:
    """Flags each file that has changed since its backup, and backs all up as they are now."""
    with _lock:
        if is_repository((git := main_tree.git.user_git).root):
            copies, earlier = _copies(main_tree), main_tree.store.get(USERS_PRIVATE_FILES) or {}
            _flag_changes(main_tree, earlier, log)
            paths = find_in_users_folder(git, main_tree.files.private.hidden).private
            now = {path: copy for path in paths if (copy := _save((git.root / path).resolve(), copies))}
            if now != earlier:
                main_tree.store.set(USERS_PRIVATE_FILES, now)


def _save(file: Path, copies: FileCopies) -> FileCopy | None:
    with contextlib.suppress(FileNotFoundError):  # The user, or another worker's agent, may remove it just now.
        return copies.save(str(file)) if file.stat().st_size <= MAX_FILE_BYTES else None
    return None


def _drop_backups(main_tree: TaskTree, log: Log) -> None:
    backups = main_tree.store.get(USERS_PRIVATE_FILES)
    if backups is not None and is_repository(main_tree.git.user_git.root):
        _flag_changes(main_tree, backups, log)
        main_tree.store.remove(USERS_PRIVATE_FILES)
        remove(tree_folder(main_tree.root) / _FOLDER)


def _flag_changes(main_tree: TaskTree, backups: dict[str, FileCopy], log: Log) -> None:
    copies = _copies(main_tree)
    for path, copy in backups.items():
        now = copies.look_at(str((main_tree.git.user_git.root / path).resolve()))
        was_flagged = copies.place_for_the_user(path, copy).exists()  # A checkout flags what its own links lead to.
        if not (was_flagged or (now and now.digest == copy.digest)) and copies.file_of(copy).is_file():
            log.needs_user(
                f"{path} in your folder has been {'changed' if now else 'removed'}. If that was not you, a command in "
                f"a checkout reached it. The version before that: {copies.for_the_user(path, copy)}"
            )


def _copies(main_tree: TaskTree) -> FileCopies:
    return FileCopies(main_tree.git.user_git.root, main_tree.git.run_id, tree_folder(main_tree.root) / _FOLDER)
