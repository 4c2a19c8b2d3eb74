"""Who may use the dashboard, and what a browser may do with its pages. Every request passes through here.

A browser sends its cookies to every port of 127.0.0.1, so it never gets the token in one. The pages' script keeps the
token in storage that only this port can read: see `static/server.js`. A browser's cookie holds another secret, which
opens only what has no data: the static files, and an empty page from which that script fetches the real one.
"""

import secrets
from pathlib import Path

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ralph.web.rendering import render

_OWN_HOSTS = ("127.0.0.1", "localhost")
# Exact paths, since any other under /static/ gets the page for a 404, whose header lists the jobs.
_STATIC_PATHS = {f"/static/{file.name}" for file in Path(__file__).with_name("static").iterdir()}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'none'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class AccessControl:
    def __init__(self, app: ASGIApp, token: str, cookie: str) -> None:
        """`cookie` names the cookie. Each dashboard needs its own, as clients share them between ports."""
        self._app = app
        self._token = token
        self._browser_secret = secrets.token_urlsafe(32)
        self._cookie = cookie

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        refusal = _foreign_refusal(request) or self._token_refusal(request)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                if not refusal and _matches(request.query_params.get("token", ""), self._token):
                    value = self._browser_secret if _is_browser(request) else self._token
                    headers.append("Set-Cookie", f"{self._cookie}={value}; HttpOnly; Path=/; SameSite=Strict")
            await send(message)

        await (refusal or self._app)(scope, receive, send_with_headers)

    def _token_refusal(self, request: Request) -> Response | None:
        cookie = request.cookies.get(self._cookie, "")
        if _matches(request.query_params.get("token", cookie), self._token):
            return None
        if request.method == "GET" and _matches(cookie, self._browser_secret):
            is_static = request.scope["path"] in _STATIC_PATHS
            return None if is_static else HTMLResponse(render("unopened.html", project=None), 401)
        return _refusal(request, 401, "Open the address that `ralph ui` printed, with its token.")


def _foreign_refusal(request: Request) -> Response | None:
    host = request.headers.get("host", "")
    name, _, port = host.partition(":")
    if name not in _OWN_HOSTS or not (port or "80").isdigit():  # Any port, so that a tunnel works.
        return _refusal(request, 403, "The dashboard answers only at 127.0.0.1.")
    if request.headers.get("origin", f"http://{host}") != f"http://{host}":
        return _refusal(request, 403, "The dashboard answers only its own pages.")
    return None


def _refusal(request: Request, status: int, message: str) -> Response:
    if request.method == "POST":
        return JSONResponse({"message": message}, status)
    return PlainTextResponse(message, status)


def _is_browser(request: Request) -> bool:
    """Current browsers send Sec-Fetch-Site with every request. Older ones all have "Gecko" in their name."""
    return "sec-fetch-site" in request.headers or "Gecko" in request.headers.get("user-agent", "")


def _matches(offered: str, secret: str) -> bool:
    return secrets.compare_digest(offered.encode(errors="replace"), secret.encode())
