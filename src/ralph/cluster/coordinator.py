"""A bench whose attempts and checks happen on a worker. Scheduling and landing are those of any parallel run."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from msgspec import Struct

from ralph.changes import after, before
from ralph.cluster.link import TemporalClient
from ralph.cluster.messages import Code, RemoteRequest, RemoteResult, Rules
from ralph.cluster.remote import remote_url, transfer
from ralph.engine.attempt import AttemptSpec
from ralph.engine.attempt_context import Outfit
from ralph.engine.context import RunContext
from ralph.engine.merge_queue import MergeQueue, WorktreeWorker
from ralph.engine.worker import Worker
from ralph.errors import Halt
from ralph.events import CallEnded, CallStarted, CheckEnded, Event, UsageTotal
from ralph.log import Log
from ralph.outcomes import AttemptOutcome
from ralph.task import Task
from ralph.verify.check_set import Check
from ralph.workspace.git import GitError
from ralph.workspace.worktrees import move_onto

_FLIGHT = "flight:"


class PendingAttempt(Struct, frozen=True):
    """A job that is out. It is on record before it starts, so that the next run can pick it up."""

    name: str
    purpose: str  # The phase, or "checks".
    head: str
    base: str


@dataclass(frozen=True)
class _Cluster:
    link: TemporalClient
    url: str
    refs: str  # This work tree's own folder of refs on the remote.


@contextlib.contextmanager
def remote_workers(session: RunContext, queue: MergeQueue, outfit: Outfit) -> Iterator[Sequence[Worker]]:
    options, state, log = session.options, session.state, session.log
    refs = state.get("cluster-refs", str) or f"refs/ralph/cluster/{os.urandom(6).hex()}"
    state.set("cluster-refs", refs)
    with TemporalClient(options.temporal or "", log) as link:
        cluster = _Cluster(link, remote_url(queue.main.git, options.remote), refs)
        try:
            yield [RemoteWorker(session, queue, outfit, number + 1, cluster) for number in range(options.parallel)]
        finally:
            _tidy(session, queue, cluster)


def _tidy(session: RunContext, queue: MergeQueue, cluster: _Cluster) -> None:
    state, log = session.state, session.log
    for key in state.keys(_FLIGHT):
        if (flight := state.get(key, PendingAttempt)) and not cluster.link.abandon(flight.name):
            log.warn("Attempts may still be queued or running on the cluster. The next run picks them up.")
            return
        state.clear(key)
    shell = replace(queue.home.site.shell, interrupt=lambda _: None, timeout=60)
    try:  # Pruning against refs that do not exist deletes them all in one push.
        transfer(
            queue.main.git,
            shell,
            log,
            "push",
            "--prune",
            "--",
            session.options.remote,
            f"refs/ralph/none/*:{cluster.refs}/*",
        )
    except GitError as error:
        log.warn(f"{cluster.refs}/ may be left on the remote, until the next run: {error}")


class RemoteWorker(WorktreeWorker):
    def __init__(self, session: RunContext, queue: MergeQueue, outfit: Outfit, number: int, cluster: _Cluster) -> None:
        super().__init__(session, queue, outfit, number)
        self._cluster = cluster
        self.original = None  # The coordinator need not be able to run the checks.

    def prepare(self, log: Log) -> None:
        """Nothing runs in this worktree. Each worker prepares its own."""

    def attempt(self, brief: AttemptSpec, log: Log) -> AttemptOutcome:
        self.session.budget.require_call()
        outcome = self._send(brief, (), log).outcome
        assert outcome
        return outcome

    def check(self, checks: Sequence[Check], log: Log) -> list[CheckEnded]:
        return list(self._send(None, tuple(checks), log).checked) if checks else []

    def _send(self, brief: AttemptSpec | None, checks: tuple[Check, ...], log: Log) -> RemoteResult:
        session, repository = self.session, self.repository
        task, key = repository.task, _FLIGHT + repository.open_claim.key
        assert task
        purpose = brief.assignment.phase if brief else "checks"
        given = self.mirror.refresh(task) if self.mirror else {}
        flight, done = session.state.get(key, PendingAttempt), None
        if flight and brief and flight.purpose == purpose:
            log.info("Picking up the attempt that the last run left on the cluster.")
            done = self._await(flight, None, log)
        while not done:
            if flight:
                self._cluster.link.abandon(flight.name)
            flight, job = self._prepare_job(task, brief, checks, purpose, log)
            session.state.set(key, flight)
            done = self._await(flight, job, log)
        assert flight
        if done.ref:
            self._take_work(flight, done, log)
            if self.mirror:
                self.mirror.send_back(given, log)
        session.state.clear(key)
        if done.halt:
            self._raise_if_stopped(log)
            if done.halt[0] == "limit":
                session.budget.require_call()  # Its words are about the whole budget, not what was left.
            raise Halt(*done.halt)
        return done

    def _prepare_job(
        self, task: Task, brief: AttemptSpec | None, checks: tuple[Check, ...], purpose: str, log: Log
    ) -> tuple[PendingAttempt, RemoteRequest]:
        session, repository, cluster = self.session, self.repository, self._cluster
        config, budget, main = session.config, session.budget, self.queue.main
        name = f"ralph-{session.id}-{os.urandom(4).hex()}"
        repository.look()
        work = repository.work_as_commit()
        base = repository.git("rev-parse", f"{work}^")
        transfer(
            main.git, self.site.shell, log, "push", "--", session.options.remote, f"{work}:{cluster.refs}/{name}/in"
        )
        backlog = str(self.queue.ledger.list.path.relative_to(main.root)) if self.mirror else None
        code = Code(
            cluster.url, f"{cluster.refs}/{name}", base, work, str(main.project.relative_to(main.root)), backlog
        )
        left = (budget.dollars_left, budget.tokens_left) if brief else (None, None)
        rules = Rules(session.policy, config.check_timeout_ms, config.retry_delay_ms, config.setup, *left)
        job = RemoteRequest(session.id, task, code, rules, brief, checks, repository.completion)
        return PendingAttempt(name, purpose, repository.open_claim.head, base), job

    def _await(self, flight: PendingAttempt, job: RemoteRequest | None, log: Log) -> RemoteResult | None:
        control, budget = self.session.control, self.session.budget
        call_is_open = False

        def relay(event: Event) -> None:
            nonlocal call_is_open
            if isinstance(event, CallStarted) and call_is_open:  # Its worker was lost, and its bill with it.
                relay(CallEnded("lost", "Its worker was lost.", UsageTotal(at_least=True), 0))
            if isinstance(event, CallEnded):
                budget.charge(event.usage, log.task)
            if isinstance(event, CallStarted | CallEnded):
                call_is_open = isinstance(event, CallStarted)
            log(event)

        done = self._cluster.link.run(
            flight.name, job, relay, lambda: control.interrupts(log) or budget.is_overtime(), log
        )
        if not done:
            self._raise_if_stopped(log)
        return done

    def _raise_if_stopped(self, log: Log) -> None:
        self.session.control.check(log)
        if self.session.budget.is_overtime():
            self.session.budget.require_call()

    def _take_work(self, flight: PendingAttempt, done: RemoteResult, log: Log) -> None:
        repository, snapshots = self.repository, self.repository.snapshots
        ref = done.ref or ""
        unstoppable = replace(self.site.shell, interrupt=lambda _: None)
        transfer(self.queue.main.git, unstoppable, log, "fetch", "--refmap=", "--", self.session.options.remote, ref)
        repository.note_completion(None)
        snapshots.write(before(repository.work))
        repository.look()
        move_onto(repository, flight.head)  # A job from the last run builds on an older commit.
        snapshots.write(after(snapshots.compare(flight.base, ref.rpartition("out-")[2])))
        repository.look()
        repository.note_completion(done.completion)
