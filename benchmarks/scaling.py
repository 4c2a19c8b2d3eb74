"""How the time per round grows with the backlog, and with history.

It is measured as in `rounds`, in 3 samples of 11 rounds. The history is 100 runs of 100 rounds with a lesson each. A
long `progress.txt` is measured apart.
"""

from collections.abc import Iterator
from statistics import median

from benchmarks import history
from benchmarks.contenders import ralph_run
from benchmarks.figures import Figure, NotMeasured, milliseconds
from benchmarks.rounds import seconds_per_round
from benchmarks.scratch import Scratch, stories
from benchmarks.suite import Suite

ROUNDS, REPEATS = 11, 3
MOST_GROWTH = 2
_OUT_OF_ROUNDS = 1  # Ralph's exit code.


def measure(suite: Suite) -> Iterator[Figure]:
    veteran, progress_log = suite.veteran, history.long_progress_log()
    samples = [
        (_fresh(suite, 100), _fresh(suite, 1000), _time_rounds(veteran), _fresh(suite, 100, progress_log))
        for _ in range(REPEATS)
    ]
    base, long_backlog, long_history, long_log = map(median, zip(*samples, strict=True))

    def growth(seconds: float) -> str:
        return f"{milliseconds(base)} to {milliseconds(seconds)}, {seconds / base:.2f}x"

    for name, seconds in (
        ("Round, 100 to 1,000 stories", long_backlog),
        (f"Round, no history to {history.ROUNDS:,} rounds", long_history),
    ):
        yield Figure(name, growth(seconds), f"at most {MOST_GROWTH}x", seconds <= MOST_GROWTH * base)
    yield Figure(f"Round, {history.ROUNDS:,} entries in progress.txt", growth(long_log))


def _fresh(suite: Suite, backlog: int, progress_log: bytes = b"") -> float:
    with suite.scratch() as scratch:
        if progress_log:
            scratch.write("progress.txt", progress_log)
        scratch.prd(*stories(backlog))
        return _time_rounds(scratch)


def _time_rounds(scratch: Scratch) -> float:
    before = scratch.finished_tasks(committed=True)
    timed = scratch.time(ralph_run(ROUNDS), exit_code=_OUT_OF_ROUNDS)
    if (finished := scratch.finished_tasks(committed=True) - before) != ROUNDS:
        raise NotMeasured(f"{ROUNDS} rounds finished {finished} tasks", timed.output)
    return seconds_per_round(scratch.call_times()[-ROUNDS:])
