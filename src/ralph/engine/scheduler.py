"""The loop. The source of work gives an assignment, a worker runs a round on it, and the source is told the outcome."""

import itertools
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from ralph.calls.control import stopped_by_user
from ralph.engine.baseline import establish_baseline, measure_baseline
from ralph.engine.context import RunContext
from ralph.engine.landing import Landing
from ralph.engine.round import RetryState, Round, run_round
from ralph.engine.worker import Worker
from ralph.errors import Halt, as_halt
from ralph.events import Paused, Resumed, RoundEnded, RoundStarted, TaskParked
from ralph.outcomes import GIT_HOOK, Failed, Landed, RoundOutcome, Verified
from ralph.util.text import gist, listed, one_line, telling_line
from ralph.verify.sandbox_advice import sandbox_access_advice
from ralph.work.source import Assignment, Park, PassWorkOn, StartOver, WorkSource

_MEND_THE_HOOK = "It names none of the task's files, so mend the hook."
_WAIT_SECONDS = 0.1
_LOOK_SECONDS = 1  # Between looks at the backlog during a pause.


class Scheduler:
    def __init__(self, run: RunContext, source: WorkSource) -> None:
        self._run = run
        self._source = source
        self._control, self._budget = run.calls.control, run.calls.budget
        self._lock = threading.Condition()  # Guards the source, and the fields below.
        self._assigned: dict[Worker, Assignment] = {}
        self._retries: defaultdict[str, RetryState] = defaultdict(RetryState)
        self._halts: list[Halt] = []
        self._is_paused = False  # The pause has begun: no round is open.
        self._next_look = 0.0
        self._has_landed = False

    def run(self, workers: Sequence[Worker], landing: Landing) -> Halt | None:
        """Gives each worker a thread. Returns when nothing is left to do, or with the reason why the run ended."""
        numbers = range(1, len(workers) + 1) if len(workers) > 1 else [None]
        with ThreadPoolExecutor(len(workers), "ralph-worker") as pool:
            self._prepare(workers, pool)
            list(pool.map(self._work_until_halted, workers, numbers, [landing] * len(workers)))
        if all(halt.status == "limit" for halt in self._halts):
            self._check_finished_tasks(workers[0])
        # A stop by the user outranks a failure, and a failure outranks a limit.
        return min(self._halts, key=lambda halt: (halt.status != "cancelled", halt.status == "limit"), default=None)

    def _run_rounds(self, worker: Worker, number: int | None, landing: Landing) -> None:
        while round_ := self._next_round(worker, number, landing):
            outcome = run_round(self._run, round_, worker, landing)
            with self._lock:
                self._end_round(worker, round_, outcome)
                self._halt_if_check_cannot_pass(round_.assignment, outcome)
                self._lock.notify_all()

    def _prepare(self, workers: Sequence[Worker], pool: ThreadPoolExecutor) -> None:
        """Has the first worker run the checks, while as many others as there is work for make their trees."""
        self._source.refresh(self._run.log)
        ready, steps = set[str](), set[str]()
        while len(ready) < len(workers) and (assignment := self._source.next(current=None, busy=steps)):
            ready.add(assignment.task.key)
            steps |= {step.key for step in assignment.task.members}
        preparing = [pool.submit(worker.check_out_newest, self._run.log) for worker in workers[1 : len(ready)]]
        establish_baseline(self._run, workers[0], self._source.tasks)
        for preparation in preparing:
            preparation.result()

    def _next_round(self, worker: Worker, number: int | None, landing: Landing) -> Round | None:
        """Chooses the worker's next task. If none is ready, it waits while other workers' tasks may make one so."""
        while True:
            with self._lock:
                self._assigned.pop(worker, None)
                self._wait_while_held(worker)
                landing.require_branch(self._run.log)
                self._source.refresh(self._run.log)
                steps = [step for other in self._assigned.values() for step in other.task.members]
                busy = {name for step in steps for name in (step.key, step.id)}
                self._obey_task_orders()
                if assignment := self._source.next(current=worker.tree.task_key, busy=busy):
                    return self._begin(worker, number, assignment)
                if not self._assigned:
                    return None
                self._lock.wait(1)

    def _begin(self, worker: Worker, number: int | None, assignment: Assignment) -> Round:
        task = assignment.task
        self._budget.require_round()
        self._assigned[worker] = assignment
        log = self._run.log.within(task=task.id or None, worker=number, task_key=task.key)
        if assignment.costs_a_round:
            log = log.within(round=self._budget.count_round())
            log(RoundStarted(task.title, task.key, assignment.phase, tuple(step.key for step in task.steps[1:])))
        self._source.begin(assignment)
        return Round(assignment, self._source.prompt(assignment), self._retries[task.key], log)

    def _end_round(self, worker: Worker, round_: Round, outcome: RoundOutcome) -> None:
        """Tells the source how the round ended, and does with the task's work what it says."""
        assignment, task, log = round_.assignment, round_.assignment.task, round_.log
        verified = outcome.work if isinstance(outcome, Landed) and isinstance(outcome.work, Verified) else None
        if assignment.costs_a_round:
            log(RoundEnded(type(outcome).__name__.lower(), outcome.commit if isinstance(outcome, Landed) else None))
        self._halt_if_nothing_can_land(worker, assignment, outcome)
        for flag in verified.flags if verified else ():
            log.needs_user(flag, "tests")
        for gap in verified.commit_warnings if verified else ():
            log.needs_user(gap, "commit")
        match self._source.record_outcome(assignment, outcome, self._budget.take_round_usage(log.task), log):
            case Park(why, reason):
                is_sound = why in ("blocked", "skipped") or (isinstance(outcome, Failed) and outcome.not_caused_by_work)
                saved_as = worker.set_aside(log, reapply=is_sound)
                log(TaskParked(task.title, why, reason, saved_as, task.key))
            case PassWorkOn(key):
                worker.set_aside(log, reapply=True, key=key)
            case StartOver():
                worker.set_aside(log, reapply=False)
                self._retries.pop(task.key)
        if verified:
            self._after_finished_task(worker, assignment, verified)

    def _after_finished_task(self, worker: Worker, assignment: Assignment, work: Verified) -> None:
        """After a finished task, remembers what overcame its last failure, and takes on checks that it has added."""
        run, task = self._run, assignment.task
        for step in task.members:
            run.user_instructions.task_finished(step.key)
        if (failures := self._retries.pop(task.key).failures) and failures[-1].type != "conflict":
            overcome, remedy = one_line(gist(failures[-1].details), 300), one_line(work.report.summary, 400)
            lesson = f'On "{task.title}": {overcome} What worked: {remedy}'
            run.memory.add("success", lesson, task.title)
        if commands := run.checks.newly_detected():
            measure_baseline(run, worker, commands)

    def _check_finished_tasks(self, worker: Worker) -> None:
        """Keeps the run from completing if a later change has broken a finished task's own check."""
        tasks, log = self._source.tasks, self._run.log
        finished = [] if any(task.mark == "open" for task in tasks) else [task for task in tasks if task.mark == "done"]
        if commands := self._run.checks.to_run_again(finished):
            log.info("Running the finished tasks' own checks again.")
        broken: dict[str, None] = {}
        for result in (one for one in worker.check_between_tasks(commands, log)[1] if not one.passed):
            for task in (task for task in finished if result.command in task.checks):
                broken[task.id] = None
                cause = one_line(telling_line(result.output))
                text = f"{task.id} is finished, but its check `{result.command}` fails now. {cause}"
                log.within(task=task.id).needs_user(text.strip(), "tests")
        if not broken:
            self._run.checks.mark_passed([command for task in finished for command in task.checks])
        else:
            remedy = "Mend the code or the check, or open the task again."
            raise Halt("failed", f"A check of {listed(list(broken))}, which was finished, fails now. {remedy}")

    def _halt_if_nothing_can_land(self, worker: Worker, assignment: Assignment, outcome: RoundOutcome) -> None:
        """Stops the run if a hook or the reviewer fails its first task for no fault of that. The work is kept."""
        self._has_landed |= isinstance(outcome, Landed)
        if (
            not (isinstance(outcome, Failed) and outcome.not_caused_by_work)
            or self._has_landed
            or assignment.no_retry_for
        ):
            return
        worker.tree.record_completion(outcome.report)
        if GIT_HOOK not in outcome.red:
            raise Halt("failed", outcome.details)
        advice = sandbox_access_advice(outcome.details, worker.tree.root) if self._run.calls.sandbox else ""
        raise Halt("failed", f"{outcome.details}\n{advice or _MEND_THE_HOOK}")

    def _halt_if_check_cannot_pass(self, assignment: Assignment, outcome: RoundOutcome) -> None:
        """Stops the run if a task has spent its retries on a check that was failing before, as every other would."""
        checks = self._run.checks
        if isinstance(outcome, Failed) and outcome.type not in assignment.no_retry_for and not checks.ratchet:
            names = listed([f"`{command}`" for command in checks.required_but_failing if command in outcome.red])
            if names:
                raise Halt(
                    "failed", f"{names} was failing before the run began, and still is. Mend it, or use --ratchet."
                )

    def _obey_task_orders(self) -> None:
        for order in self._control.take_task_orders({other.task.key for other in self._assigned.values()}):
            if order.verb == "skip":
                self._source.skip(order.key or order.task, self._run.log)
            elif self._source.unpark(order.key, self._run.log):
                self._retries.pop(order.key, None)

    def _wait_while_held(self, worker: Worker) -> None:
        """Waits while the user wants no round to start. The pause, or the stop, comes once no round is open."""
        control, log = self._control, self._run.log
        for tick in itertools.count():
            control.between_rounds()
            if self._is_paused and not control.holds_rounds:
                self._end_pause()
            if not control.holds_rounds:
                return
            if not tick:
                worker.tree.pause_task()
            if control.stops_after_round and not self._assigned:
                raise stopped_by_user()
            if not (self._assigned or self._is_paused):
                self._is_paused = True
                log(Paused())
            if self._is_paused and time.monotonic() > self._next_look:
                if not self._source.show_edits(log):
                    self._obey_task_orders()
                self._next_look = time.monotonic() + _LOOK_SECONDS
            self._lock.wait(_WAIT_SECONDS)

    def _end_pause(self) -> None:
        """Goes on, unless the user's edits have left the work unreadable. They are at hand to mend that."""
        problem = self._source.show_edits(self._run.log)
        self._is_paused = self._control.paused = bool(problem)
        self._run.log(Paused(problem) if problem else Resumed())

    def _work_until_halted(self, worker: Worker, number: int | None, landing: Landing) -> None:
        try:
            try:
                self._run_rounds(worker, number, landing)
            finally:
                worker.tree.pause_task()
        except Exception as error:  # Calls that other workers have under way may finish, since they are paid for.
            self._halts.append(halt := as_halt(error))
            self._control.wind_down(halt)
        finally:
            with self._lock:
                self._assigned.pop(worker, None)
                self._lock.notify_all()
