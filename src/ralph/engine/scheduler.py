"""The loop. Work gives an assignment, a round attempts it, and work is told the outcome."""

import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from ralph.engine.baseline import establish_baseline, measure_baseline
from ralph.engine.context import RunContext
from ralph.engine.round import RetryState, run_round
from ralph.engine.worker import A_HOOK, Worker
from ralph.errors import Halt, Refusal
from ralph.events import Paused, Resumed, RoundEnded, RoundStarted
from ralph.log import Log
from ralph.outcomes import Failed, Landed, RoundOutcome, Verified
from ralph.util.text import gist, listed, one_line
from ralph.work.source import Assignment
from ralph.workspace.git import GitError

EXPECTED_ERRORS = (Halt, Refusal, GitError, OSError, sqlite3.Error)


class Scheduler:
    def __init__(self, session: RunContext, workers: Sequence[Worker]) -> None:
        """Each bench gets a worker, and every worker runs the same loop."""
        self._session = session
        self._workers = workers
        self._efforts: defaultdict[str, RetryState] = defaultdict(RetryState)
        self._held: dict[Worker, Assignment] = {}
        self._halts: list[Halt] = []
        self._pause_announced = False
        self._has_committed = False

    def run(self) -> Halt | None:
        """Works until nothing is left to do, or gives the reason why it could not."""
        try:
            with ThreadPoolExecutor(len(self._workers), "ralph-worker") as pool:
                self._get_ready(pool)
                list(pool.map(self._work_until_halted, self._workers))
        except EXPECTED_ERRORS as error:
            self._halts.append(as_halt(error))
        return min(self._halts, key=lambda halt: (halt.status != "cancelled", halt.status == "limit"), default=None)

    def _work(self, worker: Worker) -> None:
        session = self._session
        while turn := self._next(worker):
            assignment, log = turn
            effort = self._efforts[assignment.task.key]
            outcome = run_round(session, worker, assignment, effort, log)
            with session.turn:
                self._halt_if_no_commit_can_pass(worker, assignment, outcome)
                self._settle(worker, assignment, outcome, log)
                self._learn(worker, assignment, effort, outcome)
                session.turn.notify_all()

    def _get_ready(self, pool: ThreadPoolExecutor) -> None:
        """The first bench runs the checks, while as many others as there is work for are prepared."""
        session = self._session
        session.source.refresh(session.log)
        first, *others = self._workers[: max(session.source.ready_count(), 1)]
        preparing = [pool.submit(worker.catch_up, session.log) for worker in others]
        establish_baseline(session, first)
        for preparation in preparing:
            preparation.result()

    def _next(self, worker: Worker) -> tuple[Assignment, Log] | None:
        """Waits while other workers' tasks may yet make one ready."""
        session = self._session
        while True:
            self._honour_pause(worker)
            with session.turn:
                session.control.between_rounds()
                self._held.pop(worker, None)
                worker.require_branch()
                session.source.refresh(session.log)
                self._take_skips()
                busy = {name for held in self._held.values() for name in (held.task.key, held.task.id)}
                if assignment := session.source.next(current=worker.current, busy=busy):
                    return assignment, self._begin(worker, assignment)
                if not self._held:
                    session.turn.notify_all()
                    return None
                session.turn.wait(1)

    def _begin(self, worker: Worker, assignment: Assignment) -> Log:
        session, task = self._session, assignment.task
        session.budget.require_round()
        self._held[worker] = assignment
        number = self._workers.index(worker) + 1 if len(self._workers) > 1 else None
        log = session.log.within(task=task.id or None, worker=number)
        if assignment.costs_a_round:
            session.budget.rounds += 1
            log = log.within(round=session.budget.rounds)
            log(RoundStarted(task.title, task.key, assignment.phase))
        session.source.begin(assignment)
        return log

    def _halt_if_no_commit_can_pass(self, worker: Worker, assignment: Assignment, outcome: RoundOutcome) -> None:
        """Every other task would spend its retries on the same hook. The finished work waits for the next run."""
        self._has_committed |= isinstance(outcome, Landed)
        if (
            isinstance(outcome, Failed)
            and A_HOOK in outcome.red
            and not (self._has_committed or assignment.next_round_mends)
        ):
            worker.workspace.note_completion(outcome.report)
            hint = ' What it must write belongs under "sandbox.writable".' if self._session.sandbox else ""
            raise Halt("failed", f"{outcome.details}\nIt names none of the task's files, so mend the hook.{hint}")

    def _settle(self, worker: Worker, assignment: Assignment, outcome: RoundOutcome, log: Log) -> None:
        session = self._session
        if assignment.costs_a_round:
            log(RoundEnded(type(outcome).__name__.lower(), outcome.commit if isinstance(outcome, Landed) else None))
        if isinstance(outcome, Landed) and isinstance(outcome.work, Verified):
            for flag in outcome.work.flags:
                log.flag(flag)
        session.source.settle(assignment, outcome, session.budget.settle(log.task), worker.set_aside, log)

    def _learn(self, worker: Worker, assignment: Assignment, effort: RetryState, outcome: RoundOutcome) -> None:
        session, gates, task = self._session, self._session.gates, assignment.task
        match outcome:
            case Landed(Verified(report, green)):
                del self._efforts[task.key]
                if effort.failures and effort.failures[-1].type != "conflict":
                    overcome, remedy = (one_line(gist(effort.failures[-1].details), 300), one_line(report.summary, 400))
                    session.memory.add("success", f'On "{task.title}": {overcome} What worked: {remedy}', task.title)
                session.note_green(green)
                if gates.look_again():
                    measure_baseline(session, worker)
            case Failed(kind, red=red) if assignment.phase == "implement" and kind not in assignment.next_round_mends:
                # Every other task would spend its retries on the same check.
                if not gates.ratchet and (
                    required_but_failing := [command for command in gates.required_but_failing if command in red]
                ):
                    names = listed([f"`{command}`" for command in required_but_failing])
                    raise Halt(
                        "failed", f"{names} was failing before the run began, and still is. Mend it, or use --ratchet."
                    )

    def _honour_pause(self, worker: Worker) -> None:
        control, log = self._session.control, self._session.log
        control.between_rounds()
        if control.paused:
            worker.leave()
            self._announce_pause(paused=True)
            control.wait(lambda: not control.paused, log)
            self._announce_pause(paused=False)

    def _announce_pause(self, *, paused: bool) -> None:
        with self._session.turn:
            if paused != self._pause_announced:
                self._pause_announced = paused
                self._session.log(Paused() if paused else Resumed())

    def _take_skips(self) -> None:
        """A task that is being worked on is stopped and parked by its own worker."""
        in_hand = {assignment.task.id for assignment in self._held.values()}
        for task_id in self._session.control.take_skips():
            if task_id not in in_hand:
                self._session.source.skip(task_id, self._session.log)

    def _work_until_halted(self, worker: Worker) -> None:
        session = self._session
        try:
            try:
                self._work(worker)
            finally:
                worker.leave()
        except EXPECTED_ERRORS as error:
            self._halts.append(as_halt(error))
            session.control.wind_down(self._halts[-1])
        except BaseException:
            session.control.stop()  # A fault in Ralph itself: the other workers must not go on alone.
            raise
        finally:
            with session.turn:
                self._held.pop(worker, None)
                session.turn.notify_all()


def as_halt(error: Exception) -> Halt:
    if isinstance(error, Halt):
        return error
    if isinstance(error, Refusal | GitError):
        return Halt("failed", str(error))
    if isinstance(error, OSError):
        cause = f"{error.strerror or error}{f' ({error.filename})' if error.filename else ''}"
    else:
        cause = f"its history cannot be written ({error})"
    return Halt("failed", f"Ralph cannot go on: {cause}. Once that is mended, the same command carries on.")
