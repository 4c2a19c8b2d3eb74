"""How the parts of a run record events, without knowing where they go."""

import time
from collections.abc import Callable
from typing import Any

from msgspec import Struct, structs

from ralph.events import Event, Notice
from ralph.result import FlagKind

Listener = Callable[[Event], None]


class Log(Struct, frozen=True):
    """Records events as part of a round, an attempt and a task."""

    record: Listener
    round: int | None = None
    attempt: int | None = None
    task: str | None = None
    worker: int | None = None
    task_key: str | None = None  # For orders about the task. It is not recorded.
    said_once: dict[str, Notice] = {}  # By message. The logs that are made from this one share it.

    def __call__(self, event: Event) -> None:
        place = {"round": self.round, "attempt": self.attempt, "task": self.task, "worker": self.worker}
        self.record(structs.replace(event, at=time.time(), **place))

    def within(self, **place: Any) -> "Log":
        return structs.replace(self, **place)

    def once(self) -> "Log":
        """A log that leaves out repeated notices, for what each round or each worker would otherwise say again."""

        def record(event: Event) -> None:
            if not isinstance(event, Notice) or self.said_once.setdefault(event.message, event) is event:
                self.record(event)

        return structs.replace(self, record=record)

    def info(self, message: str) -> None:
        self(Notice(message))

    def warn(self, message: str) -> None:
        self(Notice(message, "warning"))

    def needs_user(self, message: str, kind: FlagKind = "other", *, recurs: bool = False) -> None:
        """Warns, and lists the message under Needs you."""
        self(Notice(message, "flag", kind, recurs=recurs))


NO_LOG = Log(lambda _: None)
