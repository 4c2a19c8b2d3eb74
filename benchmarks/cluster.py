"""Tasks a minute with 1, 2 and 4 workers on a real Temporal server, and how long a landing holds the merge queue."""

import contextlib
import itertools
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks import agent, journal
from benchmarks.contenders import ralph
from benchmarks.figures import Figure, NotMeasured, milliseconds
from benchmarks.scratch import Scratch
from benchmarks.suite import Suite
from tests.support.cluster import Server, temporal_program
from tests.support.project import Project, wait_until

TASK_SECONDS, TASKS_PER_WORKER = 3, 6
WORKERS = (1, 2, 4)


def measure(_: Suite) -> Iterator[Figure]:
    if not temporal_program():
        raise NotMeasured("the temporal program is not installed")
    for workers in WORKERS:
        tasks = workers * TASKS_PER_WORKER
        with _cluster(workers) as (scratch, address):
            timed = ralph("--temporal", address, "--parallel", str(workers)).work(scratch, tasks, timeout=300)
            holds = queue_holds(journal.events(scratch))
        rate, ideal = 60 * tasks / timed.seconds, 60 * workers / TASK_SECONDS
        yield Figure(f"Cluster of {workers}, tasks of {TASK_SECONDS} s", f"{rate:.1f} a minute, of an ideal {ideal:g}")
        if holds:
            yield Figure("  a landing holds the merge queue", f"{milliseconds(median(holds))} (median of {len(holds)})")


def queue_holds(events: list[dict[str, Any]]) -> list[float]:
    """The journal does not say when the queue is taken. But a task that was waiting takes it as the last one lands."""
    verified_at: dict[str, float] = {}
    for event in events:
        if event["type"] == "check_ended":
            verified_at.setdefault(event["task"], event["at"])
    landings = [event for event in events if event["type"] == "task_done"]
    return [
        landing["at"] - previous["at"]
        for previous, landing in itertools.pairwise(landings)
        if verified_at[landing["task"]] < previous["at"]
    ]


@contextlib.contextmanager
def _cluster(workers: int) -> Iterator[tuple[Scratch, str]]:
    """Gives the coordinator's project and the server's address. The server is new, so it knows no stopped worker."""
    with tempfile.TemporaryDirectory(prefix="ralph-bench-") as folder, contextlib.ExitStack() as stack:
        base = Path(folder).resolve()
        scratch = Scratch(base, agent.script(f"sleep {TASK_SECONDS}"), enter_network=())
        stack.callback(scratch.end_processes)
        scratch.git("init", "-q", "--bare", str(base / "remote.git"))
        scratch.git("remote", "add", "origin", str(base / "remote.git"))
        server = Server(base)
        stack.callback(server.stop)
        server.start()
        for number in range(workers):
            stack.enter_context(_worker(scratch, base / f"machine-{number}", server.address))
        yield scratch, server.address


@contextlib.contextmanager
def _worker(scratch: Scratch, base: Path, address: str) -> Iterator[None]:
    base.mkdir()
    machine = Project(base)
    machine.env["BENCH_CALLS"] = scratch.env["BENCH_CALLS"]
    (machine.bin / "claude").symlink_to(scratch.bin / "claude")
    log = base / "worker.log"
    with log.open("w") as output:
        process = machine.start(
            "worker", "--temporal", address, "--agent", "claude", stdout=output, stderr=subprocess.STDOUT
        )
    try:
        wait_until(lambda: "Ready for" in log.read_text() or process.poll() is not None)
        if process.poll() is not None:
            raise NotMeasured(f"a worker exited with {process.returncode}", log.read_text())
        yield
    finally:
        machine.end_processes()
        process.wait()
