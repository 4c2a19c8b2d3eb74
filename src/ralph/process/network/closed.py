"""Giving each confined command a proxy for its allowed hosts, and telling the user what was refused."""

import contextlib
import os
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

from ralph.log import Log
from ralph.process.network import launcher
from ralph.process.network.hosts import LOOPBACK_NAMES, parse_entries, provider_entries
from ralph.process.network.outbound import Outbound, Upstreams
from ralph.process.network.server import ProxyServer

_SOCKET_INSIDE = "/run/ralph/proxy"
_LAUNCHER_INSIDE = "/run/ralph/launcher.py"
_MOST_REPORTED = 50


class ClosedNetwork:
    def __init__(self, entries: Sequence[str]) -> None:
        self._allowed = parse_entries(entries)
        self._upstreams = Upstreams()
        self._reported: set[str] = set()
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def proxy(self, provider_hosts: Sequence[str], log: Log) -> Iterator[list[str]]:
        """Runs a proxy, and gives the end of the bubblewrap command line that leads a command to it."""
        allowed = [*self._allowed, *provider_entries(provider_hosts)]
        local_ports = {host.port: host for host in allowed if host.port and host.name in LOOPBACK_NAMES}
        problems: list[str] = []

        def report(problem: str) -> None:
            with self._lock:
                if problem not in self._reported and len(self._reported) < _MOST_REPORTED:
                    self._reported.add(problem)
                    problems.append(problem)

        # Not in TMPDIR, where a check could reach an agent's proxy. No sandbox is given a dotted folder of /tmp.
        with tempfile.TemporaryDirectory(prefix=".ralph-proxy-", dir="/tmp") as folder:
            server = ProxyServer(
                path := Path(folder, "socket"), Outbound(allowed, self._upstreams), local_ports, report
            )
            try:
                yield _arguments(path, list(local_ports))
            finally:
                server.close()
                for problem in problems:
                    log.needs_user(problem)


def _arguments(path: Path, local_ports: Sequence[int]) -> list[str]:
    arguments = ["--ro-bind", str(path), _SOCKET_INSIDE, "--ro-bind", launcher.__file__, _LAUNCHER_INSIDE]
    for name in ("no_proxy", "NO_PROXY"):
        arguments += ["--setenv", name, ",".join(LOOPBACK_NAMES)]
    python, ports = os.path.realpath(sys.executable), " ".join(map(str, local_ports))
    return [*arguments, "--", python, "-I", "-S", _LAUNCHER_INSIDE, _SOCKET_INSIDE, ports]
