"""A repository of 100 files with the scripted agent on its PATH, and timed commands in it."""

import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.figures import NotMeasured
from tests.support.project import Project, story

FILES = 100
RALPH = (sys.executable, "-m", "ralph")
CHECK = "test -f src/module_0.py"

_AREAS = ("cart", "invoice", "search", "login", "profile", "export", "billing")


@dataclass(frozen=True)
class Timed:
    started: float  # By the clock that dates files.
    seconds: float
    output: str  # Only its end.


class Scratch(Project):
    def __init__(self, base: Path, agent: str, enter_network: Sequence[str]) -> None:
        super().__init__(base)
        self._enter_network = enter_network
        self._calls = self.outside / "calls"
        self._calls.mkdir()
        self.env["BENCH_CALLS"] = str(self._calls)
        self.program("claude", agent)
        self.git("init", "-q", "--initial-branch=main")
        for number in range(FILES):
            self.write(f"src/module_{number}.py", f"def answer() -> int:\n    return {number}\n" * 20)
        self.commit()

    def time(self, command: Sequence[str], *, exit_code: int = 0, timeout: float = 120) -> Timed:
        log = self.outside / "output"
        with log.open("wb") as output:
            started, clock = time.time(), time.perf_counter()
            process = subprocess.Popen(
                [*self._enter_network, *command],
                cwd=self.path,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
            # `wait` with a timeout polls, and would add up to 50 ms.
            deadline = threading.Timer(timeout, self.end_processes)
            deadline.start()
            try:
                process.wait()
            finally:
                deadline.cancel()
            seconds = time.perf_counter() - clock
        timed = Timed(started, seconds, _end_of(log))
        if seconds >= timeout:
            raise NotMeasured(f"it did not finish in {timeout:g} s", timed.output)
        if process.returncode != exit_code:
            raise NotMeasured(f"it exited with {process.returncode}", timed.output)
        return timed

    def call_times(self) -> list[float]:
        """When each call of the agent began, in order."""
        return sorted(file.stat().st_mtime for file in self._calls.iterdir())

    def finished_tasks(self, *, committed: bool) -> int:
        if committed:
            return sum(name.startswith("work-") for name in self.git("ls-tree", "--name-only", "HEAD").splitlines())
        return len(list(self.path.glob("work-*.txt")))


def topic(number: int) -> str:
    return f"{_AREAS[number % len(_AREAS)]} page"


def stories(count: int) -> list[dict[str, object]]:
    return [
        story(
            number,
            title=f"Handle case {number} on the {topic(number)}",
            description=f"As a user, I want the {topic(number)} to handle case {number}, so that my work is kept.",
            acceptanceCriteria=[f"Case {number} is handled", "A test covers it", "The checks pass"],
        )
        for number in range(1, count + 1)
    ]


def _end_of(file: Path) -> str:
    with file.open("rb") as stream:
        stream.seek(max(file.stat().st_size - 4000, 0))
        return stream.read().decode(errors="replace")
