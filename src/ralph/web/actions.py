"""What the dashboard's buttons do. Each answers with a sentence for the person."""

import asyncio

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse

from ralph.errors import Refusal
from ralph.jobs import BY_THE_USER, stop_job
from ralph.jobs.loop import LoopWork
from ralph.jobs.stopping import describe_stop
from ralph.jobs.supervisor import start_job
from ralph.launch.steering import steer
from ralph.store.runs import Verb
from ralph.web.lookup import database_of, job_of, run_of
from ralph.web.run_view import RunView


class _Order(msgspec.Struct):
    verb: Verb
    text: str = ""


async def order(request: Request) -> JSONResponse:
    try:
        given = msgspec.json.decode(await request.body(), type=_Order)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise HTTPException(400, f"That is not an order: {error}.") from error
    return JSONResponse({"message": await asyncio.to_thread(lambda: steer(run_of(request), given.verb, given.text))})


def approve(request: Request) -> JSONResponse:
    run = run_of(request)
    if not RunView(run).plans_to_approve:
        raise Refusal(f"Run {run.id} has no plan that awaits approval.")
    again = msgspec.structs.replace(run.request(), resuming=True)
    job = start_job(LoopWork(again), again.project)
    return JSONResponse({"message": f"Approved. The work goes on as job {job.id}.", "goTo": f"/jobs/{job.id}"})


def stop(request: Request) -> JSONResponse:
    job = job_of(request)
    return JSONResponse({"message": describe_stop(job, stop_job(database_of(request), job, BY_THE_USER))})
