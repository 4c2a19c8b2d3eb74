"""A worker whose attempts and checks happen on another machine. Scheduling and landing are as in any parallel run."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from ralph.backlog.worker_copy import WorkerCopy
from ralph.calls.client import RewritePrompt
from ralph.changes import between
from ralph.cluster import lfs
from ralph.cluster.link import NoResult, TemporalClient
from ralph.cluster.messages import MOST_BYTES, Code, RemoteRequest, RemoteResult, Rules, pack, too_large
from ralph.cluster.remote import Remote, remote_url
from ralph.cluster.returned_work import receive_work
from ralph.engine.attempt_context import AttemptContext
from ralph.engine.context import AttemptSpec, RunContext
from ralph.engine.worker import CheckoutWorker, Worker
from ralph.errors import GitError, Halt
from ralph.events import CallEnded, CallStarted, CheckEnded, Event
from ralph.log import Log
from ralph.outcomes import AttemptOutcome, Blocked
from ralph.process.commands import CommandRunner
from ralph.report import Report
from ralph.store.keys import CLUSTER_REFS, PENDING_ATTEMPT, PendingAttempt
from ralph.usage import UsageTotal
from ralph.verify.check_set import Check
from ralph.workspace.moving_work import move_onto
from ralph.workspace.saved_work import as_commit

_MOST_TRIES = 10  # For one request.
_MOST_BEGUN_TRIES = 3  # Each of these may have cost a call.


class Cluster(NamedTuple):
    run: RunContext
    main_worker: Worker
    client: TemporalClient
    url: str
    refs: str  # This work tree's own folder of refs on the remote.
    lfs_store: Path
    unfetched: set[str]  # The attempts that have ended, and whose work is still only on the remote.

    def remote(self, commands: CommandRunner, log: Log) -> Remote:
        return Remote(self.main_worker.tree.git.user_git, self.run.options.remote, commands, log)


@contextlib.contextmanager
def connect(run: RunContext, main_worker: Worker) -> Iterator[Cluster]:
    """Afterwards, nothing of the run is left on the cluster or on the remote, if they can be reached."""
    refs = run.store.get(CLUSTER_REFS) or f"refs/ralph/cluster/{os.urandom(6).hex()}"
    run.store.set(CLUSTER_REFS, refs)
    git = main_worker.tree.git.user_git
    with TemporalClient(run.options.temporal or "", run.log) as client:
        cluster = Cluster(run, main_worker, client, remote_url(git, run.options.remote), refs, lfs.store_of(git), set())
        try:
            yield cluster
        finally:
            _clean_up(cluster)


def _clean_up(cluster: Cluster) -> None:
    run, main_worker = cluster.run, cluster.main_worker
    attempts = run.store.get_all(PENDING_ATTEMPT)
    if not all(cluster.client.abandon(pending.name) for pending in attempts.values()):
        run.log.warn("Attempts may still be queued or running on the cluster. The next run picks them up.")
        return
    if cluster.unfetched:
        run.log.warn(f"A worker's work is still on the remote, under {cluster.refs}/. The next run picks it up.")
        return
    remote = cluster.remote(structs.replace(main_worker.context.commands.unstoppable(), seconds=60), run.log)
    nothing = f"refs/ralph/none/*:{cluster.refs}/*"  # Pruning against refs that do not exist deletes all in one push.
    try:
        structs.replace(remote, pauses=()).push(nothing, "--prune")
    except GitError as error:
        run.log.warn(f"{cluster.refs}/ may be left on the remote, until the next run: {error}")
        return
    for key in attempts:
        run.store.remove(key)


class RemoteWorker(CheckoutWorker):
    def __init__(
        self, context: AttemptContext, newest_commit: Callable[[], str], backlog: WorkerCopy | None, cluster: Cluster
    ) -> None:
        super().__init__(context, cluster.main_worker, newest_commit)
        self.is_on_this_machine = False  # Each machine sets up its own clone.
        self._backlog = backlog
        self._cluster = cluster
        self._control, self._budget = context.client.control, context.client.budget

    def attempt(self, spec: AttemptSpec, log: Log, rewrite_prompt: RewritePrompt) -> AttemptOutcome:
        """The other machine gets the prompt once, so a note that comes while it waits goes to the next round."""
        self._budget.require_room_for_call()
        outcome = self._send(spec, (), log).outcome
        assert outcome
        return outcome

    def check(self, checks: Sequence[Check], log: Log) -> list[CheckEnded]:
        return list(self._send(None, tuple(checks), log).checked) if checks else []

    def _send(self, spec: AttemptSpec | None, checks: tuple[Check, ...], log: Log) -> RemoteResult:
        store, key = self._cluster.run.store, PENDING_ATTEMPT.of(self.tree.task_key)
        given = self._backlog.refresh(self.tree.task) if self._backlog else {}
        with self.context.check_slots.held(log):  # An attempt may run its checks at any time.
            result = self._pick_up(spec, log) or self._start_until_done(spec, checks, log)
        if result.ref and (pending := store.get(key)):
            self._take_work(pending, result, log)
            if self._backlog:
                self._backlog.send_back(given, log)
        store.remove(key)
        if result.halt:
            self._raise_if_stopped(log)
            if result.halt[0] == "limit":
                self._budget.require_room_for_call()  # Its message names the whole budget, and not what was left of it.
            raise Halt(*result.halt)
        return result

    def _pick_up(self, spec: AttemptSpec | None, log: Log) -> RemoteResult | None:
        pending = self._cluster.run.store.get(PENDING_ATTEMPT.of(self.tree.task_key))
        if not (pending and spec and pending.purpose == spec.assignment.phase):
            return None
        log.info("Picking up the attempt that the last run left on the cluster.")
        if isinstance(result := self._wait(pending.name, None, log), NoResult):
            return None
        if result.ref and not result.bundle and self._cluster.remote(self.context.commands, log).lacks(result.ref):
            log.warn("Its work is no longer on the remote, so the attempt starts again.")
            return None
        return result

    def _start_until_done(self, spec: AttemptSpec | None, checks: tuple[Check, ...], log: Log) -> RemoteResult:
        """Sends the request again, a few times, if a worker is lost or cannot do it. That is not the task's fault."""
        tries = begun = 0
        while isinstance(result := self._start(spec, checks, log), NoResult):
            tries, begun = tries + 1, begun + result.begun
            if tries == _MOST_TRIES or begun == _MOST_BEGUN_TRIES:
                what = self.tree.task.label if spec else "the checks"
                raise Halt("failed", f"No worker finished {what} in {tries} tries. The last try: {result.reason}")
            log.warn(f"The cluster gave no result, so this is queued again. {result.reason}")
            self._control.sleep(self._cluster.run.config.retry_delay_ms / 1000, log)
            if spec:
                self._budget.require_room_for_call()
        return result

    def _start(self, spec: AttemptSpec | None, checks: tuple[Check, ...], log: Log) -> RemoteResult | NoResult:
        """Pushes the tree as it is, and has a worker take the request once."""
        cluster, key = self._cluster, PENDING_ATTEMPT.of(self.tree.task_key)
        if earlier := cluster.run.store.get(key):
            cluster.client.abandon(earlier.name)
        name = f"ralph-{self.tree.git.run_id}-{os.urandom(4).hex()}"
        request = self._request(name, spec, checks)
        if len(packed := pack(request)) > MOST_BYTES:
            return _result_for_too_large(request, len(packed))
        code, remote = request.code, cluster.remote(self.context.commands, log)
        if code.lfs:
            remote.lfs("push", arguments=[code.work])
        remote.push(f"{code.work}:{code.refs}/in")
        purpose = spec.assignment.phase if spec else "checks"
        cluster.run.store.set(key, PendingAttempt(name, purpose, self.tree.candidate.base, code.base))
        return self._wait(name, packed, log)

    def _request(self, name: str, spec: AttemptSpec | None, checks: tuple[Check, ...]) -> RemoteRequest:
        cluster, run, tree = self._cluster, self._cluster.run, self.tree
        work = as_commit(tree)
        project, backlog = str(tree.project.relative_to(tree.root)), str(self._backlog.name) if self._backlog else None
        base, has_lfs = tree.git("rev-parse", f"{work}^"), lfs.holds_files(cluster.lfs_store)
        code = Code(cluster.url, f"{cluster.refs}/{name}", base, work, project, backlog, has_lfs)
        left = (self._budget.dollars_left, self._budget.tokens_left) if spec else (None, None)
        rules = Rules(run.policy, run.config.check_timeout_ms, run.config.retry_delay_ms, run.config.setup, *left)
        return RemoteRequest(tree.git.run_id, tree.task, code, rules, spec, checks, tree.candidate.done_report)

    def _wait(self, name: str, request: bytes | None, log: Log) -> RemoteResult | NoResult:
        call_is_open = False

        def end_lost_call() -> None:
            if call_is_open:  # Its cost is not known.
                relay(CallEnded("lost", "Its worker was lost.", UsageTotal(at_least=True), 0))

        def relay(event: Event) -> None:
            nonlocal call_is_open
            if isinstance(event, CallStarted):
                end_lost_call()
            if isinstance(event, CallEnded):
                self._budget.charge(event.usage, log.task)
            if isinstance(event, CallStarted | CallEnded):
                call_is_open = isinstance(event, CallStarted)
            log(event)

        result = self._cluster.client.run(
            name, request, relay, lambda: self._control.should_stop(log) or self._budget.is_overtime(), log
        )
        end_lost_call()
        if isinstance(result, NoResult):
            self._raise_if_stopped(log)
        return result

    def _raise_if_stopped(self, log: Log) -> None:
        self._control.raise_if_stopped(log)
        if self._budget.is_overtime():
            self._budget.require_room_for_call()

    def _take_work(self, pending: PendingAttempt, result: RemoteResult, log: Log) -> None:
        """Replaces the task's work in this tree with what the other machine has sent."""
        tree, cluster = self.tree, self._cluster
        cluster.unfetched.add(pending.name)
        commit = receive_work(result, cluster.remote(self.context.commands.unstoppable(), log))
        tree.apply(between(tree.candidate.changes, {}), None)
        move_onto(tree, pending.head)  # An attempt of the last run builds on an older commit.
        tree.apply(tree.snapshots.compare(pending.base, commit), result.done_report)
        cluster.unfetched.remove(pending.name)


def _result_for_too_large(request: RemoteRequest, size: int) -> RemoteResult:
    """Blocks the task, since the others may fit."""
    remedy = "Move long text into a file, and name that in the task"
    problem = f"The request for {request.task.label}, with its prompt, {too_large(size)}. {remedy}."
    if not request.spec:
        return RemoteResult(halt=("failed", problem))
    return RemoteResult(outcome=Blocked(Report("blocked", "No agent was called.", blocker=problem)))
