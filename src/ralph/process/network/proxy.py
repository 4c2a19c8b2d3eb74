"""Serving one connection of a confined command: a tunnel, one plain HTTP request, or a port of this machine."""

import contextlib
import socket
import threading
from collections.abc import Callable, Sequence
from http import HTTPStatus
from urllib.parse import urlsplit

import h11

from ralph.process.network.hosts import Host
from ralph.process.network.outbound import NotConnected, Upstream

_CHUNK_BYTES = 1 << 16
_NOT_PASSED_ON = (b"host", b"connection", b"keep-alive", b"upgrade", b"expect", b"proxy-connection")
_CLOSE = (b"Connection", b"close")

Connect = Callable[[Host, str], tuple[socket.socket, Upstream | None]]  # Given the host and the scheme.


class _Peer:
    """One side of an HTTP exchange."""

    def __init__(self, connection: socket.socket, role: type[h11.CLIENT] | type[h11.SERVER]) -> None:
        self.socket = connection
        self.http = h11.Connection(role, max_incomplete_event_size=_CHUNK_BYTES)

    def send(self, *events: h11.Event) -> None:
        for event in events:
            self.socket.sendall(self.http.send(event) or b"")

    def receive(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(self.socket.recv(_CHUNK_BYTES))
        return event

    def response(self) -> h11.Response:
        while isinstance(event := self.receive(), h11.InformationalResponse):
            pass
        if not isinstance(event, h11.Response):
            raise ConnectionResetError("The host gave no response")
        return event

    def pass_body_to(self, other: "_Peer") -> None:
        while isinstance(event := self.receive(), h11.Data):
            other.send(event)
        other.send(h11.EndOfMessage())


def serve_request(connection: socket.socket, connect: Connect, report: Callable[[str], None]) -> None:
    """Serves one request and no more, so that a later one cannot use a connection that was allowed for another host."""
    client = _Peer(connection, h11.SERVER)
    try:
        if isinstance(request := client.receive(), h11.Request):
            (_tunnel if request.method == b"CONNECT" else _pass_on)(request, client, connect)
    except NotConnected as error:
        report(str(error))
        _fail(client, error.status, str(error))
    except ValueError as error:
        _fail(client, 400, f"The sandbox's proxy cannot read that request. {error}.")
    except (OSError, h11.ProtocolError) as error:
        _fail(client, 502, f"The sandbox's proxy could not pass that request on: {error}.")


def relay(one: socket.socket, other: socket.socket) -> None:
    """Copies bytes both ways, until both sides have finished or either has failed."""
    back = threading.Thread(target=_copy, args=(other, one), daemon=True)
    back.start()
    _copy(one, other)
    back.join()


def shut_down(*connections: socket.socket) -> None:
    """Wakes every thread that waits on these sockets, which closing them would not."""
    for connection in connections:
        with contextlib.suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)


def _tunnel(request: h11.Request, client: _Peer, connect: Connect) -> None:
    if not (host := Host.parse(request.target.decode())).port:
        raise ValueError("CONNECT needs a port")
    connection, upstream = connect(host, "http" if host.port == 80 else "https")
    server = _Peer(connection, h11.CLIENT)
    if upstream:
        headers = [(b"Host", str(host).encode()), *upstream.headers]
        server.send(h11.Request(method="CONNECT", target=str(host), headers=headers), h11.EndOfMessage())
        if (status := server.response().status_code) >= 300:
            raise _refused_by(upstream, host, status)
    client.receive()  # The end of the request.
    client.send(h11.Response(status_code=200, headers=[], reason="Connection established"))
    connection.sendall(client.http.trailing_data[0])
    client.socket.sendall(server.http.trailing_data[0])
    relay(client.socket, connection)


def _pass_on(request: h11.Request, client: _Peer, connect: Connect) -> None:
    if (url := urlsplit(request.target.decode())).scheme != "http":
        raise ValueError("Ask for a whole http:// URL, or use CONNECT")
    host = Host.of_url(url.geturl())
    connection, upstream = connect(host, "http")
    server, authority = _Peer(connection, h11.CLIENT), str(host).removesuffix(":80")
    target = (f"http://{authority}" if upstream else "") + (url.path or "/") + (url.query and f"?{url.query}")
    headers = [(b"Host", authority.encode()), *_passed_on(request.headers.raw_items())]
    server.send(
        h11.Request(method=request.method, target=target, headers=headers + (upstream.headers if upstream else []))
    )
    if client.http.they_are_waiting_for_100_continue:
        client.send(h11.InformationalResponse(status_code=100, headers=[]))
    client.pass_body_to(server)
    response = server.response()
    if upstream and response.status_code == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
        raise _refused_by(upstream, host, response.status_code)
    headers = _passed_on(response.headers.raw_items())
    client.send(h11.Response(status_code=response.status_code, headers=headers, reason=response.reason))
    server.pass_body_to(client)


def _passed_on(headers: Sequence[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    """The headers for the next hop. A length beside chunks is dropped, or that hop might see a second request."""
    is_chunked = any(name.lower() == b"transfer-encoding" for name, _ in headers)
    dropped = (*_NOT_PASSED_ON, b"proxy-authorization", *([b"content-length"] if is_chunked else []))
    return [*((name, value) for name, value in headers if name.lower() not in dropped), _CLOSE]


def _refused_by(upstream: Upstream, host: Host, status: int) -> NotConnected:
    proxy = f"The proxy at {upstream.host}, which Ralph's environment names,"
    return NotConnected(502, f"{proxy} answered {status} when the sandbox asked it for {host.as_entry()}.")


def _fail(client: _Peer, status: int, message: str) -> None:
    body = f"{message}\n".encode()
    headers = [(b"Content-Type", b"text/plain"), (b"Content-Length", b"%d" % len(body)), _CLOSE]
    with contextlib.suppress(OSError, h11.ProtocolError):  # The client has gone, or has part of a response already.
        response = h11.Response(status_code=status, headers=headers, reason=HTTPStatus(status).phrase)
        client.send(response, h11.Data(body), h11.EndOfMessage())
        client.socket.shutdown(socket.SHUT_WR)
        while client.socket.recv(_CHUNK_BYTES):  # Closing with a body unread would reset it, and lose the message.
            pass


def _copy(source: socket.socket, sink: socket.socket) -> None:
    try:
        while chunk := source.recv(_CHUNK_BYTES):
            sink.sendall(chunk)
        sink.shutdown(socket.SHUT_WR)
    except OSError:
        shut_down(source, sink)
