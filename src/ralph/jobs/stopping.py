"""Stopping a job from any process."""

from ralph.jobs.registry import Job, find_job
from ralph.process.detached import stop_process
from ralph.store.database import Database
from ralph.util.masking import Secrets
from ralph.util.text import one_line

BY_THE_USER = "cancelled by the user"


def stop_job(database: Database, job: Job, reason: str) -> Job:
    """Blocks until the job has settled and its processes are gone, and gives it as it then stands.

    That takes under a second, unless a process ignores being told to end. A job that
    reached its own end first keeps that state.
    """
    if not job.settled:
        database.query(
            "UPDATE jobs SET status = 'stopping', detail = ? WHERE id = ? AND status = 'running'",
            *(one_line(Secrets().mask(reason), 500), job.id),
        )
        stop_process(job.process)
    return find_job(database, job.id, None)


def describe_stop(before: Job, after: Job) -> str:
    if before.settled or after.status != "killed":
        return f"job {after.id} had already finished {after.status_line}"
    return f"stopped job {after.id} {after.status_line}"
