"""The front page's list: the runs and jobs of all projects, in one order."""

import time
from dataclasses import dataclass

from ralph.jobs import Job
from ralph.store.database import Database
from ralph.store.runs import live_runs, recent_runs
from ralph.views.spending import Totals, totals_since
from ralph.web.run_view import RunView

ROWS_A_PAGE = 50
_DAY_SECONDS = 86400
_NEEDS_USER = ("blocked", "failed", "interrupted", "limit")

Row = RunView | Job


@dataclass(frozen=True)
class FrontPage:
    running: list[Row]
    needs_user: list[Row]  # Projects whose latest run stopped short.
    earlier: list[Row]
    has_older: bool
    last_day: Totals


def activity_of(database: Database, all_jobs: list[Job], page: int) -> FrontPage:
    jobs = [job for job in all_jobs if not job.run]  # A loop is one row, whether or not a job holds it.
    live = [RunView(run) for run in live_runs(database)]
    end = page * ROWS_A_PAGE
    recent = [RunView(run) for run in recent_runs(database, None, end + len(live) + 1)]
    past = _newest_first([*(view for view in recent if not view.live), *(job for job in jobs if job.settled)])
    shown = past[end - ROWS_A_PAGE : end]
    needs_user: list[Row] = [row for row in shown if isinstance(row, RunView) and row.state in _NEEDS_USER]
    running = _newest_first([*live, *(job for job in jobs if not job.settled)])
    earlier = [row for row in shown if row not in needs_user]
    last_day = totals_since(database, time.time() - _DAY_SECONDS)
    return FrontPage(running, needs_user, earlier, len(past) > end, last_day)


def _newest_first(rows: list[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: -(row.run if isinstance(row, RunView) else row).started)
