"""Locks on work trees and folders. The kernel frees them, so none is ever stale."""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from ralph.errors import Refusal
from ralph.util.files import content_of
from ralph.util.paths import make_private, tree_folder

TREE_VARIABLE = "RALPH_WORK_TREE"
_SETTLING_SECONDS = 15


class TreeLock(Struct, frozen=True):
    lease: int  # An open file that this run's keepers and git commands inherit, and hold until they end.
    previous_run: str
    last_alive: float  # No process of an earlier run was alive after this; later changes are the user's.


def refuse_nested_run(tree: Path) -> None:
    if os.environ.get(TREE_VARIABLE) == str(tree):
        outer = os.environ.get("RALPH_RUN_ID")
        raise Refusal(f"This is a round of run {outer}: a round cannot start another loop in the same folder.")


@contextlib.contextmanager
def lock_work_tree(tree: Path, run_id: str) -> Iterator[TreeLock]:
    folder = make_private(tree_folder(tree))
    with (folder / "lock").open("a+", encoding="utf-8") as lock, (folder / "lease").open("ab") as lease:
        acquired = _try_lock(lock.fileno())
        lock.seek(0)
        holder, _, pid = lock.read().partition(" ")
        if not acquired:
            raise Refusal(
                f"Run {holder} (process {pid}) is already working in {tree}. `ralph status` shows what it is doing."
            )
        lock.truncate(0)
        lock.write(f"{run_id} {os.getpid()}")
        lock.flush()
        deadline = time.monotonic() + _SETTLING_SECONDS
        while not _try_lock(lease.fileno()) and time.monotonic() < deadline:
            time.sleep(0.01)  # A killed run's processes are still on their way out.
        yield TreeLock(lease.fileno(), holder, os.fstat(lease.fileno()).st_mtime)


@contextlib.contextmanager
def lock_folder(folder: Path) -> Iterator[None]:
    """Keeps other processes from writing in a folder of tickets. It is not re-entrant, and does nothing for a file."""
    with contextlib.ExitStack() as stack:
        if folder.is_dir():
            stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def is_holding(tree: Path, run_id: str) -> bool:
    """Whether the run has the lock. It keeps that for a moment after it has given its result."""
    with contextlib.suppress(FileNotFoundError), (tree_folder(tree) / "lock").open(encoding="utf-8") as lock:
        return lock.read().startswith(f"{run_id} ") and not _try_lock(lock.fileno())
    return False


def is_leased(tree: Path) -> bool:
    """Whether a run there, or one of its keepers, is alive."""
    with contextlib.suppress(FileNotFoundError), (tree_folder(tree) / "lease").open("rb") as lease:
        return not _try_lock(lease.fileno())
    return False


def last_alive(tree: Path) -> float:
    """When a process of a run there was last alive."""
    return lease.stat().st_mtime if (lease := tree_folder(tree) / "lease").exists() else 0


def last_holder(tree: Path) -> str:
    """The run that last locked the tree, if any has."""
    return (content_of(tree_folder(tree) / "lock") or b"").decode().partition(" ")[0]


def _try_lock(file: int) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
