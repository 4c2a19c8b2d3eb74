"""Parallel work as real projects have it: with checks that take time, and with a file that every task changes.

It times the whole command. The ideal is a first check, two waves with their own checks, and a last check. There are 3
samples, and 1 of a peer or with the changelog.
"""

from collections.abc import Iterator
from statistics import median

from benchmarks import agent
from benchmarks.contenders import Contender, ralph
from benchmarks.figures import Figure, NotMeasured
from benchmarks.parallel import peers
from benchmarks.sampling import contest
from benchmarks.suite import Suite

TASKS, TASK_SECONDS, CHECK_SECONDS, WORKERS = 16, 4, 3, 8
# A first check, the waves of tasks with their own checks, and a last check.
IDEAL_SECONDS = CHECK_SECONDS + TASKS / WORKERS * (TASK_SECONDS + CHECK_SECONDS) + CHECK_SECONDS
MOST_TIMES_THE_IDEAL = 1.4

CHANGELOG_TASKS, CHANGELOG_WORKERS = 12, 4
_ADD_A_LINE = """\
sleep 1; { echo "- The change of call $$"; cat CHANGELOG.md; } > new; mv new CHANGELOG.md
if [ -n "$BENCH_AGENT_COMMITS" ]; then git add CHANGELOG.md; fi"""


def measure(suite: Suite) -> Iterator[Figure]:
    yield from _slow_checks(suite)
    yield from _changelog(suite)


def _slow_checks(suite: Suite) -> Iterator[Figure]:
    def sample(contender: Contender) -> float:
        with suite.scratch(agent.script(f"sleep {TASK_SECONDS}")) as scratch:
            return contender.work(scratch, TASKS, timeout=40 if contender.is_peer else 120).seconds

    def describe(seconds: list[float]) -> str:
        return f"{median(seconds):.1f} s, {median(seconds) / IDEAL_SECONDS:.2f}x"

    ours = ralph("--parallel", str(WORKERS), "--check", f"sleep {CHECK_SECONDS}")
    result = contest([ours, *(peers(WORKERS)[::2] if suite.with_peers else [])], sample, repeats=3, peer_repeats=1)
    yield Figure(
        f"{TASKS} tasks of {TASK_SECONDS} s, a check of {CHECK_SECONDS} s, {WORKERS} workers",
        describe(result.samples[ours]),
        f"at most {MOST_TIMES_THE_IDEAL}x",
        median(result.samples[ours]) <= MOST_TIMES_THE_IDEAL * IDEAL_SECONDS,
    )
    yield from result.peer_figures(lambda seconds: f"{median(seconds):.1f} s, with no check")


def _changelog(suite: Suite) -> Iterator[Figure]:
    def sample(contender: Contender) -> tuple[int, int]:
        with suite.scratch(agent.script(_ADD_A_LINE)) as scratch:
            scratch.write("CHANGELOG.md", "- The first release\n")
            scratch.time([*contender.prepare(scratch, CHANGELOG_TASKS), *contender.flags], timeout=60)
            lines = scratch.git("show", "HEAD:CHANGELOG.md").splitlines()
            if any(not line.startswith("- ") for line in lines):
                raise NotMeasured("it committed conflict markers")
            return len(scratch.call_times()), len(lines) - 1

    def describe(samples: list[tuple[int, int]]) -> str:
        return "{} calls, and {} lines landed".format(*samples[0])

    ours = ralph("--parallel", str(CHANGELOG_WORKERS))
    others = peers(CHANGELOG_WORKERS)[::2] if suite.with_peers else []
    result = contest([ours, *others], sample, repeats=1, peer_repeats=1)
    yield Figure(
        f"{CHANGELOG_TASKS} tasks that add to one changelog, {CHANGELOG_WORKERS} workers",
        describe(result.samples[ours]),
        f"{CHANGELOG_TASKS} of each",
        result.samples[ours] == [(CHANGELOG_TASKS, CHANGELOG_TASKS)],
    )
    yield from result.peer_figures(describe)
