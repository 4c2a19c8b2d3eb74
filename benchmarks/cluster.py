"""A run with slow checks on a real Temporal server, against its ideal.

It times the coordinator's whole command once, with `temporal server start-dev` and two workers of 8 slots. The ideal is
a first check, and then every slot busy with agents, their own checks and the queue's.
"""

import contextlib
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import agent
from benchmarks.contenders import ralph
from benchmarks.figures import Figure, NotMeasured
from benchmarks.scratch import Scratch
from benchmarks.suite import Suite
from tests.support.cluster import Server, temporal_program
from tests.support.project import Project, wait_until

TASKS, TASK_SECONDS, CHECK_SECONDS = 64, 12, 3
MACHINES, SLOTS_EACH = 2, 8
SLOTS = MACHINES * SLOTS_EACH
# After a first check every slot is always busy. A task needs one for its agent, its own check and the queue's.
IDEAL_SECONDS = CHECK_SECONDS + TASKS / SLOTS * (TASK_SECONDS + 2 * CHECK_SECONDS)
LEAST_OF_THE_IDEAL = 0.7


def measure(_: Suite) -> Iterator[Figure]:
    if not temporal_program():
        raise NotMeasured("the temporal program is not installed")
    with _cluster(MACHINES) as (scratch, address):
        flags = "--temporal", address, "--parallel", str(SLOTS), "--check", f"sleep {CHECK_SECONDS}"
        share = IDEAL_SECONDS / (seconds := ralph(*flags).work(scratch, TASKS, timeout=400).seconds)
    yield Figure(
        f"Cluster of {SLOTS} slots, {TASKS} tasks of {TASK_SECONDS} s, a check of {CHECK_SECONDS} s",
        f"{seconds:.0f} s, {share:.0%} of the ideal rate",
        f"at least {LEAST_OF_THE_IDEAL:.0%}",
        share >= LEAST_OF_THE_IDEAL,
    )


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
            "worker",
            "--temporal",
            address,
            "--agent",
            "claude",
            "--slots",
            str(SLOTS_EACH),
            stdout=output,
            stderr=subprocess.STDOUT,
        )
    try:
        wait_until(lambda: "Ready for" in log.read_text() or process.poll() is not None)
        if process.poll() is not None:
            raise NotMeasured(f"a worker exited with {process.returncode}", log.read_text())
        yield
    finally:
        machine.end_processes()
        process.wait()
