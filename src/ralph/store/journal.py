"""Writing a run's events: to the database first, then to whoever is watching."""

import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from ralph.events import Event, Notice, RunEnded, RunStarted
from ralph.log import Listener
from ralph.options import Request
from ralph.process.identity import identify
from ralph.store.database import Database, storable
from ralph.util.masking import Secrets, map_strings


class Journal:
    """One run's record. Nothing is stored before `RunStarted`, so a refused run leaves no trace."""

    def __init__(
        self, database: Database, run_id: str, tree: Path, request: Request, listeners: Sequence[Listener]
    ) -> None:
        self._database = database
        self._run_id = run_id
        self._tree = tree
        self.request = request  # It is stored when the run starts.
        self.listeners = list(listeners)
        self._secrets = Secrets()
        self._lock = threading.RLock()
        self._early: list[Event] | None = []

    def record(self, event: Event) -> None:
        with self._lock:
            if self._early is None:
                self._store(event)
            elif isinstance(event, RunStarted):
                self._open(event)
                self._database.on_replaced = lambda: self._open_again(event)
                early, self._early = self._early, None
                for waiting in (event, *early):
                    self._store(waiting)
            else:
                self._early.append(event)

    def early_warnings(self) -> list[str]:
        """The warnings that no listener has had, because the run has not started."""
        notices = (event for event in self._early or () if isinstance(event, Notice) and event.level != "info")
        return [self._secrets.mask(notice.message) for notice in notices]

    def masked(self, value: object) -> Any:
        return _masked(value, self._secrets)

    def _open(self, event: RunStarted) -> None:
        self._database.query(
            "INSERT INTO runs (id, tree, kind, label, request, process, started) VALUES (?, ?, ?, ?, ?, ?, ?)",
            self._run_id,
            storable(self._tree),
            event.kind,
            self.masked(event.label),
            _dump(_masked(self.request, Secrets(from_files=False))),
            identify(),
            event.at,
        )

    def _open_again(self, event: RunStarted) -> None:
        """Enters the run in a history that has replaced a corrupt one, so that the run can go on."""
        self._open(event)
        self._insert(event)

    def _store(self, event: Event) -> None:
        masked = self._insert(event)
        for listener in self.listeners:
            listener(masked)

    def _insert(self, event: Event) -> Event:
        data = self.masked(event) | {"type": event.type}
        event = msgspec.convert(data, type(event))
        self._database.query(
            "INSERT INTO events (run, type, round, data) VALUES (?, ?, ?, ?)",
            *(self._run_id, event.type, event.round, _dump(data)),
        )
        if isinstance(event, RunEnded):
            self._database.query(
                "UPDATE runs SET ended = ?, result = ? WHERE id = ?", event.at, _dump(data["result"]), self._run_id
            )
        return event


def _masked(value: object, secrets: Secrets) -> Any:
    return map_strings(storable, secrets.mask_record(msgspec.to_builtins(value)))


def _dump(data: object) -> str:
    return msgspec.json.encode(data).decode()
