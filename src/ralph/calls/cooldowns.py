"""Which agents are resting after a limit or an outage, and until when. All workers share this."""

import threading
import time
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from ralph.agents.base import Trouble
from ralph.calls.budget import Budget
from ralph.calls.control import Control
from ralph.calls.selector import Choice
from ralph.errors import Halt
from ralph.events import Resumed, Waiting
from ralph.log import Log
from ralph.util.text import one_line

MAX_OUTAGE_SECONDS = 2 * 3600
_LONGEST_DELAY = {"limit": 900.0, "outage": 300.0}
_SHORTEST_DELAY = 0.05


class _Rest(Struct, frozen=True):
    reason: Literal["limit", "outage"]
    message: str
    until: float  # On the wall clock, which goes on while a laptop sleeps.
    delay: float
    outage_seconds: float


class Cooldowns:
    def __init__(self, first_delay: float, control: Control, budget: Budget) -> None:
        self._first_delay = max(first_delay, _SHORTEST_DELAY)
        self._control = control
        self._budget = budget
        self._rests: dict[str, _Rest] = {}
        self._lock = threading.Lock()

    def first_ready(self, choices: Sequence[Choice]) -> Choice | None:
        return next((choice for choice in choices if self._until(choice) <= time.time()), None)

    def rest(self, name: str, trouble: Trouble) -> None:
        reason: Literal["limit", "outage"] = "limit" if trouble.kind == "limit" else "outage"
        now = time.time()
        with self._lock:
            last = self._rests.get(name)
            if last and last.until > now and (trouble.resets_at or 0) <= last.until:
                return  # Another worker has just met the same trouble.
            delay = min(last.delay * 2 if last else self._first_delay, max(_LONGEST_DELAY[reason], self._first_delay))
            until = now + delay
            if trouble.resets_at and trouble.resets_at > now:
                until = trouble.resets_at + min((trouble.resets_at - now) / 100 + 0.1, 30)  # Clocks differ.
            outage = (last.outage_seconds if last else 0) + (until - now if reason == "outage" else 0)
            self._rests[name] = _Rest(reason, one_line(trouble.message, 300), until, delay, outage)

    def recovered(self, name: str) -> None:
        with self._lock:
            if name in self._rests and self._rests[name].until <= time.time():
                del self._rests[name]

    def wait(self, choices: Sequence[Choice], log: Log) -> None:
        rests = {name: rest for choice in choices if (rest := self._rests.get(name := choice.agent.name))}
        if not rests:
            return
        name, rest = min(rests.items(), key=lambda pair: pair[1].until)
        if all(other.outage_seconds > MAX_OUTAGE_SECONDS for other in rests.values()):
            raise Halt("failed", f"{name} could not reach its provider for two hours: {rest.message}")
        log(Waiting(rest.reason, name, rest.message, rest.until))
        self._budget.require_time_until(rest.until)
        ordered = self._control.retries_ordered
        self._control.wait(lambda: bool(self.first_ready(choices)) or self._control.retries_ordered > ordered, log)
        if self._control.retries_ordered > ordered:
            self._rests.clear()
        log(Resumed())

    def _until(self, choice: Choice) -> float:
        rest = self._rests.get(choice.agent.name)
        return rest.until if rest else 0
