"""How a run has ended."""

from typing import Any, Literal

from msgspec import Struct, to_builtins

from ralph.errors import Status
from ralph.report import Report
from ralph.usage import UsageTotal

# What a flag is about: an agent's concern, a reviewer's remark, changed tests, or what the commit lacks.
FlagKind = Literal["concern", "review", "tests", "commit", "other"]
AttentionKind = FlagKind | Literal["unfinished", "parked", "unverified", "unchanged", "unread-note"]


class TaskCounts(Struct, frozen=True):
    done: int
    open: int  # Parked tasks stay open, so they count here too.
    parked: int


class Attention(Struct, frozen=True):
    """One item under Needs you."""

    kind: AttentionKind
    task: str | None
    text: str


class Result(Struct, frozen=True, rename="camel"):
    run_id: str
    status: Status
    message: str
    rounds: int
    agent_calls: int
    verified: bool
    report: Report | None
    usage: UsageTotal
    tasks: TaskCounts | None = None
    stopped_early: bool = True  # False if all that is left is parked, or waits for a task that is. Not public.
    branch: str | None = None  # None if the run makes no commits.
    attention: tuple[Attention, ...] = ()

    def as_dict(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        fields: dict[str, Any] = to_builtins(self) | {"report": self.report and self.report.as_dict()}
        fields["attention"] = list(fields["attention"])
        del fields["stoppedEarly"]
        return {key: value for key, value in fields.items() if key not in ("tasks", "branch") or value}

    @property
    def exit_code(self) -> int:
        return {"complete": 0, "limit": 1, "blocked": 3, "failed": 4, "cancelled": 130}[self.status]
