"""Background jobs. Each has a detached supervisor, and everything about it is in the history.

A viewer, such as the dashboard, needs only these:

    for job in list_jobs(database, session=None):       # Everyone's; or one session's.
        text, position = read_tail(database, job.id, "narration", after=0)
        text, position = read_tail(database, job.id, "narration", after=position)
    stop_job(database, find_job(database, "shell-1", session=None), BY_THE_USER)
"""

from ralph.jobs.recorder import GAP, read_tail
from ralph.jobs.registry import Job, find_job, list_jobs, session_of
from ralph.jobs.stopping import BY_THE_USER, stop_job

__all__ = ["BY_THE_USER", "GAP", "Job", "find_job", "list_jobs", "read_tail", "session_of", "stop_job"]
