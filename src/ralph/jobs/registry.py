"""The table of jobs: adding, finding, settling and removing them. A job settles when it ends, for any reason."""

import os
import shutil
import time
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ralph.errors import Refusal
from ralph.process.identity import identify, is_running
from ralph.store.database import Database, storable
from ralph.util.masking import Secrets
from ralph.util.paths import state_folder, work_tree_of
from ralph.util.text import one_line

MOST_PER_SESSION = 10

JobKind = Literal["shell", "terminal", "subagent", "workflow", "loop"]
Settled = Literal["completed", "failed", "killed"]


class Job(NamedTuple):
    """A job as it stood when it was read. Its label, detail and progress are masked, printable lines."""

    id: str
    kind: JobKind
    label: str
    status: Literal["running", "stopping"] | Settled
    detail: str  # The exit code, the failure, or the reason for a stop. May be empty.
    progress: str  # A workflow's phase or a loop's round, until it settles. For people only.
    session: str
    folder: str
    started: float
    ended: float | None
    run: str | None  # The id of a loop job's run.
    terminal: str | None
    process: str

    @property
    def settled(self) -> bool:
        return self.ended is not None

    @property
    def line(self) -> str:
        return f"{self.id} [{self.kind}] {self.status} — {self.label}"

    @property
    def status_line(self) -> str:
        return f"[status: {self.status}, {self.detail}]" if self.detail else f"[status: {self.status}]"

    def as_dict(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "kind": self.kind,
            "label": self.label,
            "status": self.status,
            "detail": self.detail or None,
            "progress": self.progress or None,
            "session": self.session,
            "folder": self.folder,
            "started": self.started,
            "ended": self.ended,
            "runId": self.run,
        }


class NewJob(NamedTuple):
    kind: JobKind
    label: str
    folder: Path
    terminal: str | None
    tail_bytes: int
    from_chat: bool


def session_of(folder: Path) -> str:
    return storable(os.environ.get("RALPH_SESSION") or work_tree_of(folder))


def in_a_round() -> bool:
    return bool(os.environ.get("RALPH_RUN_ID"))


def job_folder(job_id: str) -> Path:
    """The folder for the logs of a job's agents."""
    return state_folder() / "jobs" / job_id


def add_job(database: Database, new_job: NewJob) -> Job:
    """Records a job with this process as its supervisor."""
    kind, session = new_job.kind, session_of(new_job.folder)
    with database.transaction():
        running = select_jobs(database, "session = ? AND ended IS NULL", session)
        for job in running:
            if job.terminal and job.terminal == new_job.terminal:
                raise Refusal(f'The terminal "{job.terminal}" is busy with job {job.id}. Wait for it, or kill it.')
        if len(running) >= MOST_PER_SESSION:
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
    """The jobs that ended before a time, in one work tree or all. The newest of each kind stays, so no id recurs."""
    superseded = "number < (SELECT max(number) FROM jobs AS other WHERE other.kind = jobs.kind)"
    old = select_jobs(database, f"ended < ? AND {superseded}", before)
    return [job for job in old if tree is None or Path(job.folder).is_relative_to(tree)]


def list_jobs(database: Database, session: str | None) -> list[Job]:
    """Oldest first: one session's jobs, or everyone's."""
    return select_jobs(database, "session = ?", session) if session else select_jobs(database, "TRUE")


def find_job(database: Database, job_id: str, session: str | None) -> Job:
    """The job with this id. Refuses an unknown id, and another session's unless `session` is None."""
    found = select_jobs(database, "id = ?", storable(job_id))
    if not found:
        raise Refusal(f'There is no job "{one_line(job_id)}". The job list shows the ids.')
    if session not in (None, found[0].session):
        raise Refusal(f"Job {job_id} belongs to another session.")
    return found[0]


def select_jobs(database: Database, condition: str, *values: object) -> list[Job]:
    """The jobs that match an SQL condition. Any whose supervisor has died is settled first."""

    def select() -> list[Job]:
        statement = f"SELECT {', '.join(Job._fields)} FROM jobs WHERE {condition} ORDER BY started"
        return [Job(*row) for row in database.query(statement, *values)]

    jobs = select()
    orphans = [job for job in jobs if not job.settled and not is_running(job.process)]
    for job in orphans:
        _settle_orphan(database, job.id)
    return select() if orphans else jobs


def settle(database: Database, job_id: str, status: Settled, detail: str) -> None:
    """Records how a job ended, unless that is recorded already. A killed job keeps the reason given for the stop."""
    database.query(
        "UPDATE jobs SET detail = iif(status = 'stopping' AND ? = 'killed', detail, ?), status = ?,"
        " progress = '', ended = ? WHERE id = ? AND ended IS NULL",
        *(status, detail, status, time.time(), job_id),
    )


def _settle_orphan(database: Database, job_id: str) -> None:
    from ralph.process.reap import end_tagged  # Slow to import, and seldom needed.

    query = "SELECT status, process, run FROM jobs WHERE id = ? AND ended IS NULL"
    for status, process, run in database.query(query, job_id):
        end_tagged(f"{run or process}/")  # In case its keepers were killed with it.
        settle(database, job_id, "killed" if status == "stopping" else "failed", "its supervisor died")
