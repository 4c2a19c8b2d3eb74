"""A lock on something that a commit uses. Hooks can take minutes, so readers need not wait for the commit."""

import contextlib
import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

T = TypeVar("T")
_POLL_SECONDS = 0.002


class CommitLock(Generic[T]):
    """A re-entrant lock. During a commit, other threads get the value from before it, and their writes wait."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._earlier_value: T | None = None
        self._postponed: deque[Callable[[], object]] = deque()

    def __enter__(self) -> None:
        self._lock.acquire()
        try:
            while self._postponed and self._earlier_value is None:
                self._postponed.popleft()()
        except BaseException:
            self._lock.release()
            raise

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    @contextlib.contextmanager
    def during_commit(self, read_value: Callable[[], T]) -> Iterator[None]:
        with self:
            self._earlier_value = read_value()
            try:
                yield
            finally:
                self._earlier_value = None

    @contextlib.contextmanager
    def acquire_unless_committing(self) -> Iterator[T | None]:
        """Holds the lock and gives None. While another thread commits, it gives the earlier value instead."""
        while not self._lock.acquire(timeout=_POLL_SECONDS if self._earlier_value is None else 0):
            if (earlier := self._earlier_value) is not None:
                yield earlier
                return
        try:
            with self:
                yield None
        finally:
            self._lock.release()

    def now_or_after_commit(self, action: Callable[[], object]) -> None:
        """Runs the action with the lock held. While another thread commits, it is left to the lock's next holder."""
        with self.acquire_unless_committing() as earlier:
            if earlier is None:
                action()
            else:
                self._postponed.append(action)
