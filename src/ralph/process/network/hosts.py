"""The entries of `sandbox.network` and of an agent's provider, and which hosts they allow."""

import ipaddress
import json
import os
import re
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import urlsplit

from ralph.errors import Refusal

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1", "0.0.0.0")  # Inside, these mean the sandbox's own loopback.
_WEB_PORTS = {"http": 80, "https": 443}
_FIRST_UNPRIVILEGED_PORT = 1024
_LONGEST_ENTRY = 260  # The longest name in DNS, with a port.
_ENTRY = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>(?:\*\.)?[\w-]+(?:\.[\w-]+)*)\.?)(?::(?P<port>\d+))?", re.A)


class Host(NamedTuple):
    name: str  # In lower case. In an entry, it may start with `*.`.
    port: int | None  # None stands for 80 and 443.

    @classmethod
    def parse(cls, text: str) -> "Host":
        """Reads `name`, `*.name` or an address, each with or without a port. Raises `ValueError` for anything else."""
        if len(text) > _LONGEST_ENTRY or not (found := _ENTRY.fullmatch(text.lower())):
            raise ValueError("Write a host such as example.com, *.example.com or example.com:8443")
        name, port = found["name"], int(found["port"]) if found["port"] else None
        if port is not None and not 0 < port < 65536:
            raise ValueError("A port must be from 1 to 65535")
        if not name or name.rpartition(".")[2].isdigit():
            try:
                name = str(ipaddress.IPv4Address(name) if name else ipaddress.IPv6Address(found["ipv6"]))
            except ValueError:
                raise ValueError("Write one whole address, such as 192.0.2.1 or [2001:db8::1]") from None
        return cls(name, port)

    @classmethod
    def of_url(cls, url: str) -> "Host":
        """The host and the port of an HTTP or HTTPS URL. Raises `ValueError` for anything else."""
        parts = urlsplit(url)
        if parts.scheme not in _WEB_PORTS:
            raise ValueError("Write a URL that starts with http:// or https://")
        host = cls.parse(parts.netloc.rpartition("@")[2])
        return cls(host.name, host.port or _WEB_PORTS[parts.scheme])

    def allows(self, wanted: "Host") -> bool:
        if wanted.port not in ([self.port] if self.port else _WEB_PORTS.values()):
            return False
        if self.name.startswith("*."):
            return wanted.name.endswith(self.name[1:])
        return wanted.name in (LOOPBACK_NAMES if self.name == "localhost" else [self.name])

    def as_entry(self) -> str:
        """The shortest entry that allows it."""
        return str(self._replace(port=None) if self.port in _WEB_PORTS.values() else self)

    def __str__(self) -> str:
        name = f"[{self.name}]" if ":" in self.name else self.name
        return f"{name}:{self.port}" if self.port else name


def parse_entries(entries: Iterable[str]) -> list[Host]:
    """Raises `ValueError`, with a message for the user, at the first entry that cannot be used."""
    hosts = []
    for entry in entries:
        try:
            hosts.append(_reachable(Host.parse(entry)))
        except ValueError as error:
            raise ValueError(f'{json.dumps(entry)} cannot be in "network". {error}') from error
    return hosts


def provider_entries(entries: Iterable[str]) -> list[Host]:
    """Reads an agent's `provider_hosts`, in which `$NAME` stands for the URL in that variable, if it is set."""
    hosts = []
    for entry in entries:
        try:
            if not entry.startswith("$"):
                hosts.append(_reachable(Host.parse(entry)))
            elif url := os.environ.get(entry[1:], "").strip():
                hosts.append(_reachable(Host.of_url(url)))
        except ValueError as error:
            raise Refusal(f"The sandbox cannot allow the agent's provider at {entry}. {error}.") from error
    return hosts


def _reachable(host: Host) -> Host:
    """A port of this machine is opened at the same number inside, where nothing may listen on a privileged one."""
    if host.name in LOOPBACK_NAMES and (host.port or 0) < _FIRST_UNPRIVILEGED_PORT:
        raise ValueError(f"A host on this machine needs a port from {_FIRST_UNPRIVILEGED_PORT}, as in localhost:8080")
    return host
