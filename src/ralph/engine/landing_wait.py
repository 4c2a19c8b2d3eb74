"""Waiting for a lock that another worker holds while its work lands."""

import contextlib
import threading
from collections.abc import Iterator

from ralph.events import LandingQueued
from ralph.log import Log

_UNNOTICED_SECONDS = 0.5


@contextlib.contextmanager
def after_other_landings(lock: "threading.RLock", log: Log) -> Iterator[None]:
    """Holds the lock. A wait that the user could notice is recorded, so that the worker shows as waiting."""
    if not lock.acquire(timeout=_UNNOTICED_SECONDS):
        log(LandingQueued())
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
