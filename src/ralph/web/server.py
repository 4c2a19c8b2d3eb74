"""The dashboard's routes, and serving them on loopback."""

import secrets
import signal
import socket
from collections.abc import Callable

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from ralph.errors import Refusal
from ralph.store.database import Database
from ralph.web import actions, pages
from ralph.web.access import AccessControl

ROUTES = [
    Route("/", pages.activity),
    Route("/issues", pages.issues),
    Route("/analysis", pages.analysis),
    Route("/memory", pages.memory),
    Route("/runs/{run}", pages.run),
    Route("/runs/{run}/rounds", pages.rounds),
    Route("/runs/{run}/rounds/{number:int}", pages.one_round),
    Route("/runs/{run}/report", pages.report),
    Route("/runs/{run}/orders", actions.order, methods=["POST"]),
    Route("/runs/{run}/approve", actions.approve, methods=["POST"]),
    Route("/runs/{run}/diff", pages.diff),
    Route("/runs/{run}/answer", actions.answer, methods=["POST"]),
    Route("/runs/{run}/redo", actions.redo, methods=["POST"]),
    Route("/runs/{run}/resume", actions.resume, methods=["POST"]),
    Route("/runs/{run}/pr", actions.pull_request, methods=["POST"]),
    Route("/jobs/{job}", pages.job),
    Route("/jobs/{job}/stop", actions.stop, methods=["POST"]),
    Route("/changes", pages.changes),
    Mount("/static", StaticFiles(packages=[("ralph.web", "static")])),
]


def serve(port: int, announce: Callable[[str], None]) -> None:
    """Serves until a signal ends it. Port 0 takes a free one. `announce` gets the address once it can be opened."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise Refusal(f"Cannot listen on port {port}: {error.strerror}. Choose another with --port.") from error
    with listener, Database() as database:
        port, token = listener.getsockname()[1], secrets.token_urlsafe(32)
        app = Starlette(
            routes=ROUTES,
            middleware=[Middleware(AccessControl, token=token, cookie=f"ralph-{port}")],
            exception_handlers={Refusal: pages.refused, HTTPException: pages.refused},
        )
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none", lifespan="off"))
        app.state.database, app.state.server = database, server
        signal.signal(signal.SIGINT, server.handle_exit)  # Ctrl-C may come before the server listens for it.
        announce(f"http://127.0.0.1:{port}/?token={token}")
        server.run([listener])
