"""One run in the history, and its events."""

import time
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, cast

import msgspec
from msgspec import Struct

from ralph.errors import Refusal
from ralph.events import EVENT_TYPES, Event, Kind, RunStarted, TaskDone
from ralph.options import Options, Request
from ralph.process.identity import is_running
from ralph.result import Result
from ralph.store.database import Database, storable
from ralph.store.projects import checkout_path
from ralph.util.masking import Secrets, map_strings

E = TypeVar("E", bound=Event)


class StoredRun(Struct, frozen=True, dict=True):
    database: Database
    id: str
    tree: str
    kind: Kind
    label: str
    process: str
    started: float
    ended: float | None
    encoded_result: str | None

    @cached_property
    def result(self) -> Result | None:
        return msgspec.json.decode(self.encoded_result, type=Result) if self.encoded_result else None

    @cached_property
    def status(self) -> str:
        """A result's status, `running`, or `interrupted` if its process died without giving one."""
        if self.result:
            return self.result.status
        return "running" if is_running(self.process) else "interrupted"

    @property
    def only_answers(self) -> bool:
        """Whether it writes a PRD or a review, and so changes no code and verifies nothing."""
        return self.kind in ("prd", "review")

    @property
    def is_unverified(self) -> bool:
        """Whether it completed its work, and the checks do not vouch for all of that."""
        return self.status == "complete" and not (self.only_answers or (self.result and self.result.verified))

    @cached_property
    def branch(self) -> str | None:
        started = self.last(RunStarted)
        return started.branch if started else None

    @cached_property
    def worktree_branch(self) -> str | None:
        """The branch, if the run works on it in a checkout of its own."""
        options = self.request().options
        return options.branch if options.worktree else None

    @cached_property
    def is_watched(self) -> bool:
        """Whether it is a run of `ralph watch`. Only that carries its work on, within the issue's budget."""
        return self.request().issue_task is not None

    @cached_property
    def title(self) -> str:
        """What the run is for."""
        started = self.last(RunStarted)
        return (started and started.title) or self.label

    @cached_property
    def series_key(self) -> tuple[str | None, ...]:
        """Equal for two runs if one carries on from the other: the same backlog or text, in the same place."""
        request = self.request()
        work = self.label if self.kind == "run" else request.text
        return self.kind, request.folder, work, self.worktree_branch, request.options.task_filter_key

    @property
    def work_tree(self) -> Path:
        """The work tree in which the run works: the user's, or a checkout."""
        return checkout_path(Path(self.tree), self.worktree_branch) if self.worktree_branch else Path(self.tree)

    def key_of(self, event: Event) -> str:
        """The key of the task in whose round an event happened."""
        if isinstance(event, TaskDone) and event.key:
            return event.key
        rows = self.database.query(
            "SELECT json_extract(data, '$.key') FROM events WHERE run = ? AND round = ? AND type = 'round_started'",
            *(self.id, event.round),
        )
        return rows[0][0] if rows else ""

    def is_called(self, wanted: str | None) -> bool:
        return wanted is None or wanted in self.id or wanted == self.branch

    def request(self) -> Request:
        if not (rows := self.database.query("SELECT request FROM runs WHERE id = ?", self.id)):
            raise Refusal(f"Run {self.id} is no longer in the history.")  # It was removed, or the history was corrupt.
        return msgspec.convert(map_strings(Secrets().unmask, msgspec.json.decode(rows[0][0])), Request)

    def replace_options(self, options: Options) -> None:
        """Stores new limits, so that they also hold for a run that resumes this one."""
        old, new = msgspec.to_builtins(self.request().options), msgspec.to_builtins(options)
        patch = msgspec.json.encode({"options": {name: new[name] for name in new if new[name] != old[name]}})
        self.database.query("UPDATE runs SET request = json_patch(request, ?) WHERE id = ?", patch.decode(), self.id)

    def numbered_events(self, *kinds: type[Event], after: int = 0) -> Iterator[tuple[int, Event]]:
        """Events in order, all or of some kinds, each with a number to pass as `after` next time."""
        tags = [kind.__struct_config__.tag for kind in kinds]
        of_kinds = f"AND type IN ({', '.join('?' * len(tags))})" if tags else ""
        page = f"SELECT id, type, data FROM events WHERE run = ? AND id > ? {of_kinds} ORDER BY id LIMIT 500"
        while rows := self.database.query(page, self.id, after, *tags):
            for after, tag, data in rows:
                yield after, msgspec.json.decode(data, type=EVENT_TYPES[tag])

    def events(self, *kinds: type[E]) -> Iterator[E]:
        return (cast(E, event) for _, event in self.numbered_events(*kinds))

    def has(self, kind: type[Event]) -> bool:
        tag = kind.__struct_config__.tag
        return bool(self.database.query("SELECT 1 FROM events WHERE run = ? AND type = ? LIMIT 1", self.id, tag))

    def count(self, kind: type[Event]) -> int:
        tag = kind.__struct_config__.tag
        return int(self.database.query("SELECT count(*) FROM events WHERE run = ? AND type = ?", self.id, tag)[0][0])

    def last(self, kind: type[E]) -> E | None:
        rows = self.database.query(
            "SELECT data FROM events WHERE run = ? AND type = ? ORDER BY id DESC LIMIT 1",
            *(self.id, kind.__struct_config__.tag),
        )
        return msgspec.json.decode(rows[0][0], type=kind) if rows else None

    def add_event(self, event: Event) -> None:
        """Records a decision that the user has made about the run's work, from outside the run."""
        data = Secrets().mask_record(msgspec.to_builtins(msgspec.structs.replace(event, at=time.time())))
        encoded = msgspec.json.encode(map_strings(storable, data)).decode()
        self.database.query("INSERT INTO events (run, type, data) VALUES (?, ?, ?)", self.id, event.type, encoded)

    def as_dict(self) -> dict[str, Any]:
        return {
            "runId": self.id,
            "folder": self.tree,
            "kind": self.kind,
            "label": self.label,
            "branch": self.branch,
            "status": self.status,
            "started": self.started,
            "ended": self.ended,
        }
