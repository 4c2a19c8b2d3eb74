"""The front page's list: the runs and jobs of all projects, in one order."""

import time

from msgspec import Struct

from ralph.jobs import Job
from ralph.store.database import Database
from ralph.store.runs import live_runs, recent_runs, run_by_id
from ralph.views.attention import needs_you_everywhere
from ralph.views.items import Item
from ralph.views.spending import Totals, totals_since
from ralph.web.run_view import RunView

ROWS_A_PAGE = 50
_DAY_SECONDS = 86400

Row = RunView | Job


class FrontPage(Struct, frozen=True):
    running: list[Row]
    needs_user: list[Row]  # The ended runs that have `items`, however old they are.
    earlier: list[Row]
    has_older: bool
    last_day: Totals
    items_by_run: dict[str, list[Item]]  # What needs the user.


def activity_of(database: Database, all_jobs: list[Job], page: int) -> FrontPage:
    jobs = [job for job in all_jobs if not job.run]  # A loop is one row, whether or not a job holds it.
    live = [RunView(run) for run in live_runs(database)]
    end = page * ROWS_A_PAGE
    recent = [RunView(run) for run in recent_runs(database, None, end + len(live) + 1)]
    past = _newest_first([*(view for view in recent if not view.live), *(job for job in jobs if job.settled)])
    items = needs_you_everywhere(database)
    running = _newest_first([*live, *(job for job in jobs if not job.settled)])
    with_items = (RunView(run_by_id(database, run_id)) for run_id in items)
    needs_user = _newest_first([view for view in with_items if not view.live])
    earlier = [row for row in past[end - ROWS_A_PAGE : end] if not (isinstance(row, RunView) and row.run.id in items)]
    last_day = totals_since(database, time.time() - _DAY_SECONDS)
    return FrontPage(running, needs_user, earlier, len(past) > end, last_day, items)


def _newest_first(rows: list[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: -(row.run if isinstance(row, RunView) else row).started)
