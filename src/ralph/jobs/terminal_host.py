"""The process that holds one terminal, and serves one send at a time over a socket.

A sender gives `{"text"}`, and gets `{"output"}` messages and then `{"idle"}` or `{"interrupted"}`.
To interrupt, it closes its side of the socket, as also happens when it is killed.

A wait for input is seen for programs with a line editor, and on Linux also for a plain read.
"""

import contextlib
import os
import socket
import time
from pathlib import Path

from ralph.jobs.recorder import GAP, Decoder
from ralph.jobs.terminals import forget_terminal, host_folder
from ralph.process import messages
from ralph.process.detached import OnReady
from ralph.process.identity import identify
from ralph.process.output import Tail
from ralph.process.runner import Runner
from ralph.process.signals import on_stop_signal
from ralph.process.terminal import Terminal, is_readable
from ralph.store.database import Database, storable
from ralph.util.masking import Secrets
from ralph.util.paths import make_private

_SOCKET = "socket"  # Used from inside its folder, since a socket's path may only be about 100 bytes long.
_BUFFER_CHARS = 1 << 18
_TICK_SECONDS = 1


def connect(process: str) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    with contextlib.chdir(host_folder(process)):
        connection.connect(_SOCKET)
    return connection


def host_terminal(name: str, session: str, folder: Path, on_ready: OnReady) -> None:
    process = str(identify())
    scratch = make_private(host_folder(process))
    with Database() as database, contextlib.ExitStack() as stack:
        stack.callback(forget_terminal, database, process)
        listener = stack.enter_context(socket.socket(socket.AF_UNIX))
        with contextlib.chdir(scratch):
            listener.bind(_SOCKET)
        listener.listen()
        runner = stack.enter_context(contextlib.closing(Runner(process, tick=_TICK_SECONDS)))
        relay = _Relay()
        terminal = Terminal(folder, scratch, runner, relay.decoder.feed)
        stack.callback(terminal.close)
        stack.enter_context(on_stop_signal(terminal.close))
        row = session, name, storable(folder), process, time.time()
        database.query("INSERT OR REPLACE INTO terminals VALUES (?, ?, ?, ?, ?)", *row)
        on_ready(process)
        while not terminal.closed:
            terminal.wait(None, listener.fileno())
            if is_readable(listener.fileno()) and not terminal.closed:
                with listener.accept()[0] as sender, contextlib.suppress(ConnectionError):
                    outcome = _serve(sender, terminal, relay)
                    if terminal.closed:
                        forget_terminal(database, process)  # Before the reply, so the next send opens a new one.
                    messages.send(sender, outcome)


class _Relay:
    """Passes what the terminal prints to the sender. Between sends, keeps it for the next one."""

    def __init__(self) -> None:
        self.decoder = Decoder(self._pass_on, Secrets())
        self._sender: socket.socket | None = None
        self._buffer = Tail(_BUFFER_CHARS)

    def attach(self, sender: socket.socket) -> None:
        buffered, self._buffer, self._sender = self._buffer, Tail(_BUFFER_CHARS), sender
        self._pass_on(f"{GAP}\n{buffered}" if buffered.total > _BUFFER_CHARS else str(buffered))

    def detach(self) -> None:
        self.decoder.flush()
        self._sender = None

    def _pass_on(self, text: str) -> None:
        if not self._sender:
            self._buffer.add(text)
            return
        with contextlib.suppress(ConnectionError):
            messages.send(self._sender, {"output": text})


def _serve(sender: socket.socket, terminal: Terminal, relay: _Relay) -> dict[str, str]:
    """Types as a person would, each line once the one before has been dealt with."""
    lines = os.fsencode(messages.receive(sender)["text"]).splitlines() or [b""]
    relay.attach(sender)
    try:
        for line in lines:
            if not (state := terminal.set_state(line, cancel_fd=sender.fileno())):
                terminal.interrupt()
                return {"interrupted": ""}
            if terminal.closed:
                break
        return {"idle": str(state)}
    finally:
        relay.detach()
