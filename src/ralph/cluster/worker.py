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
from temporalio.service import RPCError
from temporalio.worker import Worker

from ralph.calls.control import Control
from ralph.cluster import temporal
from ralph.cluster.messages import MOST_BYTES, TASK_QUEUE, RemoteRequest, RemoteResult, pack, pack_result, unpack
from ralph.cluster.remote_attempt import NotBegun, perform
from ralph.config import Settings
from ralph.errors import Refusal, as_halt
from ralph.events import Event
from ralph.log import Log
from ralph.util.masking import Secrets
from ralph.util.text import count, one_line

Say = Callable[[str], None]

_MOST_BATCH_BYTES = 400_000  # Less than Temporal takes, since a batch's last event may hold a whole prompt.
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
        while not (is_stopped() or watching.done()):
            await asyncio.sleep(_POLL_SECONDS)
        if not watching.cancel():
            watching.result()


async def _try_to_connect(address: str, status: temporal.ConnectionStatus) -> Client | None:
    try:
        client = await asyncio.wait_for(temporal.connect(address, lazy=False), temporal.RPC_TIMEOUT.seconds)
    except temporal.ERRORS as error:
        status.raise_if_refused(error)
        return None
    await status.probe(client)
    return client


async def _watch_connection(client: Client, status: temporal.ConnectionStatus) -> None:
    """Raises `Refusal` once the server has kept refusing this worker, as it does after a key is revoked."""
    refusals = 0
    while True:
        await asyncio.sleep(temporal.RPC_TIMEOUT.seconds)
        try:
            await status.probe(client)
            refusals = 0
        except Refusal:
            if (refusals := refusals + 1) == temporal.MOST_REFUSALS:
                raise


class _Attempts:
    def __init__(self, client: Client, settings: Settings, say: Say) -> None:
        self._client = client
        self._settings = settings
        self._say = say

    @activity.defn(name=temporal.ACTIVITY)
    async def attempt(self, packed: bytes) -> bytes:
        request = unpack(packed, RemoteRequest)
        events: deque[Event] = deque()
        log, control = Log(events.append, task=request.task.id or None), Control()
        what = f"{request.task.label if request.spec else 'the checks'} of run {request.run_id}"
        self._say(f"Taking {what}.")
        log.info(f"A worker on {socket.gethostname()} takes it.")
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
                    raise ApplicationError(f"The worker on {socket.gethostname()} gave it up.") from None
        return pack_result(self._outcome(work, what))

    def _outcome(self, work: "asyncio.Task[RemoteResult]", what: str) -> RemoteResult:
        try:
            done = work.result()
        except Exception as error:
            not_begun = isinstance(error, NotBegun)
            reason = Secrets().mask(str(error) if not_begun else as_halt(error).reason)
            self._say(f"Could not do {what}: {reason}")
            failure = f"The worker on {socket.gethostname()} could not do it: {reason}"
            raise ApplicationError(failure, type=temporal.NOT_BEGUN if not_begun else None) from None
        self._say(f"Finished {what}{f': {one_line(done.halt[1])}' if done.halt else '.'}")
        return done

    async def _relay(self, events: deque[Event], work: "asyncio.Task[RemoteResult]", log: Log) -> None:
        """Sends events in batches until the work ends, ever more slowly, as a workflow takes 10,000 signals."""
        sent = 0
        while not work.done():
            await asyncio.wait([work], timeout=1 + sent / 100)
            sent += await self._send(events, log)
        while events:
            await asyncio.sleep(0 if await self._send(events, log) else 1)

    async def _send(self, events: deque[Event], log: Log) -> bool:
        batch: list[Event] = []
        size = 0
        while events and size < _MOST_BATCH_BYTES:
            if (event_size := len(pack(event := events.popleft()))) > MOST_BYTES - _MOST_BATCH_BYTES:
                log.warn("A worker's event is too large for Temporal, so the history lacks it.")
            else:
                batch.append(event)
                size += event_size
        if batch:
            handle = self._client.get_workflow_handle(activity.info().workflow_id or "")
            try:
                await handle.signal(temporal.EVENTS_SIGNAL, pack(batch), rpc_timeout=temporal.RPC_TIMEOUT)
            except RPCError as error:
                if error.status not in temporal.REFUSED_CALL:  # Or else the result would wait for them for ever.
                    events.extendleft(reversed(batch))
                return False
        return bool(batch)
