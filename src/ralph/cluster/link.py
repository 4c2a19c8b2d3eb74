"""The coordinator's client for Temporal. It is asynchronous inside, and blocks for the engine's threads."""

import asyncio
import contextlib
import threading
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any, Final, NamedTuple, Self, TypeVar

from temporalio.api.enums.v1 import PendingActivityState
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import WorkflowHandle
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from ralph.cluster import temporal
from ralph.cluster.messages import TASK_QUEUE, RemoteResult, unpack, unpack_events
from ralph.errors import Halt
from ralph.log import Listener, Log
from ralph.util.text import duration

T = TypeVar("T")

_POLL_SECONDS = 0.1
_WORKER_CHECK_SECONDS = 3
_STOPPING_SECONDS = 20
_MOST_IDLE_SECONDS = 2 * 3600  # With no worker on any of the run's requests.
_SIGNAL: Final = "workflow_execution_signaled_event_attributes"
_RUNNING = (
    PendingActivityState.PENDING_ACTIVITY_STATE_STARTED,
    PendingActivityState.PENDING_ACTIVITY_STATE_CANCEL_REQUESTED,
)


class NoResult(NamedTuple):
    reason: str
    begun: bool = True  # False if it is known that no agent was called.


_ENDED = NoResult("Its workflow was ended on the Temporal server.")


