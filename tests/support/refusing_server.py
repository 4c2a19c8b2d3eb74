"""A gRPC server on loopback that refuses every call, as Temporal does for a bad key. Its dev server checks no keys."""

import contextlib
import socketserver
import threading

_UNAUTHENTICATED = 16
_PREFACE_BYTES = 24
_HEADERS, _SETTINGS = 1, 4  # Kinds of HTTP/2 frame.
_ACKNOWLEDGED, _LAST_OF_STREAM = 1, 5  # Their flags.


def _frame(kind, flags, stream=bytes(4), body=b""):
    return len(body).to_bytes(3) + bytes([kind, flags]) + stream + body


@contextlib.contextmanager
def refusing_server(message):
    """Gives its address."""
    headers = {
        ":status": "200",
        "content-type": "application/grpc",
        "grpc-status": _UNAUTHENTICATED,
        "grpc-message": message,
    }
    answer = "".join(f"\0{chr(len(name))}{name}{chr(len(str(value)))}{value}" for name, value in headers.items())

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            with contextlib.suppress(OSError):
                self.rfile.read(_PREFACE_BYTES)
                self.wfile.write(_frame(_SETTINGS, 0) + _frame(_SETTINGS, _ACKNOWLEDGED))
                while head := self.rfile.read(9):
                    self.rfile.read(int.from_bytes(head[:3]))
                    if head[3] == _HEADERS:
                        self.wfile.write(_frame(_HEADERS, _LAST_OF_STREAM, head[5:], answer.encode()))

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
