"""Finding runs and their events in the history, for one project or for all."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import cast

import msgspec

from ralph.errors import Refusal
from ralph.events import EVENT_TYPES, RoundEnded, TaskRejected
from ralph.process.identity import is_running
from ralph.store.database import Database, storable
from ralph.store.stored_run import E, StoredRun
from ralph.util.paths import run_folder, work_trees_of

_COLUMNS = "id, tree, kind, label, process, started, ended, result"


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
    elsewhere = {run.id for run in runs if trees[1:] and run.tree != storable(tree) and not run.worktree_branch}
    return sorted(runs, key=lambda run: (run.id in elsewhere, run.ended is not None or run.status != "running"))


def live_run(database: Database, tree: Path, wanted: str | None) -> StoredRun | None:
    """The project's live run, or the one that `wanted` names. Refuses to choose among several."""
    live = [run for run in project_runs(database, tree) if run.ended is None and run.status == "running"]
    live = [run for run in live if run.is_called(wanted)]
    if len(live) > 1 and not (live[0].tree == storable(tree) and not any(run.worktree_branch for run in live)):
        names = "".join(f"\n  {run.id}  {run.branch or run.tree}" for run in live)
        raise Refusal(f"Several runs are live in this project. Choose one by its id or branch, with --run:{names}")
    return next(iter(live), None)


def last_unfinished_run(database: Database, tree: Path, wanted: str | None = None) -> StoredRun | None:
    """The newest run that could go on from `tree`, and whose work neither it nor a later run has completed."""
    finished, rejections = set(), project_events(database, storable(tree), TaskRejected)
    for run in project_runs(database, tree):
        reopened = any(event.at > run.started and other.series_key == run.series_key for other, event in rejections)
        if run.is_watched or run.status == "running" or (run.status == "complete" and not reopened):
            finished.add(run.series_key)
        elif (
            run.series_key not in finished
            and run.is_called(wanted)
            and (run.tree == storable(tree) or run.worktree_branch)
        ):
            return run
    return None


def runs_after(run: StoredRun) -> Iterator[StoredRun]:
    """The later runs in the same work tree, oldest first."""
    return _runs_where(run.database, "tree = ? AND started > ? ORDER BY started", run.tree, run.started)


def runs_before(run: StoredRun) -> Iterator[StoredRun]:
    """The earlier runs in the same work tree, newest first."""
    return _runs_where(run.database, "tree = ? AND started < ? ORDER BY started DESC", run.tree, run.started)


def runs_on_own_branch(database: Database, tree: Path, branch: str) -> list[StoredRun]:
    """Oldest first."""
    condition = "tree = ? AND json_extract(request, '$.options.branch') = ? ORDER BY started"
    return list(_runs_where(database, condition, storable(tree), branch))


def latest_in_each_project(database: Database) -> Iterator[StoredRun]:
    return _runs_where(database, "(tree, started) IN (SELECT tree, max(started) FROM runs GROUP BY tree)")


def latest_in_each_place(database: Database, tree: str) -> list[StoredRun]:
    """The newest objective and the newest other run, for the user's folder and for each checkout. Newest first."""
    worktree_branch = (
        "iif(json_extract(request, '$.options.worktree'), json_extract(request, '$.options.branch'), NULL)"
    )
    newest = f"SELECT max(started) FROM runs WHERE tree = ? GROUP BY {worktree_branch}, kind = 'loop'"
    return list(_runs_where(database, f"tree = ? AND started IN ({newest}) ORDER BY started DESC", tree, tree))


def project_events(database: Database, tree: str, *kinds: type[E]) -> list[tuple[StoredRun, E]]:
    """The events of these kinds from all the runs in a work tree, in order."""
    tags = [kind.__struct_config__.tag for kind in kinds]
    rows = database.query(
        "SELECT run, type, data FROM events WHERE run IN (SELECT id FROM runs WHERE tree = ?) "
        f"AND type IN ({', '.join('?' * len(tags))}) ORDER BY id",
        *(tree, *tags),
    )
    runs = {run_id: next(_runs_where(database, "id = ?", run_id)) for run_id in {row[0] for row in rows}}
    return [(runs[run_id], cast(E, msgspec.json.decode(data, type=EVENT_TYPES[tag]))) for run_id, tag, data in rows]


def has_landed(database: Database, tree: Path, commit: str) -> bool:
    """Whether the commit is one that a round in this work tree has made."""
    return any(ended.commit == commit for _, ended in project_events(database, storable(tree), RoundEnded))


def last_round_starts(database: Database, tree: str, since: float) -> dict[str, float]:
    """When the work tree's last round on each task began, by the task's key, for the runs since a moment."""
    return dict(
        database.query(
            "SELECT json_extract(data, '$.key'), max(json_extract(data, '$.at')) FROM events WHERE type = "
            "'round_started' AND run IN (SELECT id FROM runs WHERE tree = ? AND coalesce(ended, ?) >= ?) GROUP BY 1",
            *(tree, since, since),
        )
    )


def _runs_where(database: Database, condition: str, *values: object) -> Iterator[StoredRun]:
    rows = database.query(f"SELECT {_COLUMNS} FROM runs WHERE {condition}", *values)
    return (StoredRun(database, *row) for row in rows)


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


def live_runs(database: Database) -> list[StoredRun]:
    rows = database.query("SELECT id, process FROM runs WHERE ended IS NULL ORDER BY started DESC")
    return [run_by_id(database, run_id) for run_id, process in rows if is_running(process)]


def revision(database: Database) -> int:
    """A number that changes whenever another connection writes to the database."""
    return int(database.query("PRAGMA data_version")[0][0])
