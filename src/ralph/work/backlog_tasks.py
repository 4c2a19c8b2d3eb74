"""A backlog as a source of work: which task is next, and what each round's outcome means for it."""

from collections.abc import Callable, Collection
from dataclasses import replace

from msgspec import structs

from ralph.backlog import order
from ralph.backlog.base import Backlog
from ralph.errors import Halt, Refusal
from ralph.events import ArtifactSaved, TaskDone, TaskParked, TasksListed, TaskUnparked, UsageTotal
from ralph.log import Log
from ralph.outcomes import Blocked, Continued, Drafted, Failed, Landed, RoundOutcome, Skipped, Stalled, Verified
from ralph.report import Report
from ralph.store.keys import TASK_PROGRESS, TaskProgress
from ralph.store.tree_store import TreeStore
from ralph.task import Task
from ralph.util.text import count, gist, keep_start, listed, one_line, single_spaced
from ralph.work.phases import Phases
from ralph.work.prompt_builder import PromptBuilder
from ralph.work.source import Assignment, Conclusion, Park, PassWorkOn, Prompt, RunTotals, WorkSource
from ralph.work.summary import RunSummary

MAX_SPLITS = 2
MAX_PARKED_IN_A_ROW = 3
_SKIPPED = Park("skipped", "Skipped by the user.")


