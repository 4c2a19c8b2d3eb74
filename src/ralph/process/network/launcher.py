"""The first program in a sandbox with a closed network: it listens on the loopback there, then becomes the command.

It hands the listening sockets to the proxy outside, so no process stays between Ralph and the command, and none
that the command could end. It runs as a script and imports nothing of Ralph's, which may be hidden there.
"""

import contextlib
import errno
import os
import signal
import socket
import sys

PROXY, LOCAL_PORT = b"p", b"l"


def _hand_over(inbox: socket.socket, kind: bytes, address: str, port: int) -> int:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with socket.create_server((address, port), family=family, backlog=socket.SOMAXCONN) as listener:
        socket.send_fds(inbox, [kind], [listener.fileno()])
        return int(listener.getsockname()[1])


def _listen(path: str, local_ports: list[int]) -> int:
    """Gives the proxy's port."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as inbox:
        inbox.connect(path)
        for port in local_ports:
            _hand_over(inbox, LOCAL_PORT, "127.0.0.1", port)
            with contextlib.suppress(OSError):  # IPv6 may be turned off.
                _hand_over(inbox, LOCAL_PORT, "::1", port)
        return _hand_over(inbox, PROXY, "127.0.0.1", 0)


def _environment(proxy_port: int) -> dict[bytes, bytes]:
    with open("/proc/self/environ", "rb") as given:  # noqa: PTH123  Python may have added a locale to its own.
        env = {name: value for name, _, value in (line.partition(b"=") for line in given.read().split(b"\0")) if name}
    for name in (b"http_proxy", b"https_proxy", b"all_proxy"):
        env[name] = env[name.upper()] = b"http://127.0.0.1:%d" % proxy_port
    return env


def _become(argv: list[str], env: dict[bytes, bytes]) -> None:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the command would inherit that.
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(argv[0], argv, env)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
        os.execve("/bin/sh", ["sh", "-c", 'exec "$@"', "sh", *argv], env)  # A script without a `#!` line.


if __name__ == "__main__":
    _path, _ports, *_argv = sys.argv[1:]
    try:
        _become(_argv, _environment(_listen(_path, [int(port) for port in _ports.split()])))
    except OSError as _error:
        sys.exit(f"The sandbox cannot start {_argv[0]}: {_error.strerror}.")
