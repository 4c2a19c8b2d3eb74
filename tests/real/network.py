"""A network with nothing on it but loopback, so that no program under test can reach a real service.

Run as a script, this file is the process that keeps the namespace alive.
"""

import fcntl
import functools
import shutil
import socket
import struct
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

_SIOCSIFFLAGS, _IFF_UP = 0x8914, 0x1


@dataclass(frozen=True)
class Network:
    listener: socket.socket  # Listens on that network's loopback, whoever accepts from it.
    enter: list[str]  # Put before a command to run it there. Empty where no namespace can be made.


@contextmanager
def loopback_only() -> Iterator[Network]:
    namespaces = _permitted_namespaces()
    if not namespaces:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            yield Network(listener, [])
        return
    ours, theirs = socket.socketpair()
    keeper_command = [*_unshare(namespaces), sys.executable, "-I", __file__]
    with subprocess.Popen(keeper_command, stdin=theirs, env={}) as keeper, ours:
        theirs.close()
        _, [descriptor], _, _ = socket.recv_fds(ours, 1, 1)
        enter = [shutil.which("nsenter"), f"--target={keeper.pid}", "--preserve-credentials", *namespaces]
        with socket.socket(fileno=descriptor) as listener:
            yield Network(listener, enter)


@functools.cache
def _permitted_namespaces() -> tuple[str, ...]:
    if shutil.which("unshare") and shutil.which("nsenter"):
        for namespaces in (("--net",), ("--net", "--user")):
            if subprocess.run([*_unshare(namespaces), "true"], capture_output=True).returncode == 0:
                return namespaces
    return ()


def _unshare(namespaces: tuple[str, ...]) -> list[str]:
    return [shutil.which("unshare"), *namespaces, *(["--map-root-user"] if "--user" in namespaces else [])]


def _keep_namespace() -> None:
    with socket.socket() as control:
        fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    with socket.socket(fileno=0) as parent:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            socket.send_fds(parent, [b"."], [listener.fileno()])
        parent.recv(1)  # Until the test is over, or its process is gone.


if __name__ == "__main__":
    _keep_namespace()
