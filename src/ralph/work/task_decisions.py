"""What a round's outcome means for its task: it is done, goes on, is split or is parked."""

import functools

from msgspec import Struct, structs

from ralph.backlog import ordering
from ralph.backlog.base import Backlog
from ralph.events import ArtifactSaved, TaskDone
from ralph.log import Log
from ralph.outcomes import Blocked, Continued, Drafted, Failed, Landed, Passed, RoundOutcome, Skipped, Stalled
from ralph.report import Report
from ralph.store.keys import TASK_PROGRESS, TaskProgress
from ralph.store.memory import Memory
from ralph.store.tree_store import TreeStore
from ralph.task import Task
from ralph.usage import UsageTotal
from ralph.util.masking import Secrets
from ralph.util.text import count, gist, keep_start, listed, one_line, single_spaced
from ralph.work.grouping import Grouping
from ralph.work.phases import Phases
from ralph.work.run_tasks import RunTasks
from ralph.work.scope import Scope
from ralph.work.source import Assignment, Decision, Park, PassWorkOn, StartOver
from ralph.work.summary import RunSummary
from ralph.work.task_progress import progress_of, update_progress

MAX_SPLITS = 2
SKIPPED = Park("skipped", "Skipped by the user.", keeps_work=True)


class TaskDecisions(Struct, frozen=True):
    backlog: Backlog
    run_tasks: RunTasks
    phases: Phases
    summary: RunSummary
    memory: Memory
    store: TreeStore
    scope: Scope

    def record(self, assignment: Assignment, outcome: RoundOutcome, spent: UsageTotal, log: Log) -> Decision:
        task = assignment.task
        if isinstance(outcome, Landed) and isinstance(outcome.accepted, Passed):
            self._finish(task, outcome.accepted, outcome, log)
            return None
        progress = progress_of(self.store, task)
        progress.rounds += assignment.counts_as_a_round
        progress.spent += spent
        if isinstance(outcome, Continued | Blocked | Stalled):
            progress.last_report = self._remember_report(task, outcome.report)
        decision = self._decide(assignment, outcome, progress, log)
        if isinstance(decision, Park):
            decision = decision._replace(reason=keep_start(Secrets().mask(decision.reason), 1000))
            progress.park_reason = decision.reason
        self.store.set(TASK_PROGRESS.of(task.key), progress)
        if isinstance(decision, Park) and decision.why != "skipped" and self._is_batch(task):
            return StartOver(functools.partial(self._break_up, task, decision, log))
        if isinstance(decision, Park):
            self.summary.park(task.tasks_in_round[0], decision)
        self.phases.stop_for_approval(assignment, outcome)
        return decision

    def _decide(self, assignment: Assignment, outcome: RoundOutcome, progress: TaskProgress, log: Log) -> Decision:
        task = assignment.task
        match outcome:
            case Skipped():
                return SKIPPED
            case _ if assignment.phase == "classify":
                self.phases.classify(task, outcome.text if isinstance(outcome, Drafted) else "", log)
            case Drafted():
                return self.phases.save(assignment, outcome, log)
            case Continued(report) if report.subtasks:
                return self._split(task, report, progress, log) or self._park_if_out_of_rounds(task, report)
            case Continued(report):
                return self._park_if_out_of_rounds(task, report)
            case Blocked(report):
                return Park("blocked", report.blocker, keeps_work=True)
            case Stalled(rounds, report, denied_commands):
                denials = f" The agent was not allowed to run: {listed(list(denied_commands))}." * bool(denied_commands)
                stalled = f"Nothing changed in {count(rounds, 'round')}.{denials} Its last word: {report.summary}"
                return Park("stalled", stalled)
            case Failed("review", details, not_caused_by_work=True):
                return Park("failed", single_spaced(details), keeps_work=True)
            case Failed(kind, details, not_caused_by_work=keeps_work):
                self.memory.add("failure", f'"{task.title}" was given up: {gist(details)}', task.title)
                return Park("failed", f"Its retries are spent ({kind}). {gist(details)}", keeps_work)
        return None

    def _park_if_out_of_rounds(self, task: Task, report: Report) -> Park | None:
        """Keeps a task that never ends from using up the other tasks' rounds."""
        self.summary.unfinished_rounds[task.key] += 1
        rounds = self.summary.unfinished_rounds[task.key]
        if rounds < self.scope.max_rounds_per_task * len(task.tasks_in_round):
            return None
        reason = f"It is unfinished after {rounds} rounds, the most that --all gives. Its last word: {report.summary}"
        return Park("stalled", reason, keeps_work=True)

    def _finish(self, task: Task, passed: Passed, landed: Landed, log: Log) -> None:
        self._remember_report(task, passed.report)
        self.run_tasks.record_done(task)
        for member in task.tasks_in_round:
            self.store.remove(TASK_PROGRESS.of(member.key))
        if self.run_tasks.listing.is_ticket_queue:
            summary = self.backlog.artifacts(task).file("summary")
            log(ArtifactSaved("summary", str(summary), summary.read_text("utf-8", errors="replace"), finished=True))
        is_verified, why_not = passed.counts_as_verified, passed.why_unverified
        lead, *others = task.tasks_in_round
        done = TaskDone(lead.title, landed.commit, is_verified, landed.files, passed.report, passed.proof, why_not)
        self.summary.finish(lead, done)
        log(done)
        for member in others:
            report = Report("complete", f"It was done together with {lead.id}.")
            self.summary.finish(
                member, also := structs.replace(done, title=member.title, report=report, key=member.key)
            )
            log.within(task=member.id)(also)

    def _split(self, task: Task, report: Report, progress: TaskProgress, log: Log) -> PassWorkOn | None:
        if reason := why_no_split(task, progress):
            log.warn(reason)
            return None
        known = {other.key for other in self.backlog.list().tasks}
        self.backlog.split(task, [(part.title, part.description) for part in report.subtasks])
        if not (listing := self.backlog.list()).find(task.key):
            log.warn(f"{task.id} was renamed or removed during the round, so it is not split.")
            return None
        if not (parts := [part for part in listing.tasks if part.key not in known]):
            log.warn(f"The backlog cannot take new tasks, so {task.id} stays whole.")
            return None
        progress.splits += 1
        for part in parts:  # Or a chain of parts that each hand on one more would never end.
            update_progress(self.store, part, splits=progress.splits)
        self.run_tasks.record_split(task, parts, listing)
        log.info(f"Split {task.id} into {listed([part.id for part in parts])}.")
        return PassWorkOn(next((part for part in ordering.ready(listing.tasks) if part.key not in known), task).key)

    def _is_batch(self, task: Task) -> bool:
        """Whether the round has more tasks than its first one needs for its tests to pass."""
        if not (self.scope.batches_sections and task.group):
            return False
        return len(task.group) > len(
            Grouping(self.run_tasks.tasks).smallest_group_with(task.group[0], lambda _: True) or task.group
        )

    def _break_up(self, batch: Task, failure: Park, log: Log) -> None:
        for member in batch.group:
            update_progress(self.store, member, batch_failed=True, last_report=None, park_reason="")
        log.warn(f"The batch from {batch.id} did not finish, so it goes on step by step. {one_line(failure.reason)}")

    def _remember_report(self, task: Task, report: Report) -> Report:
        self.summary.last_report = report
        for learning in report.learnings:
            self.memory.add("lesson", learning, task.title)
        return report


def why_no_split(task: Task, progress: TaskProgress) -> str | None:
    if task.group:
        return f"{task.id} is worked together with other tasks, so it is not split."
    if progress.splits >= MAX_SPLITS:
        return f"{task.id}, or what it is a part of, has been split {MAX_SPLITS} times already, so it stays whole."
    return None
