"""Waiting for a short command that Ralph starts itself, with no keeper, and ending it if it hangs."""

import contextlib
import subprocess
import time
from collections.abc import Callable

from msgspec import Struct

from ralph.process.reap import end_command

_SECONDS_AFTER_A_STOP = 5  # Commands that save work must still be able to finish.


class ShortProcess(subprocess.Popen[bytes]):
    def wait(self, timeout: float | None = None) -> int:
        """Ignores the timeout, which would make it poll. By now the command has closed its output, and is exiting."""
        return super().wait()


class TimeLimit(Struct):
    seconds: float = 1800
    stopped: Callable[[], bool] = lambda: False

    def finish(self, process: ShortProcess) -> tuple[bytes, bytes] | None:
        """Gives stdout and stderr, or None if the command and its children had to be ended. It must lead a session."""
        deadline = time.monotonic() + self.seconds
        while time.monotonic() < deadline:
            with contextlib.suppress(subprocess.TimeoutExpired):
                return process.communicate(timeout=0.5)
            if self.stopped():
                deadline = min(deadline, time.monotonic() + _SECONDS_AFTER_A_STOP)
        end_command(session=process.pid)
        return None
