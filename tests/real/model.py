"""A model server that answers from a script, and records what it was asked."""

import contextlib
import json
import socket
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.real.apis import APIS, Api
from tests.real.script import Fail, Filtered, Reply, Report, Request, Say, Script, Served, Shell, Tool, complete, steps


class ScriptedModel(ThreadingHTTPServer):
    def __init__(self, listener: socket.socket) -> None:
        super().__init__(listener.getsockname(), _Handler, bind_and_activate=False)
        self.socket.close()
        self.socket = listener
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.script: Script = steps(complete())
        self.requests: list[Request] = []
        self.faults: list[Exception] = []  # What a script raised, for the test to fail with.
        self.tls: ssl.SSLContext | None = None  # With this it also acts as a proxy, and answers as any HTTPS host.
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: ScriptedModel

    def do_CONNECT(self) -> None:
        if not self.server.tls:
            self.send_error(501)
            return
        self._send(200, {}, "")
        with contextlib.suppress(OSError), self.server.tls.wrap_socket(self.connection, server_side=True) as tunnel:
            _Handler(tunnel, self.client_address, self.server)

    def do_GET(self) -> None:
        self.send_error(404 if self.server.tls else 501)  # From its real host, Claude Code would retry a 501.

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        api = next((api for api in APIS if api.path in self.path), None)
        if api is None or "count_tokens" in self.path:
            self.send_error(404)
            return
        try:
            request = api.request(self.path, json.loads(body))
            self.server.requests.append(request)
            reply = self.server.script(request)
            served = reply if isinstance(reply, Served) else Served(reply)
            answer = _in_terms_of(api, request, served.reply)
        except Exception as fault:
            self.server.faults.append(fault)
            answer = Fail(400, repr(fault))
        if isinstance(answer, Fail) and answer.status == 200:
            self._send(200, {"Content-Type": "text/event-stream"}, _sse(api.error_event(answer)))
            return
        if isinstance(answer, Fail):
            self._send(
                answer.status, {"Content-Type": "application/json", **answer.headers}, json.dumps(api.error(answer))
            )
            return
        events = api.filtered(request) if isinstance(answer, Filtered) else api.stream(request, answer)
        opening, *rest = map(_sse, events)
        self._send(200, {"Content-Type": "text/event-stream", **served.headers}, opening if rest else "")
        served.after()
        self._write("".join(rest or [opening]))

    def _send(self, status: int, headers: dict[str, str], text: str) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self._write(text)

    def _write(self, text: str) -> None:
        with contextlib.suppress(ConnectionError):  # Ralph may have ended the program.
            self.wfile.write(text.encode())

    def log_message(self, format, *args) -> None:
        pass


def _in_terms_of(api: Api, request: Request, reply: Reply) -> Say | Tool | Fail | Filtered:
    match reply:
        case Shell(command):
            return api.shell(command)
        case Tool(name, arguments):
            offered = sorted((tool for tool in request.tools if tool.endswith(name)), key=len)
            assert offered, f"No tool {name} among {list(request.tools)}"
            return Tool(offered[0], arguments)
        case Report(value):
            value = _blanks(request.schema) | value
            return Tool("StructuredOutput", value) if "StructuredOutput" in request.tools else Say(json.dumps(value))
    return reply


def _blanks(schema: dict | None) -> dict:
    """A strict schema requires every property, also those that a test does not care about."""
    properties = schema["properties"] if schema else {}
    return {name: [] if shape.get("type") == "array" else "" for name, shape in properties.items()}


def _sse(event: dict) -> str:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"
