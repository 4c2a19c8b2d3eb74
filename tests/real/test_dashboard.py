"""What the real Claude Code says of its cost and its usage limit, as the dashboard's run page shows it."""

import html
import json
import re
import subprocess
import sys
from contextlib import contextmanager
from datetime import UTC, datetime
from urllib.parse import urlsplit
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import pytest

from tests.real.bench import prd
from tests.real.test_troubles import fail_then_work, usage_limit
from tests.support.project import wait_until

pytestmark = pytest.mark.real


@contextmanager
def ended_afterwards(process):
    with process:
        try:
            yield process
        finally:
            process.terminate()


@pytest.fixture
def run_page(bench):
    """Gives the visible text of a run's page. The dashboard starts no agent here, so it is on the test's network."""
    command = [sys.executable, "-m", "ralph", "ui", "--no-open"]
    started = subprocess.Popen(command, cwd=bench.project, env=bench.env, stdout=subprocess.PIPE, text=True)
    with ended_afterwards(started) as dashboard:
        address = urlsplit(dashboard.stdout.readline().strip())

        def text_of(run_id):
            opener = build_opener(ProxyHandler({}), HTTPCookieProcessor())
            with opener.open(address._replace(path=f"/runs/{run_id}").geturl(), timeout=60) as response:
                markup = re.sub(r"(?s)<(head|script|style)\b.*?</\1>|<[^>]*>", " ", response.read().decode())
            return " ".join(html.unescape(markup).split())

        yield text_of


@pytest.mark.parametrize("own_retries", [False])
def test_a_usage_limit_its_reset_and_then_the_cost_reach_the_run_page(bench, run_page):
    bench.commit({"prd.json": prd("Greet the world")})
    limit = usage_limit(bench, "claude", 7200)
    resets_at = int(limit.headers["anthropic-ratelimit-unified-reset"])
    bench.model.script = fail_then_work(limit)
    options = ("--agent", "claude", "--model", "claude-sonnet-4-5", "--check", "test -f README.md", "--json")

    with ended_afterwards(bench.start(sys.executable, "-m", "ralph", "run", *options, stdout=subprocess.PIPE)) as run:
        wait_until(lambda: bench.model.requests)
        run_id = json.loads(bench.ralph("status", "--json").stdout)["runId"]
        waiting = wait_until(lambda: "has hit a limit" in (text := run_page(run_id)) and text)
        [wait] = bench.events("waiting")
        assert resets_at <= wait["until"] <= resets_at + 120
        shown = f"{datetime.fromtimestamp(wait['until'], UTC):%H:%M}"
        assert re.search(rf"claude has hit a limit .{{0,80}}{shown}", waiting)
        assert " ".join(wait["message"].split()) in waiting

        bench.ralph("retry")
        result = json.loads(run.communicate(timeout=120)[0])

    # Two replies at the model's list prices, each of 1,000 tokens in, 50 out and 200 from the cache.
    assert (result["status"], result["usage"]["estimated"]) == ("complete", False)
    assert result["usage"]["costUsd"] == pytest.approx(2 * (1000 * 3 + 50 * 15 + 200 * 0.3) / 1e6)
    finished = run_page(run_id)
    assert re.search(r"Cost \$0\.008 2,500 tokens", finished) and "has hit a limit" not in finished
