"""Processes that outlive whoever starts them, and are stopped by their recorded identity."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable

from ralph.errors import Refusal
from ralph.process.identity import TAG_VARIABLE, is_running, pid_of
from ralph.process.messages import python_command
from ralph.util.text import gist

OnReady = Callable[[str], None]  # Makes `start_detached` return this answer.

_STOP_TIMEOUT_SECONDS = 15  # Longer than a keeper takes to give up on what it cannot end.


def start_detached(main: Callable[[OnReady], None]) -> str:
    """Runs `main`, which must pickle, in a process that shares no stream, session or parent with this one.

    Returns the answer that `main` passes to its callback. A `Refusal` before that is raised here.
    """
    started = subprocess.run(
        python_command(__name__),
        input=pickle.dumps(main),
        env={name: value for name, value in os.environ.items() if name != TAG_VARIABLE},
        capture_output=True,
        start_new_session=True,
        check=False,
    )
    if not started.stdout:
        cause = gist(started.stderr.decode(errors="replace")) or "it was killed"
        raise Refusal(f"The background process did not start: {cause}")
    answer: str | Refusal = pickle.loads(started.stdout)
    if isinstance(answer, Refusal):
        raise answer
    return answer


def stop_process(identity: str) -> None:
    """Asks a process to stop, and waits until it has. One that does not is killed."""
    for numbers in ((signal.SIGTERM, signal.SIGCONT), (signal.SIGKILL,)):
        for number in numbers:
            if is_running(identity):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid_of(identity), number)
        deadline = time.monotonic() + _STOP_TIMEOUT_SECONDS
        while is_running(identity) and time.monotonic() < deadline:
            time.sleep(0.02)


def _detach() -> None:
    pickled = sys.stdin.buffer.read()
    if os.fork():  # An orphan is out of reach of a starter that ends all its descendants.
        os._exit(0)
    starter = os.fdopen(os.dup(1), "wb")
    devnull = os.open(os.devnull, os.O_RDWR)
    os.dup2(devnull, 0)
    os.dup2(devnull, 1)

    def on_ready(answer: str | Refusal) -> None:
        os.dup2(devnull, 2)
        with contextlib.suppress(BrokenPipeError), starter:
            pickle.dump(answer, starter)

    try:
        pickle.loads(pickled)(on_ready)
    except Refusal as refusal:
        on_ready(refusal)


if __name__ == "__main__":
    _detach()
