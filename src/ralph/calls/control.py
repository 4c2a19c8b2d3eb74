"""Stopping and steering. Orders arrive at any time, and the engine obeys them at safe points."""

import json
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any

from ralph.errors import Halt
from ralph.events import NoteAdded, Steered
from ralph.log import NO_LOG, Log
from ralph.store.orders import Order

_POLL_SECONDS = 0.2
_SLEEP_SECONDS = 0.1


class TaskSkipped(Exception):
    pass


def stopped_by_user() -> Halt:
    return Halt("cancelled", "Stopped by the user.")


class Control:
    def __init__(self) -> None:
        self.paused = False
        self.stops_after_round = False
        self.retry_now_orders = 0
        self.on_new_limits: Callable[[dict[str, Any]], None] = lambda _: None
        self.stopped = False
        self._winding_down: Halt | None = None
        self._task_orders: dict[str, Order] = {}  # The latest for each task's key, until it is carried out.
        self._inbox: Callable[[], Iterable[Order]] = tuple
        self._log = NO_LOG
        self._polled = 0.0
        self._lock = threading.Lock()

    @property
    def blocks_new_rounds(self) -> bool:
        """Whether the user has asked that no further round start. They may still take that back."""
        return self.paused or self.stops_after_round

    def stop(self) -> None:
        """Ends the run at the next safe point. It may be called from a signal handler, or from any thread."""
        self.stopped = True

    def wind_down(self, halt: Halt) -> None:
        """Ends the run gently: calls that are under way may finish, but no round starts and nothing is waited for."""
        self._winding_down = self._winding_down or halt

    def listen(self, inbox: Callable[[], Iterable[Order]], log: Log) -> None:
        self._inbox, self._log = inbox, log

    def read_user_orders(self) -> None:
        with self._lock:
            self._polled = time.monotonic()
            for order in self._inbox():
                self._obey(order)

    def should_stop(self, log: Log) -> bool:
        """Whether the user has stopped the run, or skipped the task of this log."""
        if time.monotonic() - self._polled > _POLL_SECONDS:
            self.read_user_orders()
        order = self._task_orders.get(log.task_key or "")
        return self.stopped or bool(order and order.verb == "skip")

    def raise_if_stopped(self, log: Log) -> None:
        """Raises if the run, or the task that `log` is about, is to stop now."""
        if self.should_stop(log):
            raise stopped_by_user() if self.stopped else TaskSkipped()

    def read_orders_and_raise_if_ending(self) -> None:
        self.read_user_orders()
        self.raise_if_stopped(self._log)
        if self._winding_down:
            raise self._winding_down

    def wait(self, is_over: Callable[[], bool], log: Log) -> None:
        """Waits until `is_over`. That may take hours, so a run that is about to end does so at once instead."""
        while not is_over():
            self.raise_if_stopped(log)
            if self._winding_down or self.stops_after_round:
                raise self._winding_down or stopped_by_user()
            time.sleep(_SLEEP_SECONDS)

    def sleep(self, seconds: float, log: Log) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self.raise_if_stopped(log)
            time.sleep(min(left, _SLEEP_SECONDS))

    def take_task_orders(self, busy: set[str]) -> list[Order]:
        """The orders to skip or unpark tasks. Those for the keys in `busy` stay, since a worker obeys its own."""
        with self._lock:
            return [self._task_orders.pop(key) for key in list(self._task_orders) if key not in busy]

    def _obey(self, order: Order) -> None:
        verb, text, task, key = order
        if verb == "note":
            self._log.within(task=task or None)(NoteAdded(text, key))
        else:
            self._log(Steered(verb, task or text, key))
        match verb:
            case "pause":
                self.paused = True
            case "resume":
                self.paused = self.stops_after_round = False
            case "stop":
                self.stop()
            case "stop-after-round":
                self.stops_after_round = True
            case "skip" | "unpark":
                self._task_orders[key or task] = order
            case "retry-now":
                self.retry_now_orders += 1
            case "limits":
                self.on_new_limits(json.loads(text))
