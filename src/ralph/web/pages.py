"""The pages, and the stream that tells them to reload. They show only the history, and no file of a project."""

import asyncio
import functools
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response, StreamingResponse

from ralph.events import Changed
from ralph.jobs import GAP, list_jobs, read_tail
from ralph.publish.run_report import as_html
from ralph.store.keys import WATCHED_ISSUE
from ralph.store.memory import HEADINGS, Memory
from ralph.store.runs import revision
from ralph.store.tree_store import trees_with
from ralph.views.analysis import analyze
from ralph.views.issues import watched_repositories
from ralph.views.project_names import known_projects, project_namer
from ralph.views.task_records import last_changes
from ralph.views.timeline import events_of_round
from ralph.web.activity import activity_of
from ralph.web.job_view import JobView
from ralph.web.lookup import database_of, job_of, page_of, run_of
from ralph.web.rendering import render
from ralph.web.run_view import RunView

_ROUNDS_A_PAGE = 60
_SETTLED_JOBS_IN_HEADER = 5


def activity(request: Request) -> Response:
    database, page = database_of(request), page_of(request)
    return _page(request, "activity.html", activity=activity_of(database, list_jobs(database, None), page), page=page)


def run(request: Request) -> Response:
    view, page = RunView(run_of(request)), page_of(request)
    end = max(len(view.rounds) - (page - 1) * _ROUNDS_A_PAGE, 0)
    shown = view.rounds[max(end - _ROUNDS_A_PAGE, 0) : end]
    has_older = end > _ROUNDS_A_PAGE
    return _page(request, "run.html", project=view.run.tree, view=view, rounds=shown, page=page, has_older=has_older)


def rounds(request: Request) -> Response:
    """What a row of the front page unfolds into."""
    return HTMLResponse(render("unfolded.html", view=RunView(run_of(request))))


def diff(request: Request) -> Response:
    """What a task on the run's page unfolds into: its work, or the objective's."""
    stored, task = run_of(request), request.query_params.get("task")
    return HTMLResponse(render("diff.html", changed=last_changes(stored, task) if task else stored.last(Changed)))


def one_round(request: Request) -> Response:
    """The page of one round. Round 0 is what happened outside any round: the first checks, and classifying."""
    view, number = RunView(run_of(request)), request.path_params["number"]
    round_ = next((round_ for round_ in view.rounds if round_.number == number), None)
    if number and not round_:
        raise HTTPException(404, "This run has no such round.")
    attempts = defaultdict(list)
    for event in events_of_round(view.run, number or None):
        attempts[event.task, event.attempt].append(event)
    return _page(request, "round.html", project=view.run.tree, view=view, round=round_, attempts=attempts)


def report(request: Request) -> Response:
    stored = run_of(request)
    download = {"Content-Disposition": f'attachment; filename="ralph-{stored.id}.html"'}
    return HTMLResponse(as_html(stored), headers=download)


def job(request: Request) -> Response:
    database, found = database_of(request), job_of(request)
    output, narration = read_tail(database, found.id, "output")[0], read_tail(database, found.id, "narration")[0]
    project = JobView(database, found).project
    return _page(request, "job.html", project=project, job=found, output=output, narration=narration, gap=GAP)


def issues(request: Request) -> Response:
    return _page(request, "issues.html", repositories=watched_repositories(database_of(request)))


def analysis(request: Request) -> Response:
    project, known = _project(request)
    found = project and analyze(database_of(request), Path(project))
    return _page(request, "analysis.html", project=project, projects=known, analysis=found)


def memory(request: Request) -> Response:
    project, known = _project(request)
    entries = Memory(database_of(request), Path(project)).entries() if project else []
    return _page(request, "memory.html", project=project, projects=known, entries=entries, headings=HEADINGS)


def refused(request: Request, error: Exception) -> Response:
    status, message = (error.status_code, error.detail) if isinstance(error, HTTPException) else (409, str(error))
    if request.method == "POST":
        return JSONResponse({"message": message}, status)
    return _page(request, "missing.html", status, message=message)


def _project(request: Request) -> tuple[str | None, list[str]]:
    known = known_projects(database_of(request))
    chosen = request.query_params.get("project")
    if chosen and chosen not in known:
        raise HTTPException(404, "Ralph has not run in that project.")
    return chosen or next(iter(known), None), known


def _page(request: Request, template: str, status: int = 200, project: str | None = None, **values: object) -> Response:
    """Renders a page with its header, which lists the jobs and links to `project`'s analysis and memory."""
    database = database_of(request)
    jobs = list_jobs(database, None)[::-1]
    shared = {
        "project": project,
        "has_issues": bool(trees_with(database, WATCHED_ISSUE)),
        "project_name": project_namer(database),
        "job_view": functools.partial(JobView, database),
        "running_jobs": [job for job in jobs if not job.settled],
        "settled_jobs": [job for job in jobs if job.settled][:_SETTLED_JOBS_IN_HEADER],
    }
    return HTMLResponse(render(template, **shared, **values), status)


_POLL_SECONDS = 0.2
_TICK_SECONDS = 2  # Clocks move on, and processes die, without anything being written.


async def changes(request: Request) -> StreamingResponse:
    state = request.app.state

    async def stream() -> AsyncIterator[str]:
        seen = None
        yield "retry: 1000\n\n"
        while not state.server.should_exit:  # The server waits for open streams before it ends.
            now = await asyncio.to_thread(revision, state.database), time.time() // _TICK_SECONDS
            if now != seen:
                seen = now
                yield "data: changed\n\n"
            await asyncio.sleep(_POLL_SECONDS)

    return StreamingResponse(stream(), media_type="text/event-stream")
