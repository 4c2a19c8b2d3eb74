"""A job that types text into a lasting terminal."""

import contextlib
import functools
import os
import re
import socket
from dataclasses import dataclass

from ralph.errors import Refusal
from ralph.jobs.recorder import Decoder
from ralph.jobs.registry import MOST_PER_SESSION
from ralph.jobs.supervisor import STOPPED, Ending, JobWork, Supervisor
from ralph.jobs.terminal_host import connect, host_terminal
from ralph.jobs.terminals import list_terminals
from ralph.process import messages
from ralph.process.detached import start_detached
from ralph.process.signals import on_stop_signal
from ralph.process.terminal import LONGEST_LINE_BYTES


@dataclass(frozen=True)
class SendWork(JobWork):
    kind = "terminal"
    name: str
    text: str

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w.-]{1,64}", self.name):
            raise Refusal("A terminal's name is 1 to 64 letters, digits, dots, dashes or underscores.")
        if any(len(line) > LONGEST_LINE_BYTES for line in os.fsencode(self.text).splitlines()):
            raise Refusal(f"A terminal takes lines of up to {LONGEST_LINE_BYTES} bytes. Put the text in a file.")

    @property
    def label(self) -> str:
        return f"{self.name}: {self.text}"

    @property
    def terminal(self) -> str:
        return self.name

    def run(self, supervisor: Supervisor) -> Ending:
        with connect(self._host(supervisor)) as connection:
            messages.send(connection, {"text": self.text})
            with on_stop_signal(lambda: _interrupt(connection)):
                if supervisor.control.stopped:
                    _interrupt(connection)
                supervisor.mark_started()
                return _read_output(connection, Decoder(supervisor.output.add, supervisor.secrets))

    def _host(self, supervisor: Supervisor) -> str:
        """The terminal's host process, started if need be. A terminal has one job at a time, so this cannot race."""
        session = supervisor.job.session
        hosts = {terminal.name: terminal.process for terminal in list_terminals(supervisor.database, session)}
        if self.name in hosts:
            return hosts[self.name]
        if len(hosts) >= MOST_PER_SESSION:
            raise Refusal(
                f"This session already has {MOST_PER_SESSION} terminals open ({', '.join(hosts)}), which is the limit. "
                "Use one of them, or close one by sending it `exit`."
            )
        return start_detached(functools.partial(host_terminal, self.name, session, supervisor.folder))


def _read_output(connection: socket.socket, decoder: Decoder) -> Ending:
    try:
        while "output" in (message := messages.receive(connection)):
            decoder.feed(message["output"].encode())
    except ConnectionError:
        return Ending("failed", "its terminal died")
    finally:
        decoder.flush()
    return Ending("completed", message["idle"]) if "idle" in message else STOPPED


def _interrupt(connection: socket.socket) -> None:
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_WR)
