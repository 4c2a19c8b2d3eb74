"""What passes through Temporal between a coordinator and a worker. Secrets are masked on the way in."""

from typing import Any, TypeVar

import msgspec
from msgspec import Struct, field, structs

from ralph.calls.policy import Policy
from ralph.engine.context import AttemptSpec
from ralph.errors import Status
from ralph.events import EVENT_TYPES, CheckEnded, Event
from ralph.outcomes import AttemptOutcome
from ralph.report import Report
from ralph.store.database import storable
from ralph.task import Task
from ralph.util.masking import Secrets, map_strings
from ralph.verify.check_set import Check

T = TypeVar("T")

TASK_QUEUE = "ralph-1"  # The number is that of these messages' format, so unlike versions never meet.
MOST_BYTES = 2_000_000  # Temporal takes no larger message.


class Code(Struct, frozen=True):
    url: str
    refs: str  # The folder of refs for this request. `in` there is `work`.
    base: str  # The commit that the task builds on, with the backlog as it is now.
    work: str  # The same, with the task's work so far.
    project: str  # Both paths are relative to the repository.
    backlog: str | None
    lfs: bool = False  # The coordinator has sent Git LFS content.


class Rules(Struct, frozen=True):
    policy: Policy
    check_timeout_ms: int
    retry_delay_ms: int
    setup: str | None
    dollars_left: float | None
    tokens_left: int | None


class RemoteRequest(Struct, frozen=True):
    run_id: str
    task: Task
    code: Code
    rules: Rules
    spec: AttemptSpec | None = field(name="brief")  # None asks only for `checks` to be run.
    checks: tuple[Check, ...]
    done_report: Report | None


class RemoteResult(Struct, frozen=True):
    outcome: AttemptOutcome | None = None
    checked: tuple[CheckEnded, ...] = ()
    halt: tuple[Status, str] | None = None
    ref: str | None = None  # Where the work was pushed.
    done_report: Report | None = None
    lfs: bool = False  # The work has new Git LFS content.
    bundle: bytes | None = None  # The work itself, if it could not be pushed.


def pack(message: object) -> bytes:
    plain = msgspec.to_builtins(message, builtin_types=[bytes])
    return msgspec.msgpack.encode(map_strings(storable, Secrets().mask_record(plain)))


def pack_result(result: RemoteResult) -> bytes:
    """A result that Temporal would refuse ends the run instead, and still brings the work back."""
    if len(packed := pack(result)) <= MOST_BYTES:
        return packed
    halt = result.halt or ("failed", f"A worker's result {too_large(len(packed))}. Run the task without --temporal.")
    return pack(structs.replace(result, outcome=None, checked=(), halt=halt))


def too_large(size: int) -> str:
    return f"is {size / 1e6:.1f} MB, and Temporal takes {MOST_BYTES / 1e6:g} MB"


def unpack(data: bytes, kind: type[T]) -> T:
    return msgspec.msgpack.decode(data, type=kind)


def unpack_events(data: bytes) -> list[Event]:
    records: list[dict[str, Any]] = msgspec.msgpack.decode(data)
    return [msgspec.convert(record, EVENT_TYPES[record["type"]]) for record in records]
