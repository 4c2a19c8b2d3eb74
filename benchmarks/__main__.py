"""Measures Ralph against its targets. Exits 1 if one is missed, or if a measure of Ralph could not be taken."""

import argparse
import sys
import time
from collections.abc import Callable, Iterable

from benchmarks import (
    cluster,
    commands,
    memory,
    merge_queue,
    parallel,
    prompt,
    rounds,
    scaling,
    scripts,
    simulation,
    watch,
)
from benchmarks.figures import Figure, NotMeasured, table
from benchmarks.suite import Suite

DEFAULT: dict[str, Callable[[Suite], Iterable[Figure]]] = {
    "rounds": rounds.measure,
    "parallel": parallel.measure,
    "queue": merge_queue.measure,
    "simulation": simulation.measure,
    "memory": memory.measure,
    "prompt": prompt.measure,
    "scaling": scaling.measure,
    "commands": commands.measure,
    **scripts.MEASURES,
}
MEASURES = DEFAULT | {"cluster": cluster.measure, "watch": watch.measure}


def take(name: str, suite: Suite) -> list[Figure]:
    print(f"{name}...", end=" ", file=sys.stderr, flush=True)
    started = time.monotonic()
    figures: list[Figure] = []
    try:
        figures.extend(MEASURES[name](suite))
    except NotMeasured as failure:
        print(failure.output, file=sys.stderr)
        figures.append(Figure(name, f"not measured: {failure}", met=False))
    print(f"{time.monotonic() - started:.0f} s", file=sys.stderr)
    return figures


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(MEASURES)} (all but the last two)")
    parser.add_argument("--no-peers", action="store_true", help="leave out ralphy and ralph-tui")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in MEASURES]:
        parser.error(f"there is no measure {unknown[0]!r}; choose from {', '.join(MEASURES)}")
    with Suite(with_peers=not arguments.no_peers) as suite:
        figures = [figure for name in arguments.names or DEFAULT for figure in take(name, suite)]
    print(table(figures))
    return int(any(figure.met is False for figure in figures))


if __name__ == "__main__":
    sys.exit(main())
