"""The closed network's list and its proxy, without a sandbox. No name here is really looked up."""

import base64
import http.client
import os
import socket
import sys
import threading
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from ralph.agents.registry import BUILT_IN
from ralph.process.network.hosts import Host, parse_entries, provider_entries
from ralph.process.network.launcher import PROXY
from ralph.process.network.outbound import Outbound, Upstreams
from ralph.process.network.server import ProxyServer
from tests.support.project import wait_until
from tests.support.web_server import web_server


@pytest.fixture(autouse=True)
def _no_real_network(monkeypatch):
    look_up = socket.getaddrinfo

    def numbers_only(name, port, *_, **__):
        name = "127.0.0.1" if name == "local.example.com" else name
        return look_up(name, port, type=socket.SOCK_STREAM, flags=socket.AI_NUMERICHOST)

    monkeypatch.setattr(socket, "getaddrinfo", numbers_only)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def server():
    with web_server("127.0.0.1") as server:
        yield server


@pytest.fixture
def problems():
    return []


@pytest.fixture
def proxy(tmp_path, monkeypatch, problems):
    """Starts a proxy for the entries, and gives a client of it. None of its threads may outlive it."""
    if sys.platform != "linux":
        pytest.skip("The sandbox needs Linux.")
    monkeypatch.chdir(tmp_path)  # A socket's path must be short.

    def start(*entries):
        outbound = Outbound(parse_entries(entries), Upstreams())
        stack.enter_context(closing(ProxyServer(Path("socket"), outbound, {}, problems.append)))
        with socket.create_server(("127.0.0.1", 0)) as listener, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as to:
            to.connect("socket")
            socket.send_fds(to, [PROXY], [listener.fileno()])
            return clients.enter_context(closing(http.client.HTTPConnection(*listener.getsockname(), timeout=30)))

    with ExitStack() as clients:
        with ExitStack() as stack:
            yield start
        wait_until(lambda: not [thread for thread in threading.enumerate() if thread.name == "sandbox-proxy"], 10)


def ask(client, target, method="GET", **options):
    client.request(method, target, **options)
    response = client.getresponse()
    return response.status, response.read().decode()


def exchange(client, text):
    """All that the proxy answers before it closes the connection."""
    client.connect()
    client.sock.sendall(text.encode())
    with client.sock.makefile("rb") as answer:
        return answer.read().decode()


@pytest.mark.parametrize(
    ("entry", "allowed", "refused"),
    [
        ("Example.com", "example.com:443 EXAMPLE.com.:80", "example.com:22 a.example.com:443 example.com.test:443"),
        ("*.example.com", "a.example.com:443 a.b.example.com:80", "example.com:443 badexample.com:443"),
        ("example.com:8443", "example.com:8443", "example.com:443"),
        ("[2001:DB8:0::1]:22", "[2001:db8::1]:22", "[2001:db8::2]:22"),
        ("localhost:8080", "127.0.0.1:8080 [::1]:8080", "localhost:8081 127.0.0.2:8080"),
    ],
)
def test_what_an_entry_allows(entry, allowed, refused):
    [rule] = parse_entries([entry])
    assert [host for host in f"{allowed} {refused}".split() if rule.allows(Host.parse(host))] == allowed.split()


@pytest.mark.parametrize(
    ("entries", "said"),
    [
        (["", "*", "a.*.com", "example.com/a", "me@example.com", "a b", "192.0.2.0/24", "bücher.example"], "a host"),
        (["a." * 200 + "example.com"], "a host"),
        (["example.com:0", "example.com:65536"], "A port must be"),
        (["*.0.2.1", "127.1", "[:::]"], "one whole address"),
        (["localhost", "127.0.0.1:80"], "needs a port from 1024"),
    ],
)
def test_an_entry_that_cannot_be_used_is_explained(entries, said):
    for entry in entries:
        with pytest.raises(ValueError, match=said):
            parse_entries([entry])


