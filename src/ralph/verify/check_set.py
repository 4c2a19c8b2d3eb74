"""Which checks a task must pass, given which of them were red before any agent started."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec import Struct

from ralph.task import Task
from ralph.verify.detect import detect_checks


class Check(Struct, frozen=True):
    command: str
    gates: bool = True


class Baseline(Struct, frozen=True):
    commands: tuple[str, ...]
    red: tuple[str, ...]


class CheckSet:
    def __init__(self, project: Path, chosen: Sequence[str] | None, *, ratchet: bool, none_at_all: bool) -> None:
        """`chosen` is None when the checks are to be detected."""
        self._project = project
        self._none_at_all = none_at_all
        self.detected = chosen is None
        self.ratchet = ratchet
        self.commands = detect_checks(project) if chosen is None else list(dict.fromkeys(chosen))
        self.red: list[str] = []  # Red from the start, and never yet seen green on accepted work.

    def look_again(self) -> bool:
        """Says whether a project that had no checks has gained some."""
        if not self.detected or self.commands:
            return False
        self.commands = detect_checks(self._project)
        return bool(self.commands)

    def for_task(self, task: Task | None) -> tuple[Check, ...]:
        lenient = self.red if self.detected or self.ratchet else ()
        own = task.checks if task and not self._none_at_all else ()
        commands = dict.fromkeys((*self.commands, *own))
        return tuple(Check(command, gates=command in own or command not in lenient) for command in commands)

    def turned_green(self, commands: Iterable[str]) -> None:
        self.red = [command for command in self.red if command not in commands]

    @property
    def baseline(self) -> Baseline:
        return Baseline(tuple(self.commands), tuple(self.red))

    def adopt(self, baseline: Baseline) -> None:
        """For a tree with unfinished work in it, which must not excuse the checks that it broke."""
        if self.detected:
            self.commands = list(baseline.commands)
        self.red = [command for command in baseline.red if command in self.commands]

    @property
    def required_but_failing(self) -> list[str]:
        """Red checks that the user asked for. The run is not complete while there is one."""
        return self.red if self.ratchet or not self.detected else []
