"""Running a command with a time limit: a check, a hook, a push or a notification."""

import contextlib
import time
from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct, structs

from ralph.log import Log
from ralph.process.output import Lines, Tail
from ralph.process.runner import CannotStart, Command, Runner
from ralph.process.sandbox import Sandbox
from ralph.util.masking import Secrets
from ralph.util.text import duration, keep_end, printable

_KEPT_OUTPUT_CHARS = 20_000


class Finished(NamedTuple):
    exit_code: int | None  # None if it was stopped, or ran out of time.
    output: str  # The end of it, with secrets masked.
    errors: str  # Empty unless stderr was kept apart.


def run_with_timeout(
    runner: Runner,
    command: Command,
    seconds: float,
    should_stop: Callable[[], object],
    *,
    stderr_apart: bool = False,
    read: Callable[[str], str] = str,
) -> Finished:
    """`read` sees all the output, in whole lines, and gives what is to be kept of it."""
    deadline, mask = time.monotonic() + seconds, Secrets().mask
    output, errors = Tail(_KEPT_OUTPUT_CHARS), Tail(_KEPT_OUTPUT_CHARS)
    stdout, stderr = Lines(lambda text: output.add(read(mask(text)))), Lines(lambda text: errors.add(mask(text)))
    exit_code = runner.run(
        command,
        stdout.feed,
        stderr.feed if stderr_apart else None,
        lambda _: bool(should_stop()) or time.monotonic() > deadline,
    )
    stdout.flush()
    stderr.flush()
    return Finished(exit_code, printable(output.marked()), printable(errors.marked()))


class CommandRunner(Struct, frozen=True):
    """Runs the commands of one worker, all with the same time limit and variables."""

    runner: Runner
    seconds: float
    env: dict[str, str | None]
    sandbox: Sandbox | None  # For the caller to confine what runs an agent's code. Git itself stays outside.
    raise_if_stopped: Callable[[Log], None] = lambda _: None  # Raises if the run, or the log's task, has been stopped.

    def run(self, command: Command, log: Log, read: Callable[[str], str] = str) -> Finished:
        command = structs.replace(command, env=self.env | dict(command.env))
        stops: list[Exception] = []

        def is_stopped() -> bool:
            """The stop is raised only once the command has ended, so that it can still print while it cleans up."""
            try:
                self.raise_if_stopped(log)
            except Exception as stop:
                stops.append(stop)
            return bool(stops)

        finished = run_with_timeout(self.runner, command, self.seconds, is_stopped, read=read)
        if stops:
            raise stops[0]
        return finished

    def unstoppable(self) -> "CommandRunner":
        """For commands that save work or tidy up after a stop."""
        return CommandRunner(self.runner, self.seconds, self.env, self.sandbox)


class ProgramFailed(Exception):
    pass


def run_program(run_id: str, command: Command, seconds: float, stopped: Callable[[], bool] = lambda: False) -> str:
    """Runs a program that talks to the outside world, such as `gh`, and gives the end of its stdout."""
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
