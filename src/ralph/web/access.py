"""Who may use the dashboard, and what a browser may do with its pages. Every request passes through here."""

import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_OWN_HOSTS = ("127.0.0.1", "localhost")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'none'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class AccessControl:
    def __init__(self, app: ASGIApp, token: str, cookie: str) -> None:
        """`cookie` names the token's cookie. Each dashboard needs its own, as browsers share them between ports."""
        self._app = app
        self._token = token
        self._cookie = cookie

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        refusal = self._refusal(request)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                if not refusal and "token" in request.query_params:
                    headers.append("Set-Cookie", f"{self._cookie}={self._token}; HttpOnly; Path=/; SameSite=Strict")
            await send(message)

        await (refusal or self._app)(scope, receive, send_with_headers)

    def _refusal(self, request: Request) -> Response | None:
        host = request.headers.get("host", "")
        name, _, port = host.partition(":")
        if name not in _OWN_HOSTS or not (port or "80").isdigit():  # Any port, so that a tunnel works.
            return PlainTextResponse("The dashboard answers only at 127.0.0.1.", 403)
        if request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return PlainTextResponse("The dashboard answers only its own pages.", 403)
        offered = request.query_params.get("token", request.cookies.get(self._cookie, ""))
        if not secrets.compare_digest(offered.encode(errors="replace"), self._token.encode()):
            return PlainTextResponse("Open the address that `ralph ui` printed, with its token.", 401)
        return None
