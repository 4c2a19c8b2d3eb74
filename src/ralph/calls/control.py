"""Stopping and steering. Orders arrive at any time, and the engine obeys them at safe points."""

import threading
import time
from collections.abc import Callable, Iterable

from ralph.errors import Halt
from ralph.events import NoteAdded, Steered
from ralph.log import NO_LOG, Log
from ralph.store.runs import Verb

_POLL_SECONDS = 0.2
_SLEEP_SECONDS = 0.1


class TaskSkipped(Exception):
    pass


class Control:
    def __init__(self) -> None:
        self.paused = False
        self.retries_ordered = 0
        self._stopped = False
        self._winding_down: Halt | None = None
        self._notes: list[str] = []
        self._skipped: set[str] = set()
        self._new_skips: list[str] = []
        self._inbox: Callable[[], Iterable[tuple[Verb, str]]] = tuple
        self._log = NO_LOG
        self._polled = 0.0
        self._lock = threading.Lock()

    @property
    def stopped(self) -> bool:
        return self._stopped

    def stop(self) -> None:
        """Ends the run at the next safe point. It may be called from a signal handler, or from any thread."""
        self._stopped = True

    def wind_down(self, halt: Halt) -> None:
        """Ends the run gently: calls that are under way may finish, but no round starts and nothing is waited for."""
        self._winding_down = self._winding_down or halt

    def listen(self, inbox: Callable[[], Iterable[tuple[Verb, str]]], log: Log) -> None:
        self._inbox, self._log = inbox, log

    def interrupts(self, log: Log) -> bool:
        self._poll()
        return self._stopped or log.task in self._skipped

    def raise_if_stopped(self, log: Log) -> None:
        """Raises if the run, or the task that `log` is about, is to stop now."""
        if self.interrupts(log):
            raise Halt("cancelled", "Stopped by the user.") if self._stopped else TaskSkipped()

    def between_rounds(self) -> None:
        self._poll(at_once=True)
        self.raise_if_stopped(self._log)
        if self._winding_down:
            raise self._winding_down

    def wait(self, is_over: Callable[[], bool], log: Log) -> None:
        """Waits until `is_over`. That may take hours, so a run that is winding down ends instead."""
        while not is_over():
            self.raise_if_stopped(log)
            if self._winding_down:
                raise self._winding_down
            time.sleep(_SLEEP_SECONDS)

    def sleep(self, seconds: float, log: Log) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self.raise_if_stopped(log)
            time.sleep(min(left, _SLEEP_SECONDS))

    def take_notes(self) -> list[str]:
        with self._lock:
            notes, self._notes = self._notes, []
        return notes

    def take_skips(self) -> list[str]:
        with self._lock:
            skips, self._new_skips = self._new_skips, []
        return skips

    def end_skip(self, task_id: str) -> None:
        """Forgets an order that has been carried out. An id may be a position, which another task can come to have."""
        self._skipped.discard(task_id)

    def _poll(self, *, at_once: bool = False) -> None:
        if at_once or time.monotonic() - self._polled > _POLL_SECONDS:
            with self._lock:
                self._polled = time.monotonic()
                for verb, text in self._inbox():
                    self._obey(verb, text)

    def _obey(self, verb: Verb, text: str) -> None:
        self._log(NoteAdded(text) if verb == "note" else Steered(verb, text))
        match verb:
            case "note":
                self._notes.append(text)
            case "pause":
                self.paused = True
            case "resume":
                self.paused = False
            case "stop":
                self.stop()
            case "stop-after-round":
                self.wind_down(Halt("cancelled", "Stopped by the user."))
            case "skip":
                self._skipped.add(text)
                self._new_skips.append(text)
            case "retry-now":
                self.retries_ordered += 1
