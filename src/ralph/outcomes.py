"""How an attempt or a round can end. Each outcome carries only its own data."""

from typing import Literal

from msgspec import Struct

from ralph.report import Report

FailureType = Literal["error", "timeout", "stuck", "checks", "tampered", "review", "report", "conflict"]


class Failed(Struct, frozen=True, tag_field="outcome"):
    type: FailureType
    details: str
    report: Report | None = None  # The valid report that it gave, if it got that far.
    reported: bool = False  # It gave something meant as a report, valid or not.
    red: tuple[str, ...] = ()  # The checks that failed it.


class Verified(Struct, frozen=True, tag_field="outcome"):
    """The agent reported the work complete, and it has passed the checks and any review."""

    report: Report
    green: tuple[str, ...] = ()
    red: tuple[str, ...] = ()  # Checks that fail but do not gate yet.
    flags: tuple[str, ...] = ()


class Continued(Struct, frozen=True, tag_field="outcome"):
    report: Report
    denied: tuple[str, ...] = ()  # Commands that the agent's own permissions refused.


class Blocked(Struct, frozen=True, tag_field="outcome"):
    report: Report


class Drafted(Struct, frozen=True, tag_field="outcome"):
    """One pass of research or planning."""

    text: str
    finished: bool


class Landed(Struct, frozen=True):
    work: Verified | Continued
    commit: str | None
    files: tuple[str, ...]


class Stalled(Struct, frozen=True):
    rounds: int
    report: Report
    denied: tuple[str, ...]


class Skipped(Struct, frozen=True):
    """The user gave the task up for this run."""


AttemptOutcome = Verified | Continued | Blocked | Drafted | Failed
RoundOutcome = Landed | Continued | Blocked | Drafted | Failed | Stalled | Skipped
