"""Which checks a task must pass, given which of them were failing before any agent started."""

from collections.abc import Collection, Sequence
from pathlib import Path

from msgspec import Struct

from ralph.store.keys import BASELINE, Baseline
from ralph.store.state import State
from ralph.task import Task
from ralph.verify.detect import detect_checks


class Check(Struct, frozen=True):
    command: str
    gates: bool = True  # Whether its failure fails the attempt.


class CheckSet:
    def __init__(
        self, project: Path, chosen: Sequence[str] | None, state: State | None, *, ratchet: bool, skip_task_checks: bool
    ) -> None:
        """`chosen` is None when the checks are to be detected. Without `state`, the baseline is not stored."""
        self._project = project
        self._state = state
        self._skip_task_checks = skip_task_checks
        self.detected = chosen is None
        self.ratchet = ratchet
        self._baseline = Baseline(tuple(detect_checks(project) if chosen is None else dict.fromkeys(chosen)), ())

    @property
    def commands(self) -> Sequence[str]:
        return self._baseline.commands

    @property
    def failing(self) -> Sequence[str]:
        """The checks that failed before any agent ran, and have not passed on accepted work since."""
        return self._baseline.failing

    @property
    def required_but_failing(self) -> Sequence[str]:
        """The failing checks that the user asked for. The run is not complete while there is one."""
        return self.failing if self.ratchet or not self.detected else ()

    def for_task(self, task: Task | None) -> tuple[Check, ...]:
        advisory = self.failing if self.detected or self.ratchet else ()
        own = task.checks if task and not self._skip_task_checks else ()
        commands = dict.fromkeys((*self.commands, *own))
        return tuple(Check(command, gates=command in own or command not in advisory) for command in commands)

    def detect_in(self, project: Path) -> None:
        """Looks for checks in a checkout from now on, since its branch may have others than the user's."""
        self._project = project

    def newly_detected(self) -> list[str]:
        """The checks that a project which had none has gained."""
        return detect_checks(self._project) if self.detected and not self.commands else []

    def detect_again(self) -> None:
        """Takes the checks that the project has now that its tree is prepared. How a tool is run depends on that."""
        if self.detected:
            self._baseline = Baseline(tuple(detect_checks(self._project)), ())

    def set_baseline(self, commands: Sequence[str], failing: Collection[str]) -> None:
        self._baseline = Baseline(tuple(commands), tuple(command for command in commands if command in failing))
        if self._state:
            self._state.set(BASELINE, self._baseline)

    def load_baseline(self) -> None:
        """Goes on from the last run's baseline, so that its unfinished work does not excuse a check that it broke."""
        if stored := self._state and self._state.get(BASELINE):
            self.set_baseline(stored.commands if self.detected else self.commands, stored.failing)

    def mark_passed(self, commands: Collection[str]) -> None:
        """From now on these checks gate every task, in this run and in one that resumes it."""
        if self.failing:
            self.set_baseline(self.commands, set(self.failing).difference(commands))
