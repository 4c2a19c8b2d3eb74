"""Ralph's whole use of Temporal: a connection, and a workflow that is one heartbeating activity."""

import asyncio
import re
from collections.abc import Callable
from datetime import timedelta

from temporalio import workflow
from temporalio.api.workflow.v1 import PendingActivityInfo
from temporalio.client import Client
from temporalio.common import RetryPolicy
from temporalio.envconfig import ClientConfig
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import RPCError, RPCStatusCode

from ralph.errors import Refusal
from ralph.util.text import one_line

ACTIVITY = "attempt"
EVENTS_SIGNAL = "events"
HEARTBEAT = timedelta(seconds=2)
LOST_AFTER = timedelta(seconds=15)
RPC_TIMEOUT = timedelta(seconds=4)
NOT_BEGUN = "not-begun"  # The type of an activity's failure before it has called an agent or run a check.
ERRORS = (RPCError, RuntimeError, TimeoutError)  # The SDK raises a `RuntimeError` if it cannot connect.
MOST_REFUSALS = 3  # In a row, from a server that had accepted the client.
REFUSED_CALL = (
    RPCStatusCode.UNAUTHENTICATED,
    RPCStatusCode.PERMISSION_DENIED,
    RPCStatusCode.INVALID_ARGUMENT,
    RPCStatusCode.FAILED_PRECONDITION,
    RPCStatusCode.NOT_FOUND,
    RPCStatusCode.UNIMPLEMENTED,
)
# The SDK describes a failed connection only as text. Every error of TLS has the kind `InvalidData`.
_REFUSED_CONNECTION = re.compile(
    r'code: (?:Unauthenticated|PermissionDenied), message: "(?P<message>.*?)"'
    r"|kind: InvalidData, error: (?P<tls>\w+(?:\(\w+\)?)?)|(?P<file>\w+ParseError)"
)


async def connect(address: str, *, lazy: bool) -> Client:
    """Connects to a server. Namespace, TLS and API key come from the SDK's `TEMPORAL_*` variables and config file."""
    try:
        settings = ClientConfig.load_client_connect_config()
    except (RuntimeError, ValueError, OSError) as error:
        raise Refusal(f"Temporal's settings cannot be read: {error}") from error
    settings["target_host"] = address
    quiet = Runtime(telemetry=TelemetryConfig(logging=None))  # Ralph says what is wrong in its own words.
    return await Client.connect(**settings, runtime=quiet, lazy=lazy)


async def activities_of(client: Client, name: str) -> list[PendingActivityInfo]:
    """A workflow's unfinished activities. Asking also shows whether the server accepts this client's settings."""
    try:
        asking = client.get_workflow_handle(name).describe(rpc_timeout=RPC_TIMEOUT)
        return list((await asyncio.wait_for(asking, RPC_TIMEOUT.seconds)).raw_description.pending_activities)
    except RPCError as error:
        if is_unknown_workflow(error):
            return []
        raise


def is_unknown_workflow(error: Exception) -> bool:
    """An unknown namespace has the same status, and differs in its details."""
    if not (isinstance(error, RPCError) and error.status == RPCStatusCode.NOT_FOUND):
        return False
    return not any("NamespaceNotFound" in detail.type_url for detail in error.grpc_status.details)


def as_refusal(address: str, error: Exception) -> Refusal | None:
    """The error as a refusal, if waiting cannot mend it."""
    if isinstance(error, RPCError) and error.status in REFUSED_CALL:
        cause = error.message
    elif found := _REFUSED_CONNECTION.search(str(error)):
        cause = found["message"] or f"TLS failed with {found['tls'] or found['file']}"
    else:
        return None
    return Refusal(
        f"The Temporal server at {address} cannot be used ({one_line(cause, 300).removesuffix('.')}). "
        "Check the namespace, the API key and TLS, in the TEMPORAL_* variables or Temporal's config file."
    )


@workflow.defn(name="ralph-attempt", sandboxed=False)
class AttemptWorkflow:
    @workflow.run
    async def run(self, request: bytes) -> bytes:
        done: bytes = await workflow.execute_activity(
            ACTIVITY,
            request,
            result_type=bytes,
            start_to_close_timeout=timedelta(days=30),  # The attempt has its own limits, and may wait for a reset.
            heartbeat_timeout=LOST_AFTER,
            retry_policy=RetryPolicy(maximum_attempts=1),  # The coordinator has the budget, so it decides on retries.
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )
        return done

    @workflow.signal(name=EVENTS_SIGNAL)
    def events(self, batch: bytes) -> None:
        """Does nothing: a signal is recorded in the workflow's history, and the coordinator reads it there."""


class ConnectionStatus:
    """Reports once when the server becomes unreachable, and once when it is back."""

    def __init__(self, address: str, warn: Callable[[str], None], info: Callable[[str], None]) -> None:
        self._address = address
        self._warn = warn
        self._info = info
        self.lost = False

    async def probe(self, client: Client) -> None:
        """Finds out whether the server can be reached. Raises `Refusal` if it does not accept this client."""
        try:
            await activities_of(client, "ralph-probe")
            self.update(None)
        except ERRORS as error:
            self.raise_if_refused(error)

    def raise_if_refused(self, error: Exception) -> None:
        if refusal := as_refusal(self._address, error):
            raise refusal from error
        self.update(error)

    def update(self, error: Exception | None) -> None:
        if error and as_refusal(self._address, error):
            return  # The server was reached.
        if error and not self.lost:
            cause = "connection refused" if "refused" in str(error).lower() else one_line(str(error), 160)
            self._warn(f"Cannot reach the Temporal server at {self._address} ({cause or 'no answer'}). Waiting for it.")
        elif self.lost and not error:
            self._info(f"Reached the Temporal server at {self._address}.")
        self.lost = error is not None
