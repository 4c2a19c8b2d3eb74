"""Knowing a repository again after its folder has been renamed or copied, and where its checkouts are.

History is stored by path. Two small files in the git folder travel with the repository: `ralph/path` has the path that
Ralph last saw a work tree at, and `ralph/id` names the folder of the repository's checkouts.
"""

import contextlib
import hashlib
import itertools
import json
import os
import shutil
from pathlib import Path

from ralph.errors import Refusal
from ralph.process.identity import is_running, pid_of
from ralph.store.database import Database, storable
from ralph.util.files import content_of, write_atomically
from ralph.util.paths import (
    BACKLOG_BACKUP_NAME,
    checkouts_home,
    git_folder,
    is_repository,
    shared_git_folder,
    tree_folder,
    work_trees_of,
    workers_folder,
)
from ralph.util.text import slug

_PATH_FILE, _ID_FILE = "ralph/path", "ralph/id"


def write_repository_identity(tree: Path) -> None:
    """Writes the path and the id by which a renamed repository is known again, before a run stores anything."""
    if is_repository(tree):
        files = {
            git_folder(tree) / _PATH_FILE: str(tree),
            shared_git_folder(tree) / _ID_FILE: checkouts_folder(tree).name,
        }
        with contextlib.suppress(OSError):  # A run that makes no commits works with a read-only git folder.
            for file, text in files.items():
                if _read(file) != text:
                    write_atomically(file, os.fsencode(text))


def checkouts_folder(tree: Path) -> Path:
    """For a repository with no id yet, it is the first that no other repository at the same path has used."""
    home, main = checkouts_home() / "checkouts", work_trees_of(tree)[0]
    if known := _read(shared_git_folder(tree) / _ID_FILE):
        return home / slug(known)
    folders = (home / f"{slug(main.name, 40)}-{tree_folder(main).name[:6]}{number}" for number in itertools.count())
    return next(folder for folder in folders if not folder.exists())


def checkout_path(tree: Path, branch: str) -> Path:
    """It ends in the project's name, which some tools take from the folder."""
    folder, digest = checkouts_folder(tree), hashlib.sha256(os.fsencode(branch)).hexdigest()[:6]
    return folder / f"{slug(branch.removeprefix('ralph/'), 30)}-{digest}" / folder.name.rpartition("-")[0]


def move_state_if_renamed(database: Database, tree: Path) -> None:
    """Moves all that is stored for the work tree's old path to its new one. A copy gets only the unfinished work."""
    if not (is_repository(tree) and database.path.exists()):
        return
    if (known := _read(marker := git_folder(tree) / _PATH_FILE)) in ("", str(tree)):
        return
    old = Path(known)
    is_copy = is_repository(old) and _read(git_folder(old) / _PATH_FILE) == known
    if not is_copy:
        _require_no_live_run(database, old)
    with database.transaction():
        _copy_state(database, old, tree)
        if not is_copy:
            _move_history(database, old, tree)
    with contextlib.suppress(OSError):
        if is_copy and git_folder(tree) == shared_git_folder(tree):
            (git_folder(tree) / _ID_FILE).unlink(missing_ok=True)  # The checkouts are the original's.
        write_atomically(marker, bytes(tree))


def _require_no_live_run(database: Database, old: Path) -> None:
    for run_id, process in database.query(
        "SELECT id, process FROM runs WHERE ended IS NULL AND tree = ?", storable(old)
    ):
        if is_running(process):
            raise Refusal(
                f"This folder was {old}, and run {run_id} is still live there. It cannot go on. "
                f"Wait for its present step to end, or stop it with `kill {pid_of(process)}`."
            )


def _copy_state(database: Database, old: Path, new: Path) -> None:
    if not (rows := database.query("SELECT key, value FROM state WHERE tree = ?", storable(old))):
        return
    database.query("DELETE FROM state WHERE tree = ?", storable(new))
    for key, value in rows:
        name, colon, subject = key.partition(":")
        moved = value if isinstance(value, bytes) else json.dumps(_with_new_paths(json.loads(value), old, new))
        new_key = name + colon + str(_with_new_paths(subject, old, new))
        database.query("INSERT OR REPLACE INTO state VALUES (?, ?, ?)", storable(new), new_key, moved)
    with contextlib.suppress(FileNotFoundError):  # With its times, which recovery goes by.
        skipped = shutil.ignore_patterns("worktrees", "lock")
        shutil.copytree(tree_folder(old), tree_folder(new), ignore=skipped, dirs_exist_ok=True)
    if packed := content_of(backup := tree_folder(new) / BACKLOG_BACKUP_NAME):
        import msgspec  # Every command imports this module, and few need that one.

        write_atomically(backup, msgspec.msgpack.encode(_with_new_paths(msgspec.msgpack.decode(packed), old, new)))


def _move_history(database: Database, old: Path, new: Path) -> None:
    for run_id, request in database.query("SELECT id, request FROM runs WHERE tree = ?", storable(old)):
        fields = json.loads(request)
        fields |= {name: _with_new_paths(fields.get(name), old, new) for name in ("folder", "tasks")}
        database.query("UPDATE runs SET tree = ?, request = ? WHERE id = ?", storable(new), json.dumps(fields), run_id)
    database.query("UPDATE OR IGNORE memory SET tree = ? WHERE tree = ?", storable(new), storable(old))
    database.query("UPDATE jobs SET session = ? WHERE session = ?", storable(new), storable(old))
    database.query("DELETE FROM state WHERE tree = ?", storable(old))
    for worker in workers_folder(old).glob("*"):  # A parallel run that crashed has its unfinished work there.
        _copy_state(database, worker, target := workers_folder(new) / worker.name)
        database.query("DELETE FROM state WHERE tree = ?", storable(worker))
        target.parent.mkdir(parents=True, exist_ok=True)
        worker.rename(target)
    with contextlib.suppress(FileNotFoundError):  # It names the last run, whose processes may have to be ended.
        shutil.copy(tree_folder(old) / "lock", tree_folder(new) / "lock")
    shutil.rmtree(tree_folder(old), ignore_errors=True)


def _with_new_paths(value: object, old: Path, new: Path) -> object:
    match value:
        case str() if value == str(old) or value.startswith(f"{old}/"):
            return str(new) + value.removeprefix(str(old))
        case bytes() if value.startswith(bytes(old) + b"/"):
            return bytes(new) + value.removeprefix(bytes(old))
        case list():
            return [_with_new_paths(item, old, new) for item in value]
        case dict():
            return {_with_new_paths(key, old, new): _with_new_paths(item, old, new) for key, item in value.items()}
    return value


def _read(file: Path) -> str:
    return os.fsdecode(content_of(file) or b"")
