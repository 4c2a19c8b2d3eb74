"""What the engine needs from a source of work."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Literal, Protocol

from msgspec import Struct

from ralph.backlog.files import Watch
from ralph.errors import Halt, Status
from ralph.events import Phase, TaskCounts, UsageTotal
from ralph.log import Log
from ralph.outcomes import Continued, Drafted, Failed, FailureType, RoundOutcome, Verified
from ralph.report import Report, report_schema
from ralph.task import Task
from ralph.util.text import one_line
from ralph.verify.check_set import CheckSet
from ralph.workspace.base import Workspace

AnswerKind = Literal["report", "task-report", "task-report-or-marker", "text", "json"]


class Assignment(Struct, frozen=True):
    task: Task
    phase: Phase
    answer: AnswerKind  # What the agent must end with.
    next_round_mends: tuple[FailureType, ...] = ()  # Failures that end the round without a retry.
    commits_progress: bool = False  # Unfinished work is committed too.
    schema: dict[str, Any] | None = None  # For a `json` answer.

    @property
    def read_only(self) -> bool:
        """The agent's answer is all its work, and it may change no file."""
        return self.answer in ("text", "json")

    @property
    def answer_schema(self) -> dict[str, Any] | None:
        return self.schema if self.read_only else report_schema(backlog=self.answer != "report")

    @property
    def costs_a_round(self) -> bool:
        return self.phase != "classify"


class SetAside(Protocol):
    def __call__(self, log: Log, *, comes_back: bool, key: str | None = None) -> str | None:
        """Takes the task's work out of the tree, and names the ref that holds it."""


class RunTotals(Struct, frozen=True):
    """What the engine knows when a run ends."""

    halt: Halt | None
    rounds: int
    gates: CheckSet
    usage: UsageTotal
    seconds: float
    flags: Sequence[str]


class Conclusion(Struct, frozen=True):
    status: Status
    message: str
    report: Report | None
    verified: bool = False
    tasks: TaskCounts | None = None


class WorkSource(ABC):
    label: str

    @abstractmethod
    def next(self, *, current: str | None, busy: Collection[str]) -> Assignment | None:
        """What to work on: the task with the key `current` if it can go on, and never one whose key or id is `busy`."""

    @abstractmethod
    def prompt(self, assignment: Assignment, agent_prompt_file: str | None, **values: object) -> str: ...

    @abstractmethod
    def settle(
        self, assignment: Assignment, outcome: RoundOutcome, spent: UsageTotal, set_aside: SetAside, log: Log
    ) -> None:
        """Takes in how a round ended. Raises `Halt` if that ends the run."""

    @abstractmethod
    def conclude(self, tally: RunTotals) -> Conclusion: ...

    def open(self, workspace: Workspace, log: Log) -> None:
        """Gets the work tree ready, before the run starts. It may still refuse."""

    def warnings(self, max_rounds: int) -> list[str]:
        return []

    def refresh(self, log: Log) -> None:
        """Before each `next`: takes in what a person has changed."""

    def begin(self, assignment: Assignment) -> None:
        """The assignment is about to be worked on."""

    def watching(self, task: Task, log: Log) -> AbstractContextManager[Watch]:
        """Around each agent, to guard the source's own files."""
        return nullcontext(Watch())

    def ready_count(self) -> int:
        return 1

    def still_asks_for(self, task: Task) -> bool:
        return True

    def objection(self, assignment: Assignment, draft: Drafted) -> Failed | None:
        """Why an answer will not do, if the source can tell."""
        return None

    def commit_message(self, task: Task, work: Verified | Continued) -> str:
        kind = "feat" if isinstance(work, Verified) else "wip"
        return f"{kind}: {one_line(work.report.summary, 66)}\n\nToward: {task.title}\n"

    def close(self, task: Task, work: Verified | Continued, files: Sequence[str], spent: UsageTotal) -> list[Path]:
        """Writes the source's own files for the task's commit. `confirm` or `undo` follows."""
        return []

    def confirm(self) -> None:
        pass

    def undo(self, log: Log) -> None:
        pass

    def skip(self, task_id: str, log: Log) -> None:
        log.warn(f"There is no task {task_id} to skip.")
