"""The HTTP side of the stand-in for GitHub: tokens, quota, pages, ETags, faults, and checking all that passes."""

import contextlib
import hashlib
import json
import math
import re
import threading
import time
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from tests.support.forges.github_description import Operation, Violation

QUOTA = 5000


class Request(NamedTuple):
    user: str
    query: dict
    body: Any


class Reply(NamedTuple):
    status: int
    body: Any = None
    headers: dict = {}  # noqa: RUF012
    within: str = ""  # The key of the list that is split into pages, if the body is no list itself.


def error(status, message, **fields):
    return Reply(status, {"message": message, "documentation_url": "https://example.com/docs", **fields})


class LoopbackServer(ThreadingHTTPServer):
    """Gives each request to `answer(method, target, headers, content)`, which gives a status, headers and content."""

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.url = answer, f"http://127.0.0.1:{self.server_port}"

    @contextlib.contextmanager
    def running(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        with self:
            try:
                yield self
            finally:
                self.shutdown()


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def handle(self):
        with contextlib.suppress(ConnectionError):  # Tests kill Ralph at any instant.
            super().handle()

    def do_GET(self):
        size = int(self.headers.get("Content-Length", 0))
        if len(sent := self.rfile.read(size)) < size or not (
            answer := self.server.answer(self.command, self.path, self.headers, sent)
        ):
            self.close_connection = True
            return
        status, headers, content = answer
        self.send_response_only(status)
        for name, value in ({"Date": self.date_time_string(), "Content-Length": len(content)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_PATCH = do_GET

    def log_message(self, *_):
        pass


class GitHubServer(LoopbackServer):
    """Serves `api` as GitHub Enterprise does. Logs are at `localhost`, which stands for another host."""

    def __init__(self, api):
        super().__init__(self._answer)
        self.lock = threading.RLock()
        self.requests, self.violations, self.quota_used = [], [], 0
        self.is_down, self.limited_until, self.failing_page = False, 0, None
        self._api, self._replies = api, {}
        self._routes = [
            (
                method,
                re.compile(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", f"/api/v3{path}")),
                Operation(method, path),
                handler,
            )
            for (method, path), handler in api.routes().items()
        ]

    def changed(self):
        """Until this is called, a request that was answered before gets the same reply, unchecked."""
        self._replies.clear()

    def _answer(self, method, target, headers, content):
        with self.lock:
            try:
                status, reply_headers, reply = self._metered(method, target, headers, content)
            except Exception:
                self.violations.append(f"{method} {target}\n{traceback.format_exc()}")
                status, reply_headers, reply = 500, {}, b""
            self.requests.append((method, target, status))
            return status, reply_headers, reply

    def _metered(self, method, target, headers, content):
        if not headers["User-Agent"]:
            raise Violation("GitHub refuses a request without a User-Agent.")
        if target.startswith("/logs/"):
            if headers["Authorization"]:
                raise Violation("The token was sent to the host of the logs.")
            return 200, {}, self._api.logs[int(target.removeprefix("/logs/"))].encode()
        if self.is_down or dict(parse_qsl(urlsplit(target).query)).get("page", "1") == str(self.failing_page):
            return 502, {"Content-Type": "text/html"}, b"<html>Bad Gateway</html>"
        if not (user := self._api.user_with(headers.get("Authorization", "").removeprefix("Bearer "))):
            return _encoded(error(401, "Bad credentials"))
        if time.time() < self.limited_until:
            spent = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": math.ceil(self.limited_until)}
            return _encoded(error(403, "API rate limit exceeded for user ID 1.")._replace(headers=spent))
        self._api.read_branches(target)
        if method != "GET":
            status, reply_headers, reply = _encoded(self._route(method, target, user, json.loads(content)))
            self.changed()
        else:
            if (user, target) not in self._replies:
                status, reply_headers, reply = _encoded(self._route(method, target, user, None))
                etag = {"ETag": f'W/"{hashlib.sha256(reply).hexdigest()}"'} if status == 200 else {}
                self._replies[user, target] = status, reply_headers | etag, reply
            status, reply_headers, reply = self._replies[user, target]
            if status == 200 and headers["If-None-Match"] == reply_headers["ETag"]:
                status, reply_headers, reply = 304, {"ETag": reply_headers["ETag"]}, b""
        self.quota_used += status != 304
        quota = {"limit": QUOTA, "used": self.quota_used, "remaining": max(QUOTA - self.quota_used, 1)}
        quota["reset"] = int(time.time()) + 3600
        return status, reply_headers | {f"x-ratelimit-{name}": value for name, value in quota.items()}, reply

    def _route(self, method, target, user, body):
        _, _, path, query, _ = urlsplit(target)
        request = Request(user, dict(parse_qsl(query)), body)
        if (method, path) == ("POST", "/api/graphql"):
            return self._api.graphql(request)
        for known, pattern, operation, handler in self._routes:
            if known == method and (found := pattern.fullmatch(path)):
                in_path = {name: unquote(value) for name, value in found.groupdict().items()}
                operation.check_request(in_path, request.query, body)
                reply = self._page(self._api.answer(handler, request, in_path), path, request.query)
                operation.check_reply(reply.status, reply.body)
                return reply
        raise Violation("The stand-in has no such operation.")

    def _page(self, reply, path, query):
        items = reply.body[reply.within] if reply.within else reply.body
        if not isinstance(items, list):
            return reply
        size, number = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
        page = items[size * (number - 1) : size * number]
        by_id = re.sub(r"/repos/[^/]+/[^/]+", "/repositories/1", path)
        link = f'<{self.url}{by_id}?{urlencode(query | {"page": number + 1})}>; rel="next"'
        headers = {"Link": link} if size * number < len(items) else {}
        return Reply(reply.status, reply.body | {reply.within: page} if reply.within else page, headers)


def _encoded(reply):
    content = b"" if reply.body is None else json.dumps(reply.body).encode()
    return reply.status, {"Content-Type": "application/json; charset=utf-8", **reply.headers}, content
