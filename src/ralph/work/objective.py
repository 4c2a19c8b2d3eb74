"""One immutable objective, worked on until it is complete, blocked or out of rounds."""

from collections.abc import Collection

from ralph.backlog.format import task_key
from ralph.errors import Refusal, Status
from ralph.events import UsageTotal
from ralph.log import Log
from ralph.outcomes import Blocked, Continued, Failed, Landed, RoundOutcome, Stalled, Verified
from ralph.prompts import Prompts
from ralph.report import Report
from ralph.task import Task
from ralph.util.text import count, one_line
from ralph.work.source import Assignment, Conclusion, RunTotals, SetAside, WorkSource

MAX_OBJECTIVE_BYTES = 256 * 1024


def require_objective(text: object) -> None:
    if not isinstance(text, str) or not text.strip():
        raise Refusal("Ralph objective must be a non-empty string")
    if len(text.encode(errors="replace")) > MAX_OBJECTIVE_BYTES:
        raise Refusal("The objective is over the limit of 256 KB. Put the detail in a file, and refer to that.")


class Objective(WorkSource):
    def __init__(self, text: str, prompts: Prompts, *, commits: bool, handoff: Report | None) -> None:
        text = text.strip()
        self.label = one_line(text, 100)
        task = Task("", task_key("objective", text), self.label, description=text)
        self._assignment = Assignment(task, "implement", "report", ("checks", "review"), commits_progress=commits)
        self._prompts = prompts
        self._handoff = handoff
        self._setback: Failed | None = None
        self._ending: RoundOutcome | None = None

    def next(self, *, current: str | None, busy: Collection[str]) -> Assignment | None:
        return None if self._ending else self._assignment

    def prompt(self, assignment: Assignment, agent_prompt_file: str | None, **values: object) -> str:
        return self._prompts.render(
            "objective",
            backlog=False,
            commits=assignment.commits_progress,
            handoff=self._handoff,
            setback=self._setback and self._setback.details,
            **values,
        )

    def settle(
        self, assignment: Assignment, outcome: RoundOutcome, spent: UsageTotal, set_aside: SetAside, log: Log
    ) -> None:
        self._setback = None
        match outcome:
            case Continued(report) | Landed(Continued(report)):
                self._handoff = report
            case Failed(kind, report=Report() as report) if kind in assignment.next_round_mends:
                self._handoff, self._setback = report, outcome
            case _:
                self._ending = outcome

    def conclude(self, tally: RunTotals) -> Conclusion:
        rounds = count(tally.rounds, "round")
        flags = list(tally.flags)

        def reported(status: Status, line: str, report: Report | None, *, verified: bool = False) -> Conclusion:
            final = [f"Final report:\n{report.indented()}"] if report else []
            return Conclusion(status, "\n".join([line, *final, *(f"Note: {flag}" for flag in flags)]), report, verified)

        def failed(cause: str) -> Conclusion:
            return Conclusion("failed", f"Ralph workflow failed: {cause}", self._handoff)

        match self._ending, tally.halt:
            case Landed(Verified(report, green, red)), _ if not tally.gates.required_but_failing:
                line = f"Ralph worker reported completion after {rounds}."
                return reported("complete", line, report, verified=bool(green) and not red)
            case Blocked(report), _:
                return reported("blocked", f"Ralph worker reported a blocker after {rounds}.", report)
            case Stalled(idle), _:
                return failed(f"nothing changed in {count(idle, 'round')}.")
            case Failed(kind, details, reported=gave_one), _ if gave_one or kind == "tampered":
                return failed(details)
            case Failed(), _:
                last = self._handoff and f"Last successful handoff:\n{self._handoff.indented()}"
                line = f"Ralph round {tally.rounds} child failed before producing a structured report."
                return Conclusion("failed", f"{line}\n{last or 'No previous handoff was available.'}", self._handoff)
            case _, halt if halt and halt.status == "cancelled":
                return Conclusion("cancelled", "Ralph workflow was cancelled", self._handoff)
            case _, halt if halt and halt.status == "limit":
                flags += [one_line(self._setback.details.partition("\n")[0])] if self._setback else []
                line = f"Ralph reached its {halt.reason}; the worker reported work remaining."
                return reported("limit", line, self._handoff)
        return failed(tally.halt.reason if tally.halt else f"`{tally.gates.required_but_failing[0]}` is still failing.")
