"""What follows when a round has ended: for its task, for its work, and for the run."""

from collections import defaultdict
from collections.abc import Collection

from ralph.engine.baseline import measure_baseline
from ralph.engine.context import RunContext
from ralph.engine.outside_failures import halt_if_still_failing
from ralph.engine.round import RetryState, Round
from ralph.engine.worker import Worker
from ralph.errors import Halt
from ralph.events import RoundEnded, TaskParked
from ralph.outcomes import GIT_HOOK, Blocked, Failed, Landed, Passed, RoundOutcome, Skipped
from ralph.store.keys import ABOUT_TESTS
from ralph.util.text import gist, last_error_line, listed, one_line
from ralph.verify.sandbox_advice import sandbox_access_advice
from ralph.work.source import Assignment, Park, PassWorkOn, StartOver, WorkSource

_MEND_THE_HOOK = "It names none of the task's files, so you may need to mend the hook."
_COMMIT_ITS_FILES = "If it passes in your folder, commit what it needs. The checkout lacks your uncommitted files."
_SUPPLY_ITS_FILES = 'If it needs files that git ignores, name them in .worktreeinclude, or make them with "setup".'


class AfterRound:
    """The scheduler calls it for one round at a time."""

    def __init__(self, run: RunContext, source: WorkSource) -> None:
        self._run = run
        self._source = source
        self._has_landed = False
        self._blocked_in_a_row = 0  # Since a task was last finished.
        self.retries: defaultdict[str, RetryState] = defaultdict(RetryState)

    def end_round(self, worker: Worker, round_: Round, outcome: RoundOutcome) -> None:
        """Tells the source how the round ended, and does with the task's work what it says."""
        assignment, task, log = round_.assignment, round_.assignment.task, round_.log
        passed = outcome.accepted if isinstance(outcome, Landed) and isinstance(outcome.accepted, Passed) else None
        if assignment.counts_as_a_round:
            log(RoundEnded(type(outcome).__name__.lower(), outcome.commit if isinstance(outcome, Landed) else None))
        self._halt_if_nothing_can_land(worker, assignment, outcome)
        for warning in passed.test_warnings if passed else ():
            log.needs_user(warning, "tests")
        for warning in passed.commit_warnings if passed else ():
            log.needs_user(warning, "commit")
        suspects = (
            outcome.failing_checks
            if isinstance(outcome, Failed) and outcome.type not in assignment.no_retry_for
            else ()
        )
        match self._source.record_outcome(assignment, outcome, self._run.budget.take_round_usage(log.task), log):
            case Park(why, reason, keeps_work):
                log(TaskParked(task.title, why, reason, worker.set_aside(log, reapply_later=keeps_work), task.key))
                worker.clear_up_after_parking(task, log, reapply_later=keeps_work)
                suspects += self._checks_that_may_be_broken(round_, outcome)
                halt_if_still_failing(self._run, worker, task, outcome, suspects)
            case PassWorkOn(key):
                worker.set_aside(log, reapply_later=True, for_task_key=key)
            case StartOver(break_up):
                worker.set_aside(log, reapply_later=False)
                halt_if_still_failing(self._run, worker, task, outcome, suspects)
                break_up()
                self.retries.pop(task.key)
        if passed:
            self._run.store.remove(ABOUT_TESTS.of(task.key))
            self._after_finished_task(worker, assignment, passed)
        self._halt_if_check_cannot_pass(worker, suspects)

    def check_finished_tasks(self, worker: Worker) -> None:
        """Keeps the run from completing if a later change has broken a finished task's own check."""
        tasks, log = self._source.tasks, self._run.log
        finished = [] if any(task.mark == "open" for task in tasks) else [task for task in tasks if task.mark == "done"]
        if commands := self._run.checks.done_task_checks_to_rerun(finished):
            log.info("Running the finished tasks' own checks again.")
        broken: dict[str, None] = {}
        for result in worker.failing_between_tasks(commands, log):
            for task in (task for task in finished if result.command in task.checks):
                broken[task.id] = None
                cause = one_line(last_error_line(result.output))
                text = f"{task.id} is finished, but its check `{result.command}` fails now. {cause}"
                log.within(task=task.id).needs_user(text.strip(), "tests")
        if not broken:
            self._run.checks.record_passed_checks([command for task in finished for command in task.checks])
        else:
            remedy = "Mend the code or the check, or open the task again."
            raise Halt("failed", f"A check of {listed(list(broken))}, which was finished, fails now. {remedy}")

    def _after_finished_task(self, worker: Worker, assignment: Assignment, passed: Passed) -> None:
        """After a finished task, remembers what overcame its last failure, and takes on checks that it has added."""
        run, task = self._run, assignment.task
        self._blocked_in_a_row = 0
        for member in task.tasks_in_round:
            run.user_instructions.task_finished(member.key)
        if (failures := self.retries.pop(task.key).failures) and failures[-1].type != "conflict":
            overcome, remedy = one_line(gist(failures[-1].details), 300), one_line(passed.report.summary, 400)
            lesson = f'On "{task.title}": {overcome} What worked: {remedy}'
            run.memory.add("success", lesson, task.title)
        if commands := run.checks.newly_detected():
            measure_baseline(run, worker, commands)

    def _halt_if_nothing_can_land(self, worker: Worker, assignment: Assignment, outcome: RoundOutcome) -> None:
        """Stops the run if a hook or the reviewer fails its first task for no fault of that. The work is kept."""
        self._has_landed |= isinstance(outcome, Landed)
        if (
            not (isinstance(outcome, Failed) and outcome.not_caused_by_work)
            or self._has_landed
            or assignment.no_retry_for
        ):
            return
        worker.tree.set_done_report(outcome.report)
        if GIT_HOOK not in outcome.failing_checks:
            raise Halt("failed", outcome.details)
        advice = sandbox_access_advice(outcome.details, worker.tree.root) if self._run.client.sandbox else ""
        in_checkout = worker.main_worker.tree.git.is_ralphs_checkout
        remedy = f"{_MEND_THE_HOOK} {_SUPPLY_ITS_FILES}" if in_checkout else _MEND_THE_HOOK
        raise Halt("failed", f"{outcome.details}\n{advice or remedy}")

    def _checks_that_may_be_broken(self, round_: Round, outcome: RoundOutcome) -> tuple[str, ...]:
        """The checks that may be why an agent did not finish, if they could cost further tasks their calls.

        An agent that finds a check broken may never claim to be done, so that Ralph sees no failure. But one blocked
        task is most likely just a question, which is not worth a run of the checks.
        """
        if isinstance(outcome, Failed | Skipped) or not self._source.next(current=None, busy=()):
            return ()
        self._blocked_in_a_row += isinstance(outcome, Blocked)
        if isinstance(outcome, Blocked) and self._blocked_in_a_row == 1:
            return tuple(command for failure in round_.retry.failures for command in failure.failing_checks)
        return tuple(check.command for check in self._run.checks.for_task(round_.assignment.task))

    def _halt_if_check_cannot_pass(self, worker: Worker, suspects: Collection[str]) -> None:
        """Stops the run if a task has been given up over a check that was failing before, as every other would be."""
        checks = self._run.checks
        failing = [f"`{command}`" for command in checks.required_but_failing if command in suspects]
        if failing and not checks.tolerates_early_failures:
            causes = (f"{check} was failing before the run began, and still is." for check in failing)
            hint = f" {_COMMIT_ITS_FILES}" if worker.main_worker.tree.git.is_ralphs_checkout else ""
            raise Halt("failed", f"{' '.join(causes)} Mend that, or use --ratchet.{hint}")
