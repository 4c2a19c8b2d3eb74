"""Reading runs and their events back, for one project or for all, and sending orders to a live one."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar, cast

import msgspec

from ralph.errors import Refusal
from ralph.events import EVENT_TYPES, Event, Kind, Result, RunStarted
from ralph.options import Request
from ralph.process.identity import is_running
from ralph.store.database import Database, storable
from ralph.util.masking import Secrets, map_strings
from ralph.util.paths import run_folder, work_trees_of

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

    @cached_property
    def branch(self) -> str | None:
        started = self.last(RunStarted)
        return started.branch if started else None

    @cached_property
    def own_branch(self) -> str | None:
        """The branch, if the run works on it in a checkout of its own."""
        options = self.request().options
        return options.branch if options.worktree else None

    def is_called(self, wanted: str | None) -> bool:
        return wanted is None or wanted in self.id or wanted == self.branch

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
            "branch": self.branch,
            "status": self.status,
            "started": self.started,
            "ended": self.ended,
        }


def recent_runs(database: Database, trees: Sequence[Path] | None, limit: int = -1) -> list[StoredRun]:
    """Newest first: the runs that were started in these work trees, or everyone's."""
    names = [storable(tree) for tree in trees or ()]
    where = f"WHERE tree IN ({', '.join('?' * len(names))})" if trees else ""
    rows = database.query(f"SELECT {_COLUMNS} FROM runs {where} ORDER BY started DESC LIMIT ?", *names, limit)
    return [StoredRun(database, *row) for row in rows]


def project_runs(database: Database, tree: Path, limit: int = 100) -> list[StoredRun]:
    """The runs of all the project's work trees, with the one first that a command in `tree` is most likely about.

    Live runs come before others, and new before old. A run that works in another of the user's work trees comes last.
    """
    runs = recent_runs(database, trees := work_trees_of(tree), limit)
    elsewhere = {run.id for run in runs if trees[1:] and run.tree != storable(tree) and not run.own_branch}
    return sorted(runs, key=lambda run: (run.id in elsewhere, run.ended is not None or run.status != "running"))


def live_run(database: Database, tree: Path, wanted: str | None) -> StoredRun | None:
    """The project's live run, or the one that `wanted` names. Refuses to choose among several."""
    live = [run for run in project_runs(database, tree) if run.ended is None and run.status == "running"]
    live = [run for run in live if run.is_called(wanted)]
    if len(live) > 1 and not (live[0].tree == storable(tree) and not any(run.own_branch for run in live)):
        names = "".join(f"\n  {run.id}  {run.branch or run.tree}" for run in live)
        raise Refusal(f"Several runs are live in this project. Choose one by its id or branch, with --run:{names}")
    return next(iter(live), None)


def last_unfinished_run(database: Database, tree: Path, wanted: str | None = None) -> StoredRun | None:
    """The newest run that could go on from `tree`, and whose work neither it nor a later run has completed."""
    finished = set()
    for run in project_runs(database, tree):
        work = run.request().work
        if run.status in ("complete", "running"):
            finished.add(work)
        elif work not in finished and run.is_called(wanted) and (run.tree == storable(tree) or run.own_branch):
            return run
    return None


def has_ended(database: Database, run_id: str) -> bool:
    return bool(database.query("SELECT 1 FROM runs WHERE id = ? AND result IS NOT NULL", run_id))


def remove_runs(database: Database, runs: Sequence[StoredRun]) -> None:
    for run in runs:
        shutil.rmtree(run_folder(run.id), ignore_errors=True)
        database.query("DELETE FROM runs WHERE id = ?", run.id)
    if runs:
        database.query("PRAGMA incremental_vacuum")


def find_run(database: Database, tree: Path, wanted: str | None) -> StoredRun:
    """The run with this id or part of an id, the latest on this branch, or else the project's latest."""
    if run := next((run for run in project_runs(database, tree) if wanted in (None, run.branch)), None):
        return run
    if wanted is None:
        raise Refusal("Ralph has not run in this folder yet.")
    return run_by_id(database, wanted)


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
