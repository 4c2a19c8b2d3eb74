"""Who works the backlog: Ralph, a bare shell loop, and the peers."""

import json
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.figures import NotMeasured
from benchmarks.scratch import CHECK, RALPH, Scratch, Timed, stories

_PEER_PROGRAMS = Path(__file__).parents[1] / ".tools/peers/node_modules/.bin"


@dataclass(frozen=True)
class Contender:
    name: str
    prepare: Callable[[Scratch, int], list[str]]  # Writes a backlog of that many tasks, and gives the command.
    flags: tuple[str, ...] = ()
    commits: bool = True
    is_peer: bool = False

    def work(self, scratch: Scratch, tasks: int, *, wrapper: Sequence[str] = (), timeout: float = 120) -> Timed:
        timed = scratch.time([*wrapper, *self.prepare(scratch, tasks), *self.flags], timeout=timeout)
        calls, finished = len(scratch.call_times()), scratch.finished_tasks(committed=self.commits)
        if not calls == finished == tasks:
            raise NotMeasured(f"{calls} calls finished {finished} of {tasks} tasks", timed.output)
        return timed


def ralph(*flags: str) -> Contender:
    return Contender("Ralph", _prepare_ralph, flags)


def ralph_run(rounds: int) -> list[str]:
    """It finds the scripted `claude` by itself, since PATH holds no other agent."""
    return [*RALPH, "run", str(rounds), "--check", CHECK]


def shell_loop() -> Contender:
    return Contender("bare shell loop", _prepare_shell_loop)


def ralphy(*flags: str) -> Contender:
    commits = "--no-commit" not in flags

    def prepare(scratch: Scratch, tasks: int) -> list[str]:
        program = _peer_program("ralphy")
        _lend(scratch, "node", "which")
        if commits:  # It leaves committing to the agent.
            scratch.env["BENCH_AGENT_COMMITS"] = "1"
        # With --parallel, only the tasks of one group run together.
        listed = [{"title": story["title"], "completed": False, "parallel_group": 1} for story in stories(tasks)]
        scratch.write("tasks.json", json.dumps({"tasks": listed}, indent=2))
        scratch.commit()
        return [program, "--json", "tasks.json"]

    return Contender(" ".join(("ralphy", *flags)), prepare, flags, commits, is_peer=True)


def ralph_tui(*flags: str) -> Contender:
    commits = "--parallel" in flags  # By default it makes no commits, but its parallel mode requires them.

    def prepare(scratch: Scratch, tasks: int) -> list[str]:
        program = _peer_program("ralph-tui")
        (scratch.bin / "bun").symlink_to(_peer_program("bun"))
        _lend(scratch, "which")
        if commits:
            scratch.write(".ralph-tui/config.toml", "autoCommit = true\n")
        scratch.write(".gitignore", ".ralph-tui/\n")
        scratch.write("prd.json", json.dumps({"name": "Benchmark", "userStories": stories(tasks)}, indent=2))
        scratch.commit()
        unattended = ["--headless", "--no-setup", "--iterations", str(tasks)]
        return [program, "run", "--prd", "prd.json", "--agent", "claude", *unattended]

    return Contender(" ".join(("ralph-tui", *flags)), prepare, flags, commits, is_peer=True)


def serial_peers() -> list[Contender]:
    """Each with its defaults, and with its fastest documented settings."""
    return [ralphy(), ralphy("--fast", "--no-commit"), ralph_tui(), ralph_tui("--delay", "0")]


def _prepare_ralph(scratch: Scratch, tasks: int) -> list[str]:
    scratch.prd(*stories(tasks))
    return ralph_run(tasks)


def _prepare_shell_loop(scratch: Scratch, tasks: int) -> list[str]:
    scratch.prd(*stories(tasks))
    one_round = f"claude -p < prd.json; sh -c '{CHECK}'; git add -A; git commit -qm \"Story $story\""
    return [str(scratch.bin / "sh"), "-ec", f"for story in $(seq {tasks}); do {one_round}; done"]


def _peer_program(name: str) -> str:
    if not (program := _PEER_PROGRAMS / name).exists():
        raise NotMeasured(f"{name} is not in .tools/peers")
    return str(program)


def _lend(scratch: Scratch, *programs: str) -> None:
    for name in programs:
        if not (found := shutil.which(name)):
            raise NotMeasured(f"{name} is not installed")
        (scratch.bin / name).symlink_to(found)
