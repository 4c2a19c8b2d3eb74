"""Connecting to a host for a confined command, if it is allowed: directly, or through the user's own proxy."""

import base64
import contextlib
import ipaddress
import socket
import urllib.request
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from ralph.errors import Refusal
from ralph.process.network.hosts import LOOPBACK_NAMES, Host

_CONNECT_SECONDS = 30


class NotConnected(Exception):
    """Its message is for the user: the host is not allowed, or their own proxy is in the way."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Upstream(NamedTuple):
    """A proxy that Ralph's own environment names."""

    host: Host
    headers: list[tuple[bytes, bytes]]


class Upstreams:
    def __init__(self) -> None:
        """Refuses a proxy that Ralph cannot speak to."""
        self._variables = urllib.request.getproxies_environment()
        self._by_scheme = {scheme: self._read(scheme) for scheme in ("http", "https")}

    def serving(self, host: Host, scheme: str) -> Upstream | None:
        is_exempt = urllib.request.proxy_bypass_environment(str(host), self._variables)  # type: ignore[attr-defined]
        return None if is_exempt or _is_local(host.name) else self._by_scheme[scheme]

    def _read(self, scheme: str) -> Upstream | None:
        name = scheme if scheme in self._variables else "all"
        if not (url := self._variables.get(name)):
            return None
        with contextlib.suppress(ValueError):
            parts = urlsplit(url if "://" in url else f"http://{url}")
            if parts.scheme == "http":
                login = base64.b64encode(unquote(f"{parts.username}:{parts.password or ''}").encode())
                headers = [(b"Proxy-Authorization", b"Basic " + login)] if parts.username else []
                return Upstream(Host.of_url(parts.geturl()), headers)
        raise Refusal(
            f'With "sandbox.network", Ralph can go only through a proxy at an http:// address, and '
            f"{name.upper()}_PROXY names something else. Change that variable, or unset it."
        )


class Outbound:
    def __init__(self, allowed: Sequence[Host], upstreams: Upstreams) -> None:
        self._allowed = allowed
        self._upstreams = upstreams

    def connect(self, host: Host, scheme: str) -> tuple[socket.socket, Upstream | None]:
        """A connection to the host, or to the upstream proxy that serves it. A refused name is not even looked up."""
        if not self._allows(host):
            raise NotConnected(403, f"The sandbox refused a connection to {host.as_entry()}. {_how_to_allow(host)}")
        if not (upstream := self._upstreams.serving(host, scheme)):
            return _connect(self._addresses(host), host.port), None
        with contextlib.suppress(socket.gaierror):  # It may be a name that only the upstream proxy can look up.
            self._addresses(host)
        try:
            return _connect([upstream.host.name], upstream.host.port), upstream
        except OSError as error:
            problem = f"The sandbox cannot reach the proxy at {upstream.host}, which Ralph's environment names"
            raise NotConnected(502, f"{problem}: {error.strerror or error}.") from error

    def _allows(self, host: Host) -> bool:
        return any(entry.allows(host) for entry in self._allowed)

    def _addresses(self, host: Host) -> list[str]:
        """Where the name leads. A local address must be listed too, since whoever owns a name can point it here."""
        answers = socket.getaddrinfo(host.name, host.port, type=socket.SOCK_STREAM)
        found = [Host(str(address[0]), host.port) for *_, address in answers]
        is_listed = _is_local(host.name)
        if usable := [one.name for one in found if is_listed or not _is_local(one.name) or self._allows(one)]:
            return usable
        problem = f"The sandbox refused a connection to {host.as_entry()}, which leads to a local address."
        raise NotConnected(403, f"{problem} {_how_to_allow(found[0])}")


def _how_to_allow(host: Host) -> str:
    return f'To allow it, add "{host.as_entry()}" to "sandbox.network" in the config.'


def _is_local(name: str) -> bool:
    """Whether it is this machine's loopback, or a link-local address, where a cloud machine gets its credentials."""
    try:
        address = ipaddress.ip_address(name)
    except ValueError:
        return name in LOOPBACK_NAMES
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified or address.is_link_local


def _connect(addresses: Sequence[str], port: int | None) -> socket.socket:
    for address in addresses[:-1]:
        with contextlib.suppress(OSError):
            return _connect([address], port)
    connection = socket.create_connection((addresses[-1], port), _CONNECT_SECONDS)
    connection.settimeout(None)  # A model may be silent for long. The command's own time limit applies.
    return connection
