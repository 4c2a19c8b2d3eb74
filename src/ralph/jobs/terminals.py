"""The table of lasting terminals. Each has a detached host, which outlives the jobs that are sent to it."""

import shutil
from pathlib import Path
from typing import Any, NamedTuple

from ralph.errors import Refusal
from ralph.jobs.registry import select_jobs
from ralph.jobs.stopping import stop_job
from ralph.process.detached import stop_process
from ralph.process.identity import is_running
from ralph.store.database import Database, storable
from ralph.util.paths import state_folder
from ralph.util.text import one_line


class OpenTerminal(NamedTuple):
    name: str
    session: str
    folder: str
    process: str
    job: str | None  # The send that it is busy with.

    @property
    def line(self) -> str:
        return f"{self.name} {f'busy with job {self.job}' if self.job else 'idle'}"

    def as_dict(self) -> dict[str, Any]:
        return {"name": self.name, "job": self.job, "session": self.session, "folder": self.folder}


def host_folder(process: str) -> Path:
    return state_folder() / "terminals" / process


def list_terminals(database: Database, session: str | None) -> list[OpenTerminal]:
    sends = select_jobs(database, "terminal IS NOT NULL AND ended IS NULL")
    busy = {(job.session, job.terminal): job.id for job in sends}
    terminals = []
    for name, owner, folder, process in database.query(
        "SELECT name, session, folder, process FROM terminals WHERE session = coalesce(?, session) ORDER BY started",
        session,
    ):
        if is_running(process):
            terminals.append(OpenTerminal(name, owner, folder, process, busy.get((owner, name))))
        else:
            from ralph.process.reap import end_tagged  # Slow to import, and seldom needed.

            end_tagged(f"{process}/")  # In case its keeper was killed with it.
            forget_terminal(database, process)
    return terminals


def close_terminal(database: Database, name: str, session: str | None, reason: str) -> None:
    """Ends its shell and all that runs in it. `reason` is for a send that is still running."""
    named = [terminal for terminal in list_terminals(database, session) if terminal.name == storable(name)]
    if not named:
        raise Refusal(f'There is no open terminal "{one_line(name)}".')
    if len(named) > 1:
        raise Refusal(f'Several sessions have a terminal "{name}". Choose one with RALPH_SESSION.')
    for job in select_jobs(database, "id = ?", named[0].job):
        stop_job(database, job, reason)
    stop_process(named[0].process)


def forget_terminal(database: Database, process: str) -> None:
    database.query("DELETE FROM terminals WHERE process = ?", process)
    shutil.rmtree(host_folder(process), ignore_errors=True)
