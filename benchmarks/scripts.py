"""The benchmarks that are programs of their own, each with its own targets."""

import functools
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.suite import Suite


def _run(script: Path, _: Suite) -> Iterator[Figure]:
    done = subprocess.run([sys.executable, script], stdout=subprocess.PIPE, text=True)
    print(f"\n{done.stdout}", end="", file=sys.stderr)
    yield Figure(f"benchmarks/{script.name}", "printed above", "its own", done.returncode == 0)


_SCRIPTS = [Path(__file__).with_name(f"{name}.py") for name in ("tickets", "jobs", "dashboard")]
MEASURES = {script.stem: functools.partial(_run, script) for script in _SCRIPTS if script.exists()}
