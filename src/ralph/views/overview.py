"""Questions about the runs of all projects together."""

from pathlib import Path
from typing import NamedTuple

from ralph.process.identity import is_running
from ralph.store.database import Database
from ralph.store.runs import StoredRun, find_run


class Totals(NamedTuple):
    rounds: int
    cost_usd: float | None  # None if no agent reported any.


def run_by_id(database: Database, run_id: str) -> StoredRun:
    return find_run(database, Path(), run_id)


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
