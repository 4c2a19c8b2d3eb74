"""What jobs cost: a supervisor's memory and storage under a flood of output, and the CPU of idle jobs.

Prints each figure beside its target, and exits 1 if one is over.

CPU is that of all the jobs' processes over 20 s. `ralph job list` is timed as a whole process, 15 times.
"""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

MB = 1_000_000
FLOOD = "yes 'a line of output, with an é and a → in it, as a build might print' | head -c 1000000000"
IDLE_SECONDS = 20


class Scratch:
    def __init__(self, folder):
        self.folder = folder
        self.state = folder / "state"
        self.env = {"PATH": os.defpath, "HOME": str(folder), "RALPH_HOME": str(self.state), "A_TOKEN": "masked-value"}

    def job(self, *arguments):
        command = [sys.executable, "-m", "ralph", "job", *arguments]
        return subprocess.check_output(command, cwd=self.folder, env=self.env, text=True, stderr=subprocess.DEVNULL)

    def jobs(self):
        return json.loads(self.job("list", "--json"))

    def processes(self):
        return [
            process
            for process in psutil.process_iter(["environ", "cmdline"])
            if (process.info["environ"] or {}).get("RALPH_HOME") == str(self.state)
        ]

    def stored_bytes(self):
        with contextlib.suppress(FileNotFoundError):  # SQLite's side files come and go.
            return sum(file.stat().st_size for file in self.state.rglob("*"))
        return 0

    def clear(self):
        for job in self.jobs():
            if not job["ended"]:
                self.job("kill", job["id"])
        for terminal in json.loads(self.job("terminals", "--json")):
            self.job("close", terminal["name"])


def flood(scratch):
    started = time.monotonic()
    scratch.job("shell", FLOOD)
    [supervisor] = [process for process in scratch.processes() if "ralph.process.detached" in process.info["cmdline"]]
    memory = storage = 0
    with contextlib.suppress(psutil.NoSuchProcess):
        while supervisor.status() != psutil.STATUS_ZOMBIE:
            memory = max(memory, supervisor.memory_info().rss)
            storage = max(storage, scratch.stored_bytes())
            time.sleep(0.02)
    assert scratch.job("output", "shell-1").endswith("[status: completed, exit code: 0]\n")
    print(f"1 GB of output took {time.monotonic() - started:.1f} s")
    yield "peak memory of its supervisor", memory / MB, 80, "MB"
    yield "peak storage", storage / MB, 10, "MB"


def idle(scratch, what, start):
    for number in range(10):
        scratch.job(*start(number))
    time.sleep(2)  # Past their start.
    processes = scratch.processes()
    before = sum(sum(process.cpu_times()[:2]) for process in processes)
    time.sleep(IDLE_SECONDS)
    used = sum(sum(process.cpu_times()[:2]) for process in processes) - before
    assert sum(job["status"] == "running" for job in scratch.jobs()) == 10
    yield f"ten idle {what} jobs, with all their processes", 100 * used / IDLE_SECONDS, 1, "% of a core"


def listing(scratch):
    scratch.job("shell", "sleep 600")
    seconds = []
    for _ in range(15):
        started = time.perf_counter()
        scratch.job("list")
        seconds.append(time.perf_counter() - started)
    yield "`ralph job list`, median of 15", statistics.median(seconds) * 1000, 200, "ms"


def main():
    measures = [
        flood,
        lambda scratch: idle(scratch, "shell", lambda _: ("shell", "sleep 600")),
        lambda scratch: idle(scratch, "terminal", lambda number: ("send", f"t{number}", "sleep 600")),
        lambda scratch: idle(scratch, "subagent", lambda _: ("agent", "Wait", "--agent-cmd", "sleep 600")),
        listing,
    ]
    over = False
    for measure in measures:
        with tempfile.TemporaryDirectory() as folder:
            scratch = Scratch(Path(folder).resolve())
            try:
                for name, figure, target, unit in measure(scratch):
                    print(f"{name}: {figure:.2f} {unit} (target: under {target})", flush=True)
                    over |= figure >= target
            finally:
                scratch.clear()
    sys.exit(over)


if __name__ == "__main__":
    main()