@pytest.mark.parametrize("kind", BUILT_IN.values(), ids=BUILT_IN)
def test_each_agent_has_a_provider_and_follows_a_base_url(kind, monkeypatch):
    variables = [entry[1:] for entry in kind.provider_hosts if entry.startswith("$")]
    monkeypatch.setattr(os, "environ", {})
    usual = provider_entries(kind.provider_hosts)
    os.environ[variables[0]] = "https://me:dummy@Gateway.example.com/v1"
    assert usual and provider_entries(kind.provider_hosts) == [*usual, Host("gateway.example.com", 443)]


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_arrives_whole_under_the_allowed_hosts_name(proxy, server, chunked):
    text, headers = "0123456789" * 50_000, {"Host": "other.example.com", "Expect": "100-continue"}
    body = iter([text[:7].encode(), text[7:].encode()]) if chunked else text
    assert ask(proxy(server.host), f"http://{server.host}/a?b", "POST", body=body, headers=headers) == (200, text)
    assert [(line, headers["Host"]) for line, headers in server.asked] == [("POST /a?b", server.host)]


@pytest.mark.parametrize("through_upstream", [False, True])
def test_a_kept_alive_connection_does_not_reach_a_second_host(proxy, server, monkeypatch, through_upstream):
    if through_upstream:
        monkeypatch.setenv("HTTP_PROXY", server.host)
    first = "example.com" if through_upstream else server.host
    requests = [f"GET http://{host}/ HTTP/1.1\r\nHost: {host}\r\n\r\n" for host in (first, "second.example.com")]
    answer = exchange(proxy(first), "".join(requests))
    assert (answer.count("HTTP/1.1 200"), "Connection: close" in answer, len(server.asked)) == (1, True, 1)


@pytest.mark.parametrize("listed", [False, True])
def test_a_name_leads_to_this_machine_only_if_that_is_listed_too(proxy, server, problems, listed):
    name = f"local.example.com:{server.server_port}"
    status, _ = ask(proxy(name, *[server.host] * listed), f"http://{name}/")
    assert (status, len(server.asked)) == ((200, 1) if listed else (403, 0))
    assert listed or f'leads to a local address. To allow it, add "{server.host}"' in problems[0]


def test_the_users_own_proxy_gets_allowed_hosts_only_with_its_password(proxy, server, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", f"http://me:dummy%40word@{server.host}")
    monkeypatch.setenv("NO_PROXY", "exempt.example.com")
    client = proxy("*.example.com")
    statuses = [ask(client, f"http://{name}.com/")[0] for name in ("example", "local.example", "exempt.example")]
    assert (statuses, server.asked) == ([403, 403, 502], [])
    assert ask(client, "http://a.example.com/x") == (200, "got http://a.example.com/x")
    client.set_tunnel("b.example.com", 443)
    assert ask(client, "/y") == (200, "got /y")
    login = f"Basic {base64.b64encode(b'me:dummy@word').decode()}"
    assert [(line, headers["Proxy-Authorization"]) for line, headers in server.asked] == [
        ("GET http://a.example.com/x", login),
        ("CONNECT b.example.com:443", login),
        ("GET /y", None),
    ]


@pytest.mark.parametrize("request_line", ["CONNECT example.com:443", "GET http://example.com/"])
@pytest.mark.parametrize("said", ["answered 407", "cannot reach the proxy"])
def test_trouble_with_the_users_own_proxy_is_reported(proxy, server, monkeypatch, problems, request_line, said):
    server.status = 407
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("ALL_PROXY", server.host if "407" in said else f"127.0.0.1:{deaf.getsockname()[1]}")
        answer = exchange(proxy("example.com"), f"{request_line} HTTP/1.1\r\nHost: example.com\r\n\r\n")
    assert (answer.split()[1], [said in problem for problem in problems]) == ("502", [True])


def test_a_connection_too_many_is_dropped_and_reported(proxy, server, monkeypatch, problems):
    monkeypatch.setattr("ralph.process.network.server._SLOTS", threading.Semaphore(1))
    first = proxy(server.host)
    first.set_tunnel(server.host)
    first.connect()
    with socket.create_connection((first.host, first.port), 30) as second:
        assert (second.recv(1), ["dropped connections" in problem for problem in problems]) == (b"", [True])
    assert ask(first, "/") == (200, "got /")


@pytest.mark.parametrize("line", ["GET /", "CONNECT example.com", "CONNECT *.example.com:443", "GET http://[/", "?"])
def test_a_request_that_cannot_be_read_gets_an_error(proxy, problems, line):
    answer = exchange(proxy("*.example.com"), f"{line} HTTP/1.1\r\nHost: example.com\r\n\r\n")
    assert (answer.split()[1] in ("400", "502"), "The sandbox's proxy" in answer, problems) == (True, True, [])
