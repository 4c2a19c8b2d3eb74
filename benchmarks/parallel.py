"""The whole command's time for 8 tasks of 2 seconds on 4 workers, against the ideal.

It includes start-up and clean-up. There are 3 samples, and 1 of a peer.
"""

from collections.abc import Iterator
from statistics import median

from benchmarks import agent
from benchmarks.contenders import Contender, ralph, ralph_tui, ralphy
from benchmarks.figures import Figure
from benchmarks.sampling import contest
from benchmarks.suite import Suite

TASKS, TASK_SECONDS, WORKERS = 8, 2, 4
IDEAL_SECONDS = TASKS * TASK_SECONDS / WORKERS
MOST_TIMES_THE_IDEAL = 1.3


def measure(suite: Suite) -> Iterator[Figure]:
    def sample(contender: Contender) -> float:
        with suite.scratch(agent.script(f"sleep {TASK_SECONDS}")) as scratch:
            return contender.work(scratch, TASKS, timeout=20 if contender.is_peer else 120).seconds

    ours = ralph("--parallel", str(WORKERS))
    result = contest([ours, *(peers(WORKERS) if suite.with_peers else [])], sample, repeats=3, peer_repeats=1)
    yield Figure(
        f"{TASKS} tasks of {TASK_SECONDS} s on {WORKERS} workers",
        _describe(result.samples[ours]),
        f"at most {MOST_TIMES_THE_IDEAL}x",
        median(result.samples[ours]) <= MOST_TIMES_THE_IDEAL * IDEAL_SECONDS,
    )
    yield from result.peer_figures(_describe)


def peers(workers: int) -> list[Contender]:
    """Each with its defaults, and then with its fastest documented settings."""
    # Without --direct-merge, ralph-tui leaves the work on a branch of its own.
    tui_flags = ("--parallel", str(workers), "--direct-merge")
    ralphy_flags = ("--parallel", "--max-parallel", str(workers))
    return [
        ralphy(*ralphy_flags),
        ralphy(*ralphy_flags, "--fast"),
        ralph_tui(*tui_flags),
        ralph_tui(*tui_flags, "--delay", "0"),
    ]


def _describe(seconds: list[float]) -> str:
    return f"{median(seconds):.2f} s, {median(seconds) / IDEAL_SECONDS:.2f}x"
