"""Waiting for one of git's lock files, and removing one that its owner has left behind."""

import contextlib
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import psutil

WAIT_SECONDS = 120
_ABANDONED_AFTER_SECONDS = 5  # A program need not keep its lock open, so a young one is given time.


def wait_for_lock(lock: Path, work_trees: Sequence[Path], should_stop: Callable[[], bool]) -> str | None:
    """Returns once the lock is gone, or else with the name of the program that still holds it."""
    deadline = time.monotonic() + WAIT_SECONDS
    with contextlib.suppress(FileNotFoundError):
        while True:
            found = lock.stat()
            holder = lock_holder(lock, work_trees)
            if not holder and abs(time.time() - found.st_mtime) > _ABANDONED_AFTER_SECONDS and lock.stat() == found:
                lock.unlink()
            elif holder and (should_stop() or time.monotonic() > deadline):
                return holder
            time.sleep(0.05)
    return None


def lock_holder(lock: Path, work_trees: Sequence[Path]) -> str | None:
    """A process that has the lock open, or a git in the repository: git closes its lock while an editor runs."""
    for process in psutil.process_iter(["name"]):
        with contextlib.suppress(psutil.Error):
            is_git = process.info["name"] == "git" and any(map(Path(process.cwd()).is_relative_to, work_trees))
            if is_git or any(file.path == str(lock) for file in process.open_files()):
                return f"{process.info['name']} (process {process.pid})"
    return None
