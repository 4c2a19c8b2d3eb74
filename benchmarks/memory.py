"""Peak memory while the agent prints 200 MB.

It is the peak resident size of the command's largest process, from `wait4`, in one sample.
"""

import functools
import sys
from collections.abc import Iterator

from benchmarks import agent
from benchmarks.contenders import Contender, ralph, serial_peers
from benchmarks.figures import Figure
from benchmarks.sampling import contest
from benchmarks.suite import Suite

MB = 1_000_000
PRINTED = 200 * MB
TARGET_MB = 80
PEER_TIMEOUT = 15

_LINE = agent.said("Words of the agent. " * 50)
_OPENING, _CLOSING = agent.said("|").split("|")
FLOODS = {
    "lines of 1 kB": f"yes '{_LINE}' | head -n {PRINTED // (len(_LINE) + 1)}",
    "one line": f"printf %s '{_OPENING}'; head -c {PRINTED} /dev/zero | tr '\\0' x; echo '{_CLOSING}'",
}

# A child's peak starts from its parent's, so the parent has to be smaller than this process.
_RECORD_PEAK = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)
with open(sys.argv[1], "w") as file:
    file.write(str(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)))
sys.exit(os.waitstatus_to_exitcode(status))
"""


def measure(suite: Suite) -> Iterator[Figure]:
    ours = ralph()
    contenders = [ours, *(serial_peers() if suite.with_peers else [])]
    for shape, flood in FLOODS.items():
        result = contest(contenders, functools.partial(_sample, suite, flood), repeats=1, peer_repeats=1)
        [(megabytes, _)] = samples = result.samples[ours]
        yield Figure(f"Memory, 200 MB in {shape}", _describe(samples), f"under {TARGET_MB} MB", megabytes < TARGET_MB)
        yield from result.peer_figures(_describe)


def _sample(suite: Suite, flood: str, contender: Contender) -> tuple[float, float]:
    """The peak of the command's largest process in MB, and the seconds that the command took."""
    # A flood that was cut short must not count, so the work comes only after all of it.
    with suite.scratch(agent.script(f"set -e; {flood}")) as scratch:
        peak = scratch.outside / "peak"
        wrapper = [sys.executable, "-IS", "-c", _RECORD_PEAK, str(peak)]
        timed = contender.work(scratch, 1, wrapper=wrapper, timeout=PEER_TIMEOUT if contender.is_peer else 120)
        return int(peak.read_text()) / MB, timed.seconds


def _describe(samples: list[tuple[float, float]]) -> str:
    [(megabytes, seconds)] = samples
    return f"{megabytes:,.0f} MB, in {seconds:.1f} s"
