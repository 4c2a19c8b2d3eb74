"""The proxy of one confined command. It runs in threads of Ralph's own process, and ends with the command."""

import contextlib
import resource
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

from ralph.process.network.hosts import Host
from ralph.process.network.launcher import PROXY
from ralph.process.network.outbound import Outbound, Upstream
from ralph.process.network.proxy import relay, serve_request, shut_down

# For all of this process's proxies. A connection takes two file descriptors, and Ralph needs some for itself.
_MOST_AT_ONCE = min(resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 3, 2000)
_SLOTS = threading.Semaphore(_MOST_AT_ONCE)


class ProxyServer:
    """Receives the sockets that `launcher.py` listens on inside the sandbox, and serves their connections."""

    def __init__(
        self, path: Path, outbound: Outbound, local_ports: Mapping[int, Host], report: Callable[[str], None]
    ) -> None:
        self._outbound, self._local_ports, self._report = outbound, local_ports, report
        self._lock = threading.Lock()
        self._open: set[socket.socket] = set()
        self._closed = False
        inbox = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        inbox.bind(str(path))
        self._start(self._receive_listeners, inbox)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            shut_down(*self._open)

    def _receive_listeners(self, inbox: socket.socket) -> None:
        while not self._closed:
            kind, descriptors, _, _ = socket.recv_fds(inbox, 1, 1)
            for descriptor in descriptors:
                serve = self._serve_proxy if kind == PROXY else self._serve_local_port
                self._start(partial(self._accept, serve), socket.socket(fileno=descriptor))

    def _accept(self, serve: Callable[[socket.socket], None], listener: socket.socket) -> None:
        while not self._closed:
            client, _ = listener.accept()
            if _SLOTS.acquire(blocking=False):
                self._start(serve, client, _SLOTS.release)
            else:  # To wait for a slot could take for ever, since clients keep idle connections.
                self._report(f"The sandbox dropped connections, because {_MOST_AT_ONCE} were open at once.")
                client.close()

    def _serve_proxy(self, client: socket.socket) -> None:
        with contextlib.ExitStack() as stack:
            serve_request(client, partial(self._connect, stack), self._report)

    def _serve_local_port(self, client: socket.socket) -> None:
        if host := self._local_ports.get(client.getsockname()[1]):
            with contextlib.ExitStack() as stack:
                relay(client, self._connect(stack, host, "http")[0])

    def _connect(self, stack: contextlib.ExitStack, host: Host, scheme: str) -> tuple[socket.socket, Upstream | None]:
        connection, upstream = self._outbound.connect(host, scheme)
        return stack.enter_context(self._tracked(connection)), upstream

    def _start(
        self, work: Callable[[socket.socket], None], connection: socket.socket, then: Callable[[], None] = lambda: None
    ) -> None:
        def run() -> None:
            try:
                with contextlib.suppress(OSError), self._tracked(connection):
                    work(connection)
            finally:
                then()

        threading.Thread(target=run, name="sandbox-proxy", daemon=True).start()

    @contextlib.contextmanager
    def _tracked(self, connection: socket.socket) -> Iterator[socket.socket]:
        """Has `close` end the connection, and closes it afterwards."""
        with connection:
            if connection.family != socket.AF_UNIX:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with self._lock:
                if self._closed:
                    raise ConnectionAbortedError("The command has ended")
                self._open.add(connection)
            try:
                yield connection
            finally:
                with self._lock:
                    self._open.remove(connection)
