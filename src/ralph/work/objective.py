"""One immutable objective, worked on until it is complete, blocked or out of rounds."""

from collections.abc import Collection

from msgspec import structs

from ralph.backlog.format import task_key
from ralph.errors import Refusal, Status
from ralph.log import Log
from ralph.outcomes import (
    GIT_HOOK,
    ORIGINAL_TESTS_FAIL,
    Blocked,
    Continued,
    Failed,
    Landed,
    Passed,
    RoundOutcome,
    Stalled,
)
from ralph.report import Report
from ralph.task import Task
from ralph.usage import UsageTotal
from ralph.util.text import count, one_line
from ralph.views.items import Item
from ralph.work.source import Assignment, Conclusion, Prompt, RunTotals, WorkSource

MAX_OBJECTIVE_BYTES = 256 * 1024
MAX_REJECTED_COMMITS = 4  # In a row. A task of a backlog gets as many tries.
_PROOFS = {
    "proven": "Proven: its new tests fail without its other changes.",
    "unproven": "Unproven: its new tests also pass without its other changes.",
}


def require_objective(text: object) -> None:
    if not isinstance(text, str) or not text.strip():
        raise Refusal("Ralph objective must be a non-empty string")
    if len(text.encode(errors="replace")) > MAX_OBJECTIVE_BYTES:
        raise Refusal("The objective is over the limit of 256 KB. Put the detail in a file, and refer to that.")


class Objective(WorkSource):
    def __init__(self, text: str, *, commits: bool, last_report: Report | None) -> None:
        text = text.strip()
        self.label = one_line(text, 100)
        task = Task("", task_key("objective", text), self.label, description=text)
        self._assignment = Assignment(
            task, "implement", "report", ("checks", ORIGINAL_TESTS_FAIL, "review"), commits_progress=commits
        )
        self._last_report = last_report
        self._last_failure: Failed | None = None
        self._rejected_commits = 0
        self._ending: RoundOutcome | None = None

    def next(self, *, current: str | None, busy: Collection[str]) -> Assignment | None:
        return None if self._ending or busy else self._assignment

    def prompt(self, assignment: Assignment) -> Prompt:
        values = {"commits": assignment.commits_progress, "handoff": self._last_report, "backlog": False}
        return Prompt("objective", {**values, "setback": self._last_failure and self._last_failure.details})

    def record_outcome(self, assignment: Assignment, outcome: RoundOutcome, spent: UsageTotal, log: Log) -> None:
        self._last_failure = None
        if isinstance(outcome, Landed):
            self._rejected_commits = 0
        elif isinstance(outcome, Failed) and GIT_HOOK in outcome.failing_checks:
            self._rejected_commits += 1
        match outcome:
            case Failed(details=details) if self._rejected_commits >= MAX_REJECTED_COMMITS:
                remedy = f"That has happened {self._rejected_commits} times in a row. The work is kept, uncommitted."
                self._ending = structs.replace(outcome, details=f"{details}\n{remedy}")
            case Failed("review", not_caused_by_work=True):
                self._ending = outcome
            case Continued(report) | Landed(Continued(report)):
                self._last_report = report
            case Failed(kind, report=Report() as report) if kind in assignment.no_retry_for:
                self._last_report, self._last_failure = report, outcome
            case _:
                self._ending = outcome

    def conclude(self, totals: RunTotals) -> Conclusion:
        rounds = count(totals.rounds, "round")
        flags = [_note_for(item) for item in totals.needs_you if not item.holds_up_work]
        where = f"The work is on the branch {totals.branch}. `ralph merge` brings it into yours."

        def reported(status: Status, line: str, report: Report | None, *, verified: bool = False) -> Conclusion:
            final = [f"Final report:\n{report.indented()}"] if report else []
            notes = [*(f"Note: {one_line(flag, 1200)}" for flag in flags), *([where] if totals.own_checkout else [])]
            return Conclusion(status, "\n".join([line, *final, *notes]), report, verified)

        def failed(cause: str) -> Conclusion:
            return Conclusion("failed", f"Ralph workflow failed: {cause}", self._last_report)

        match self._ending, totals.halt:
            case Landed(Passed(report) as passed), _ if not _has_failed(passed, totals):
                line = f"Ralph worker reported completion after {rounds}."
                failed_a_check = passed.checks_were_weakened or passed.failing_checks
                flags += [f"This work is unverified. {passed.why_unverified}."] if failed_a_check else []
                flags += [_PROOFS[passed.proof]] if passed.proof else []
                return reported("complete", line, report, verified=passed.counts_as_verified)
            case Blocked(report), _:
                return reported("blocked", f"Ralph worker reported a blocker after {rounds}.", report)
            case Stalled(idle), _:
                return failed(f"nothing changed in {count(idle, 'round')}.")
            case Failed(kind, details, report, gave_invalid_report=invalid), _ if (
                report or invalid or kind == "tampered"
            ):
                return failed(details)
            case Failed(), _:
                last = self._last_report and f"Last successful handoff:\n{self._last_report.indented()}"
                line = f"Ralph round {totals.rounds} child failed before producing a structured report."
                return Conclusion(
                    "failed", f"{line}\n{last or 'No previous handoff was available.'}", self._last_report
                )
            case _, halt if halt and halt.status == "cancelled":
                return Conclusion("cancelled", "Ralph workflow was cancelled", self._last_report)
            case _, halt if halt and halt.status == "limit":
                flags += [one_line(self._last_failure.details.partition("\n")[0])] if self._last_failure else []
                line = f"Ralph reached its {halt.reason}; the worker reported work remaining."
                return reported("limit", line, self._last_report)
        return failed(
            totals.halt.reason if totals.halt else f"`{totals.checks.required_but_failing[0]}` is still failing."
        )


def _has_failed(passed: Passed, totals: RunTotals) -> bool:
    """Whether a check that must pass fails, or one has stopped the run by failing on a commit that had to stay."""
    return bool(
        totals.checks.required_but_failing or (passed.failing_checks and totals.halt and totals.halt.status == "failed")
    )


def _note_for(item: Item) -> str:
    return f"{item.heading}: {item.text}" if item.kind == "unread-note" else item.text
