"""A shell on a pseudo-terminal, under a keeper: typing into it, and telling when it is idle.

Run as a module, this is the step between the keeper and the shell that makes the terminal the shell's own.
"""

import contextlib
import os
import select
import shlex
import shutil
import signal
import sys
import termios
import threading
import time
from pathlib import Path

from ralph.errors import Refusal
from ralph.process.messages import python_command
from ralph.process.runner import Command, Runner, Sink

WANTS_INPUT = "waiting for input"
LONGEST_LINE_BYTES = 4095 if sys.platform == "linux" else 1023  # The kernel silently drops the rest.

_SHELL_ARGUMENTS = ("--noprofile", "--norc", "--noediting", "+H", "+o", "history", "-i")
_ROWS_AND_COLUMNS = (50, 200)
_QUIET_SECONDS = 0.15
_LONGEST_POLL_SECONDS = 3
_ESCALATION = ((signal.SIGINT, 1), (signal.SIGINT, 1), (signal.SIGTERM, 2), (signal.SIGKILL, 1))
_LOCAL_MODES = 3


class Terminal:
    """A bash shell. It reports each prompt on a named pipe, so no command's output can be mistaken for one."""

    def __init__(self, folder: Path, scratch: Path, runner: Runner, on_output: Sink) -> None:
        if not (bash := shutil.which("bash")):
            raise Refusal("A terminal needs bash, which is not on PATH.")
        self.closed = False
        self._closing = False
        self._on_output = on_output
        self._unsent = b""
        self._last_output = time.monotonic()
        self._master, self._slave = _open_silent_terminal()
        os.mkfifo(scratch / "prompts")
        self._prompts = os.open(scratch / "prompts", os.O_RDWR | os.O_NONBLOCK)
        argv = python_command(__name__, os.ttyname(self._slave), bash, *_SHELL_ARGUMENTS)
        command = Command(argv, folder, _shell_variables(scratch / "prompts"))
        threading.Thread(target=self._run_shell, args=(runner, command)).start()
        while not self.wait(None):
            pass

    def wait(self, seconds: float | None, *others: int) -> str | None:
        """Waits for output, a prompt or one of `others`. Returns the shell's state if it prompted or ended."""
        writing = [self._master] if self._unsent else []
        ready, writable, _ = select.select([self._master, self._prompts, *others], writing, [], seconds)
        if writable:
            with contextlib.suppress(OSError):
                self._unsent = self._unsent[os.write(self._master, self._unsent) :]
        states = os.read(self._prompts, 4096).decode(errors="replace").splitlines() if self._prompts in ready else []
        with contextlib.suppress(OSError):  # Until it is empty, unless something keeps it full.
            for _ in range(64):
                self._on_output(os.read(self._master, 1 << 16))
                self._last_output = time.monotonic()
        self.closed |= any(line.startswith("the terminal closed") for line in states)
        return states[-1] if states else None

    def set_state(self, line: bytes, cancel_fd: int) -> str | None:
        """Types a line, and returns the shell's state once it is idle. None once `cancel_fd` is readable."""
        self._unsent += line + b"\n"
        return self._until_idle(float("inf"), cancel_fd)

    def interrupt(self) -> None:
        """Interrupts the running command with ever stronger signals. If none works, closes the terminal."""
        self._unsent = b""
        for number, seconds in _ESCALATION:
            with contextlib.suppress(OSError, termios.error):
                termios.tcflush(self._slave, termios.TCIFLUSH)
                if (foreground := os.tcgetpgrp(self._master)) > 0:
                    os.killpg(foreground, number)
            if self._until_idle(seconds):
                return
        self.close()
        while not self.closed:
            self.wait(None)

    def close(self) -> None:
        """Asks the shell to end; safe in a signal handler. `closed` is set once all its processes are gone."""
        self._closing = True

    def _until_idle(self, seconds: float, *cancel_fds: int) -> str | None:
        self._last_output = time.monotonic()
        deadline = time.monotonic() + seconds
        while time.monotonic() <= deadline and not any(map(is_readable, cancel_fds)):
            quiet = time.monotonic() - self._last_output
            # Asked before the pipe is read: a shell that is reading at its prompt has already said so there.
            if quiet >= _QUIET_SECONDS and not self._unsent and self._wants_input():
                return self.wait(0) or WANTS_INPUT
            if state := self.wait(min(max(quiet / 2, _QUIET_SECONDS), _LONGEST_POLL_SECONDS), *cancel_fds):
                return state
        return None

    def _wants_input(self) -> bool:
        try:
            if not termios.tcgetattr(self._slave)[_LOCAL_MODES] & termios.ICANON:
                return True  # A line editor, as in a REPL.
            os.read(self._slave, 0)  # Linux refuses this while another process is blocked in a read.
        except (OSError, termios.error) as error:
            return isinstance(error, BlockingIOError)
        return False

    def _run_shell(self, runner: Runner, command: Command) -> None:
        exit_code = None
        try:
            exit_code = runner.run(command, lambda _: None, None, self._should_end)
        finally:
            ending = "" if exit_code is None else f", exit code: {exit_code}"
            os.write(self._prompts, f"the terminal closed{ending}\n".encode())

    def _should_end(self, shell: int) -> bool:
        if self._closing:
            with contextlib.suppress(ProcessLookupError):
                os.kill(shell, signal.SIGHUP)  # An interactive shell ignores TERM.
        return self._closing


def is_readable(stream: int) -> bool:
    return bool(select.select([stream], [], [], 0)[0])


def _open_silent_terminal() -> tuple[int, int]:
    """Opens a pseudo-terminal without echo, so that the output is only what the commands print."""
    master, slave = os.openpty()
    modes = termios.tcgetattr(slave)
    modes[_LOCAL_MODES] &= ~termios.ECHO
    termios.tcsetattr(slave, termios.TCSANOW, modes)
    termios.tcsetwinsize(slave, _ROWS_AND_COLUMNS)
    os.set_blocking(master, False)
    os.set_blocking(slave, False)  # The shell opens its own.
    return master, slave


def _shell_variables(prompts: Path) -> dict[str, str | None]:
    pipe = shlex.quote(str(prompts))
    prompt = f'builtin echo "exit code: $?" >{pipe}; PS1=; export -n PROMPT_COMMAND PS1 PS2'
    return {
        "PROMPT_COMMAND": f"{{ {prompt}; }} 2>/dev/null",
        "PS2": f"$(builtin echo {WANTS_INPUT} >{pipe})",
        "TERM": "dumb",
        "PAGER": "cat",
        "GIT_PAGER": "cat",
        "BASH_SILENCE_DEPRECATION_WARNING": "1",
    }


if __name__ == "__main__":
    _device, *_argv = sys.argv[1:]
    os.login_tty(os.open(_device, os.O_RDWR))
    for _ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(_ignored_by_python, signal.SIG_DFL)
    os.execv(_argv[0], _argv)
