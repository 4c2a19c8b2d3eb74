"""What a job's own session reads: the output that is new to it, and one notice when the job settles."""

from ralph.jobs.recorder import read_tail
from ralph.jobs.registry import Job, in_a_round, select_jobs
from ralph.store.database import Database
from ralph.util.text import keep_start

NO_JOBS = "(no background jobs)"
_VALUE_CHARS = 16_384


def started_line(job: Job) -> str:
    subject = f'workflow "{job.label}" ' if job.kind == "workflow" else ""
    return f"{subject}started in the background as job {job.id}."


def read_new_output(database: Database, job: Job, *, as_viewer: bool = False) -> str:
    """The output since the last read, then the status. A viewer gets all that is kept, and marks none as read.

    The status is from before the output was read, so no output can follow a status that says it has settled.
    """
    if as_viewer:
        text, _ = read_tail(database, job.id, "output")
    else:
        with database.transaction():
            [(position,)] = database.query("SELECT read_up_to FROM jobs WHERE id = ?", job.id)
            text, position = read_tail(database, job.id, "output", position)
            database.query("UPDATE jobs SET read_up_to = ? WHERE id = ?", position, job.id)
    shown = text.removesuffix("\n") if text else "(no new output)"
    return f"{shown}\n{job.status_line}"


def unannounced(database: Database, session: str, *, to_chat: bool) -> list[Job]:
    """The settled jobs whose notice is due. A command line leaves those that a chat started to the chat."""
    if in_a_round():  # A round's agent shares the project's session, but the notices are not for it.
        return []
    jobs = select_jobs(database, "session = ? AND NOT announced AND (? OR NOT from_chat)", session, to_chat)
    return [job for job in jobs if job.settled]


def take_notices(database: Database, session: str, *, to_chat: bool) -> dict[str, str]:
    """The notices that are due, by job id. Each is returned only once."""
    mark_announced = "UPDATE jobs SET announced = TRUE WHERE id = ? AND NOT announced RETURNING id"
    due = unannounced(database, session, to_chat=to_chat)
    return {job.id: notice_of(database, job) for job in due if database.query(mark_announced, job.id)}


def notice_of(database: Database, job: Job) -> str:
    line = f"background job {job.id} ({job.kind}: {job.label}) finished {job.status_line}."
    if job.kind != "workflow" or job.status != "completed":
        return line
    value, _ = read_tail(database, job.id, "output")
    return f"{line}\n{keep_start(value.rstrip(), _VALUE_CHARS)}"
