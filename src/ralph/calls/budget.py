"""Rounds, money, tokens and time: what has been used, and whether another call may start."""

import threading
import time
from typing import Any

from msgspec import structs

from ralph.errors import Halt
from ralph.options import Options
from ralph.usage import UsageTotal
from ralph.util.text import count, dollars, duration


class Budget:
    def __init__(self, max_rounds: int, options: Options) -> None:
        self.max_rounds = max_rounds
        self._options = options
        self._lock = threading.Lock()
        self._started = time.time()  # The wall clock: hours that a laptop slept through count too.
        self._costliest = UsageTotal()
        # What was spent, with each call that was cut off counted as the costliest so far.
        self._spent_with_estimates = UsageTotal()
        self._round_usage: dict[str | None, UsageTotal] = {}
        self.spent = UsageTotal()
        self.rounds = 0
        self.calls = 0

    @property
    def seconds(self) -> float:
        return time.time() - self._started

    @property
    def dollars_left(self) -> float | None:
        limit = self._options.max_cost
        return limit and limit - (self._spent_with_estimates.cost_usd or 0)

    @property
    def tokens_left(self) -> int | None:
        limit = self._options.max_tokens
        return limit and limit - self._spent_with_estimates.tokens

    def set_limits(self, limits: dict[str, Any]) -> None:
        """Replaces some of the limits, by their names in `Options`. What has been used still counts."""
        self._options = structs.replace(self._options, **limits)
        self.max_rounds = limits.get("max_rounds", self.max_rounds)

    def require_room_for_round(self) -> None:
        if self.rounds >= self.max_rounds:
            raise Halt("limit", f"{count(self.max_rounds, 'round')} limit")
        self.require_room_for_call()

    def count_round(self) -> int:
        """Gives the new round's number."""
        self.rounds += 1
        return self.rounds

    def require_room_for_call(self) -> None:
        options = self._options
        if options.max_cost and (self._spent_with_estimates.cost_usd or 0) >= options.max_cost:
            raise self.out_of_money()
        if options.max_tokens and self._spent_with_estimates.tokens >= options.max_tokens:
            raise Halt("limit", f"{options.max_tokens:,} token limit")
        self.require_time_until(time.time())

    def require_time_until(self, moment: float) -> None:
        if (limit := self._options.max_time) and moment >= self._started + limit:
            raise Halt("limit", f"{duration(limit)} time limit")

    def out_of_money(self) -> Halt:
        return Halt("limit", f"{dollars(self._options.max_cost or 0)} cost limit")

    def is_overtime(self) -> bool:
        """Whether a running call must end now. It gets a little longer than the limit, since ending it wastes it."""
        limit = self._options.max_time
        return limit is not None and self.seconds > limit + min(max(limit / 10, 5), 300)

    def charge(self, usage: UsageTotal, task_id: str | None) -> None:
        with self._lock:
            self.calls += 1
            self.spent += usage
            self._round_usage[task_id] = self.round_usage(task_id) + usage
            cost = max(usage.cost_usd or 0, self._costliest.cost_usd or 0)
            self._costliest = UsageTotal(max(usage.tokens, self._costliest.tokens), cost_usd=cost)
            self._spent_with_estimates += self._costliest if usage.at_least else usage

    def round_usage(self, task_id: str | None) -> UsageTotal:
        """What a task has used in its current round."""
        return self._round_usage.get(task_id, UsageTotal())

    def take_round_usage(self, task_id: str | None) -> UsageTotal:
        return self._round_usage.pop(task_id, UsageTotal())
