"""Notifications, through a command and through Apprise to a webhook on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.project import wait_until


@pytest.fixture
def webhook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            if self.path == "/hang":
                released.wait()
            self.send_response(500 if self.path.startswith("/broken") else 200)
            self.end_headers()

        def log_message(self, *_):
            pass

    released = threading.Event()
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.url = [], f"json://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        released.set()
        server.shutdown()


@pytest.fixture
def notices(folder):
    file = folder.outside / "notices.jsonl"
    folder.configure(notify={"command": f"cat >> {file}"})
    return lambda: [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


def test_the_end_of_a_run_reaches_a_webhook_before_ralph_exits(project, webhook):
    project.prd(1)
    project.agent("work()")
    project.configure(notify={"urls": [webhook.url]})
    assert project.ralph("run").code == 0

    [notice] = webhook.received
    assert notice["title"] == "Ralph is done in project"
    assert notice["message"].startswith("Ralph completed all tasks!")
    assert not project.processes()


@pytest.mark.parametrize(
    ("body", "status"),
    [("complete()", "complete"), ("blocked()", "blocked"), ("sys.exit(1)", "failed"), ("carry_on()", "limit")],
)
def test_a_command_gets_the_result_as_json(folder, notices, body, status):
    folder.agent(body)
    result = folder.ralph("loop", "Paint", "--max-rounds", 1, "--json").json

    [notice] = notices()
    assert notice["status"] == status and notice["folder"] == str(folder.path)
    assert result.items() <= notice.items()


def test_secrets_are_masked(folder, notices):
    folder.env["SHOP_TOKEN"] = "hunter2-hunter2"
    folder.agent("blocked(os.environ['SHOP_TOKEN'] + ' has expired')")
    folder.ralph("loop", "Paint")
    assert notices()[0]["report"]["blocker"] == "[secret:SHOP_TOKEN] has expired"
    assert "hunter2" not in json.dumps(notices())


def test_a_long_wait_is_announced_once_but_not_a_short_one_or_a_stop(folder, notices):
    folder.fake_claude('provider_fails(429, "rate_limit", "Limit reached", resets_in=0.2 if call == 1 else 3600)')
    process = folder.start("loop", "Paint")
    [notice] = wait_until(notices)
    assert notice["status"] == "waiting" and "Limit reached" in notice["message"]
    assert len(folder.calls()) == 2

    folder.ralph("retry")
    wait_until(lambda: len(folder.events("waiting")) == 3)
    folder.ralph("stop")
    assert folder.finish(process).code == 130
    assert notices() == [notice]


def test_failing_notifiers_only_warn_and_the_others_still_deliver(folder, webhook):
    urls = ["nonsense://s3cret-one", f"{webhook.url}/broken/s3cret-two", webhook.url]
    folder.configure(notify={"urls": urls, "command": "echo no route >&2; exit 7"})
    folder.agent("complete()")
    ran = folder.ralph("loop", "Paint")

    assert ran.code == 0 and len(webhook.received) == 2
    assert "notify.command failed: no route" in ran.err and "notify.urls failed: URL 1, 2 " in ran.err
    assert "s3cret" not in ran.err


@pytest.mark.slow
def test_hung_notifiers_are_ended(folder, webhook):
    folder.configure(notify={"urls": [f"{webhook.url}/hang?rto=600"], "command": "sleep 600 & sleep 600"})
    folder.agent("complete()")
    ran = folder.ralph("loop", "Paint")

    assert ran.code == 0 and ran.err.count("did not finish within 10s") == 2
    assert not folder.processes()


def test_urls_without_the_extra_are_refused_before_any_round(folder, webhook):
    (folder.outside / "sitecustomize.py").write_text("import sys; sys.modules['apprise'] = None")
    folder.env["PYTHONPATH"] = str(folder.outside)
    folder.configure(notify={"urls": [webhook.url]})
    folder.agent("complete()")
    ran = folder.ralph("loop", "Paint")

    assert ran.code == 2 and "notify extra" in ran.err
    assert not folder.calls()
