"""What the scheduler needs from a source of work: an objective, a backlog, a PRD to write or a branch to review."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from typing import Any, Literal, NamedTuple

from msgspec import Struct, field

from ralph.errors import Halt, Status
from ralph.events import ParkedFor, Phase
from ralph.log import Log
from ralph.outcomes import FailureType, RoundOutcome
from ralph.report import Report, report_schema
from ralph.result import TaskCounts
from ralph.task import Task
from ralph.usage import UsageTotal
from ralph.verify.check_set import CheckSet
from ralph.views.items import Item
from ralph.views.task_records import TaskRecord

# A marker is a last line such as `COMPLETE`, which a ticket's agent may give in place of a report.
AnswerKind = Literal["report", "task-report", "task-report-or-marker", "text", "json"]


class Assignment(Struct, frozen=True):
    """One phase of one task: the work of one round. A cluster's machines know two fields by the release's names."""

    task: Task
    phase: Phase
    answer_kind: AnswerKind = field(name="answer")  # What the agent must end with.
    no_retry_for: tuple[FailureType, ...] = field(default=(), name="next_round_mends")  # Left to the next round.
    commits_progress: bool = False  # Unfinished work is committed too.
    schema: dict[str, Any] | None = None  # For a `json` answer.
    earlier_rounds: int = 0
    earlier_usage: UsageTotal = UsageTotal()
    done_task_checks: tuple[str, ...] = ()  # The finished tasks' own checks.
    open_task_checks: tuple[str, ...] = ()  # The unfinished ones', whose scripts this task must not weaken either.
    may_split: bool = True
    task_has_changed: bool = False  # An earlier report that the work is complete was about fewer tasks, or other text.

    @property
    def read_only(self) -> bool:
        """Whether the agent's answer is all its work, so that it may change no file."""
        return self.answer_kind in ("text", "json")

    @property
    def answer_schema(self) -> dict[str, Any] | None:
        return self.schema if self.read_only else report_schema(backlog=self.answer_kind != "report")

    @property
    def counts_as_a_round(self) -> bool:
        return self.phase != "classify"


class Prompt(NamedTuple):
    """A template and its values. The round adds those that change from one attempt to the next."""

    template: str
    values: dict[str, object]
    validate: Callable[[str], object] = str  # Raises `Refusal` for a read-only agent's answer that will not do.


class Park(NamedTuple):
    """The task is given up for this run, so its work is to be taken out of the tree."""

    why: ParkedFor
    reason: str
    keeps_work: bool = False  # Nothing speaks against its work, so its next try goes on from that.


class PassWorkOn(NamedTuple):
    """The task was split, and the part with this key is to go on from its work."""

    key: str


class StartOver(NamedTuple):
    """A batch has failed, so its work is to be taken out of the tree."""

    break_up: Callable[[], None]  # Has its tasks worked one by one. It is not called if the batch was not to blame.


Decision = Park | PassWorkOn | StartOver | None


class RunTotals(NamedTuple):
    """What the engine knows when a run ends."""

    halt: Halt | None
    rounds: int
    checks: CheckSet
    checks_were_weakened: bool  # Some work has not passed the original tests and check settings.
    usage: UsageTotal
    seconds: float
    needs_you: Sequence[Item]
    done_earlier: Sequence[TaskRecord]  # By the runs that this one has carried on from.
    branch: str | None
    own_checkout: bool  # The work is not in the user's folder.
    is_watched: bool = False  # It is a run of `ralph watch`.


class Conclusion(NamedTuple):
    status: Status
    message: str
    report: Report | None
    verified: bool = False
    tasks: TaskCounts | None = None
    stopped_early: bool = True  # False if the tasks that are left are all parked, or wait for one that is.


class Steering:
    """What the user can do to the work while a run is live. For work that has no tasks, that is nothing."""

    def reload_while_paused(self, log: Log) -> str:
        """Records what the user has changed during a pause, and writes nothing. Says why if that cannot be read."""
        return ""

    def skip(self, name: str, log: Log) -> None:
        """Parks a task that nobody is working on, by its key or else its id."""

    def unpark(self, key: str, log: Log) -> bool:
        """Lets a parked task be worked on again. False if it is not parked."""
        return False


class WorkSource(ABC):
    """Gives out assignments, and records their outcomes. Only the scheduler calls it, one thread at a time."""

    label: str
    steering = Steering()

    @property
    def title(self) -> str:
        """What the work is for."""
        return self.label

    @property
    def warnings(self) -> list[str]:
        """What it cannot read, and what it will leave alone."""
        return []

    def refresh(self, log: Log) -> None:
        """Reads again what the user may have changed. It is called before each round is chosen."""

    @abstractmethod
    def next(self, *, current: str | None, busy: Collection[str]) -> Assignment | None:
        """What to work on: the task with the key `current` if it can go on, and never one whose key or id is `busy`.

        It changes nothing, so it also serves to ask whether there is work. It raises `Halt` if the run should end.
        """

    @abstractmethod
    def prompt(self, assignment: Assignment) -> Prompt: ...

    def begin(self, assignment: Assignment) -> None:
        """Records that the assignment is being worked on."""

    @abstractmethod
    def record_outcome(self, assignment: Assignment, outcome: RoundOutcome, spent: UsageTotal, log: Log) -> Decision:
        """Records how a round ended, and says what is to become of its work. Raises `Halt` to end the run."""

    @property
    def tasks(self) -> Sequence[Task]:
        """The backlog's tasks that the run is about, whether open or done."""
        return ()

    @abstractmethod
    def conclude(self, totals: RunTotals) -> Conclusion: ...
