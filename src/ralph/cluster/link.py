"""The coordinator's client for Temporal. It is asynchronous inside, and blocks for the engine's threads."""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Coroutine
from typing import Any, Self, TypeVar

from temporalio.api.enums.v1 import PendingActivityState
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import WorkflowHandle
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from ralph.cluster import temporal
from ralph.cluster.messages import TASK_QUEUE, RemoteRequest, RemoteResult, pack, unpack, unpack_events
from ralph.log import Listener, Log

T = TypeVar("T")

_POLL_SECONDS = 0.1
_WORKER_CHECK_SECONDS = 3
_STOPPING_SECONDS = 20
_RUNNING = (
    PendingActivityState.PENDING_ACTIVITY_STATE_STARTED,
    PendingActivityState.PENDING_ACTIVITY_STATE_CANCEL_REQUESTED,
)


class TemporalClient:
    def __init__(self, address: str, log: Log) -> None:
        self._address = address
        self._status = temporal.ConnectionStatus(address, log.warn, log.info)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="ralph-temporal")

    def __enter__(self) -> Self:
        self._client = self._loop.run_until_complete(temporal.connect(self._address, lazy=True))
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def run(
        self, name: str, request: RemoteRequest | None, listener: Listener, should_stop: Callable[[], bool], log: Log
    ) -> RemoteResult | None:
        """Starts the request, or without one rejoins an earlier start. None means that it gave no result."""
        return self._block(self._run(name, request, listener, should_stop, log))

    def abandon(self, name: str) -> bool:
        """Terminates a workflow, and says whether it is known to be over."""
        return self._block(self._terminate(self._client.get_workflow_handle(name)))

    def _block(self, coroutine: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _run(
        self, name: str, request: RemoteRequest | None, listener: Listener, should_stop: Callable[[], bool], log: Log
    ) -> RemoteResult | None:
        handle = self._client.get_workflow_handle(name)
        following = asyncio.create_task(self._follow(handle, request, listener))
        watching = asyncio.create_task(self._warn_if_no_worker(handle, log))
        try:
            while not (following.done() or should_stop()):
                await asyncio.wait([following], timeout=_POLL_SECONDS)
            if not following.done() and await self._is_being_worked_on(handle):
                with contextlib.suppress(RPCError):
                    await handle.cancel(rpc_timeout=temporal.RPC_TIMEOUT)
                    await asyncio.wait([following], timeout=_STOPPING_SECONDS)  # For the work so far.
            return following.result() if following.done() else None
        finally:
            following.cancel()
            watching.cancel()
            await asyncio.wait([following, watching])

    async def _follow(
        self, handle: WorkflowHandle[Any, Any], request: RemoteRequest | None, listener: Listener
    ) -> RemoteResult | None:
        """Reads the workflow's history as it grows. That needs no worker, and misses nothing after a gap."""
        seen = 0
        while True:
            try:
                if request:
                    await self._start(handle.id, request)
                    request = None
                async for event in handle.fetch_history_events(wait_new_event=True):
                    self._status.update(None)
                    if event.event_id > seen:
                        seen = event.event_id
                        if done := _handle_event(event, listener):
                            return done
                return None
            except (RPCError, RuntimeError) as error:
                if isinstance(error, RPCError) and error.status == RPCStatusCode.NOT_FOUND and not request:
                    return None
                self._status.update(error)
                await asyncio.sleep(1)

    async def _start(self, name: str, request: RemoteRequest) -> None:
        with contextlib.suppress(WorkflowAlreadyStartedError):  # Only the answer to an earlier try was lost.
            await self._client.start_workflow(
                temporal.AttemptWorkflow.run,
                pack(request),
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
            description = (await handle.describe(rpc_timeout=temporal.RPC_TIMEOUT)).raw_description
        except (RPCError, RuntimeError) as error:
            self._status.update(error)
            return False
        self._status.update(None)
        return any(pending.state in _RUNNING for pending in description.pending_activities)

    async def _terminate(self, handle: WorkflowHandle[Any, Any]) -> bool:
        try:
            await handle.terminate(rpc_timeout=temporal.RPC_TIMEOUT)
        except (RPCError, RuntimeError) as error:
            return isinstance(error, RPCError) and error.status == RPCStatusCode.NOT_FOUND
        return True


def _handle_event(event: HistoryEvent, listener: Listener) -> RemoteResult | None:
    if event.HasField("workflow_execution_signaled_event_attributes"):
        for relayed in unpack_events(event.workflow_execution_signaled_event_attributes.input.payloads[0].data):
            listener(relayed)
    # The activity's end, not the workflow's, which would need a worker to be alive.
    if event.HasField("activity_task_completed_event_attributes"):
        return unpack(event.activity_task_completed_event_attributes.result.payloads[0].data, RemoteResult)
    return None
