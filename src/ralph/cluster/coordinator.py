"""A worker whose attempts and checks happen on another machine. Scheduling and landing are as in any parallel run."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ralph.backlog.worker_copy import WorkerCopy
from ralph.changes import between
from ralph.cluster.link import TemporalClient
from ralph.cluster.messages import Code, RemoteRequest, RemoteResult, Rules
from ralph.cluster.remote import remote_url, transfer
from ralph.engine.context import AttemptContext, AttemptSpec, RunContext
from ralph.engine.worker import CheckoutWorker, Worker
from ralph.errors import GitError, Halt
from ralph.events import CallEnded, CallStarted, CheckEnded, Event, UsageTotal
from ralph.log import Log
from ralph.outcomes import AttemptOutcome
from ralph.store.keys import CLUSTER_REFS, PENDING_ATTEMPT, PendingAttempt
from ralph.verify.check_set import Check
from ralph.workspace.moving_work import move_onto
from ralph.workspace.saved_work import as_commit


class Cluster(NamedTuple):
    run: RunContext
    main: Worker
    client: TemporalClient
    url: str
    refs: str  # This work tree's own folder of refs on the remote.


@contextlib.contextmanager
def connect(run: RunContext, main: Worker) -> Iterator[Cluster]:
    """Afterwards, nothing of the run is left on the cluster or on the remote, if they can be reached."""
    refs = run.state.get(CLUSTER_REFS) or f"refs/ralph/cluster/{os.urandom(6).hex()}"
    run.state.set(CLUSTER_REFS, refs)
    with TemporalClient(run.options.temporal or "", run.log) as client:
        cluster = Cluster(run, main, client, remote_url(main.tree.git.users, run.options.remote), refs)
        try:
            yield cluster
        finally:
            _clean_up(cluster)


def _clean_up(cluster: Cluster) -> None:
    run, main = cluster.run, cluster.main
    for key, pending in run.state.get_all(PENDING_ATTEMPT).items():
        if not cluster.client.abandon(pending.name):
            run.log.warn("Attempts may still be queued or running on the cluster. The next run picks them up.")
            return
        run.state.set(key, None)
    commands = replace(main.context.commands.unstoppable(), seconds=60)
    nothing = f"refs/ralph/none/*:{cluster.refs}/*"  # Pruning against refs that do not exist deletes all in one push.
    try:
        transfer(main.tree.git.users, commands, run.log, "push", "--prune", "--", run.options.remote, nothing)
    except GitError as error:
        run.log.warn(f"{cluster.refs}/ may be left on the remote, until the next run: {error}")


class RemoteWorker(CheckoutWorker):
    def __init__(
        self, context: AttemptContext, newest_commit: Callable[[], str], backlog: WorkerCopy | None, cluster: Cluster
    ) -> None:
        super().__init__(context, cluster.main, newest_commit)
        self.runs_here = False  # Each machine sets up its own clone.
        self._backlog = backlog
        self._cluster = cluster
        self._control, self._budget = context.calls.control, context.calls.budget

    def attempt(self, spec: AttemptSpec, log: Log) -> AttemptOutcome:
        self._budget.require_call()
        outcome = self._send(spec, (), log).outcome
        assert outcome
        return outcome

    def check(self, checks: Sequence[Check], log: Log) -> list[CheckEnded]:
        return list(self._send(None, tuple(checks), log).checked) if checks else []

    def _send(self, spec: AttemptSpec | None, checks: tuple[Check, ...], log: Log) -> RemoteResult:
        state, key = self._cluster.run.state, PENDING_ATTEMPT.of(self.tree.task_key)
        purpose = spec.assignment.phase if spec else "checks"
        given = self._backlog.refresh(self.tree.task) if self._backlog else {}
        pending, result = state.get(key), None
        if pending and spec and pending.purpose == purpose:
            log.info("Picking up the attempt that the last run left on the cluster.")
            result = self._wait(pending, None, log)
        while not (pending and result):
            if pending:
                self._cluster.client.abandon(pending.name)
            name = f"ralph-{self.tree.git.run_id}-{os.urandom(4).hex()}"
            request = self._request(name, spec, checks, log)
            state.set(key, pending := PendingAttempt(name, purpose, self.tree.candidate.base, request.code.base))
            result = self._wait(pending, request, log)
        if result.ref:
            self._take_work(pending, result.ref, result, log)
            if self._backlog:
                self._backlog.send_back(given, log)
        state.set(key, None)
        if result.halt:
            self._raise_if_stopped(log)
            if result.halt[0] == "limit":
                self._budget.require_call()  # Its message names the whole budget, and not what was left of it.
            raise Halt(*result.halt)
        return result

    def _request(self, name: str, spec: AttemptSpec | None, checks: tuple[Check, ...], log: Log) -> RemoteRequest:
        """Pushes the tree as it is, and describes it for another machine."""
        (run, main, _, url, refs), tree = self._cluster, self.tree
        work = as_commit(tree)
        transfer(
            main.tree.git.users,
            self.context.commands,
            log,
            "push",
            "--",
            run.options.remote,
            f"{work}:{refs}/{name}/in",
        )
        project, backlog = str(tree.project.relative_to(tree.root)), str(self._backlog.name) if self._backlog else None
        code = Code(url, f"{refs}/{name}", tree.git("rev-parse", f"{work}^"), work, project, backlog)
        left = (self._budget.dollars_left, self._budget.tokens_left) if spec else (None, None)
        rules = Rules(run.calls.policy, run.config.check_timeout_ms, run.config.retry_delay_ms, run.config.setup, *left)
        return RemoteRequest(tree.git.run_id, tree.task, code, rules, spec, checks, tree.candidate.completion)

    def _wait(self, pending: PendingAttempt, request: RemoteRequest | None, log: Log) -> RemoteResult | None:
        call_is_open = False

        def relay(event: Event) -> None:
            nonlocal call_is_open
            if isinstance(event, CallStarted) and call_is_open:  # Its worker was lost, and its cost is not known.
                relay(CallEnded("lost", "Its worker was lost.", UsageTotal(at_least=True), 0))
            if isinstance(event, CallEnded):
                self._budget.charge(event.usage, log.task)
            if isinstance(event, CallStarted | CallEnded):
                call_is_open = isinstance(event, CallStarted)
            log(event)

        result = self._cluster.client.run(
            pending.name, request, relay, lambda: self._control.interrupts(log) or self._budget.is_overtime(), log
        )
        if not result:
            self._raise_if_stopped(log)
        return result

    def _raise_if_stopped(self, log: Log) -> None:
        self._control.raise_if_stopped(log)
        if self._budget.is_overtime():
            self._budget.require_call()

    def _take_work(self, pending: PendingAttempt, ref: str, result: RemoteResult, log: Log) -> None:
        """Replaces the task's work in this tree with what the other machine has pushed."""
        tree, (run, main, *_) = self.tree, self._cluster
        commands = self.context.commands.unstoppable()
        transfer(main.tree.git.users, commands, log, "fetch", "--refmap=", "--", run.options.remote, ref)
        tree.apply(between(tree.candidate.changes, {}), None)
        move_onto(tree, pending.head)  # An attempt of the last run builds on an older commit.
        tree.apply(tree.snapshots.compare(pending.base, ref.rpartition("out-")[2]), result.completion)
