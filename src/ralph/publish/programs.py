"""Running a program that talks to the outside world: for a bounded time, and leaving nothing behind."""

import contextlib
import time
from collections.abc import Callable

from ralph.process.output import Lines, Tail
from ralph.process.runner import CannotStart, Command, Runner
from ralph.util.text import duration


class ProgramFailed(Exception):
    pass


def run_program(run_id: str, command: Command, seconds: float, stopped: Callable[[], bool] = lambda: False) -> str:
    """Gives the end of what it printed on stdout."""
    output, errors = Tail(2000), Tail(2000)
    stdout, stderr = Lines(output.add), Lines(errors.add)
    deadline = time.monotonic() + seconds
    try:
        with contextlib.closing(Runner(f"{run_id}/errand-{time.monotonic_ns()}")) as runner:
            code = runner.run(command, stdout.feed, stderr.feed, lambda _: stopped() or time.monotonic() > deadline)
    except (CannotStart, OSError) as error:
        raise ProgramFailed(str(error)) from error
    stdout.flush()
    stderr.flush()
    if code is None:
        raise ProgramFailed("it was stopped" if stopped() else f"it did not finish within {duration(seconds)}")
    if code:
        raise ProgramFailed(str(errors).strip() or str(output).strip() or f"it exited with code {code}")
    return str(output).strip()
