"""A server on loopback that says what it was asked. It can also stand in for a user's own proxy."""

import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self._answer(f"got {self.path}".encode())

    def do_POST(self):
        body = b"" if self.headers["Transfer-Encoding"] else self.rfile.read(int(self.headers["Content-Length"]))
        while self.headers["Transfer-Encoding"] and (chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]):
            body += chunk
        self._answer(body)

    def do_CONNECT(self):
        self._answer(b"")  # What comes through the tunnel is then read as the next request.

    def _answer(self, body):
        self.server.asked.append((self.requestline.removesuffix(" HTTP/1.1"), self.headers))
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
        self.close_connection = False  # Whatever it was asked, so that only the proxy can end a connection.

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def web_server(address):
    with ThreadingHTTPServer((address, 0), _Handler) as server:
        server.asked, server.status, server.host = [], 200, f"{address}:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
