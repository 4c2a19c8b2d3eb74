"""A list of tasks as a source of work, whatever its format."""

import contextlib
import sqlite3
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from msgspec import Struct

from ralph.backlog import order, progress_log
from ralph.backlog.archive import remember_prd
from ralph.backlog.branch import open_backlog
from ralph.backlog.files import BacklogFiles, Watch, finished_epic
from ralph.backlog.format import Listing
from ralph.errors import Halt, Refusal
from ralph.events import ArtifactSaved, ParkedFor, TaskDone, TaskParked, TasksListed, UsageTotal
from ralph.log import Log
from ralph.outcomes import Blocked, Continued, Drafted, Failed, Landed, RoundOutcome, Skipped, Stalled, Verified
from ralph.report import Report
from ralph.store.memory import Memory
from ralph.store.state import State
from ralph.task import Task
from ralph.util.text import count, gist, keep_start, listed
from ralph.work.phases import Phases
from ralph.work.prompt_builder import PromptBuilder
from ralph.work.source import Assignment, Conclusion, RunTotals, SetAside, WorkSource
from ralph.work.summary import RunSummary
from ralph.workspace.base import Workspace
from ralph.workspace.task_tree import TaskTree

MAX_SPLITS = 2
MAX_PARKED_IN_A_ROW = 3


class TaskProgress(Struct):
    """What is known of an unfinished task, from this run and earlier ones."""

    handoff: Report | None = None
    parked_for: str = ""
    splits: int = 0
    rounds: int = 0
    spent: UsageTotal = UsageTotal()


