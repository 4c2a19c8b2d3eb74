"""A backlog as a source of work: which task is next, and what each round's outcome means for it."""

from collections.abc import Callable, Collection
from dataclasses import replace

from msgspec import structs

from ralph.backlog import order
from ralph.backlog.base import Backlog, Listing
from ralph.backlog.passed_over import passed_over
from ralph.errors import Halt, Refusal
from ralph.events import ArtifactSaved, TaskDone, TaskParked, TasksListed, TaskUnparked, UsageTotal
from ralph.log import Log
from ralph.outcomes import Blocked, Continued, Drafted, Failed, Landed, RoundOutcome, Skipped, Stalled, Verified
from ralph.report import Report
from ralph.store.keys import PARTS, TASK_PROGRESS, TaskProgress
from ralph.store.tree_store import TreeStore
from ralph.task import Task
from ralph.util.text import count, gist, keep_start, listed, one_line, single_spaced
from ralph.work.grouping import Grouping, as_one_task, first_of_each_round
from ralph.work.phases import Phases
from ralph.work.prompt_builder import PromptBuilder
from ralph.work.scope import Scope
from ralph.work.source import (
    Assignment,
    Conclusion,
    Decision,
    Park,
    PassWorkOn,
    Prompt,
    RunTotals,
    StartOver,
    WorkSource,
)
from ralph.work.summary import RunSummary

MAX_SPLITS = 2
MAX_PARKED_IN_A_ROW = 3
_SKIPPED = Park("skipped", "Skipped by the user.")


