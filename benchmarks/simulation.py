"""A large run in simulated time. The order of the merge queue is Ralph's own code, and the rest is modelled.

It covers eight hours with a fixed seed. Times vary by a fifth, a commit takes 0.4 s, and nothing conflicts.
"""

import heapq
import itertools
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from benchmarks.figures import Figure
from benchmarks.suite import Suite
from ralph.engine.queue_order import QueueEntry, QueueOrder

HOURS, AGENT_SECONDS, CHECK_SECONDS, COMMIT_SECONDS = 8, 300, 60, 0.4
CASES = ((10, 0.1), (25, 0.1), (50, 0.1), (100, 0.1), (100, 0.02), (100, 0))  # Workers, and the share that fails.


@dataclass(eq=False)
class _Candidate:
    number: int
    fails: bool  # It passes alone, and fails in the queue.
    entry: QueueEntry[int] = field(default_factory=QueueEntry)
    is_busy: bool = False


class _Run:
    """There is always another task. Each attempt and each check takes its mean time, give or take a fifth."""

    def __init__(self, workers: int, failing: float) -> None:
        self._workers, self._failing, self._chance = workers, failing, random.Random(0)
        self._now, self._numbers = 0.0, itertools.count(1)
        self._agenda: list[tuple[float, int, Callable[[], None]]] = []
        self._order, self._queued = QueueOrder(0), list[_Candidate]()
        self._to_check: list[tuple[int, Callable[[], None]]] = []
        self._attempts = self._checks = 0  # Under way.
        self.landed = self.checks_run = 0

    def run(self) -> None:
        while self._now < HOURS * 3600:
            self._advance_queue()
            while self._attempts < self._workers and self._attempts + len(self._queued) < 2 * self._workers:
                self._attempt()
            while self._to_check and self._checks < self._workers:
                self._check(heapq.heappop(self._to_check)[1])
            self._now, _, happen = heapq.heappop(self._agenda)
            happen()

    def _after(self, seconds: float, happen: Callable[[], None]) -> None:
        heapq.heappush(
            self._agenda, (self._now + seconds * self._chance.uniform(0.8, 1.2), next(self._numbers), happen)
        )

    def _attempt(self) -> None:
        candidate = _Candidate(next(self._numbers), self._chance.random() < self._failing)

        def join_queue() -> None:
            self._attempts -= 1
            self._queued.append(candidate)
            self._order.entries.append(candidate.entry)

        self._attempts += 1
        self._after(AGENT_SECONDS, lambda: heapq.heappush(self._to_check, (candidate.number, join_queue)))

    def _check(self, then: Callable[[], None]) -> None:
        def end() -> None:
            self._checks -= 1
            then()

        self._checks += 1
        self.checks_run += 1
        self._after(CHECK_SECONDS, end)

    def _advance_queue(self) -> None:
        for candidate in self._queued:
            if not candidate.is_busy and self._order.needs_rebase(candidate.entry):
                self._try(candidate)
        if self._queued and not (first := self._queued[0]).is_busy:
            first.is_busy = True
            self._after(COMMIT_SECONDS, self._finish_first)

    def _try(self, candidate: _Candidate) -> None:
        def end() -> None:
            candidate.is_busy = False
            candidate.entry.result = None if candidate.fails else candidate.entry.result

        candidate.entry.base, candidate.entry.result = self._order.base_for(candidate.entry), next(self._numbers)
        candidate.is_busy = True
        heapq.heappush(self._to_check, (candidate.number, end))

    def _finish_first(self) -> None:
        first = self._queued.pop(0)
        self._order.leave(first.entry, landed=not first.fails)
        self.landed += not first.fails


def measure(_: Suite) -> Iterator[Figure]:
    for workers, failing in CASES:
        (run := _Run(workers, failing)).run()
        ideal = workers * 3600 / (AGENT_SECONDS + CHECK_SECONDS) * (1 - failing)
        rate = f"{run.landed / HOURS:.0f} an hour, of an ideal {ideal:.0f}"
        checks = f"{run.checks_run / run.landed:.1f} checks each"
        yield Figure(f"Simulated: {workers} workers, {failing:.0%} failing in the queue", f"{rate}; {checks}")
