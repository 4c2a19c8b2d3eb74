"""Times the dashboard's activity page over HTTP, with 10,000 rounds of history. Exits 1 at 200 ms or more.

The history is 450 ended runs of 20 rounds, and a live one of 1,000. There are 20 samples.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

from ralph import events
from ralph.log import Log
from ralph.options import Request
from ralph.report import Report
from ralph.result import Result, TaskCounts
from ralph.store.database import Database
from ralph.store.journal import Journal
from ralph.usage import UsageTotal

ENDED_RUNS, ROUNDS_EACH = 450, 20
LIVE_ROUNDS = 1_000  # A live run has no stored totals, so it is the dearest row.
REQUESTS = 20
TARGET_MS = 200

USAGE = UsageTotal(12_000, 3_000, 200_000, 0.42)
REPORT = Report("complete", "The case is handled. " * 10, ("42 tests pass",))


def write_run(database: Database, number: int, rounds: int, *, ends: bool) -> None:
    """The journal records this process as the run's, so one that has not ended is live."""
    run_id, project = f"bench-{number:04}", Path(f"/tmp/project-{number % 12}")
    log = Log(Journal(database, run_id, project, Request(kind="run", folder=str(project)), []).record)
    log(events.RunStarted(run_id, "run", "prd.json", "claude", rounds, ""))
    log(events.TasksListed(tuple(events.TaskRow(f"S{n}", f"Story {n}", "ready", ()) for n in range(1, rounds + 1))))
    for n in range(1, rounds + 1):
        write_round(log.within(round=n, attempt=1, task=f"S{n}"))
    if ends:
        counts = TaskCounts(rounds, 0, 0)
        log(events.RunEnded(Result(run_id, "complete", "Done.", rounds, rounds, True, REPORT, USAGE, counts)))


def write_round(log: Log) -> None:
    log(events.RoundStarted(f"Story {log.round}", f"key-{log.round}", "implement"))
    log(events.CallStarted("claude", None, "implement", "A line of the prompt.\n" * 200, "call.log"))
    for _ in range(10):
        log(events.ToolUsed("Edit", "src/shop/cart.py"))
    log(events.CallEnded("answered", REPORT.compact(), USAGE, 60))
    log(events.Changed(("src/shop/cart.py",), "+a line of the diff\n" * 200))
    log(events.Reported(REPORT))
    log(events.CheckEnded("pytest", True, True, 0, 2, "a line of output\n" * 50, ""))
    log(events.RoundEnded("landed", "0" * 40))
    log(events.TaskDone(f"Story {log.round}", "0" * 40, True, ("src/shop/cart.py",), REPORT))


def time_page(address: str) -> float:
    start = time.perf_counter()
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address) as response:
        page = response.read().decode()
    milliseconds = (time.perf_counter() - start) * 1000
    if f"{LIVE_ROUNDS:,} rounds" not in page or f"bench-{ENDED_RUNS - 1:04}" not in page:
        sys.exit("The page lacks the newest runs")
    return milliseconds


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["RALPH_HOME"] = folder
        with Database() as database, database.transaction():
            for number in range(ENDED_RUNS):
                write_run(database, number, ROUNDS_EACH, ends=True)
            write_run(database, ENDED_RUNS, LIVE_ROUNDS, ends=False)
        command = [sys.executable, "-m", "ralph", "ui", "--no-open"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
            try:
                address = server.stdout.readline().strip()
                median = statistics.median(time_page(address) for _ in range(REQUESTS))
            finally:
                server.terminate()
    rounds = ENDED_RUNS * ROUNDS_EACH + LIVE_ROUNDS
    print(f"activity page, {rounds:,} rounds: {median:.0f} ms (median of {REQUESTS}; target {TARGET_MS} ms)")
    return int(median >= TARGET_MS)


if __name__ == "__main__":
    sys.exit(main())