class BacklogTasks(WorkSource):
    """Chooses each next task and its phase, and marks it as done, split or parked when a round ends."""

    def __init__(
        self, backlog: Backlog, phases: Phases, prompts: PromptBuilder, store: TreeStore, scope: Scope
    ) -> None:
        self._backlog = backlog
        self._phases = phases
        self._prompts = prompts
        self._store = store
        self._memory = prompts.memory
        self._scope = scope
        self._parts = store.get(PARTS) or {}
        self._set_listing(backlog.list())
        self._summary = RunSummary(self._listing.noun)
        self._announced: dict[str, tuple[str, tuple[str, ...]]] | None = None  # The open tasks in the journal.
        self._warned: set[str] = set()
        self._closed_epics: list[str] = []  # Since the last commit.
        self.label = next((task.title for task in self.tasks if task.id == scope.ticket_id), prompts.backlog_name)

    @property
    def tasks(self) -> list[Task]:
        return self._tasks

    @property
    def title(self) -> str:
        if self._scope.ticket_id or (self._listing.title and not self._scope.selection.only):
            return one_line(self.label if self._scope.ticket_id else self._listing.title, 100)
        to_do = [task for task in self.tasks if task.mark == "open" and not task.is_epic] or self.tasks
        more = f", and {count(len(to_do) - 1, 'more task')}" if to_do[1:] else ""
        return one_line(to_do[0].title, 100) + more if to_do else self.label

    @property
    def warnings(self) -> list[str]:
        listing = self._listing
        return [*listing.unreadable, *order.unknown_dependencies(self.tasks, listing.tasks), *self._remarks]

    @property
    def _remarks(self) -> list[str]:
        """What the run will leave alone."""
        return [] if self._scope.ticket_id else [*passed_over(self._listing, self.tasks), *self._scope.remarks]

    def refresh(self, log: Log) -> None:
        while epic := order.finished_epic((listing := self._backlog.list()).tasks):  # The user closed its children.
            self._backlog.update(epic, "done")
            self._closed_epics.append(epic.id)
            log.info(f"{epic.id} has no open part left, so it is marked done.")
        self._set_listing(listing)
        self._say_once(listing.notices, log.warn)
        self._say_once(listing.unreadable, log.warn if self._scope.ticket_id else log.needs_user)
        if self._announced is None:
            self._warn_if_rounds_are_too_few(log)
            self._say_once(self._remarks, log.warn)
        if self._announce(log):
            self._say_once(order.unknown_dependencies(self.tasks, listing.tasks), log.warn)

    def reload_while_paused(self, log: Log) -> str:
        try:
            self._set_listing(self._backlog.list())
        except Refusal as refusal:
            return str(refusal)
        self._announce(log)
        return self._listing.ignored_edit

    def next(self, *, current: str | None, busy: Collection[str]) -> Assignment | None:
        if not (steps := self._next_steps(current, busy)):
            return None
        if self._summary.parked_in_a_row >= MAX_PARKED_IN_A_ROW:
            raise Halt("failed", f"{MAX_PARKED_IN_A_ROW} tasks in a row were parked.")
        task = self._prompts.companions.added_to(as_one_task(steps))
        progress = self._progress(task)
        finished = dict.fromkeys(command for other in self.tasks if other.mark == "done" for command in other.checks)
        return structs.replace(
            self._phases.next(task),
            earlier_rounds=progress.rounds,
            earlier_usage=progress.spent,
            done_task_checks=tuple(finished),
            has_new_steps=any(step.key not in progress.steps for step in task.steps),
        )

    def prompt(self, assignment: Assignment) -> Prompt:
        return self._prompts.build(assignment, self._progress(assignment.task), self._listing.description)

    def begin(self, assignment: Assignment) -> None:
        task = assignment.task
        for step in task.members:
            self._backlog.update(step, "in_progress")
        if assignment.has_new_steps:
            self._update_progress(task, steps=tuple(step.key for step in task.steps))
        self._phases.begin(task)

    def record_outcome(self, assignment: Assignment, outcome: RoundOutcome, spent: UsageTotal, log: Log) -> Decision:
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
        self._store.set(TASK_PROGRESS.of(task.key), progress)
        if isinstance(decision, Park) and decision.why != "skipped" and self._is_batch(task):
            return self._break_up(task, decision, log)
        if isinstance(decision, Park):
            self._summary.park(task.members[0], decision)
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
        self._update_progress(task, parked_for="")
        log.within(task=task.id)(TaskUnparked(key))
        return True

    def conclude(self, totals: RunTotals) -> Conclusion:
        done = {task.key for task, _ in self._summary.done}
        tasks = [replace(task, mark="done") if task.key in done else task for task in self._listing.tasks]
        self._set_listing(replace(self._listing, tasks=tasks))
        try:
            if not (totals.halt and totals.halt.status == "blocked"):  # The folder may be on another branch by now.
                self._set_listing(self._backlog.list())
        except Refusal as refusal:
            return Conclusion("failed", str(refusal), self._summary.last_report, tasks=self._summary.counts(self.tasks))
        unreadable = [] if self._scope.ticket_id else self._listing.unreadable
        closed = [f"Marked done, since their parts are, but in no commit yet: {listed(self._closed_epics)}."]
        return self._summary.conclude(self.tasks, unreadable, self._remarks + closed * bool(self._closed_epics), totals)

    def _set_listing(self, listing: Listing) -> None:
        self._listing, self._tasks = listing, self._scope.tasks_of(listing, self._parts)

    def _next_steps(self, current: str | None, busy: Collection[str]) -> list[Task]:
        """The task to work on next, and any that share its round."""

        def is_free(task: Task) -> bool:
            return task.key not in busy and task.id not in busy and task.key not in self._summary.parked

        def may_join_a_batch(task: Task) -> bool:
            return is_free(task) and not self._progress(task).batch_failed

        ready = [task for task in order.ready(self.tasks) if is_free(task) and not task.is_epic]
        if len(ready) > 1 and (in_use := [task for task in self.tasks if task.key in busy] if busy else []):
            ready = order.other_files_first(ready, in_use)
        while ready:
            task = next((task for task in ready if task.key == current), None) or order.first_to_try(ready, self._store)
            if not (task.made_green_by or self._scope.batch):
                return [task]
            grouping = Grouping(self.tasks)
            if steps := grouping.needed_with(task, is_free):
                return (
                    grouping.batch(steps, may_join_a_batch) if self._scope.batch and may_join_a_batch(task) else steps
                )
            ready.remove(task)
        return []

    def _is_batch(self, task: Task) -> bool:
        """Whether the round has more steps than its first one needs for its tests to pass."""
        if not (self._scope.batch and task.steps):
            return False
        return len(task.steps) > len(Grouping(self.tasks).needed_with(task.steps[0], lambda _: True) or task.steps)

    def _break_up(self, batch: Task, failure: Park, log: Log) -> StartOver:
        for step in batch.steps:
            self._update_progress(step, batch_failed=True, handoff=None, parked_for="")
        log.warn(f"The batch from {batch.id} did not finish, so it goes on step by step. {one_line(failure.reason)}")
        return StartOver()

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
        needed = sum(map(self._phases.fewest_rounds, first_of_each_round(to_do, batch=self._scope.batch)))
        if needed > self._scope.max_rounds:
            open_tasks = f"{len(to_do)} tasks are open" if len(to_do) > 1 else "1 task is open"
            need = f", which takes at least {needed} rounds" if needed > len(to_do) else ""
            limit = count(self._scope.max_rounds, "round")
            log.warn(f"{open_tasks}{need}, but the limit is {limit}. `ralph run --all` works until all are done.")

    def _decide(self, assignment: Assignment, outcome: RoundOutcome, progress: TaskProgress, log: Log) -> Decision:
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
        if task.steps:
            log.warn(f"{task.id} is worked together with other tasks, so it is not split.")
            return None
        if progress.splits >= MAX_SPLITS:
            log.warn(f"{task.id} has been split {MAX_SPLITS} times already, so it stays whole.")
            return None
        known = {other.key for other in self._backlog.list().tasks}
        self._backlog.split(task, [(part.title, part.description) for part in report.subtasks])
        if not (listing := self._backlog.list()).find(task.key):
            log.warn(f"{task.id} was renamed or removed during the round, so it is not split.")
            return None
        if not (parts := [part for part in listing.tasks if part.key not in known]):
            log.warn(f"The backlog cannot take new tasks, so {task.id} stays whole.")
            return None
        progress.splits += 1
        self._parts[task.key] = [*self._parts.get(task.key, ()), *(part.key for part in parts)]
        still_open = {other.key for other in listing.tasks if other.mark == "open"}
        self._store.set(PARTS, {whole: keys for whole, keys in self._parts.items() if whole in still_open})
        log.info(f"Split {task.id} into {listed([part.id for part in parts])}.")
        return PassWorkOn(next((part for part in order.ready(listing.tasks) if part.key not in known), task).key)

    def _finish(self, task: Task, work: Verified, landed: Landed, log: Log) -> None:
        self._take_report(task, work.report)
        self._closed_epics.clear()
        for step in task.members:
            self._store.set(TASK_PROGRESS.of(step.key), None)
            (self._announced or {}).pop(step.key, None)
        if self._listing.has_phases:
            summary = self._backlog.artifacts(task).file("summary")
            log(ArtifactSaved("summary", str(summary), summary.read_text("utf-8", errors="replace"), finished=True))
        verified, why_not = work.counts_as_verified, work.why_unverified
        lead, *others = task.members
        done = TaskDone(lead.title, landed.commit, verified, landed.files, work.report, work.proof, why_not)
        self._summary.finish(lead, done)
        log(done)
        for step in others:
            report = Report("complete", f"It was done together with {lead.id}.")
            self._summary.finish(step, also := structs.replace(done, title=step.title, report=report, key=step.key))
            log.within(task=step.id)(also)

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

    def _update_progress(self, task: Task, **changes: object) -> None:
        self._store.set(TASK_PROGRESS.of(task.key), structs.replace(self._progress(task), **changes))

    def _progress(self, task: Task) -> TaskProgress:
        return self._store.get(TASK_PROGRESS.of(task.key)) or TaskProgress()
