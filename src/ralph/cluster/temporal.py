"""Ralph's whole use of Temporal: a connection, and a workflow that is one heartbeating activity."""

from collections.abc import Callable
from datetime import timedelta

from temporalio import workflow
from temporalio.client import Client
from temporalio.common import RetryPolicy
from temporalio.envconfig import ClientConfig
from temporalio.runtime import Runtime, TelemetryConfig

from ralph.errors import Refusal
from ralph.util.text import one_line

ACTIVITY = "attempt"
EVENTS_SIGNAL = "events"
HEARTBEAT = timedelta(seconds=2)
LOST_AFTER = timedelta(seconds=15)
RPC_TIMEOUT = timedelta(seconds=4)


async def connect(address: str, *, lazy: bool) -> Client:
    """Connects to a server. Namespace, TLS and API key come from the SDK's `TEMPORAL_*` variables and config file."""
    try:
        settings = ClientConfig.load_client_connect_config()
    except (RuntimeError, ValueError, OSError) as error:
        raise Refusal(f"Temporal's settings cannot be read: {error}") from error
    settings["target_host"] = address
    quiet = Runtime(telemetry=TelemetryConfig(logging=None))  # Ralph says what is wrong in its own words.
    return await Client.connect(**settings, runtime=quiet, lazy=lazy)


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
            retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=10)),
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

    def update(self, error: Exception | None) -> None:
        if error and not self.lost:
            cause = "connection refused" if "refused" in str(error).lower() else one_line(str(error), 160)
            self._warn(f"Cannot reach the Temporal server at {self._address} ({cause or 'no answer'}). Waiting for it.")
        elif self.lost and not error:
            self._info(f"Reached the Temporal server at {self._address}.")
        self.lost = error is not None
