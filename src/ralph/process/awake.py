"""Keeping the machine from going to sleep by itself, with the program that the system has for that."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator

_REASON = "Agents are working"


@contextlib.contextmanager
def kept_awake() -> Iterator[None]:
    """Does nothing where the system has no such program, or refuses. The screen may still lock and turn off.

    The program holds off sleep while `cat` reads a pipe from this process. So both end with it, even after SIGKILL.
    """
    with contextlib.ExitStack() as stack:
        if command := _inhibitor():
            with contextlib.suppress(OSError):
                child = subprocess.Popen(
                    [*command, "cat"],
                    cwd="/",
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,  # Without a terminal, it cannot ask for a password.
                )
                stack.callback(_end_group, stack.enter_context(child).pid)
        yield


def _inhibitor() -> list[str] | None:
    commands = [["systemd-inhibit", "--what=sleep", "--who=Ralph", f"--why={_REASON}"]]
    if sys.platform == "darwin":
        commands = [["caffeinate", "-i"]]
    elif "GNOME" in os.environ.get("XDG_CURRENT_DESKTOP", ""):  # Systemd lets a user's desktop pass that user's lock.
        commands.insert(0, ["gnome-session-inhibit", "--inhibit", "suspend", "--app-id", "Ralph", "--reason", _REASON])
    return next((command for command in commands if shutil.which(command[0])), None)


def _end_group(leader: int) -> None:
    """The program may still be waiting for the system's answer, and Ralph does not wait for that."""
    with contextlib.suppress(OSError):
        os.killpg(leader, signal.SIGKILL)
