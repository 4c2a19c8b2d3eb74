"""Starting a job, and the detached process that supervises it."""

import contextlib
import functools
from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar, NamedTuple

from ralph.calls.control import Control
from ralph.config import load_config
from ralph.errors import Refusal
from ralph.jobs import registry
from ralph.jobs.recorder import Recorder
from ralph.jobs.registry import Job, JobKind, NewJob, Settled
from ralph.process.detached import OnReady, start_detached
from ralph.process.runner import Runner
from ralph.process.signals import on_stop_signal
from ralph.store.database import Database, storable
from ralph.util.masking import Secrets
from ralph.util.paths import make_private
from ralph.util.text import one_line
from ralph.workspace.private_file_search import mask_users_keys

TICK_SECONDS = 0.4  # A job may idle for days, so it looks for a stop less often than a run does.


class Ending(NamedTuple):
    status: Settled
    detail: str = ""
    result: str = ""  # The last of its output.


STOPPED = Ending("killed", "its supervisor was told to stop")  # Whoever asked may have recorded a better reason.


class JobWork(ABC):
    """What one kind of job does. It is pickled, and runs in the supervisor."""

    kind: ClassVar[JobKind]

    @property
    @abstractmethod
    def label(self) -> str: ...

    @property
    def terminal(self) -> str | None:
        return None

    @abstractmethod
    def run(self, supervisor: "Supervisor") -> Ending:
        """Does the job. Until `supervisor.mark_started`, a `Refusal` reaches the starter and leaves no job."""


def start_job(work: JobWork, folder: Path, *, from_chat: bool = False) -> Job:
    """Starts a supervisor for the work, and returns once the job has started."""
    require_no_round()
    job_id = start_detached(functools.partial(_supervise, work, folder, from_chat))
    with Database() as database:
        return registry.find_job(database, job_id, None)


def require_no_round() -> None:
    if registry.in_a_round():
        raise Refusal("This is a round (RALPH_RUN_ID is set), and a round does not fan out into jobs or workflows.")


class Supervisor:
    """Runs one job's work, and records its output, its progress and how it ended."""

    def __init__(self, database: Database, job: Job, folder: Path, control: Control, limit: int, on_ready: OnReady):
        self.database = database
        self.job = job
        self.folder = folder
        self.control = control
        self.secrets = Secrets()
        self.output = Recorder(database, job.id, "output", limit)
        self._narration = Recorder(database, job.id, "narration", limit)
        self._on_ready: OnReady | None = on_ready

    @property
    def logs(self) -> Path:
        return make_private(registry.job_folder(self.job.id))

    def mark_started(self, *, run_id: str | None = None) -> None:
        self.database.query("UPDATE jobs SET run = ? WHERE id = ?", run_id, self.job.id)
        if self._on_ready:
            self._on_ready(self.job.id)
            self._on_ready = None

    def narrate(self, text: str) -> None:
        self._narration.add(f"{self.secrets.mask(text)}\n")

    def show_progress(self, text: str) -> None:
        self.database.query("UPDATE jobs SET progress = ? WHERE id = ?", self._line(text), self.job.id)

    def runner(self) -> contextlib.closing[Runner]:
        return contextlib.closing(Runner(self.job.process, tick=TICK_SECONDS))

    def run_work(self, work: JobWork) -> None:
        try:
            ending = work.run(self)
        except Exception as fault:  # Nobody reads this process's stderr, so the job must say it.
            cause = str(fault) if isinstance(fault, Refusal | OSError) else repr(fault)
            if self._on_ready:
                registry.remove_job(self.database, self.job.id)
                raise Refusal(cause) from fault
            ending = Ending("failed", cause)
        self.output.add(self.secrets.mask(ending.result))
        self.output.save()
        self._narration.save()
        registry.settle(self.database, self.job.id, ending.status, self._line(ending.detail))

    def _line(self, text: str) -> str:
        return one_line(self.secrets.mask(storable(text)), 500)


def _supervise(work: JobWork, folder: Path, from_chat: bool, on_ready: OnReady) -> None:
    control, limit = Control(), load_config(folder).job_tail_bytes
    mask_users_keys(folder)
    with on_stop_signal(control.stop), Database() as database:
        job = registry.add_job(database, NewJob(work.kind, work.label, folder, work.terminal, limit, from_chat))
        Supervisor(database, job, folder, control, limit, on_ready).run_work(work)
