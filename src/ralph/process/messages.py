"""Starting a Python child and exchanging messages with it. Every keeper imports this, so it must load quickly."""

from __future__ import annotations

import json
import socket
import sys

TYPE_CHECKING = False  # Not from `typing`, which is slow to import.
if TYPE_CHECKING:
    from typing import Any, TextIO


def python_command(module: str, *arguments: str) -> list[str]:
    """The command that runs a module. With -P, no file in the user's project can shadow an import."""
    return [sys.executable, "-P", "-m", module, *arguments]


def write_json_line(stream: TextIO, message: dict[str, Any]) -> None:
    stream.write(f"{json.dumps(message)}\n")
    stream.flush()


def send(connection: socket.socket, message: dict[str, Any]) -> None:
    """Sends a four-byte length, then JSON. Keep this format: the other side may run an older release."""
    body = json.dumps(message).encode()
    connection.sendall(len(body).to_bytes(4) + body)


def receive(connection: socket.socket) -> dict[str, Any]:
    message: dict[str, Any] = json.loads(_read_exactly(connection, int.from_bytes(_read_exactly(connection, 4))))
    return message


def _read_exactly(connection: socket.socket, size: int) -> bytes:
    received = b""
    while len(received) < size:
        if not (more := connection.recv(size - len(received))):
            raise ConnectionResetError("the other side is gone")
        received += more
    return received
