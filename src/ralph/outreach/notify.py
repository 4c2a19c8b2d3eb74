"""Notifications."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from ralph.config import NotifySettings
from ralph.errors import Refusal
from ralph.history.journal import Listener, Log


@contextlib.contextmanager
def notifier(settings: NotifySettings, project: Path, log: Log) -> Iterator[Listener]:
    if settings.urls or settings.command:
        raise Refusal('"notify" is not available yet.')
    yield lambda _: None
