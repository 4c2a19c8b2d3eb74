"""The loop. Work gives an assignment, a round attempts it, and work is told the outcome."""

import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from ralph.engine.baseline import establish_baseline, measure_baseline
from ralph.engine.context import Session
from ralph.engine.round import Effort, play_round
from ralph.engine.worker import A_HOOK, Bench
from ralph.errors import Halt, Refusal
from ralph.events import Paused, Resumed, RoundEnded, RoundStarted
from ralph.outcomes import Failed, Landed, RoundOutcome, Verified
from ralph.store.journal import Log
from ralph.util.text import gist, listed, one_line
from ralph.work.source import Assignment
from ralph.workspace.git import GitError

MISHAPS = (Halt, Refusal, GitError, OSError, sqlite3.Error)


class Engine:
    def __init__(self, session: Session, benches: Sequence[Bench]) -> None:
        """Each bench gets a worker, and every worker runs the same loop."""
        self._session = session
        self._benches = benches
        self._efforts: defaultdict[str, Effort] = defaultdict(Effort)
        self._held: dict[Bench, Assignment] = {}
        self._halts: list[Halt] = []
        self._pause_announced = False
        self._has_committed = False

    def run(self) -> Halt | None:
        """Works until nothing is left to do, or gives the reason why it could not."""
        try:
            with ThreadPoolExecutor(len(self._benches), "ralph-worker") as pool:
                self._get_ready(pool)
                list(pool.map(self._work_until_halted, self._benches))
        except MISHAPS as mishap:
            self._halts.append(as_halt(mishap))
        return min(self._halts, key=lambda halt: (halt.status != "cancelled", halt.status == "limit"), default=None)

    def _work(self, bench: Bench) -> None:
        session = self._session
        while turn := self._next(bench):
            assignment, log = turn
            effort = self._efforts[assignment.task.key]
            outcome = play_round(session, bench, assignment, effort, log)
            with session.turn:
                self._halt_if_no_commit_can_pass(bench, assignment, outcome)
                self._settle(bench, assignment, outcome, log)
                self._learn(bench, assignment, effort, outcome)
                session.turn.notify_all()

    def _get_ready(self, pool: ThreadPoolExecutor) -> None:
        """The first bench runs the checks, while as many others as there is work for are prepared."""
        session = self._session
        session.source.refresh(session.log)
        first, *others = self._benches[: max(session.source.ready_count(), 1)]
        preparing = [pool.submit(bench.catch_up, session.log) for bench in others]
        establish_baseline(session, first)
        for preparation in preparing:
            preparation.result()

    def _next(self, bench: Bench) -> tuple[Assignment, Log] | None:
        """Waits while other workers' tasks may yet make one ready."""
        session = self._session
        while True:
            self._honour_pause(bench)
            with session.turn:
                session.control.between_rounds()
                self._held.pop(bench, None)
                bench.require_branch()
                session.source.refresh(session.log)
                self._take_skips()
                busy = {name for held in self._held.values() for name in (held.task.key, held.task.id)}
                if assignment := session.source.next(current=bench.current, busy=busy):
                    return assignment, self._begin(bench, assignment)
                if not self._held:
                    session.turn.notify_all()
                    return None
                session.turn.wait(1)

    def _begin(self, bench: Bench, assignment: Assignment) -> Log:
        session, task = self._session, assignment.task
        session.budget.require_round()
        self._held[bench] = assignment
        worker = self._benches.index(bench) + 1 if len(self._benches) > 1 else None
        log = session.log.within(task=task.id or None, worker=worker)
        if assignment.costs_a_round:
            session.budget.rounds += 1
            log = log.within(round=session.budget.rounds)
            log(RoundStarted(task.title, task.key, assignment.phase))
        session.source.begin(assignment)
        return log

    def _halt_if_no_commit_can_pass(self, bench: Bench, assignment: Assignment, outcome: RoundOutcome) -> None:
        """Every other task would spend its retries on the same hook. The finished work waits for the next run."""
        self._has_committed |= isinstance(outcome, Landed)
        if (
            isinstance(outcome, Failed)
            and A_HOOK in outcome.red
            and not (self._has_committed or assignment.next_round_mends)
        ):
            bench.workspace.note_completion(outcome.report)
            hint = ' What it must write belongs under "sandbox.writable".' if self._session.sandbox else ""
            raise Halt("failed", f"{outcome.details}\nIt names none of the task's files, so mend the hook.{hint}")

    def _settle(self, bench: Bench, assignment: Assignment, outcome: RoundOutcome, log: Log) -> None:
        session = self._session
        if assignment.costs_a_round:
            log(RoundEnded(type(outcome).__name__.lower(), outcome.commit if isinstance(outcome, Landed) else None))
        if isinstance(outcome, Landed) and isinstance(outcome.work, Verified):
            for flag in outcome.work.flags:
                log.flag(flag)
        session.source.settle(assignment, outcome, session.budget.settle(log.task), bench.set_aside, log)

    def _learn(self, bench: Bench, assignment: Assignment, effort: Effort, outcome: RoundOutcome) -> None:
        session, gates, task = self._session, self._session.gates, assignment.task
        match outcome:
            case Landed(Verified(report, green)):
                del self._efforts[task.key]
                if effort.failures and effort.failures[-1].type != "conflict":
                    overcome, remedy = (one_line(gist(effort.failures[-1].details), 300), one_line(report.summary, 400))
                    session.memory.add("success", f'On "{task.title}": {overcome} What worked: {remedy}', task.title)
                session.note_green(green)
                if gates.look_again():
                    measure_baseline(session, bench)
            case Failed(kind, red=red) if assignment.phase == "implement" and kind not in assignment.next_round_mends:
                # Every other task would spend its retries on the same check.
                if not gates.ratchet and (owed := [command for command in gates.owed if command in red]):
                    names = listed([f"`{command}`" for command in owed])
                    raise Halt(
                        "failed", f"{names} was failing before the run began, and still is. Mend it, or use --ratchet."
                    )

    def _honour_pause(self, bench: Bench) -> None:
        control, log = self._session.control, self._session.log
        control.between_rounds()
        if control.paused:
            bench.leave()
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

    def _work_until_halted(self, bench: Bench) -> None:
        session = self._session
        try:
            try:
                self._work(bench)
            finally:
                bench.leave()
        except MISHAPS as mishap:
            self._halts.append(as_halt(mishap))
            session.control.wind_down(self._halts[-1])
        except BaseException:
            session.control.stop()  # A fault in Ralph itself: the other workers must not go on alone.
            raise
        finally:
            with session.turn:
                self._held.pop(bench, None)
                session.turn.notify_all()


def as_halt(mishap: Exception) -> Halt:
    if isinstance(mishap, Halt):
        return mishap
    if isinstance(mishap, Refusal | GitError):
        return Halt("failed", str(mishap))
    if isinstance(mishap, OSError):
        cause = f"{mishap.strerror or mishap}{f' ({mishap.filename})' if mishap.filename else ''}"
    else:
        cause = f"its history cannot be written ({mishap})"
    return Halt("failed", f"Ralph cannot go on: {cause}. Once that is mended, the same command carries on.")
