"""What a run did with a backlog, and the result that says so."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ralph.backlog import ordering
from ralph.errors import Status
from ralph.events import TaskDone
from ralph.report import COMPLETE_PROMISE, Report
from ralph.result import TaskCounts
from ralph.task import Task
from ralph.util.text import count, duration, listed
from ralph.views.lines import line_for_item, section
from ralph.views.task_records import TaskRecord
from ralph.work.source import Conclusion, Park, RunTotals

_FAILURES = ("failed", "stalled")  # A question or a skip is no sign of a broken run.


class RunSummary:
    def __init__(self, noun: str) -> None:
        self._plural = "stories" if noun == "story" else f"{noun}s"
        self.done: list[tuple[Task, TaskDone]] = []
        self.parked: dict[str, tuple[Task, Park]] = {}
        self.failed_in_a_row = 0
        self.unfinished_rounds = Counter[str]()  # By task key: those in which its agent reported `continue`.
        self.last_report: Report | None = None

    def finish(self, task: Task, event: TaskDone) -> None:
        self.done.append((task, event))
        self.failed_in_a_row = 0

    def park(self, task: Task, park: Park) -> None:
        self.parked[task.key] = task, park
        del self.unfinished_rounds[task.key]
        self.failed_in_a_row += park.why in _FAILURES

    def unpark(self, task: Task) -> bool:
        """False if it was not parked."""
        if was_parked := self.parked.pop(task.key, None):
            self.failed_in_a_row = 0
        return bool(was_parked)

    @property
    def parked_status(self) -> Status:
        return "failed" if any(park.why in _FAILURES for _, park in self.parked.values()) else "blocked"

    def counts(self, tasks: Sequence[Task]) -> TaskCounts:
        still_open = [task for task in tasks if task.mark == "open"]
        done = sum(task.mark == "done" for task in tasks)
        return TaskCounts(done, len(still_open), sum(task.key in self.parked for task in still_open))

    def conclude(
        self, tasks: Sequence[Task], unreadable: Sequence[str], remarks: Sequence[str], totals: RunTotals
    ) -> Conclusion:
        counts = self.counts(tasks)
        status, headline = self._headline(tasks, unreadable, totals)
        stopped_early = not counts.open or (totals.halt is not None and totals.halt.status == status)
        checked = not totals.checks.failing_since_baseline if totals.checks.commands else self._all_verified_alone()
        verified = status == "complete" and checked and self._last_is_verified and not totals.checks_were_weakened
        spent = ", ".join(filter(None, [count(totals.rounds, "round"), duration(totals.seconds), str(totals.usage)]))
        where = f", on the branch {totals.branch}" if totals.branch else ""
        lines = [
            headline,
            f"{counts.done} of {counts.done + counts.open} {self._plural} done ({spent}){where}.",
            *self._verification(totals, status),
            *section("Needs you", [line_for_item(item) for item in totals.needs_you]),
            *section("Waiting", self._waiting_lines(tasks)),
            *section("Left alone", remarks),
            *section("Done", [_done_line(task, event) for task, event in self.done]),
            *section("Done in earlier runs", [_done_line(one, one.done) for one in totals.done_earlier if one.done]),
            "",
            self._next_step(status, totals),
        ]
        return Conclusion(status, "\n".join(lines), self.last_report, verified, counts, stopped_early)

    def _headline(self, tasks: Sequence[Task], unreadable: Sequence[str], totals: RunTotals) -> tuple[Status, str]:
        halt = totals.halt
        # A stop that came as the last task landed changes nothing. One that cut checks short does.
        unchecked = totals.checks.done_task_checks_to_rerun(task for task in tasks if task.mark == "done")
        finished = bool(self.done) and not unchecked and all(task.mark != "open" for task in tasks)
        halt = None if finished and halt and halt.status == "cancelled" else halt
        if halt and halt.status == "cancelled":
            return "cancelled", "Ralph workflow was cancelled: you stopped the run. Its work is kept."
        if halt and halt.status != "limit":
            return halt.status, f"Ralph stopped: {halt.reason}"
        if halt and self._any_can_start(tasks):
            return "limit", f"Ralph reached its {halt.reason} with work remaining."
        if any(task.mark == "open" for task in tasks) or unreadable:
            failed = self.parked_status == "failed"
            return (self.parked_status, f"Ralph stopped: what remains {'failed or ' if failed else ''}needs you.")
        if failing := totals.checks.required_but_failing:
            return ("failed", f"No task is open, but a check fails: {listed([f'`{command}`' for command in failing])}.")
        return "complete", f"{COMPLETE_PROMISE}\nRalph completed all tasks!"

    def _any_can_start(self, tasks: Sequence[Task]) -> bool:
        return any(task.key not in self.parked for task in ordering.ready(tasks))

    @property
    def _last_is_verified(self) -> bool:
        return not self.done or self.done[-1][1].verified

    def _all_verified_alone(self) -> bool:
        """Whether each finished task passed checks of its own, for a project that has none."""
        return bool(self.done) and all(event.verified for _, event in self.done)

    def _verification(self, totals: RunTotals, status: Status) -> Iterator[str]:
        checks = totals.checks
        passing = [f"`{command}`" for command in checks.commands if command not in checks.failing_since_baseline]
        is_explained_below = checks.failing_since_baseline or totals.checks_were_weakened
        if passing and not (self._last_is_verified or is_explained_below):
            unverified = [task.label for task, event in self.done if not event.verified]
            yield f"Unverified: {listed(unverified)} landed without passing every check."
        elif passing:
            if status == "complete":
                yield f"Ralph ran these checks, and they passed: {listed(passing)}."
            elif self.done:
                yield f"The finished work passed these checks: {listed(passing)}."
        elif not checks.commands and (self.done or status == "complete") and not self._all_verified_alone():
            yield 'This work is unverified: Ralph had no checks to run. Give it some with --check or "checks".'
        if totals.checks_were_weakened:
            yield "Unverified: some work has not passed the original tests and check settings."
        for command in checks.failing_since_baseline if not checks.required_but_failing else ():
            yield f"Unverified: `{command}` failed from its first run and never passed, so it was only advisory."
        for command in checks.left_out:
            yield f"Left out: `{command}` is optional, and did not pass before the work began."

    def _waiting_lines(self, tasks: Sequence[Task]) -> list[str]:
        if self._any_can_start(tasks):
            return []  # They are only waiting their turn.
        return [f"{task_id} waits for {listed(needs)}" for task_id, needs in ordering.waits_for(tasks).items() if needs]

    def _next_step(self, status: Status, totals: RunTotals) -> str:
        if totals.is_watched:
            return "Next: `ralph watch` goes on from here, and says so on the issue."
        if status == "complete" and totals.own_checkout:
            return "Next: `ralph diff` shows the work. `ralph merge` takes it, or `ralph pr` opens a pull request."
        if status == "complete":
            return "Next: `ralph diff` shows the work, and `ralph report` sums it up."
        if status in ("limit", "cancelled"):
            return "Next: `ralph resume` carries on from here. Unfinished work is kept for it."
        return "Next: deal with that, and then `ralph resume` carries on. `ralph log` shows what happened."


def _done_line(task: Task | TaskRecord, done: TaskDone) -> str:
    marks = ", ".join(filter(None, ["" if done.verified else "unverified", done.proof]))
    return f"{(done.commit or '')[:7]} {task.id} - {task.title}" + (f" ({marks})" if marks else "")
