"""Notifications: when a run ends by itself, starts a long wait, or makes no progress."""

import contextlib
import json
import sqlite3
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from typing import Any

from ralph import events
from ralph.config import NotifySettings
from ralph.errors import Refusal, require_extra
from ralph.log import Listener, Log
from ralph.process.commands import ProgramFailed, run_program
from ralph.process.messages import python_command
from ralph.process.runner import Command
from ralph.report import COMPLETE_PROMISE
from ralph.store.database import Database, storable
from ralph.util.paths import work_tree_of
from ralph.util.text import keep_start, one_line
from ralph.views.project_names import project_namer

LONG_WAIT_SECONDS = 300
DELIVERY_SECONDS = 10
_MESSAGE_CHARS = 1800  # Chat services refuse much more.
_ENDINGS = {"complete": "is done", "failed": "failed", "blocked": "needs you", "limit": "reached a limit"}


@contextlib.contextmanager
def notifier(settings: NotifySettings, project: Path, log: Log) -> Iterator[Listener]:
    """Gives a listener that sends notifications in the background. Leaving the context waits for them."""
    require_notify_extra(settings)
    with ThreadPoolExecutor(2, "ralph-notify") as pool:
        yield _Notifier(settings, project, log, pool).on_event


def require_notify_extra(settings: NotifySettings) -> None:
    if settings.urls:
        require_extra("notify", "apprise", '"notify.urls"')


def _name_of(project: Path) -> str:
    tree = work_tree_of(project)
    try:
        with Database() as database:
            return project_namer(database)(storable(tree))
    except (Refusal, sqlite3.Error):  # The notification may be about that very failure.
        return tree.name


class _Notifier:
    def __init__(self, settings: NotifySettings, project: Path, log: Log, pool: Executor) -> None:
        self._settings = settings
        self._project = project
        self._log = log
        self._pool = pool
        self._run_id = ""
        self._waiting_since: float | None = None  # Growing delays add up to one wait, until a call gets through.
        self._wait_announced = False

    def on_event(self, event: events.Event) -> None:
        match event:
            case events.RunStarted(run_id):
                self._run_id = run_id
            case events.CallEnded(outcome) if outcome not in ("limit", "outage"):
                self._waiting_since, self._wait_announced = None, False
            case events.Waiting(reason, agent, message, until) if not self._wait_announced:
                self._waiting_since = self._waiting_since or event.at
                if until - self._waiting_since >= LONG_WAIT_SECONDS:
                    self._wait_announced = True
                    text = f"Waiting for {agent} until {datetime.fromtimestamp(until):%a %H:%M} ({reason}): {message}"
                    self._send("is waiting", {"status": "waiting", "message": text, "until": until})
            case events.Notice(message, notify=True):
                self._send("may be stuck", {"status": "warning", "message": message})
            case events.RunEnded(result) if result.status in _ENDINGS:
                self._send(_ENDINGS[result.status], result.as_dict())

    def _send(self, what: str, facts: dict[str, Any]) -> None:
        if not (self._settings.command or self._settings.urls):
            return
        title = f"Ralph {what} in {one_line(_name_of(self._project))}"
        if command := self._settings.command:
            notice = {"runId": self._run_id, "folder": str(self._project), "title": title} | facts
            self._pool.submit(self._deliver, "notify.command", ["/bin/sh", "-c", command], notice)
        if urls := self._settings.urls:
            body = keep_start(facts["message"].removeprefix(COMPLETE_PROMISE).strip(), _MESSAGE_CHARS)
            sender = python_command("ralph.publish.send_to_urls")
            self._pool.submit(self._deliver, "notify.urls", sender, {"urls": urls, "title": title, "body": body})

    def _deliver(self, setting: str, argv: list[str], notice: dict[str, Any]) -> None:
        command = Command(argv, self._project, stdin=f"{json.dumps(notice)}\n".encode())
        try:
            run_program(self._run_id, command, DELIVERY_SECONDS)
        except ProgramFailed as failure:
            self._log.warn(f"A notification through {setting} failed: {one_line(str(failure), 300)}")
