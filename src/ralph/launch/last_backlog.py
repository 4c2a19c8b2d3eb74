"""Staying with the last run's backlog when one of its agents has written a file that Ralph would find first.

Agents like to keep notes in an IMPLEMENTATION_PLAN.md, and a run on those would call the real work complete.
"""

import contextlib
import itertools
import os
from pathlib import Path

from msgspec import structs

from ralph.backlog.find import find_backlog
from ralph.backlog.find_plans import has_open_tasks
from ralph.backlog.of_run import backlog_of
from ralph.config import load_config
from ralph.errors import Refusal
from ralph.events import Changed
from ralph.options import Request
from ralph.process.lock import last_alive
from ralph.store.database import Database
from ralph.store.runs import recent_runs
from ralph.store.stored_run import StoredRun
from ralph.util.files import changed_between
from ralph.util.paths import work_tree_of

_RUNS_LOOKED_AT = 100


def with_last_backlog(request: Request, database: Database) -> Request:
    """Names that backlog in the request, if it still has open tasks and the user has named none."""
    if request.kind != "run" or request.resuming or request.tasks is not None:
        return request
    recent = recent_runs(database, [work_tree_of(request.project)], _RUNS_LOOKED_AT)
    runs = (
        run for run in recent if run.kind == "run" and run.request().folder == request.folder and not run.is_watched
    )
    if not (last_run := next(runs, None)):
        return request
    with contextlib.suppress(Refusal):  # The run itself says what is wrong.
        last, found = backlog_of(last_run), find_backlog(request.project)
        is_displaced = load_config(request.project).tasks is None and found.path != last.path and last.path.exists()
        own_runs = (run for run in itertools.chain([last_run], runs) if run.label == last_run.label)
        that_found_it = (run for run in own_runs if "tasks" not in run.request().given)
        if is_displaced and any(_wrote(run, found.path) for run in that_found_it) and has_open_tasks(last):
            return structs.replace(request, tasks=os.path.relpath(last.path, request.project.resolve()))
    return request


def _wrote(run: StoredRun, place: Path) -> bool:
    """Whether its agents wrote the file, or in the folder. A call that was killed has left no record of that."""
    root, was_killed_in_the_folder = Path(run.tree), run.status == "interrupted" and not run.worktree_branch
    if was_killed_in_the_folder and changed_between(place, run.started, last_alive(root)):
        return True
    return any((root / path).is_relative_to(place) for changed in run.events(Changed) for path in changed.files)
