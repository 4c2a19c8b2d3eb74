"""Which checks a task must pass, given which of them were failing before any agent started."""

from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path

from msgspec import Struct, structs

from ralph.store.keys import BASELINE, Baseline
from ralph.store.tree_store import TreeStore
from ralph.task import Task
from ralph.util.masking import Secrets
from ralph.verify.detect import detect_checks
from ralph.verify.detect_optional import detect_optional_checks


class Check(Struct, frozen=True):
    command: str
    gates: bool = True  # Whether its failure fails the attempt.

    @classmethod
    def advisory(cls, command: str) -> "Check":
        """A check whose failure does not fail the attempt."""
        return cls(command, gates=False)


class CheckSet:
    """A run's checks and their baseline: which of them passed before any agent ran, and which have since."""

    def __init__(
        self,
        project: Path,
        chosen: Sequence[str] | None,
        store: TreeStore | None,
        *,
        optional: Sequence[str] | None = None,
        ratchet: bool = False,
        skip_task_checks: bool = False,
        from_plan: Sequence[str] = (),
    ) -> None:
        """`chosen` is None when the checks are to be detected, and then the `optional` ones are too, unless given.

        The checks `from_plan` count as detected. Without `store`, the baseline is not stored.
        """
        self._project = project
        self._chosen, self._chosen_optional = chosen, optional
        self._from_plan = from_plan
        self._store = store
        self.skips_task_checks = skip_task_checks
        self.auto_detects = chosen is None
        self.tolerates_early_failures = ratchet  # Tasks need not pass a check until it has passed once.
        self.detect()
        self.passed_on_last_landing: Collection[str] = ()  # On the last work to land, with that task's own.
        self.last_passing_commit = ""
        self.passing_fingerprints: set[str] = set()  # Of the trees that tasks can start from.

    @property
    def commands(self) -> Sequence[str]:
        return self._baseline.commands

    @property
    def failing_since_baseline(self) -> Sequence[str]:
        """The checks that failed before any agent ran, and have not passed on accepted work since."""
        return self._baseline.failing

    @property
    def required_but_failing(self) -> Sequence[str]:
        """The failing checks that the user asked for. The run is not complete while there is one."""
        return self.failing_since_baseline if self.tolerates_early_failures or not self.auto_detects else ()

    @property
    def left_out(self) -> Sequence[str]:
        """The optional checks that did not pass before any agent ran. They are not run again, and fail no task."""
        return [command for command in self._baseline.optional if command not in self.commands]

    def is_optional(self, command: str) -> bool:
        return command in self._optional

    @property
    def passing(self) -> tuple[str, ...]:
        return tuple(command for command in self.commands if command not in self.failing_since_baseline)

    def for_task(self, task: Task | None) -> tuple[Check, ...]:
        """The run's checks and the task's own. A detected or ratcheted one that is still failing does not gate."""
        advisory = self.failing_since_baseline if self.auto_detects or self.tolerates_early_failures else ()
        own = (*task.checks, *task.epic_checks) if task and not self.skips_task_checks else ()
        commands = dict.fromkeys((*self.commands, *own))
        return tuple(Check(command, gates=command in own or command not in advisory) for command in commands)

    def done_task_checks_to_rerun(self, finished: Iterable[Task]) -> list[str]:
        """The finished tasks' own checks, less those that the last work to land has passed."""
        own = dict.fromkeys(command for task in finished if not self.skips_task_checks for command in task.checks)
        return [command for command in own if command not in self.passed_on_last_landing]

    def detect_in(self, project: Path) -> None:
        """Looks for checks in a checkout from now on, since its branch may have others than the user's."""
        self._project = project

    def newly_detected(self) -> list[str]:
        """All the checks to measure, if a project that had no main check has gained a check of either kind."""
        if not (self.auto_detects and all(map(self.is_optional, self.commands))):
            return []
        found = self._configured_or_detected()
        self._optional.update(found.optional)
        new = [command for command in found.commands if command not in (*self.commands, *self.left_out)]
        return [*self.commands, *new] if new else []

    def detect(self) -> None:
        """Takes the checks that the project has now. How a tool is run depends on what is installed in its tree."""
        self._baseline = self._configured_or_detected()
        self._optional = set(self._baseline.optional)

    def set_baseline(self, commands: Sequence[str], failing: Collection[str]) -> None:
        kept = tuple(command for command in commands if not (command in failing and self.is_optional(command)))
        optional = tuple(dict.fromkeys((*self.left_out, *filter(self.is_optional, commands))))
        self._baseline = Baseline(kept, tuple(command for command in kept if command in failing), optional)
        if self._store:
            self._store.set(BASELINE, _with_each_command(Secrets(from_files=False).mask, self._baseline))

    def load_baseline(self) -> None:
        """Goes on from the last run's baseline, so that its unfinished work does not excuse a check that it broke.

        An optional check that has not passed in that baseline is left out, since it cannot be tried without that work.
        """
        masked = self._store.get(BASELINE) if self._store else None
        stored = masked and _with_each_command(Secrets().unmask, masked)
        commands, (earlier, failing) = self.commands, (stored.commands, stored.failing) if stored else ((), ())
        if stored and self.auto_detects:
            commands = tuple(dict.fromkeys((*stored.commands, *stored.optional)))
            self._optional = set(stored.optional)
        self.set_baseline(commands, {*failing, *self._optional.difference(earlier)})

    def record_passing_commit(self, commit: str, *fingerprints: str) -> None:
        self.last_passing_commit = commit
        self.passing_fingerprints.update(fingerprints)

    def record_passed_checks(self, commands: Collection[str]) -> None:
        """From now on these checks gate every task, in this run and in one that resumes it."""
        self.passed_on_last_landing = commands
        if self.failing_since_baseline:
            self.set_baseline(self.commands, set(self.failing_since_baseline).difference(commands))

    def _configured_or_detected(self) -> Baseline:
        """The checks as they are configured or detected now, before any has run."""
        main = dict.fromkeys(
            [*detect_checks(self._project), *self._from_plan] if self._chosen is None else self._chosen
        )
        given = self._chosen_optional
        further = detect_optional_checks(self._project) if given is None and self.auto_detects else given or ()
        optional = tuple(command for command in dict.fromkeys(further) if command not in main)
        return Baseline((*main, *optional), (), optional)


def _with_each_command(change: Callable[[str], str], baseline: Baseline) -> Baseline:
    return Baseline(*(tuple(map(change, commands)) for commands in structs.astuple(baseline)))
