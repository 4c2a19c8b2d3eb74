"""What the dashboard's buttons do. Each answers with a sentence for the person."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Literal, TypeVar

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse

from ralph.calls.control import Control
from ralph.errors import Refusal
from ralph.jobs import BY_THE_USER, stop_job
from ralph.jobs.loop import LoopWork
from ralph.jobs.stopping import describe_stop
from ralph.jobs.supervisor import start_job
from ralph.launch.answer import answer_task
from ralph.launch.redo import redo_task
from ralph.launch.steering import steer
from ralph.log import NO_LOG
from ralph.publish.pull_request import submit_pull_request
from ralph.store.stored_run import StoredRun
from ralph.web.lookup import database_of, job_of, run_of
from ralph.web.run_view import RunView

_Body = TypeVar("_Body")


class _Order(msgspec.Struct):
    verb: Literal["note", "pause", "resume", "stop", "stop-after-round", "skip", "unpark", "retry-now"]
    text: str = ""
    task: str = ""  # The id of the task that a note is aimed at.


class _Decision(msgspec.Struct):
    task: str  # An id, or a key.
    text: str = ""


async def order(request: Request) -> JSONResponse:
    return await _act(request, _Order, lambda run, given: steer(run, given.verb, given.text, given.task or None))


async def answer(request: Request) -> JSONResponse:
    def act(run: StoredRun, given: _Decision) -> str:
        return answer_task(run.database, Path(run.tree), given.task, given.text, run.id)

    return await _act(request, _Decision, act)


async def redo(request: Request) -> JSONResponse:
    def act(run: StoredRun, given: _Decision) -> str:
        return redo_task(run.database, Path(run.tree), given.task, given.text, run.id, Control(), NO_LOG)

    return await _act(request, _Decision, act)


def approve(request: Request) -> JSONResponse:
    if not RunView(run := run_of(request)).plans_to_approve:
        raise Refusal(f"Run {run.id} has no plan that awaits approval.")
    return _carry_on(run, "Approved.")


def resume(request: Request) -> JSONResponse:
    if not (view := RunView(run_of(request))).can_resume:
        raise Refusal(view.aftermath.text if view.aftermath else f"Run {view.run.id} has nothing left to resume.")
    return _carry_on(view.run, "Resumed.")


def pull_request(request: Request) -> JSONResponse:
    return JSONResponse({"message": submit_pull_request(run_of(request))})


def stop(request: Request) -> JSONResponse:
    job = job_of(request)
    return JSONResponse({"message": describe_stop(job, stop_job(database_of(request), job, BY_THE_USER))})


async def _act(request: Request, shape: type[_Body], act: Callable[[StoredRun, _Body], str]) -> JSONResponse:
    """Reads the body, and acts on it in a thread, since that may take as long as the checks do."""
    try:
        given = msgspec.json.decode(await request.body(), type=shape)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise HTTPException(400, f"That request cannot be read: {error}.") from error
    return JSONResponse({"message": await asyncio.to_thread(lambda: act(run_of(request), given))})


def _carry_on(run: StoredRun, opening: str) -> JSONResponse:
    again = run.request().resumed({})
    job = start_job(LoopWork(again), again.project)
    return JSONResponse({"message": f"{opening} The work goes on as job {job.id}.", "goTo": f"/jobs/{job.id}"})
