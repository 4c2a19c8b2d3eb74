"""The runs that a watcher has going, each on a thread, and the money that they share."""

import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor

from msgspec import Struct, field, structs

from ralph.calls.control import Control
from ralph.errors import as_halt
from ralph.events import CallEnded, Event, RunStarted
from ralph.launch.run import launch
from ralph.log import Listener
from ralph.options import Request
from ralph.result import Result
from ralph.store.watched import IssueRecord

_DAY_SECONDS = 86400
_NOTHING = 1e-9  # A limit of zero would mean no limit.


class _Run(Struct):
    own_limit: float | None
    control: Control = field(default_factory=Control)
    outcome: Future[Result] = field(default_factory=Future)
    id: str = ""
    cost: float = 0


class Runs:
    def __init__(self, slots: int, max_daily_cost: float | None) -> None:
        self.look_again = threading.Event()  # Set when the next tick should not wait for its time.
        self._slots, self._max_daily_cost = slots, max_daily_cost
        self._pool = ThreadPoolExecutor(slots, "ralph-issue")
        self._live: dict[str, _Run] = {}  # By the issue's id, until `take_ended`.
        self._costs: dict[str, tuple[float, float]] = {}  # By the run's id: when it last paid, and how much in all.
        self._lock = threading.RLock()

    def __contains__(self, issue_id: str) -> bool:
        return issue_id in self._live

    def __len__(self) -> int:
        return len(self._live)

    @property
    def has_a_free_slot(self) -> bool:
        return len(self._live) < self._slots

    @property
    def left_today(self) -> float | None:
        """The dollars that the last 24 hours have left. None if there is no such limit."""
        with self._lock:
            self._costs = {name: paid for name, paid in self._costs.items() if paid[0] > time.time() - _DAY_SECONDS}
            return self._max_daily_cost and self._max_daily_cost - sum(cost for _, cost in self._costs.values())

    def count_spending(self, record: IssueRecord) -> None:
        """Adds an issue's runs to the day's, since they may have been on another machine."""
        recent = {name: spent for name, spent in record.spent.items() if spent.at > time.time() - _DAY_SECONDS}
        with self._lock:
            self._costs |= {name: (spent.at, spent.usage.cost_usd or 0) for name, spent in recent.items()}

    def start(self, issue_id: str, request: Request, listener: Listener) -> None:
        with self._lock:
            run = self._live[issue_id] = _Run(request.options.max_cost)
            request = structs.replace(request, options=structs.replace(request.options, max_cost=self._limit_of(run)))
        run.outcome = self._pool.submit(
            launch, request, run.control, [lambda event: self._follow(run, event), listener]
        )
        run.outcome.add_done_callback(lambda _: self.look_again.set())

    def stop(self, issue_id: str) -> None:
        if run := self._live.get(issue_id):
            run.control.stop()

    def stop_all(self) -> None:
        """Returns when they have ended."""
        for run in self._live.values():
            run.control.stop()
        self._pool.shutdown()

    def take_ended(self) -> dict[str, str]:
        """Frees the slots of the runs that have ended. For each issue, it gives why its run was refused, if it was."""
        self.look_again.clear()
        with self._lock:
            ended = {name: self._live.pop(name) for name, run in list(self._live.items()) if run.outcome.done()}
        errors = {name: run.outcome.exception() for name, run in ended.items()}
        return {name: as_halt(error).reason if isinstance(error, Exception) else "" for name, error in errors.items()}

    def _follow(self, run: _Run, event: Event) -> None:
        """What one run spends lowers the limits of the others, so no call starts once the day's money is spent."""
        if isinstance(event, RunStarted):
            run.id = event.run_id
        elif isinstance(event, CallEnded) and self._max_daily_cost:
            with self._lock:
                run.cost += event.usage.cost_usd or 0
                self._costs[run.id] = time.time(), run.cost
                for one in self._live.values():
                    one.control.on_new_limits({"max_cost": self._limit_of(one)})

    def _limit_of(self, run: _Run) -> float | None:
        left = self.left_today
        limits = [limit for limit in (run.own_limit, None if left is None else run.cost + left) if limit is not None]
        return max(min(limits), _NOTHING) if limits else None
