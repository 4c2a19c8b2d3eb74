"""Time per round in a repository of 100 files, against a bare shell loop.

A sample is the mean time from one call of the agent to the next, over 21 rounds (3 for `ralph-tui` with its sleep).
Start-up is apart. The floor is a shell loop of the same agent, the check, `git add` and `git commit`. There are 11
samples, and 3 of a peer.
"""

from collections.abc import Iterator, Sequence
from statistics import median
from typing import NamedTuple

from benchmarks.contenders import Contender, ralph, ralph_tui, serial_peers, shell_loop
from benchmarks.figures import Figure, milliseconds
from benchmarks.sampling import contest
from benchmarks.suite import Suite

ROUNDS = 21
ROUNDS_WITH_PAUSES = 3  # By default ralph-tui sleeps for a second after each.
MOST_TIMES_THE_FLOOR = 2.5


class Pace(NamedTuple):
    per_round: float
    start_up: float


def seconds_per_round(call_times: Sequence[float]) -> float:
    """From one call of the agent to the next: a whole round, and nothing of the command's start or end."""
    return (call_times[-1] - call_times[0]) / (len(call_times) - 1)


def measure(suite: Suite) -> Iterator[Figure]:
    def sample(contender: Contender) -> Pace:
        with suite.scratch() as scratch:
            timed = contender.work(scratch, ROUNDS_WITH_PAUSES if contender == ralph_tui() else ROUNDS)
            calls = scratch.call_times()
            return Pace(seconds_per_round(calls), calls[0] - timed.started)

    floor, ours = shell_loop(), ralph()
    result = contest([floor, ours, *(serial_peers() if suite.with_peers else [])], sample, repeats=11, peer_repeats=3)
    floor_seconds = _median_round(result.samples[floor])

    def describe(paces: list[Pace]) -> str:
        seconds, start_up = _median_round(paces), median(pace.start_up for pace in paces)
        return f"{milliseconds(seconds)}, {seconds / floor_seconds:.2f}x; starts in {milliseconds(start_up)}"

    met = _median_round(result.samples[ours]) <= MOST_TIMES_THE_FLOOR * floor_seconds
    yield Figure("Time per round", describe(result.samples[ours]), f"at most {MOST_TIMES_THE_FLOOR}x", met)
    yield Figure("  the floor: a bare shell loop", milliseconds(floor_seconds))
    yield from result.peer_figures(describe)


def _median_round(paces: list[Pace]) -> float:
    return median(pace.per_round for pace in paces)
