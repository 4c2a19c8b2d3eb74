"""`ralph worker`: takes requests from Temporal, keeps their heartbeats going, and passes their events on."""

import asyncio
import socket
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import Worker

from ralph.calls.control import Control
from ralph.cluster import temporal
from ralph.cluster.messages import TASK_QUEUE, RemoteRequest, RemoteResult, pack, unpack
from ralph.cluster.remote_attempt import perform
from ralph.config import Settings
from ralph.errors import EXPECTED_ERRORS, as_halt
from ralph.events import Event
from ralph.log import Log
from ralph.util.masking import Secrets
from ralph.util.text import count, one_line

Say = Callable[[str], None]

_MOST_BATCH_BYTES = 400_000  # Temporal takes 2 MB, and one event may hold a whole prompt.
_POLL_SECONDS = 0.2


async def serve(address: str, slots: int, settings: Settings, is_stopped: Callable[[], bool], say: Say) -> None:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(slots + 4))
    status = temporal.ConnectionStatus(address, say, say)
    while not (client := await _try_to_connect(address, status)):
        if is_stopped():
            return
        await asyncio.sleep(1)
    worker = Worker(
        client,
        task_queue=TASK_QUEUE,
        workflows=[temporal.AttemptWorkflow],
        activities=[_Attempts(client, settings, say).attempt],
        max_concurrent_activities=slots,
        max_heartbeat_throttle_interval=temporal.HEARTBEAT,  # A stop arrives as the answer to a heartbeat.
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
        disable_eager_activity_execution=True,
    )
    async with worker:
        say(f"Ready for {count(slots, 'attempt')} at a time from {address}. Ctrl-C stops.")
        watching = asyncio.create_task(_watch_connection(client, status))
        while not is_stopped():
            await asyncio.sleep(_POLL_SECONDS)
        watching.cancel()


async def _try_to_connect(address: str, status: temporal.ConnectionStatus) -> Client | None:
    try:
        client = await asyncio.wait_for(temporal.connect(address, lazy=False), temporal.RPC_TIMEOUT.seconds)
    except (RuntimeError, TimeoutError) as error:
        status.update(error)
        return None
    status.update(None)
    return client


async def _watch_connection(client: Client, status: temporal.ConnectionStatus) -> None:
    while True:
        await asyncio.sleep(temporal.RPC_TIMEOUT.seconds)
        try:
            await client.service_client.check_health(timeout=temporal.RPC_TIMEOUT)
            status.update(None)
        except RPCError as error:
            status.update(error)


class _Attempts:
    def __init__(self, client: Client, settings: Settings, say: Say) -> None:
        self._client = client
        self._settings = settings
        self._say = say

    @activity.defn(name=temporal.ACTIVITY)
    async def attempt(self, packed: bytes) -> bytes:
        request, info = unpack(packed, RemoteRequest), activity.info()
        events: deque[Event] = deque()
        log, control = Log(events.append, task=request.task.id or None), Control()
        what = f"{request.task.label if request.spec else 'the checks'} of run {request.run_id}"
        self._say(f"Taking {what}.")
        again = ", since an earlier worker was lost or could not do it" if info.attempt > 1 else ""
        log.info(f"A worker on {socket.gethostname()} takes it{again}.")
        given_up = False
        work = asyncio.create_task(
            asyncio.to_thread(perform, request, self._settings, control, log, lambda: not given_up)
        )
        relay = asyncio.create_task(self._relay(events, work, log))
        while not relay.done():
            try:
                activity.heartbeat()
                await asyncio.wait([relay], timeout=temporal.HEARTBEAT.seconds / 2)
            except asyncio.CancelledError:
                # Only a stop by the coordinator wants the work so far. Otherwise another worker gets the job.
                details = activity.cancellation_details()
                given_up = not (details and details.cancel_requested)
                control.stop()
                if given_up:
                    await asyncio.wait([work])
                    relay.cancel()
                    self._say(f"Gave up {what}.")
                    raise ApplicationError("The worker gave the job up.") from None
        return pack(self._outcome(work, what))

    def _outcome(self, work: "asyncio.Task[RemoteResult]", what: str) -> RemoteResult:
        try:
            done = work.result()
        except EXPECTED_ERRORS as error:
            reason = Secrets().mask(as_halt(error).reason)
            self._say(f"Could not do {what}: {reason}")
            raise ApplicationError(reason) from None
        self._say(f"Finished {what}{f': {one_line(done.halt[1])}' if done.halt else '.'}")
        return done

    async def _relay(self, events: deque[Event], work: "asyncio.Task[RemoteResult]", log: Log) -> None:
        """Sends events in batches until the work ends, ever more slowly, as a workflow takes 10,000 signals."""
        sent = 0
        while not work.done():
            await asyncio.wait([work], timeout=1 + sent / 100)
            sent += await self._send(events)
        if error := work.exception():
            log.warn(f"A worker could not do it, so it is queued again: {error}")
        while events:
            await asyncio.sleep(0 if await self._send(events) else 1)

    async def _send(self, events: deque[Event]) -> bool:
        batch: list[Event] = []
        size = 0
        while events and size < _MOST_BATCH_BYTES:
            batch.append(events.popleft())
            size += len(pack(batch[-1]))
        if batch:
            handle = self._client.get_workflow_handle(activity.info().workflow_id or "")
            try:
                await handle.signal(temporal.EVENTS_SIGNAL, pack(batch), rpc_timeout=temporal.RPC_TIMEOUT)
            except RPCError as error:
                if error.status != RPCStatusCode.NOT_FOUND:
                    events.extendleft(reversed(batch))
                return False
        return bool(batch)
