"""The HTTP client, against servers that answer as each test says."""

import contextlib
import json
import threading

import pytest

from ralph.errors import Refusal
from ralph.trackers import client
from ralph.trackers.base import TrackerUnavailable
from ralph.trackers.client import Client, Rejected
from ralph.trackers.reply_cache import Reply, ReplyCache
from tests.support.forges.github_server import LoopbackServer

TOKEN = "token-0123456789"
DATE = {"Date": "Wed, 01 Jan 2020 00:00:00 GMT"}  # 1577836800


@contextlib.contextmanager
def serving(*replies, **options):
    """Gives a client, and the requests that its server has had. The last reply is repeated."""
    requests = []

    def answer(method, target, headers, _):
        requests.append((method, target, headers["Authorization"]))
        reply = replies[min(len(requests), len(replies)) - 1]
        return reply() if callable(reply) else reply

    with LoopbackServer(answer).running() as server, contextlib.closing(Client(server.url, TOKEN, **options)) as api:
        api.address = server.url
        yield api, requests


def said(message):
    return json.dumps({"message": message}).encode()


@pytest.mark.parametrize(
    ("reply", "wait"),
    [
        ((429, {"Retry-After": "7"}, b""), 7),
        ((429, {}, b""), 60),
        ((403, DATE | {"Retry-After": "Wed, 01 Jan 2020 00:02:00 GMT"}, b""), 120),
        ((403, DATE | {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "1577837100"}, b""), 300),
        (
            (
                403,
                {"x-ratelimit-remaining": "9", "x-ratelimit-reset": "1"},
                said("You exceeded a secondary rate limit"),
            ),
            60,
        ),
        ((429, {"Retry-After": "9" * 400}, b""), 86_400),
        ((503, {"Retry-After": "soon"}, b"\xff"), 0),
        ((200, {}, b"<html>Sign in to the proxy</html>"), 0),
        ((200, {}, b'{"not": "a list"}'), 0),
        (None, 0),
    ],
)
def test_faults_that_may_pass_and_no_write_is_repeated(reply, wait):
    with serving(reply) as (api, requests), pytest.raises(TrackerUnavailable) as raised:
        api.write("POST", "/items", list, {})
    assert raised.value.retry_after == wait and len(requests) == 1


def test_a_silent_server_times_out(monkeypatch):
    monkeypatch.setattr(client, "TIMEOUT_SECONDS", 0.1)
    over = threading.Event()
    with serving(lambda: over.wait(60) and None) as (api, _), pytest.raises(TrackerUnavailable, match="timed out"):
        api.get("/items", list)
    over.set()


def test_a_refusal_gives_the_servers_reason_without_the_token():
    with serving((403, {}, said(f"{TOKEN} lacks\n a scope."))) as (api, _), pytest.raises(Rejected) as raised:
        api.get("/items", list)
    assert "refused GET /items: 403 [token] lacks a scope. Check" in str(raised.value)


def test_the_token_stays_with_its_host():
    with serving((200, {}, b"The log.")) as (other, elsewhere):
        with serving((302, {"Location": f"{other.address}/x"}, b"")) as (api, _):
            with pytest.raises(Refusal, match="redirects to"):
                api.get("/items", list)
            assert api.end_of_text("/log") == "The log."
        link = {"Link": f'<{other.address}/x?after=abc&page=2>; rel="next"'}
        with serving((200, link, b"[1]"), (200, {}, b"[2]")) as (api, requests):
            assert api.get_all("/items", int) == [1, 2]
    assert requests[1] == ("GET", "/items?after=abc&page=2", f"Bearer {TOKEN}")
    assert elsewhere == [("GET", "/x", None)]


def test_endless_redirects_end():
    with serving((301, {"Location": "/again"}, b"")) as (api, _), pytest.raises(Refusal, match="redirects"):
        api.get("/items", list)


def test_without_links_a_short_page_is_not_the_last():
    with serving(*((200, {}, page) for page in (b"[1]", b"[2]", b"null")), has_page_links=False) as (api, _):
        assert api.get_all("/items", int) == [1, 2]


def test_the_cache_drops_the_least_recently_used():
    cache = ReplyCache(most_replies=3, most_bytes=100)

    def put(key, size, etag="etag"):
        cache.put(key, Reply(key, etag, size, ""))

    def kept():
        return "".join(key for key in "abcdefg" if cache.get(key))

    for key in "abc":
        put(key, 10)
    cache.get("a")
    put("d", 10)
    assert kept() == "acd"
    put("e", 85)
    put("e", 85)
    assert kept() == "de"
    put("f", 101)
    put("e", 1, etag="")
    assert kept() == "d"