class TemporalClient:
    def __init__(self, address: str, log: Log) -> None:
        self._address = address
        self._status = temporal.ConnectionStatus(address, log.warn, log.info)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="ralph-temporal")
        self._last_served = time.monotonic()

    def __enter__(self) -> Self:
        """Refuses settings that the server does not accept. A server that cannot be reached is waited for later."""
        self._thread.start()
        with contextlib.ExitStack() as stack:
            stack.push(self)
            self._client = self._block(temporal.connect(self._address, lazy=True))
            self._block(self._status.probe(self._client))
            stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def run(
        self, name: str, request: bytes | None, listener: Listener, should_stop: Callable[[], bool], log: Log
    ) -> RemoteResult | NoResult:
        """Starts the packed request, or without one rejoins an earlier start, and waits for its end."""
        self._last_served = time.monotonic()
        return self._block(self._run(name, request, listener, should_stop, log))

    def abandon(self, name: str) -> bool:
        """Terminates a workflow, and says whether it is known to be over."""
        return self._block(self._terminate(self._client.get_workflow_handle(name)))

    def _block(self, coroutine: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _run(
        self, name: str, request: bytes | None, listener: Listener, should_stop: Callable[[], bool], log: Log
    ) -> RemoteResult | NoResult:
        handle = self._client.get_workflow_handle(name)
        following = asyncio.create_task(self._follow(handle, request, listener))
        watching = asyncio.create_task(self._warn_if_no_worker(handle, log))
        try:
            while not (following.done() or should_stop()):
                self._halt_if_idle_too_long()
                await asyncio.wait([following], timeout=_POLL_SECONDS)
            if not following.done() and await self._is_being_worked_on(handle):
                with contextlib.suppress(*temporal.ERRORS):
                    await handle.cancel(rpc_timeout=temporal.RPC_TIMEOUT)
                    await asyncio.wait([following], timeout=_STOPPING_SECONDS)  # For the work so far.
            return following.result() if following.done() else NoResult("It was stopped.")
        finally:
            following.cancel()
            watching.cancel()
            await asyncio.wait([following, watching])

    def _halt_if_idle_too_long(self) -> None:
        if time.monotonic() - self._last_served > _MOST_IDLE_SECONDS:
            problem = "could not be reached" if self._status.lost else "had no free worker"
            cause = f"The Temporal server at {self._address} {problem} for {duration(_MOST_IDLE_SECONDS)}"
            raise Halt("failed", f"{cause}. Once that is mended, the same command carries on.")

    async def _follow(
        self, handle: WorkflowHandle[Any, Any], request: bytes | None, listener: Listener
    ) -> RemoteResult | NoResult:
        """Reads the workflow's history as it grows. That needs no worker, and misses nothing after an outage."""
        relayed, refusals = set[int](), 0
        while True:
            try:
                if request:
                    await self._start(handle.id, request)
                    request = None
                async for event in self._history(handle):
                    self._status.update(None)
                    refusals = 0
                    if event.HasField(_SIGNAL) and event.event_id not in relayed:
                        relayed.add(event.event_id)
                        _relay(event, listener)
                    if done := _ending(event):
                        return done
                return _ENDED
            except temporal.ERRORS as error:
                if temporal.is_unknown_workflow(error):
                    return _ENDED
                refusal = temporal.as_refusal(self._address, error)
                refusals = refusals + 1 if refusal else 0
                if refusal and refusals == temporal.MOST_REFUSALS:
                    raise refusal from error
                self._status.update(error)
                await asyncio.sleep(1)

    async def _history(self, handle: WorkflowHandle[Any, Any]) -> AsyncIterator[HistoryEvent]:
        """Gives each event at least once, until the workflow has ended.

        A busy server's long poll can pass over events, and then wait for ever. So the history is read from its start
        again whenever it is silent although no worker has the request, and once more at its end.
        """
        events = handle.fetch_history_events(wait_new_event=True)
        while True:
            try:
                yield await asyncio.wait_for(anext(events), _WORKER_CHECK_SECONDS)
            except StopAsyncIteration:
                break
            except TimeoutError:
                if not await self._is_being_worked_on(handle):
                    events = handle.fetch_history_events(wait_new_event=True)
        async for event in handle.fetch_history_events():
            yield event

    async def _start(self, name: str, request: bytes) -> None:
        with contextlib.suppress(WorkflowAlreadyStartedError):  # Only the answer to an earlier try was lost.
            await self._client.start_workflow(
                temporal.AttemptWorkflow.run,
                request,
                id=name,
                task_queue=TASK_QUEUE,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                rpc_timeout=temporal.RPC_TIMEOUT,
            )

    async def _warn_if_no_worker(self, handle: WorkflowHandle[Any, Any], log: Log) -> None:
        warned = False
        while True:
            await asyncio.sleep(_WORKER_CHECK_SECONDS)
            taken = await self._is_being_worked_on(handle)
            if not (taken or warned or self._status.lost):
                log.warn(
                    f"No worker is free for this, so it waits. Start one: `ralph worker --temporal {self._address}`."
                )
            warned = not (taken or self._status.lost)

    async def _is_being_worked_on(self, handle: WorkflowHandle[Any, Any]) -> bool:
        try:
            activities = await temporal.activities_of(self._client, handle.id)
        except temporal.ERRORS as error:
            self._status.update(error)
            return False
        self._status.update(None)
        if taken := any(pending.state in _RUNNING for pending in activities):
            self._last_served = time.monotonic()
        return taken

    async def _terminate(self, handle: WorkflowHandle[Any, Any]) -> bool:
        try:
            await asyncio.wait_for(handle.terminate(rpc_timeout=temporal.RPC_TIMEOUT), temporal.RPC_TIMEOUT.seconds)
        except temporal.ERRORS as error:
            return temporal.is_unknown_workflow(error)
        return True


def _relay(signal: HistoryEvent, listener: Listener) -> None:
    for event in unpack_events(getattr(signal, _SIGNAL).input.payloads[0].data):
        listener(event)


def _ending(event: HistoryEvent) -> RemoteResult | NoResult | None:
    # The activity's end, not the workflow's, which would need a worker to be alive.
    if event.HasField("activity_task_completed_event_attributes"):
        return unpack(event.activity_task_completed_event_attributes.result.payloads[0].data, RemoteResult)
    if event.HasField("activity_task_failed_event_attributes"):
        failure = event.activity_task_failed_event_attributes.failure
        return NoResult(failure.message, begun=failure.application_failure_info.type != temporal.NOT_BEGUN)
    if event.HasField("activity_task_timed_out_event_attributes"):
        return NoResult("Its worker was lost.")
    return None
