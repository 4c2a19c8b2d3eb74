"""How an attempt or a round can end. Each outcome carries only its own data.

A cluster's machines send outcomes to each other, so each `tag` and `name` here is the one that the release uses.
"""

from typing import Final, Literal

from msgspec import Struct, field

from ralph.changes import Entries
from ralph.report import Report

FailureType = Literal["error", "timeout", "stuck", "checks", "tampered", "tests", "review", "report", "conflict"]
ORIGINAL_TESTS_FAIL: Final = "tests"  # The checks pass, but not with the tests as they were before the task.
Proof = Literal["proven", "unproven"]  # Whether a task's new tests fail without its other changes.
GIT_HOOK = "a git hook"  # In `Failed.failing_checks` if a hook rejected the commit.
FAILS_THE_ORIGINALS = "It has not passed the original tests and check settings"  # Why some work is unverified.


class Failed(Struct, frozen=True, tag_field="outcome"):
    type: FailureType
    details: str
    report: Report | None = None  # The valid report that it gave, if it got that far.
    gave_invalid_report: bool = field(default=False, name="reported")
    failing_checks: tuple[str, ...] = field(default=(), name="red")
    not_caused_by_work: bool = False  # A hook or the reviewer failed it, and nothing points to the work.


class OriginalTestsUpdate(Struct, frozen=True):
    """What some work means for the original tests and settings by which later tasks are judged."""

    to_keep: Entries = {}  # The files that it may have weakened, as they were.
    reasons: dict[str, str] = {}  # What its reports have said of those.
    weakened: tuple[str, ...] = ()  # Those that it is known to have weakened.
    met: tuple[str, ...] = ()  # The earlier originals by which it has passed.
    obsolete: tuple[str, ...] = ()  # Those that no longer fit.


class Passed(Struct, frozen=True, tag_field="outcome", tag="Verified"):
    """The agent reported the work complete, and it has passed the checks that gate it and any review.

    Such work lands, even if no check vouches for it. The user is told that it is verified if it `counts_as_verified`.
    """

    report: Report
    passing_checks: tuple[str, ...] = field(default=(), name="green")
    failing_checks: tuple[str, ...] = field(default=(), name="red")  # Those that tasks need not pass yet.
    test_warnings: tuple[str, ...] = field(default=(), name="flags")  # What the user should know about the tests.
    commit_warnings: tuple[str, ...] = ()  # What the commit lacks, or may lack.
    checks_were_weakened: bool = False  # It has not passed the original tests and check settings.
    proof: Proof | None = None
    tests_passed: dict[str, int] = {}  # By command, where its output says.
    originals: OriginalTestsUpdate = OriginalTestsUpdate()
    tests_skipped: dict[str, int] = {}

    @property
    def counts_as_verified(self) -> bool:
        return not self.why_unverified

    @property
    def why_unverified(self) -> str:
        if self.checks_were_weakened:
            return FAILS_THE_ORIGINALS
        if self.failing_checks:
            return f"`{self.failing_checks[0]}` was failing"
        return "" if self.passing_checks else "There was no check"


class Continued(Struct, frozen=True, tag_field="outcome"):
    report: Report
    denied_commands: tuple[str, ...] = field(default=(), name="denied")  # By the agent's own permissions.


class Blocked(Struct, frozen=True, tag_field="outcome"):
    report: Report


class Drafted(Struct, frozen=True, tag_field="outcome"):
    """A read-only agent's answer, such as one pass of research or planning, a PRD or a review."""

    text: str
    finished: bool


class Landed(Struct, frozen=True):
    accepted: Passed | Continued = field(name="work")
    commit: str | None  # None if there was nothing to commit, or the run makes no commits.
    files: tuple[str, ...]


class Stalled(Struct, frozen=True):
    rounds: int
    report: Report
    denied_commands: tuple[str, ...] = field(name="denied")


class Skipped(Struct, frozen=True):
    """The user gave the task up for this run."""


AttemptOutcome = Passed | Continued | Blocked | Drafted | Failed
RoundOutcome = Landed | Continued | Blocked | Drafted | Failed | Stalled | Skipped
