"""From a request's address to the records that it names. Nothing in an address is ever used as a path."""

from starlette.exceptions import HTTPException
from starlette.requests import Request

from ralph.errors import Refusal
from ralph.jobs import Job, find_job
from ralph.store.database import Database
from ralph.store.runs import run_by_id
from ralph.store.stored_run import StoredRun


def database_of(request: Request) -> Database:
    database: Database = request.app.state.database
    return database


def run_of(request: Request) -> StoredRun:
    try:
        return run_by_id(database_of(request), request.path_params["run"])
    except Refusal as refusal:
        raise HTTPException(404, "There is no such run. `ralph gc` may have removed it.") from refusal


def job_of(request: Request) -> Job:
    try:
        return find_job(database_of(request), request.path_params["job"], None)
    except Refusal as refusal:
        raise HTTPException(404, "There is no such job.") from refusal


def page_of(request: Request) -> int:
    """The page number that the request asks for. Page 1 holds the newest."""
    page = request.query_params.get("page", "1")
    if not (page.isascii() and page.isdigit() and len(page) < 7 and int(page)):
        raise HTTPException(404, "There is no such page.")
    return int(page)
