"""A backlog as a source of work: which task is next, and how the run ended."""

from collections.abc import Collection, Sequence

from msgspec import structs

from ralph.backlog import ordering
from ralph.backlog.base import Backlog
from ralph.errors import Halt, Refusal
from ralph.log import Log
from ralph.outcomes import RoundOutcome
from ralph.store.tree_store import TreeStore
from ralph.task import Mark, Task
from ralph.usage import UsageTotal
from ralph.util.text import count, listed, one_line
from ralph.work.grouping import Grouping, as_one_task
from ralph.work.phases import Phases
from ralph.work.plan_documents import PlanDocuments
from ralph.work.prompt_builder import PromptBuilder
from ralph.work.run_tasks import RunTasks
from ralph.work.scope import Scope
from ralph.work.source import Assignment, Conclusion, Decision, Prompt, RunTotals, WorkSource
from ralph.work.summary import RunSummary
from ralph.work.task_decisions import TaskDecisions, why_no_split
from ralph.work.task_progress import progress_of, update_progress
from ralph.work.task_steering import TaskSteering

MAX_PARKED_IN_A_ROW = 3


class BacklogTasks(WorkSource):
    def __init__(
        self,
        backlog: Backlog,
        phases: Phases,
        prompts: PromptBuilder,
        documents: PlanDocuments,
        store: TreeStore,
        scope: Scope,
    ) -> None:
        self._backlog, self._phases, self._prompts, self._documents = backlog, phases, prompts, documents
        self._store, self._scope = store, scope
        run_tasks = self._run_tasks = RunTasks(backlog, phases, store, scope)
        summary = self._summary = RunSummary(run_tasks.listing.noun)
        self._decisions = TaskDecisions(backlog, run_tasks, phases, summary, prompts.memory, store, scope)
        self.steering = TaskSteering(run_tasks, summary, store)
        self.label = next((task.title for task in self.tasks if task.id == scope.ticket_id), prompts.backlog_name)

    @property
    def tasks(self) -> list[Task]:
        return self._run_tasks.tasks

    @property
    def title(self) -> str:
        if self._scope.ticket_id or (self._run_tasks.listing.title and not self._scope.task_filter.only):
            return one_line(self.label if self._scope.ticket_id else self._run_tasks.listing.title, 100)
        to_do = [task for task in self.tasks if task.mark == "open" and not task.is_epic] or self.tasks
        more = f", and {count(len(to_do) - 1, 'more task')}" if to_do[1:] else ""
        return one_line(to_do[0].title, 100) + more if to_do else self.label

    @property
    def warnings(self) -> list[str]:
        return self._run_tasks.warnings

    def refresh(self, log: Log) -> None:
        self._run_tasks.refresh(log)

    def next(self, *, current: str | None, busy: Collection[str]) -> Assignment | None:
        if not (group := self._next_task_group(current, busy)):
            return None
        if self._summary.failed_in_a_row >= MAX_PARKED_IN_A_ROW:
            raise Halt("failed", f"{MAX_PARKED_IN_A_ROW} tasks in a row were parked.")
        epic_checks = ordering.checks_of_epics_closed_by({member.key for member in group}, self.tasks)
        task = structs.replace(self._documents.task_with_documents(as_one_task(group)), epic_checks=epic_checks)
        progress = progress_of(self._store, task)
        was_edited = any(progress.digests.get(key, digest) != digest for key, digest in self._digests(task).items())
        return structs.replace(
            self._phases.next(task),
            earlier_rounds=progress.rounds,
            earlier_usage=progress.spent,
            done_task_checks=_checks_of(self.tasks, "done"),
            open_task_checks=_checks_of(self._run_tasks.listing.tasks, "open"),
            may_split=not why_no_split(task, progress),
            task_has_changed=was_edited or any(member.key not in progress.group for member in task.group),
        )

    def prompt(self, assignment: Assignment) -> Prompt:
        return self._prompts.build(
            assignment, progress_of(self._store, assignment.task), self._run_tasks.listing.description
        )

    def begin(self, assignment: Assignment) -> None:
        task = assignment.task
        for member in task.tasks_in_round:
            self._backlog.update(member, "in_progress")
        update_progress(self._store, task, group=tuple(one.key for one in task.group), digests=self._digests(task))
        self._phases.begin(task)
        self._run_tasks.record_round(task, is_open=True)

    def _digests(self, task: Task) -> dict[str, str]:
        listing = self._run_tasks.listing
        return {one.key: listing.digest_of(now) for one in task.tasks_in_round if (now := listing.find(one.key))}

    def record_outcome(self, assignment: Assignment, outcome: RoundOutcome, spent: UsageTotal, log: Log) -> Decision:
        self._run_tasks.record_round(assignment.task, is_open=False)
        return self._decisions.record(assignment, outcome, spent, log)

    def conclude(self, totals: RunTotals) -> Conclusion:
        run_tasks, summary = self._run_tasks, self._summary
        run_tasks.assume_done({task.key for task, _ in summary.done})
        try:
            if not (totals.halt and totals.halt.status == "blocked"):  # The folder may be on another branch by now.
                run_tasks.reload()
        except Refusal as refusal:
            return Conclusion("failed", str(refusal), summary.last_report, tasks=summary.counts(self.tasks))
        unreadable, remarks = (
            [] if self._scope.ticket_id else run_tasks.listing.unreadable,
            run_tasks.passed_over_remarks,
        )
        if epics := run_tasks.closed_epics:
            remarks.append(f"Marked done, since their parts are, but in no commit yet: {listed(epics)}.")
        return summary.conclude(self.tasks, unreadable, remarks, totals)

    def _next_task_group(self, current: str | None, busy: Collection[str]) -> list[Task]:
        """The task to work on next, and any that share its round."""

        def is_free(task: Task) -> bool:
            return task.key not in busy and task.id not in busy and task.key not in self._summary.parked

        def may_join_a_batch(task: Task) -> bool:
            return is_free(task) and not progress_of(self._store, task).batch_failed

        ready = [task for task in ordering.ready(self.tasks) if is_free(task) and not task.is_epic]
        if len(ready) > 1 and (in_use := [task for task in self.tasks if task.key in busy] if busy else []):
            ready = ordering.other_files_first(ready, in_use)
        while ready:
            unfinished = next((task for task in ready if task.key == current), None)
            task = unfinished or ordering.first_to_try(ready, self._store)
            group = [task]
            if task.failing_test_fixed_by or self._scope.batches_sections:
                grouping = Grouping(self.tasks)
                group = grouping.smallest_group_with(task, is_free) or []
                if group and self._scope.batches_sections and may_join_a_batch(task):
                    group = grouping.batch(group, may_join_a_batch)
            if group and not self._must_wait_to_close_an_epic(group, busy):
                return group
            ready.remove(task)
        return []

    def _must_wait_to_close_an_epic(self, group: Sequence[Task], busy: Collection[str]) -> bool:
        """An epic's checks judge its last child. So that one waits for the others, or nobody would know it was last."""
        own = {task.key for task in group}
        together, alone, others = (
            set(ordering.checks_of_epics_closed_by(keys, self.tasks)) for keys in ({*own, *busy}, own, busy)
        )
        return bool(together - alone - others)


def _checks_of(tasks: Sequence[Task], mark: Mark) -> tuple[str, ...]:
    return tuple(dict.fromkeys(command for task in tasks if task.mark == mark for command in task.checks))
