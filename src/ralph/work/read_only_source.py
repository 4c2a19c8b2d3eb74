"""A source of work that is one question to a read-only agent, whose answer Ralph then acts on."""

from abc import abstractmethod
from collections.abc import Collection, Sequence
from typing import Any, TypeVar

import msgspec

from ralph.errors import Refusal
from ralph.events import Phase
from ralph.log import Log
from ralph.outcomes import Drafted, Failed, RoundOutcome
from ralph.result import FlagKind
from ralph.task import Task
from ralph.usage import UsageTotal
from ralph.work.source import Assignment, Conclusion, RunTotals, WorkSource

_T = TypeVar("_T")


class ReadOnlySource(WorkSource):
    """The base of `ralph prd` and `ralph review`: one round, whose answer is JSON."""

    without_answer: str  # The first sentence of the result, if the run ends before the answer is acted on.

    def __init__(self, task: Task, phase: Phase, schema: dict[str, Any]) -> None:
        self.label = task.title
        self._assignment = Assignment(task, phase, "json", schema=schema)
        self._ending: RoundOutcome | None = None
        self._conclusion: Conclusion | None = None

    @abstractmethod
    def act_on(self, answer: str, log: Log) -> Conclusion:
        """Acts on an answer that the round has found valid, and words the run's result."""

    def next(self, *, current: str | None, busy: Collection[str]) -> Assignment | None:
        return None if self._ending or busy else self._assignment

    def record_outcome(self, assignment: Assignment, outcome: RoundOutcome, spent: UsageTotal, log: Log) -> None:
        self._ending = outcome
        if isinstance(outcome, Drafted):
            self._conclusion = self.act_on(outcome.text, log)

    def conclude(self, totals: RunTotals) -> Conclusion:
        if self._conclusion:
            return self._conclusion
        if isinstance(self._ending, Failed):
            return Conclusion("failed", f"{self.without_answer} The last attempt: {self._ending.details}", None)
        assert totals.halt
        cause = f"Ralph reached its {totals.halt.reason}." if totals.halt.status == "limit" else totals.halt.reason
        return Conclusion(totals.halt.status, f"{self.without_answer} {cause}", None)


def decode_answer(answer: str, shape: type[_T]) -> _T:
    """Raises `Refusal`, which the next attempt is told, if the answer does not have that shape."""
    if not answer:
        raise Refusal("The answer holds no JSON object, or an empty one.")
    try:
        return msgspec.json.decode(answer, type=shape)
    except msgspec.DecodeError as error:
        raise Refusal(f"The answer is not in the shape asked for: {error}.") from error


def flag_and_list(texts: Sequence[str], kind: FlagKind, log: Log) -> list[str]:
    """Flags each text, and gives the lines of the result that list them."""
    for text in texts:
        log.needs_user(text, kind)
    return ["", "Needs you:", *(f"  {text}" for text in texts)] if texts else []


def task_lines(task_id: str, title: str, checks: Sequence[str]) -> list[str]:
    """A new task in the result. Its checks are shown whole, since an agent wrote them and a run will run them."""
    return [f"  {task_id}  {title}", *("    $ " + check.replace("\n", "\n      ") for check in checks)]
