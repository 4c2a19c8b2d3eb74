"""The real pytest for scratch projects, forked from a process that has imported it. That is most of its time.

Run as a script, this file is that process. `CLIENT` stands in for `python -B -m pytest`, and lends it its streams.
"""

import atexit
import contextlib
import functools
import gc
import marshal
import os
import runpy
import signal
import socket
import subprocess
import sys
import tempfile
import threading

CLIENT = """
import _socket, marshal, os, sys
server = _socket.socket(_socket.AF_UNIX)
server.connect(sys.argv[1])
streams = b"".join(number.to_bytes(4, sys.byteorder) for number in range(3))
request = marshal.dumps((os.getcwd(), dict(os.environ), sys.argv[2:]))
server.sendmsg([request], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, streams)])
os._exit(server.recv(1)[0])
"""


@functools.cache
def server_address():
    """Starts the server, which ends with this process."""
    folder = tempfile.TemporaryDirectory()
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address := f"{folder.name}/pytest")
        listener.listen()
        server = subprocess.Popen([sys.executable, "-BP", __file__], stdin=listener, env={"LANG": "C.UTF-8"})
    atexit.register(folder.cleanup)
    atexit.register(server.kill)
    return address


def _serve():
    import pytest  # noqa: F401
    from _pytest.config import default_plugins

    for name in default_plugins:
        __import__(f"_pytest.{name}")
    gc.disable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    listener = socket.socket(fileno=os.dup(0))
    while True:
        with listener.accept()[0] as client:
            if not os.fork():
                _run_for(client)


def _run_for(client):
    """Tells the client the exit code, and ends pytest if the client is ended first."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    request, streams, _, _ = socket.recv_fds(client, 1 << 16, 3)
    if not (child := os.fork()):
        _become_pytest(streams, *marshal.loads(request))
    threading.Thread(target=lambda: client.recv(1) or os.kill(child, signal.SIGKILL), daemon=True).start()
    with contextlib.suppress(OSError):
        client.send(bytes([os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) % 256]))
    os._exit(0)


def _become_pytest(streams, folder, env, arguments):
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
    os.chdir(folder)
    os.environ.update(env)
    sys.path.insert(0, folder)
    sys.argv[1:] = arguments
    try:
        runpy.run_module("pytest", run_name="__main__")
    except SystemExit as ending:
        sys.stdout.flush()
        os._exit(ending.code or 0)


if __name__ == "__main__":
    _serve()
