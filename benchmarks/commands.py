"""How long the commands take that a person types and waits for.

It times the whole process, in 11 samples.
"""

from collections.abc import Iterator
from statistics import median

from benchmarks import history
from benchmarks.contenders import ralph
from benchmarks.figures import Figure, NotMeasured, milliseconds
from benchmarks.scratch import RALPH, Scratch
from benchmarks.suite import Suite

REPEATS = 11
TARGET_SECONDS = 0.15


def measure(suite: Suite) -> Iterator[Figure]:
    with suite.scratch() as scratch:
        ralph().work(scratch, 3)
        cases = {
            "ralph --help": (scratch, "--help", "Usage:"),
            "ralph status, one finished run": (scratch, "status", ": complete"),
            f"ralph status, {history.ROUNDS:,} rounds of history": (suite.veteran, "status", "past-"),
        }
        samples = [[_time(*case) for case in cases.values()] for _ in range(REPEATS)]
    for name, seconds in zip(cases, map(median, zip(*samples, strict=True)), strict=True):
        yield Figure(name, milliseconds(seconds), f"under {milliseconds(TARGET_SECONDS)}", seconds < TARGET_SECONDS)


def _time(scratch: Scratch, argument: str, expected: str) -> float:
    timed = scratch.time([*RALPH, argument])
    if expected not in timed.output:
        raise NotMeasured(f"`ralph {argument}` did not print {expected!r}", timed.output)
    return timed.seconds
