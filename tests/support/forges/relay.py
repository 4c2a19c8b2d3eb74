"""Gives a loopback-only network namespace one port of this machine's loopback."""

import contextlib
import socket
import subprocess
import sys
import threading

_LISTEN = """
import socket, sys
listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
socket.send_fds(socket.socket(fileno=0), [b"."], [listener.fileno()])
"""


@contextlib.contextmanager
def relayed_into(enter, port):
    if not enter:
        yield
        return
    ours, theirs = socket.socketpair()
    with ours, theirs:
        subprocess.run([*enter, sys.executable, "-IS", "-c", _LISTEN, str(port)], stdin=theirs, env={}, check=True)
        _, [descriptor], _, _ = socket.recv_fds(ours, 1, 1)
    with socket.socket(fileno=descriptor) as listener:
        accepting = threading.Thread(target=_accept, args=(listener, port), daemon=True)
        accepting.start()
        try:
            yield
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            accepting.join()


def _accept(listener, port):
    with contextlib.suppress(OSError):
        while True:
            threading.Thread(target=_join, args=(listener.accept()[0], port), daemon=True).start()


def _join(inside, port):
    with inside, contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)) as outside:
        back = threading.Thread(target=_copy, args=(outside, inside), daemon=True)
        back.start()
        _copy(inside, outside)
        back.join()


def _copy(source, target):
    with contextlib.suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            target.sendall(data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_WR)
