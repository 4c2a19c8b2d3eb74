"""What agents, checks, hooks and set-up commands can reach under `sandbox.network`.

Only 127.0.0.1 counts as the sandbox's own loopback, so servers on 127.0.0.2 and up stand for other machines.
"""

import json
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.needs import need
from tests.support.project import wait_until
from tests.support.web_server import web_server

# Prints the name of each way in which it got an answer.
PROBE = """
import http.client, http.server, os, threading, urllib.request

def fetch(host):
    return urllib.request.urlopen(f"http://{host}/").status

def direct(host):
    return ask(http.client.HTTPConnection(host))

def tunnel(host):
    connection = http.client.HTTPConnection(os.environ["HTTPS_PROXY"].removeprefix("http://"))
    connection.set_tunnel(host)
    return ask(connection)

def ask(connection):
    connection.request("GET", "/")
    return connection.getresponse().status

# On a loopback of its own, it can be given the port that a server outside has.
tries = (http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler) for _ in range(9))
own = next(server for server in tries if f"127.0.0.1:{server.server_port}" not in HOSTS.values())
threading.Thread(target=own.serve_forever, daemon=True).start()
for name, host in (HOSTS | {"own": f"localhost:{own.server_port}"}).items():
    for way in (fetch, tunnel, direct):
        try:
            if (name, way) not in [("own", tunnel), ("unlisted-local", tunnel)] and way(host) == 200:
                print(f"{way.__name__}-{name}")
        except (OSError, KeyError):
            pass
"""
ADDRESSES = {
    "listed": "127.0.0.2",
    "unlisted": "127.0.0.3",
    "provider": "127.0.0.4",
    "local": "127.0.0.1",
    "unlisted-local": "127.0.0.1",
}
OWN = {"fetch-own", "direct-own"}
LISTED = {"fetch-listed", "tunnel-listed", "fetch-local", "tunnel-local", "direct-local", *OWN}
PROVIDER = {"fetch-provider", "tunnel-provider"}


@pytest.fixture
def servers():
    need(shutil.which("bwrap"), "bubblewrap")
    with ExitStack() as stack:
        yield {name: stack.enter_context(web_server(address)) for name, address in ADDRESSES.items()}


@pytest.fixture
def closed(project, servers):
    hosts = {name: server.host for name, server in servers.items()}
    (project.outside / "probe.py").write_text(f"HOSTS = {hosts}\n{PROBE}")
    project.env["ANTHROPIC_BASE_URL"] = f"http://{hosts['provider']}/v1"
    project.prd(1)
    project.fake_claude(f"sh({probe(project, 'agent')!r}); work()")
    allow(project, [hosts["listed"], f"localhost:{servers['local'].server_port}"])
    return project


def allow(project, hosts):
    project.configure(sandbox={"writable": [str(project.outside)], **({} if hosts is None else {"network": hosts})})


def probe(project, who):
    return f"python3 -IS {project.outside}/probe.py > {project.outside}/{who}"


def reached(project, who):
    return set((project.outside / who).read_text().split())


def refusal(server):
    return (
        f"The sandbox refused a connection to {server.host}. "
        f'To allow it, add "{server.host}" to "sandbox.network" in the config.'
    )


def test_all_reach_the_listed_hosts_and_only_the_agent_its_provider(closed, servers):
    closed.hook("pre-commit", probe(closed, "hook"))
    closed.configure(setup=probe(closed, "setup"))
    ran = closed.ralph("run", "--worktree", "--check", probe(closed, "check"), "--json")
    assert (ran.code, reached(closed, "agent")) == (0, LISTED | PROVIDER)
    assert [reached(closed, who) for who in ("check", "hook", "setup")] == [LISTED] * 3
    assert servers["unlisted"].asked == servers["unlisted-local"].asked == []
    refusals = [refusal(servers["unlisted"]), refusal(servers["provider"])]
    assert [item["text"] for item in ran.json["attention"]] == refusals
    assert [event["message"] for event in closed.events("notice") if event["level"] == "flag"] == refusals


