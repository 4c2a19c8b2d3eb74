"""Giving a new job its id and one of its session's places, and removing old jobs."""

import shutil
import time
from pathlib import Path
from typing import NamedTuple

from ralph.errors import Refusal
from ralph.jobs.registry import Job, Kind, find_job, job_folder, select_jobs, session_of
from ralph.process.identity import identify
from ralph.store.database import Database, storable
from ralph.util.masking import Secrets
from ralph.util.text import one_line

MOST_PER_SESSION = 10


class NewJob(NamedTuple):
    kind: Kind
    label: str
    folder: Path
    terminal: str | None
    tail_bytes: int
    from_chat: bool


def admit(database: Database, new_job: NewJob) -> Job:
    """Records a job with this process as its supervisor."""
    kind, session = new_job.kind, session_of(new_job.folder)
    with database.transaction():
        unsettled = select_jobs(database, "session = ? AND ended IS NULL", session)
        for job in unsettled:
            if job.terminal and job.terminal == new_job.terminal:
                raise Refusal(f'The terminal "{job.terminal}" is busy with job {job.id}. Wait for it, or kill it.')
        if len(unsettled) >= MOST_PER_SESSION:
            raise Refusal(
                f"This session already has {MOST_PER_SESSION} background jobs running, which is the limit. "
                "To free a place, wait for one to finish, or stop one with `ralph job kill ID` or the job_kill tool."
            )
        [(number,)] = database.query("SELECT coalesce(max(number), 0) + 1 FROM jobs WHERE kind = ?", kind)
        row = new_job._asdict() | {
            "id": f"{kind}-{number}",
            "number": number,
            "session": session,
            "folder": storable(new_job.folder),
            "label": one_line(Secrets().mask(new_job.label)),
            "process": identify(),
            "started": time.time(),
        }
        database.query(f"INSERT INTO jobs ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", *row.values())
    return find_job(database, str(row["id"]), session)


def remove_job(database: Database, job_id: str) -> None:
    shutil.rmtree(job_folder(job_id), ignore_errors=True)
    database.query("DELETE FROM jobs WHERE id = ?", job_id)


def expired_jobs(database: Database, tree: Path | None, before: float) -> list[Job]:
    """Those of one work tree, or everyone's. The newest of each kind stays, so that no id is used twice."""
    superseded = "number < (SELECT max(number) FROM jobs AS other WHERE other.kind = jobs.kind)"
    old = select_jobs(database, f"ended < ? AND {superseded}", before)
    return [job for job in old if tree is None or Path(job.folder).is_relative_to(tree)]
