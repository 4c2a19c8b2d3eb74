"""What the agent calls of subagent jobs and workflows used. They belong to no run, so no journal has them."""

import contextlib
import sqlite3
import time
import uuid

from ralph.errors import Refusal
from ralph.events import CallEnded, CallStarted, Event, UsedSoFar
from ralph.process.identity import identify
from ralph.store.database import Database
from ralph.store.keys import JOB_CALL, JobCall
from ralph.store.tree_store import TreeStore, values_everywhere
from ralph.usage import UsageTotal
from ralph.util.paths import state_folder

KEPT_SECONDS = 86400
_UNWRITABLE = (Refusal, sqlite3.Error)  # A full disk must not end the agent's work.


class CallRecorder:
    """Stores the usage of calls that are made one after another, as each starts, goes on and ends."""

    def __init__(self) -> None:
        self._key = JOB_CALL

    def record(self, event: Event) -> None:
        match event:
            case CallStarted():
                self._key = JOB_CALL.of(uuid.uuid4().hex)
                self._save(JobCall(event.at, UsageTotal(), identify()))
            case UsedSoFar(usage):
                self._save(JobCall(event.at, usage, identify()))
            case CallEnded(usage=usage):
                self._save(JobCall(event.at, usage))

    def _save(self, call: JobCall) -> None:
        with contextlib.suppress(*_UNWRITABLE), Database() as database:
            _store_of(database).set(self._key, call)


def job_calls_since(database: Database, moment: float) -> list[JobCall]:
    return [call for call in values_everywhere(database, JOB_CALL) if call.at > moment]


def remove_old_job_calls() -> None:
    with contextlib.suppress(*_UNWRITABLE), Database() as database:
        store, oldest = _store_of(database), time.time() - KEPT_SECONDS
        store.remove(*(key for key, call in store.get_all(JOB_CALL).items() if call.at < oldest))


def _store_of(database: Database) -> TreeStore:
    """The state of Ralph's own folder. A project's state is copied with the project, which would count calls twice."""
    return TreeStore(database, state_folder())