class BacklogTasks(WorkSource):
    """Chooses each next task and its phase, and marks it as done, split or parked when a round ends."""

    def __init__(
        self,
        backlog: Backlog,
        phases: Phases,
        prompts: PromptBuilder,
        store: TreeStore,
        max_rounds: int,
        only: str | None,
    ) -> None:
        """With `only`, the run is for the task with that id and whatever it depends on."""
        self._backlog = backlog
        self._phases = phases
        self._prompts = prompts
        self._store = store
        self._memory = prompts.memory
        self._max_rounds = max_rounds
        self._only = only
        self._listing = backlog.list()
        self._summary = RunSummary(self._listing.noun)
        self._announced: dict[str, tuple[str, tuple[str, ...]]] | None = None  # The open tasks in the journal.
        self._warned: set[str] = set()
        self.label = next((task.title for task in self.tasks if task.id == only), prompts.backlog_name)

    @property
    def tasks(self) -> list[Task]:
        return self._listing.tasks if self._only is None else order.needed_for(self._only, self._listing.tasks)

    @property
    def title(self) -> str:
        if self._only or self._listing.title:
            return one_line(self.label if self._only else self._listing.title, 100)
        to_do = [task for task in self.tasks if task.mark == "open" and not task.is_epic] or self.tasks
        more = f", and {count(len(to_do) - 1, 'more task')}" if to_do[1:] else ""
        return one_line(to_do[0].title, 100) + more if to_do else self.label

    def refresh(self, log: Log) -> None:
        while epic := order.finished_epic((listing := self._backlog.list()).tasks):  # The user closed its children.
            self._backlog.update(epic, "done")
        self._listing = listing
        self._say_once(listing.notices, log.warn)
        self._say_once(listing.unreadable, log.warn if self._only else log.flag)
        if self._announced is None:
            self._warn_if_rounds_are_too_few(log)
        if self._announce(log):
            self._say_once(order.unknown_dependencies(self.tasks), log.warn)

    def show_edits(self, log: Log) -> str:
        try:
            self._listing = self._backlog.list()
        except Refusal as refusal:
            return str(refusal)
        self._announce(log)
        return self._listing.ignored_edit

    def next(self, *, current: str | None, busy: Collection[str]) -> Assignment | None:
        free = (task for task in order.ready(self.tasks) if task.key not in busy and task.id not in busy)
        if not (ready := [task for task in free if task.key not in self._summary.parked]):
            return None
        if self._summary.parked_in_a_row >= MAX_PARKED_IN_A_ROW:
            raise Halt("failed", f"{MAX_PARKED_IN_A_ROW} tasks in a row were parked.")
        task = next((task for task in ready if task.key == current), None) or order.first_to_try(ready, self._store)
        progress = self._progress(task)
        finished = dict.fromkeys(command for other in self.tasks if other.mark == "done" for command in other.checks)
        return structs.replace(
            self._phases.next(task),
            earlier_rounds=progress.rounds,
            earlier_usage=progress.spent,
            done_task_checks=tuple(finished),
        )

    def prompt(self, assignment: Assignment) -> Prompt:
        return self._prompts.build(assignment, self._progress(assignment.task), self._listing.description)

    def begin(self, assignment: Assignment) -> None:
        self._backlog.update(assignment.task, "in_progress")
        self._phases.begin(assignment.task)

    def record_outcome(
        self, assignment: Assignment, outcome: RoundOutcome, spent: UsageTotal, log: Log
    ) -> Park | PassWorkOn | None:
        task = assignment.task
        if isinstance(outcome, Landed) and isinstance(outcome.work, Verified):
            self._finish(task, outcome.work, outcome, log)
            return None
        progress = self._progress(task)
        progress.rounds += assignment.costs_a_round
        progress.spent += spent
        if isinstance(outcome, Continued | Blocked | Stalled):
            progress.handoff = self._take_report(task, outcome.report)
        decision = self._decide(assignment, outcome, progress, log)
        if isinstance(decision, Park):
            decision = Park(decision.why, keep_start(decision.reason, 1000))
            progress.parked_for = decision.reason
            self._summary.park(task, decision)
        self._store.set(TASK_PROGRESS.of(task.key), progress)
        self._phases.stop_for_approval(assignment, outcome)
        return decision

    def skip(self, name: str, log: Log) -> None:
        task = self._listing.find(name) or next((task for task in self.tasks if task.id == name), None)
        if not task:
            log.warn("A task that was to be skipped is not in the backlog.")
        elif task.mark == "open" and task.key not in self._summary.parked:
            self._summary.park(task, _SKIPPED)
            log.within(task=task.id)(TaskParked(task.title, *_SKIPPED, None, task.key))

    def unpark(self, key: str, log: Log) -> bool:
        if not ((task := self._listing.find(key)) and self._summary.unpark(task)):
            return False
        self._store.set(TASK_PROGRESS.of(key), structs.replace(self._progress(task), parked_for=""))
        log.within(task=task.id)(TaskUnparked(key))
        return True

    def conclude(self, totals: RunTotals) -> Conclusion:
        done = {task.key for task, _ in self._summary.done}
        tasks = [replace(task, mark="done") if task.key in done else task for task in self._listing.tasks]
        self._listing = replace(self._listing, tasks=tasks)
        try:
            if not (totals.halt and totals.halt.status == "blocked"):  # The folder may be on another branch by now.
                self._listing = self._backlog.list()
        except Refusal as refusal:
            return Conclusion("failed", str(refusal), self._summary.last_report, tasks=self._summary.counts(self.tasks))
        return self._summary.conclude(self.tasks, [] if self._only else self._listing.unreadable, totals)

    def _announce(self, log: Log) -> bool:
        """Records the list if it has changed by more than a finished task, and says whether it has."""
        tasks = self.tasks
        open_now = {task.key: (task.id, task.depends_on) for task in tasks if task.mark == "open"}
        if self._announced is not None and [*open_now.items()] == [*self._announced.items()]:
            return False
        self._announced = open_now
        log(TasksListed(order.rows(tasks)))
        return True

    def _warn_if_rounds_are_too_few(self, log: Log) -> None:
        to_do = [task for task in self.tasks if task.mark == "open" and not task.is_epic]
        if (needed := sum(map(self._phases.fewest_rounds, to_do))) > self._max_rounds:
            open_tasks = f"{len(to_do)} tasks are open" if len(to_do) > 1 else "1 task is open"
            need = f", which takes at least {needed} rounds" if needed > len(to_do) else ""
            limit = count(self._max_rounds, "round")
            log.warn(f"{open_tasks}{need}, but the limit is {limit}. `ralph run --all` works until all are done.")

    def _decide(
        self, assignment: Assignment, outcome: RoundOutcome, progress: TaskProgress, log: Log
    ) -> Park | PassWorkOn | None:
        task = assignment.task
        match outcome:
            case Skipped():
                return _SKIPPED
            case _ if assignment.phase == "classify":
                self._phases.classify(task, outcome.text if isinstance(outcome, Drafted) else "", log)
            case Drafted():
                return self._phases.save(assignment, outcome, log)
            case Continued(report) if report.subtasks:
                return self._split(task, report, progress, log)
            case Blocked(report):
                return Park("blocked", report.blocker)
            case Stalled(rounds, report, denied):
                denials = f" The agent was not allowed to run: {listed(list(denied))}." if denied else ""
                stalled = f"Nothing changed in {count(rounds, 'round')}.{denials} Its last word: {report.summary}"
                return Park("stalled", stalled)
            case Failed("review", details, not_caused_by_work=True):
                return Park("failed", single_spaced(details))
            case Failed(kind, details):
                self._memory.add("failure", f'"{task.title}" was given up: {gist(details)}', task.title)
                return Park("failed", f"Its retries are spent ({kind}). {gist(details)}")
        return None

    def _split(self, task: Task, report: Report, progress: TaskProgress, log: Log) -> PassWorkOn | None:
        if progress.splits >= MAX_SPLITS:
            log.warn(f"{task.id} has been split {MAX_SPLITS} times already, so it stays whole.")
            return None
        known = {other.key for other in self._backlog.list().tasks}
        self._backlog.split(task, [(part.title, part.description) for part in report.subtasks])
        if not (listing := self._backlog.list()).find(task.key):
            log.warn(f"{task.id} was renamed or removed during the round, so it is not split.")
            return None
        progress.splits += 1
        log.info(f"Split {task.id} into {listed([part.id for part in listing.tasks if part.key not in known])}.")
        return PassWorkOn(next((part for part in order.ready(listing.tasks) if part.key not in known), task).key)

    def _finish(self, task: Task, work: Verified, landed: Landed, log: Log) -> None:
        self._take_report(task, work.report)
        self._store.set(TASK_PROGRESS.of(task.key), None)
        if self._announced:
            self._announced.pop(task.key, None)
        if self._listing.has_phases:
            summary = self._backlog.artifacts(task).file("summary")
            log(ArtifactSaved("summary", str(summary), summary.read_text("utf-8", errors="replace"), finished=True))
        verified, why_not = work.counts_as_verified, work.why_unverified
        done = TaskDone(task.title, landed.commit, verified, landed.files, work.report, work.proof, why_not)
        self._summary.finish(task, done)
        log(done)

    def _take_report(self, task: Task, report: Report) -> Report:
        self._summary.note_report(report)
        for learning in report.learnings:
            self._memory.add("lesson", learning, task.title)
        return report

    def _say_once(self, warnings: list[str], say: Callable[[str], None]) -> None:
        for warning in warnings:
            if warning not in self._warned:
                self._warned.add(warning)
                say(warning)

    def _progress(self, task: Task) -> TaskProgress:
        return self._store.get(TASK_PROGRESS.of(task.key)) or TaskProgress()
