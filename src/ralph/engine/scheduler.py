"""The loop. The source of work gives an assignment, a worker runs a round on it, and the source is told the outcome."""

import itertools
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import nullcontext

from ralph.calls.control import stopped_by_user
from ralph.engine.after_round import AfterRound
from ralph.engine.baseline import establish_baseline
from ralph.engine.context import RunContext
from ralph.engine.landing import Landing
from ralph.engine.round import Round, run_round
from ralph.engine.worker import Worker
from ralph.errors import Halt, as_halt
from ralph.events import Paused, Resumed, RoundStarted
from ralph.outcomes import Continued, Drafted, RoundOutcome
from ralph.process.slots import Slots
from ralph.work.source import Assignment, WorkSource

_WAIT_SECONDS = 0.1
_LOOK_SECONDS = 1  # Between looks at the backlog during a pause.


class Scheduler:
    def __init__(self, run: RunContext, source: WorkSource) -> None:
        self._run = run
        self._source = source
        self._after_round = AfterRound(run, source)
        self._control, self._budget = run.control, run.budget
        self._slots = Slots(run.options.parallel, self._control.raise_if_stopped)  # For attempts.
        self._lock = threading.Condition()  # Guards the source, and the fields below.
        self._workers: list[Worker] = []
        self._ended: set[Worker] = set()
        self._assigned: dict[Worker, Assignment] = {}
        self._halts: list[Halt] = []
        self._is_paused = False  # The pause has begun: no round is open.
        self._next_reload_at = 0.0

    def run(self, workers: Iterable[Worker], landing: Landing) -> Halt | None:
        """Gives each worker a thread. Returns when nothing is left to do, or with the reason why the run ended.

        `--parallel` workers start. A further one joins whenever there is a task for it, and a slot that another has
        given up while its work waits to land.
        """
        further, most = iter(workers), self._run.options.parallel
        first = list(itertools.islice(further, most))
        self._workers += first
        with ThreadPoolExecutor(2 * most, "ralph-worker") as pool:
            self._establish_baseline_and_make_trees(first, pool)
            threads = [pool.submit(self._work_until_halted, worker, landing) for worker in first]
            while wait(threads, _WAIT_SECONDS).not_done:
                if worker := self._further_worker(further):
                    threads.append(pool.submit(self._work_until_halted, worker, landing))
        if all(halt.status == "limit" for halt in self._halts):
            self._after_round.check_finished_tasks(first[0])
        # A stop by the user outranks a failure, and a failure outranks a limit.
        return min(self._halts, key=lambda halt: (halt.status != "cancelled", halt.status == "limit"), default=None)

    def _run_rounds(self, worker: Worker, landing: Landing) -> None:
        while round_ := self._next_round(worker, landing):
            outcome = run_round(self._run, round_, worker, landing)
            # A worker that must wait for a commit before it writes to the backlog does not hold the others up.
            with landing.between_commits() if _changes_backlog(outcome) else nullcontext(), self._lock:
                self._after_round.end_round(worker, round_, outcome)
                self._lock.notify_all()

    def _establish_baseline_and_make_trees(self, workers: Sequence[Worker], pool: ThreadPoolExecutor) -> None:
        """Has the first worker run the checks, while as many others as there is work for make their trees."""
        self._source.refresh(self._run.log)
        ready, busy_keys = set[str](), set[str]()
        while len(ready) < len(workers) and (assignment := self._source.next(current=None, busy=busy_keys)):
            ready.add(assignment.task.key)
            busy_keys |= {member.key for member in assignment.task.tasks_in_round}
        preparing = [pool.submit(worker.prepare_for_task, self._run.log) for worker in workers[1 : len(ready)]]
        establish_baseline(self._run, workers[0], self._source.tasks)
        for preparation in preparing:
            preparation.result()

    def _further_worker(self, further: Iterator[Worker]) -> Worker | None:
        with self._lock:
            has_room = len(self._assigned) == len(self._workers) and self._slots.has_room
            if not (has_room and self._run.options.is_parallel) or self._halts or self._control.blocks_new_rounds:
                return None
            try:
                worker = next(further, None) if self._source.next(current=None, busy=self._busy_tasks()) else None
            except Exception as error:
                self._halt(error)
                return None
            self._workers += [worker] if worker else []
            return worker

    def _next_round(self, worker: Worker, landing: Landing) -> Round | None:
        """Chooses the worker's next task. If none is ready, it waits while other workers' tasks may make one so."""
        while True:
            with self._lock:
                self._assigned.pop(worker, None)
                if not (current := worker.tree.task_key):
                    self._slots.release()
                self._wait_while_paused(worker)
                if not (current or self._slots.take_if_free()):
                    self._lock.wait(_WAIT_SECONDS)
                    continue
                landing.sync_with_branch(self._run.log)
                self._source.refresh(self._run.log)
                self._obey_skips_and_retries()
                if assignment := self._source.next(current=worker.tree.task_key, busy=self._busy_tasks(but=worker)):
                    return self._begin(worker, assignment)
                self._slots.release()
                if not (self._assigned or self._source.next(current=None, busy=())):
                    return None
                self._lock.wait(1)

    def _busy_tasks(self, but: Worker | None = None) -> set[str]:
        """The tasks that workers have, each by its id in the backlog and by its key in the history.

        One that a pause has left in a worker's tree stays there.
        """
        members = [member for other in self._assigned.values() for member in other.task.tasks_in_round]
        in_trees = {other.tree.task_key for other in self._workers if other is not but and other not in self._ended}
        return {name for member in members for name in (member.key, member.id)} | set(filter(None, in_trees))

    def _begin(self, worker: Worker, assignment: Assignment) -> Round:
        task = assignment.task
        self._budget.require_room_for_round()
        self._assigned[worker] = assignment
        number = self._workers.index(worker) + 1 if len(self._workers) > 1 else None
        log = self._run.log.within(task=task.id or None, worker=number, task_key=task.key)
        if assignment.counts_as_a_round:
            log = log.within(round=self._budget.count_round())
            log(RoundStarted(task.title, task.key, assignment.phase, tuple(member.key for member in task.group[1:])))
        self._source.begin(assignment)
        return Round(
            assignment, self._source.prompt(assignment), self._after_round.retries[task.key], log, slots=self._slots
        )

    def _obey_skips_and_retries(self) -> None:
        for order in self._control.take_task_orders({other.task.key for other in self._assigned.values()}):
            if order.verb == "skip":
                self._source.steering.skip(order.key or order.task, self._run.log)
            elif self._source.steering.unpark(order.key, self._run.log):
                self._after_round.retries.pop(order.key, None)

    def _wait_while_paused(self, worker: Worker) -> None:
        """Waits while the user wants no round to start. The pause, or the stop, comes once no round is open."""
        control, log = self._control, self._run.log
        for tick in itertools.count():
            control.read_orders_and_raise_if_ending()
            if self._is_paused and not control.blocks_new_rounds:
                self._end_pause()
            if not control.blocks_new_rounds:
                return
            if not tick:
                worker.tree.suspend_task()
            if control.stops_after_round and not self._assigned:
                raise stopped_by_user()
            if not (self._assigned or self._is_paused):
                self._is_paused = True
                log(Paused())
            if self._is_paused and time.monotonic() > self._next_reload_at:
                if not self._source.steering.reload_while_paused(log):
                    self._obey_skips_and_retries()
                self._next_reload_at = time.monotonic() + _LOOK_SECONDS
            self._lock.wait(_WAIT_SECONDS)

    def _end_pause(self) -> None:
        """Goes on, unless the user's edits have left the work unreadable. They are at hand to mend that."""
        problem = self._source.steering.reload_while_paused(self._run.log)
        self._is_paused = self._control.paused = bool(problem)
        self._run.log(Paused(problem) if problem else Resumed())

    def _work_until_halted(self, worker: Worker, landing: Landing) -> None:
        try:
            try:
                self._run_rounds(worker, landing)
            finally:
                worker.tree.suspend_task()
        except Exception as error:
            self._halt(error)
        finally:
            self._slots.release()
            with self._lock:
                self._assigned.pop(worker, None)
                self._ended.add(worker)
                self._lock.notify_all()

    def _halt(self, error: Exception) -> None:
        """Ends the run. Calls that other workers have under way may finish, since they are paid for."""
        self._halts.append(halt := as_halt(error))  # Without the lock, whose holder may be waiting for this stop.
        self._control.wind_down(halt)


def _changes_backlog(outcome: RoundOutcome) -> bool:
    return isinstance(outcome, Drafted) or (isinstance(outcome, Continued) and bool(outcome.report.subtasks))
