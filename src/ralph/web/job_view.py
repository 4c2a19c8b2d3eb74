"""One job as the pages show it. Its stored status says only that it ended, so trouble is read from its detail."""

import re
from functools import cached_property

from ralph.jobs import Job, read_tail
from ralph.jobs.recorder import Stream, last_lines
from ralph.store.database import Database
from ralph.util.text import one_line
from ralph.views.project_names import project_of_job

_NARRATED_LINES = 3
_TROUBLE_IN_DETAIL = {
    "failed": re.compile(r"exit code: [1-9]\d*$"),
    "blocked": re.compile(r"^blocked$"),
    "limit": re.compile(r"^limit reached$"),
    "partly failed": re.compile(r"^[\d,]+ agents?, \d+ failed"),
}


class JobView:
    def __init__(self, database: Database, job: Job) -> None:
        self._database = database
        self._job = job

    @cached_property
    def state(self) -> str:
        """Its status, with the kinds of trouble told from `completed`."""
        if self._job.status != "completed":
            return self._job.status
        return next((state for state, sign in _TROUBLE_IN_DETAIL.items() if sign.search(self._job.detail)), "completed")

    @property
    def project(self) -> str:
        return project_of_job(self._job.session, self._job.folder)

    @cached_property
    def trouble(self) -> str:
        """The latest line of a job that ended badly, if that adds to its detail."""
        if self.state not in _TROUBLE_IN_DETAIL:
            return ""
        if self._job.kind == "loop":  # Its output is the run's result, which opens with how it ended.
            lines = [one_line(read_tail(self._database, self._job.id, "output")[0].partition("\n")[0], 500)]
        else:
            stream: Stream = "narration" if self._job.kind == "workflow" else "output"
            lines = last_lines(self._database, self._job.id, stream, 1)
        return next((line for line in lines if line != self._job.detail), "")

    @cached_property
    def narration(self) -> list[str]:
        """The latest lines of a job that is still running."""
        return [] if self._job.settled else last_lines(self._database, self._job.id, "narration", _NARRATED_LINES)
