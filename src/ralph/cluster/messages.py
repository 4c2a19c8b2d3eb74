"""What passes through Temporal between a coordinator and a worker. Secrets are masked on the way in."""

from typing import Any, TypeVar

import msgspec
from msgspec import Struct, field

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


class Code(Struct, frozen=True):
    url: str
    refs: str  # The folder of refs for this request. `in` there is `work`.
    base: str  # The commit that the task builds on, with the backlog as it is now.
    work: str  # The same, with the task's work so far.
    project: str  # Both paths are relative to the repository.
    backlog: str | None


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
    completion: Report | None


class RemoteResult(Struct, frozen=True):
    outcome: AttemptOutcome | None = None
    checked: tuple[CheckEnded, ...] = ()
    halt: tuple[Status, str] | None = None
    ref: str | None = None  # Where the work was pushed.
    completion: Report | None = None


def pack(message: object) -> bytes:
    mask = Secrets().mask
    return msgspec.msgpack.encode(map_strings(lambda text: storable(mask(text)), msgspec.to_builtins(message)))


def unpack(data: bytes, kind: type[T]) -> T:
    return msgspec.msgpack.decode(data, type=kind)


def unpack_events(data: bytes) -> list[Event]:
    records: list[dict[str, Any]] = msgspec.msgpack.decode(data)
    return [msgspec.convert(record, EVENT_TYPES[record["type"]]) for record in records]
