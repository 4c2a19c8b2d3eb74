"""Which agents are not to be called after a limit or an outage, and until when. All workers share this."""

import threading
import time
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from ralph.agents.base import Trouble
from ralph.calls.budget import Budget
from ralph.calls.control import Control
from ralph.calls.selector import AgentAndModel
from ralph.errors import Halt
from ralph.events import Resumed, Waiting
from ralph.log import Log
from ralph.util.text import clock, one_line

_LONGEST_WAIT_HOURS = {"limit": 6, "outage": 2}  # In all, without an answer. A usage window lasts five hours.
_FURTHEST_RESET_DAYS = 8  # A weekly limit is waited for.
_LONGEST_DELAY = {"limit": 900.0, "outage": 300.0}
_SHORTEST_DELAY = 0.05
_GIVEN_UP = {"limit": "was still limited after six hours", "outage": "could not reach its provider for two hours"}


class _Cooldown(Struct, frozen=True):
    reason: Literal["limit", "outage"]
    message: str
    until: float  # On the wall clock, which goes on while a laptop sleeps.
    delay: float
    waited: dict[str, float]  # Seconds since the last answer, by reason.


class Cooldowns:
    def __init__(self, first_delay: float, control: Control, budget: Budget) -> None:
        self._first_delay = max(first_delay, _SHORTEST_DELAY)
        self._control = control
        self._budget = budget
        self._cooldowns: dict[str, _Cooldown] = {}
        self._lock = threading.Lock()

    def first_ready(self, choices: Sequence[AgentAndModel]) -> AgentAndModel | None:
        return next((choice for choice in choices if self._until(choice) <= time.time()), None)

    def start(self, name: str, trouble: Trouble) -> str | None:
        """Starts a wait for an agent. If no more waiting could be expected to help, it says why instead."""
        reason: Literal["limit", "outage"] = "limit" if trouble.kind == "limit" else "outage"
        now = time.time()
        if trouble.resets_at and trouble.resets_at > now + _FURTHEST_RESET_DAYS * 86400:
            return f"is limited for over {_FURTHEST_RESET_DAYS} days"
        with self._lock:
            last = self._cooldowns.get(name)
            if last and last.until > now and (trouble.resets_at or 0) <= last.until:
                return None  # Another worker has just met the same trouble.
            delay = min(last.delay * 2 if last else self._first_delay, max(_LONGEST_DELAY[reason], self._first_delay))
            reset = max((trouble.resets_at or 0) - now, 0)
            seconds = max(delay, reset + min(reset / 100 + 0.1, 30) if reset else 0)  # Clocks differ.
            # The time until a limit's stated reset is not counted, but a limit that keeps coming back is.
            waited = dict(last.waited) if last else {}
            waited[reason] = waited.get(reason, 0) + (delay if reason == "limit" else seconds)
            if waited[reason] > _LONGEST_WAIT_HOURS[reason] * 3600:
                return _GIVEN_UP[reason]
            self._cooldowns[name] = _Cooldown(reason, one_line(trouble.message, 300), now + seconds, delay, waited)
        return None

    def end(self, name: str) -> None:
        with self._lock:
            if name in self._cooldowns and self._cooldowns[name].until <= time.time():
                del self._cooldowns[name]

    def wait(self, choices: Sequence[AgentAndModel], log: Log) -> None:
        waiting = {name: cooldown for choice in choices if (cooldown := self._cooldowns.get(name := choice.agent.name))}
        if not waiting:
            return
        name, cooldown = min(waiting.items(), key=lambda pair: pair[1].until)
        log(Waiting(cooldown.reason, name, cooldown.message, cooldown.until))
        try:
            self._budget.require_time_until(cooldown.until)
        except Halt:
            log.needs_user(
                f"The wait for {name} would last until {clock(cooldown.until)}, past --max-time: {cooldown.message}"
            )
            raise
        ordered = self._control.retry_now_orders
        self._control.wait(lambda: bool(self.first_ready(choices)) or self._control.retry_now_orders > ordered, log)
        if self._control.retry_now_orders > ordered:
            self._cooldowns.clear()
        log(Resumed())

    def _until(self, choice: AgentAndModel) -> float:
        cooldown = self._cooldowns.get(choice.agent.name)
        return cooldown.until if cooldown else 0