def test_an_empty_list_leaves_only_the_provider_even_on_this_machine(closed, servers):
    allow(closed, [])
    closed.env["ANTHROPIC_BASE_URL"] = f"http://{servers['local'].host}"
    ran = closed.ralph("run", "--check", probe(closed, "check"))
    assert (ran.code, "reaches only the agent's provider." in ran.err, reached(closed, "check")) == (0, True, OWN)
    assert reached(closed, "agent") == {"fetch-local", "tunnel-local", "direct-local", *OWN}


def test_without_the_key_the_network_is_open_and_nothing_of_the_proxy_is_imported(closed):
    allow(closed, None)
    closed.env["PYTHONPROFILEIMPORTTIME"] = "1"
    ran = closed.ralph("run", "--check", "true", new_interpreter=True)
    assert (ran.code, "ralph.process.sandbox" in ran.err, "ralph.process.network" in ran.err) == (0, True, False)
    assert reached(closed, "agent") == {f"{way}-{name}" for way in ("fetch", "direct") for name in (*ADDRESSES, "own")}


def test_doctor_tries_the_checks_with_the_network_closed(closed, servers):
    closed.configure(checks=[probe(closed, "check")])
    ran = closed.ralph("doctor", "--run")
    assert (reached(closed, "check"), refusal(servers["unlisted"]) in ran.err) == (LISTED, True)


def test_a_jobs_agent_has_the_network_closed(closed):
    closed.ralph("job", "agent", "Look around.")
    wait_until(lambda: "completed" in closed.ralph("job", "list").out)
    assert reached(closed, "agent") == LISTED | PROVIDER


def test_a_command_starts_and_ends_as_it_does_with_the_network_open(closed):
    state = "grep -E '^Sig(Ign|Blk)' /proc/self/status; ls /proc/self/fd; echo $$ $LC_CTYPE; cat"
    closed.configure(checks=[f"({state}) > {closed.outside}/state; exit 7", "kill -TERM $$"])
    seen = []
    for hosts in (None, []):
        allow(closed, hosts)
        findings = closed.ralph("doctor", "--run", "--json").json["findings"]
        seen.append([(closed.outside / "state").read_text(), *(one for one in findings if one["name"] == "run")])
    assert (seen[0] == seen[1], "exit code 7" in json.dumps(seen[1])) == (True, True), seen


def test_an_agent_without_a_shebang_gets_its_prompt_and_nothing_outlives_ralph(closed):
    (agent := closed.bin / "bare").write_text(closed.agent_command("hang()"))
    agent.chmod(0o755)
    process = closed.start("run", "--agent-cmd", "bare")
    closed.wait_for_agent()
    [bubblewrap, *_] = [one.info["cmdline"] for one in closed.processes() if "--unshare-net" in one.info["cmdline"]]
    process.terminate()
    closed.finish(process)
    closed.wait_until_nothing_runs(5)
    socket = Path(bubblewrap[bubblewrap.index("/run/ralph/proxy") - 1])
    assert ("Story 1" in closed.calls()[0]["prompt"], socket.parent.exists()) == (True, False)


@pytest.mark.parametrize(
    ("variable", "value", "said"),
    [
        ("HTTPS_PROXY", "socks5://me:dummy-password@127.0.0.1:1080", "HTTPS_PROXY names something else"),
        ("ANTHROPIC_BASE_URL", "example.com/v1", "provider at $ANTHROPIC_BASE_URL. Write a URL that starts with"),
    ],
)
def test_a_variable_that_cannot_be_used_is_named(closed, variable, value, said):
    closed.env[variable] = value
    ran = closed.ralph("run", "--check", "true")
    assert (ran.code > 0, said in ran.out + ran.err, value in ran.out + ran.err, closed.calls()) == (
        True,
        True,
        False,
        [],
    )


def test_a_malformed_entry_is_refused_with_the_config(project):
    project.prd(1)
    allow(project, ["https://example.com/"])
    ran = project.ralph("run")
    assert (ran.code, 'config.json: "https://example.com/" cannot be in "network". Write a host' in ran.err) == (
        2,
        True,
    )
