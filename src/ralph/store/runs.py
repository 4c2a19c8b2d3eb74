"""Reading runs and their events back, for one project or for all, and sending orders to a live one."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar, cast

import msgspec

from ralph.errors import Refusal
from ralph.events import EVENT_TYPES, Event, Kind, Result
from ralph.options import Request
from ralph.process.identity import is_running
from ralph.store.database import Database, storable
from ralph.util.masking import Secrets, map_strings
from ralph.util.paths import run_folder

E = TypeVar("E", bound=Event)
Verb = Literal["note", "pause", "resume", "stop", "stop-after-round", "skip", "retry-now"]

_COLUMNS = "id, tree, kind, label, process, started, ended, result"


@dataclass(frozen=True)
class StoredRun:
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

    def request(self) -> Request:
        [(encoded,)] = self.database.query("SELECT request FROM runs WHERE id = ?", self.id)
        return msgspec.convert(map_strings(Secrets().unmask, msgspec.json.decode(encoded)), Request)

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

    def last(self, kind: type[E]) -> E | None:
        rows = self.database.query(
            "SELECT data FROM events WHERE run = ? AND type = ? ORDER BY id DESC LIMIT 1",
            *(self.id, kind.__struct_config__.tag),
        )
        return msgspec.json.decode(rows[0][0], type=kind) if rows else None

    def order(self, verb: Verb, text: str = "") -> None:
        self.database.query("INSERT INTO orders (run, verb, text) VALUES (?, ?, ?)", self.id, verb, storable(text))

    def as_dict(self) -> dict[str, Any]:
        return {
            "runId": self.id,
            "folder": self.tree,
            "kind": self.kind,
            "label": self.label,
            "status": self.status,
            "started": self.started,
            "ended": self.ended,
        }


def recent_runs(database: Database, tree: Path | None, limit: int = -1) -> list[StoredRun]:
    """Newest first: one work tree's runs, or everyone's."""
    where, values = ("WHERE tree = ?", [storable(tree)]) if tree else ("", [])
    rows = database.query(f"SELECT {_COLUMNS} FROM runs {where} ORDER BY started DESC LIMIT ?", *values, limit)
    return [StoredRun(database, *row) for row in rows]


def last_run(database: Database, tree: Path) -> StoredRun | None:
    return next(iter(recent_runs(database, tree, 1)), None)


def last_unfinished_run(database: Database, tree: Path) -> StoredRun | None:
    """The newest run whose work neither it nor a later run has completed."""
    completed = set()
    for run in recent_runs(database, tree, 100):
        request = run.request()
        work = request.kind, request.folder, request.text, request.tasks
        if run.status == "complete":
            completed.add(work)
        elif work not in completed:
            return run
    return None


def remove_runs(database: Database, runs: Sequence[StoredRun]) -> None:
    for run in runs:
        shutil.rmtree(run_folder(run.id), ignore_errors=True)
        database.query("DELETE FROM runs WHERE id = ?", run.id)
    if runs:
        database.query("PRAGMA incremental_vacuum")


def find_run(database: Database, tree: Path, wanted: str | None) -> StoredRun:
    """The run with this id or this part of an id, else the work tree's latest."""
    if run := last_run(database, tree) if wanted is None else run_by_id(database, wanted):
        return run
    raise Refusal("Ralph has not run in this folder yet.")


def run_by_id(database: Database, wanted: str) -> StoredRun:
    rows = database.query(f"SELECT {_COLUMNS} FROM runs WHERE instr(id, ?) LIMIT 2", storable(wanted))
    if len(rows) != 1:
        problem = "More than one run matches" if rows else "There is no run"
        raise Refusal(f'{problem} "{wanted}". `ralph status` lists the recent ones.')
    return StoredRun(database, *rows[0])


def take_orders(database: Database, run_id: str) -> list[tuple[Verb, str]]:
    rows = database.query("SELECT id, verb, text FROM orders WHERE run = ? ORDER BY id", run_id)
    if rows:
        database.query("DELETE FROM orders WHERE run = ? AND id <= ?", run_id, rows[-1][0])
    return [(verb, text) for _, verb, text in rows]


class Totals(NamedTuple):
    rounds: int
    cost_usd: float | None  # None if no agent reported any.


def live_runs(database: Database) -> list[StoredRun]:
    rows = database.query("SELECT id, process FROM runs WHERE ended IS NULL ORDER BY started DESC")
    return [run_by_id(database, run_id) for run_id, process in rows if is_running(process)]


def projects(database: Database) -> list[str]:
    """Work trees that have runs or memory, the latest first."""
    rows = database.query(
        "SELECT tree FROM (SELECT tree, started AS at FROM runs UNION ALL SELECT tree, added FROM memory) "
        "GROUP BY tree ORDER BY max(at) DESC"
    )
    return [tree for (tree,) in rows]


def totals_since(database: Database, moment: float) -> Totals:
    """The rounds and the cost of the runs that have ended since `moment`."""
    [(rounds, cost)] = database.query(
        "SELECT total(json_extract(result, '$.rounds')), sum(json_extract(result, '$.usage.costUsd')) "
        "FROM runs WHERE ended > ?",
        moment,
    )
    return Totals(int(rounds), cost)


def revision(database: Database) -> int:
    """A number that changes whenever another connection writes to the database."""
    return int(database.query("PRAGMA data_version")[0][0])
