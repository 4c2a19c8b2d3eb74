"""A lock on something that a commit uses. Hooks can take minutes, so readers need not wait for the commit."""

import contextlib
import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

T = TypeVar("T")
_POLL_SECONDS = 0.002


class CommitLock(Generic[T]):
    """A re-entrant lock. During a commit it offers other threads a snapshot, and keeps their writes for later."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._snapshot: T | None = None
        self._postponed: deque[Callable[[], object]] = deque()

    def __enter__(self) -> None:
        self._lock.acquire()
        try:
            while self._postponed and self._snapshot is None:
                self._postponed.popleft()()
        except BaseException:
            self._lock.release()
            raise

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    @contextlib.contextmanager
    def during_commit(self, take_snapshot: Callable[[], T]) -> Iterator[None]:
        with self:
            self._snapshot = take_snapshot()
            try:
                yield
            finally:
                self._snapshot = None

    @contextlib.contextmanager
    def or_snapshot(self) -> Iterator[T | None]:
        """Holds the lock and gives None. While another thread commits, it gives the snapshot instead."""
        while not self._lock.acquire(timeout=_POLL_SECONDS if self._snapshot is None else 0):
            if (snapshot := self._snapshot) is not None:
                yield snapshot
                return
        try:
            with self:
                yield None
        finally:
            self._lock.release()

    def now_or_after_commit(self, action: Callable[[], object]) -> None:
        """Runs the action with the lock held. While another thread commits, it is left to the lock's next holder."""
        with self.or_snapshot() as snapshot:
            if snapshot is None:
                action()
            else:
                self._postponed.append(action)
