"""Running a program that talks to the outside world, such as `gh`."""

import contextlib
import time
from collections.abc import Callable

from ralph.process.commands import run_with_timeout
from ralph.process.runner import CannotStart, Command, Runner
from ralph.util.text import duration, keep_end


class ProgramFailed(Exception):
    pass


def run_program(run_id: str, command: Command, seconds: float, stopped: Callable[[], bool] = lambda: False) -> str:
    """Gives the end of what it printed on stdout."""
    try:
        with contextlib.closing(Runner(f"{run_id}/publish-{time.monotonic_ns()}")) as runner:
            code, output, errors = run_with_timeout(runner, command, seconds, stopped, stderr_apart=True)
    except (CannotStart, OSError) as error:
        raise ProgramFailed(str(error)) from error
    if code is None:
        raise ProgramFailed("it was stopped" if stopped() else f"it did not finish within {duration(seconds)}")
    if code:
        raise ProgramFailed(keep_end(errors.strip() or output.strip(), 2000) or f"it exited with code {code}")
    return output.strip()
