"""A limit on how many of a run's threads do something at once."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator

from ralph.log import Log

_POLL_SECONDS = 0.1


class Slots:
    """Gives each thread at most one slot. Of those that wait, the oldest round goes first, as it is next to land."""

    def __init__(self, size: int, raise_if_stopped: Callable[[Log], None] = lambda _: None) -> None:
        self.size = size
        self._raise_if_stopped = raise_if_stopped
        self._changed = threading.Condition()
        self._held_until: dict[int, float] = {}  # By thread.
        self._waiting: list[tuple[int, int]] = []  # The round and the thread.

    @property
    def has_room(self) -> bool:
        """Whether a slot is free that nobody waits for."""
        with self._changed:
            return self._free() > len(self._waiting)

    def reduce_to_one(self) -> bool:
        """From now on, a thread gets a slot only once all others have let theirs go. False if that held already."""
        with self._changed:
            had_several, self.size = self.size > 1, 1
            return had_several

    def take_if_free(self) -> bool:
        with self._changed:
            if is_free := self.has_room:
                self._held_until[threading.get_ident()] = math.inf
            return is_free

    def take(self, log: Log) -> None:
        """Waits for a slot, unless this thread still has one."""
        thread = threading.get_ident()
        with self._changed:
            self._waiting.append(place := (log.round or 0, thread))
        try:
            while not self._take_in_turn(place):
                self._raise_if_stopped(log)
        finally:
            with self._changed:
                self._waiting = [other for other in self._waiting if other != place]

    def release(self, after_seconds: float = 0) -> None:
        with self._changed:
            if (thread := threading.get_ident()) in self._held_until:
                self._held_until[thread] = min(self._held_until[thread], time.monotonic() + after_seconds)
            self._changed.notify_all()

    @contextlib.contextmanager
    def held(self, log: Log) -> Iterator[None]:
        self.take(log)
        try:
            yield
        finally:
            self.release()

    def _take_in_turn(self, place: tuple[int, int]) -> bool:
        thread = place[1]

        def is_its_turn() -> bool:
            return sorted(self._waiting).index(place) < self._free() or thread in self._held_until

        with self._changed:
            if has_turn := self._changed.wait_for(is_its_turn, _POLL_SECONDS):
                self._held_until[thread] = math.inf
                self._waiting.remove(place)
            return has_turn

    def _free(self) -> int:
        now = time.monotonic()
        self._held_until = {thread: until for thread, until in self._held_until.items() if until > now}
        return self.size - len(self._held_until)
