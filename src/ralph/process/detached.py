"""Processes that outlive whoever starts them, and are stopped by their recorded identity."""

import contextlib
import os
import signal
import time

from ralph.process.identity import is_running, pid_of

_PATIENCE_SECONDS = 15  # Longer than a keeper takes to give up on what it cannot end.


def dismiss(identity: str) -> None:
    """Asks a process to stop, and waits until it has. One that does not is killed."""
    for numbers in ((signal.SIGTERM, signal.SIGCONT), (signal.SIGKILL,)):
        for number in numbers:
            if is_running(identity):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid_of(identity), number)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while is_running(identity) and time.monotonic() < deadline:
            time.sleep(0.02)