class BacklogTasks(WorkSource):
    def __init__(
        self, ledger: BacklogFiles, phases: Phases, briefing: PromptBuilder, state: State, memory: Memory
    ) -> None:
        self.ledger = ledger
        self._phases = phases
        self._briefing = briefing
        self._state = state
        self._memory = memory
        self._listing: Listing = ledger.read()
        self.label = next((task.title for task in self.tasks if task.id == ledger.list.only), briefing.list_name)
        self._announced: list[str] | None = None
        self._warned: set[str] = set()
        self._score = RunSummary(ledger.list.noun)

    @property
    def tasks(self) -> list[Task]:
        only = self.ledger.list.only
        return self._listing.tasks if only is None else order.needed_for(only, self._listing.tasks)

    def open(self, workspace: Workspace, log: Log) -> None:
        assert isinstance(workspace, TaskTree)
        self.ledger.list.create()
        open_backlog(self.ledger, workspace, log)
        self._listing = self.ledger.read()

    def warnings(self, max_rounds: int) -> list[str]:
        still_open = sum(task.mark == "open" and not task.is_epic for task in self.tasks)
        advice = f"{still_open} tasks are open, but the limit is {count(max_rounds, 'round')}. `ralph run N` allows N."
        return [advice] if still_open > max_rounds else []

    def next(self, *, current: str | None, busy: Collection[str]) -> Assignment | None:
        ready = [
            task
            for task in order.ready(self.tasks)
            if task.key not in self._score.parked and {task.key, task.id}.isdisjoint(busy)
        ]
        if not ready:
            return None
        if self._score.parked_in_a_row >= MAX_PARKED_IN_A_ROW:
            raise Halt(self._score.parked_status, f"{MAX_PARKED_IN_A_ROW} tasks in a row were parked.")
        return self._phases.assignment(next((task for task in ready if task.key == current), ready[0]))

    def begin(self, assignment: Assignment) -> None:
        self.ledger.edit(lambda files: self.ledger.list.started(files, assignment.task))
        self._phases.begin(assignment)

    def prompt(self, assignment: Assignment, agent_prompt_file: str | None, **values: object) -> str:
        dossier = self._dossier(assignment.task.key)
        values |= {"handoff": dossier.handoff, "parked_for": dossier.parked_for, "purpose": self._listing.description}
        return self._briefing.prompt(assignment, agent_prompt_file, values)

    def watching(self, task: Task, log: Log) -> AbstractContextManager[Watch]:
        return self.ledger.watching(task, log)

    def ready_count(self) -> int:
        return len(order.ready(self.tasks))

    def still_asks_for(self, task: Task) -> bool:
        now = self.ledger.find(task.key)
        return bool(now and now.mark == "open" and (now.text, now.checks) == (task.text, task.checks))

    def commit_message(self, task: Task, work: Verified | Continued) -> str:
        return f"feat: {task.id} - {task.title}\n\n{keep_start(work.report.summary, 2000)}\n"

    def close(self, task: Task, work: Verified | Continued, files: Sequence[str], spent: UsageTotal) -> list[Path]:
        assert isinstance(work, Verified)
        dossier = self._dossier(task.key)
        beside = self._phases.summary(task, work, files, dossier.rounds + 1, dossier.spent + spent)
        if self.ledger.progress_file:
            beside[self.ledger.progress_file] = progress_log.with_entry(
                self.ledger.progress(), task, work.report, files
            )
        return self.ledger.close(task, beside)

    def confirm(self) -> None:
        self.ledger.confirm()

    def undo(self, log: Log) -> None:
        self.ledger.undo(log)

    def settle(
        self, assignment: Assignment, outcome: RoundOutcome, spent: UsageTotal, set_aside: SetAside, log: Log
    ) -> None:
        task = assignment.task
        dossier = self._dossier(task.key)
        dossier.rounds += assignment.costs_a_round
        dossier.spent += spent
        parking: tuple[ParkedFor, str] | None = None
        match outcome:
            case Landed(Verified() as work, commit, files):
                self._finish(task, work, commit, files, log)
                return
            case Skipped():
                parking = "skipped", "Skipped by the user."
            case _ if assignment.phase == "classify":
                self._phases.classify(task, outcome.text if isinstance(outcome, Drafted) else "", log)
            case Drafted():
                parking = ("failed", reason) if (reason := self._phases.save(assignment, outcome, log)) else None
            case Continued(report):
                self._take_report(task, report, dossier)
                self._split(task, report, dossier, set_aside, log)
            case Blocked(report):
                self._take_report(task, report, dossier)
                parking = "blocked", report.blocker
            case Stalled(rounds, report, denied):
                self._take_report(task, report, dossier)
                denials = f" The agent was not allowed to run: {listed(list(denied))}." if denied else ""
                parking = (
                    "stalled",
                    f"Nothing changed in {count(rounds, 'round')}.{denials} Its last word: {report.summary}",
                )
            case Failed(kind, details):
                self._memory.add("failure", f'"{task.title}" was given up: {gist(details)}', task.title)
                parking = "failed", f"Its retries are spent ({kind}). {gist(details)}"
        if parking:
            dossier.parked_for = keep_start(parking[1], 1000)
            ref = set_aside(log, comes_back=parking[0] in ("blocked", "skipped"))
            self._park(task, TaskParked(task.title, parking[0], dossier.parked_for, ref), log)
        self._state.set(f"dossier:{task.key}", dossier)
        self._phases.pause_for_approval(assignment, outcome)

    def skip(self, task_id: str, log: Log) -> None:
        task = next((task for task in self.tasks if task.id == task_id and task.mark == "open"), None)
        if not task:
            super().skip(task_id, log)
        elif task.key not in self._score.parked:
            self._park(task, TaskParked(task.title, "skipped", "Skipped by the user.", None), log.within(task=task.id))

    def conclude(self, tally: RunTotals) -> Conclusion:
        try:
            self._listing = self.ledger.read()
        except Refusal as refusal:
            return Conclusion("failed", str(refusal), self._score.last_report, tasks=self._score.counts(self.tasks))
        if self.ledger.progress_file:
            with contextlib.suppress(sqlite3.Error):  # Git has it too, and the result must still be given.
                remember_prd(self.ledger.list.path, self._state)
        return self._score.conclude(self.tasks, [] if self.ledger.list.only else self._listing.unreadable, tally)

    def refresh(self, log: Log) -> None:
        self._listing = self.ledger.read()
        while epic := finished_epic(self._listing):  # Its children were closed by hand.
            self.ledger.edit(lambda files: self.ledger.list.marked(files, epic, done=True))
            self._listing = self.ledger.read()
        tasks = self.tasks
        if (open_now := [task.key for task in tasks if task.mark == "open"]) != self._announced:
            self._announced = open_now
            log(TasksListed(order.rows(tasks)))
            for warning in (*order.unknown_dependencies(tasks), *self._listing.unreadable):
                if warning not in self._warned:
                    self._warned.add(warning)
                    log.warn(warning)

    def _dossier(self, key: str) -> TaskProgress:
        return self._state.get(f"dossier:{key}", TaskProgress) or TaskProgress()

    def _take_report(self, task: Task, report: Report, dossier: TaskProgress) -> None:
        dossier.handoff = self._score.last_report = report
        for learning in report.learnings:
            self._memory.add("lesson", learning, task.title)

    def _finish(self, task: Task, work: Verified, commit: str | None, files: tuple[str, ...], log: Log) -> None:
        self._take_report(task, work.report, TaskProgress())
        self._state.clear(f"dossier:{task.key}")
        if self._announced and task.key in self._announced:
            self._announced.remove(task.key)
        if self.ledger.list.phased:
            summary = self._phases.artifacts(task).file("summary")
            log(ArtifactSaved("summary", str(summary), summary.read_text("utf-8", errors="replace"), finished=True))
        done = TaskDone(task.title, commit, bool(work.green) and not work.red, files, work.report)
        self._score.finish(task, done)
        log(done)

    def _park(self, task: Task, event: TaskParked, log: Log) -> None:
        self._score.park(task, event)
        log(event)

    def _split(self, task: Task, report: Report, dossier: TaskProgress, set_aside: SetAside, log: Log) -> None:
        if not report.subtasks:
            return
        if dossier.splits >= MAX_SPLITS:
            log.warn(f"{task.id} has been split {MAX_SPLITS} times already, so it stays whole.")
            return
        dossier.splits += 1
        known = {other.key for other in self.ledger.read().tasks}
        parts = [(part.title, part.description) for part in report.subtasks]
        self.ledger.edit(lambda files: self.ledger.list.split(files, task, parts))
        tasks = self.ledger.read().tasks
        heir = next((part for part in order.ready(tasks) if part.key not in known), task)
        set_aside(log, comes_back=True, key=heir.key)  # The first part goes on from the work so far.
        log.info(f"Split {task.id} into {listed([part.id for part in tasks if part.key not in known])}.")
