"""The bench itself: what the other tests rely on it for."""

import pytest

from tests.real.programs import AGENTS, INSTALLED
from tests.support.needs import need

pytestmark = pytest.mark.real


@pytest.fixture(autouse=True)
def outside_variable(monkeypatch):
    monkeypatch.setenv("FROM_OUTSIDE", "1")


def test_only_the_pinned_programs_are_found_and_nothing_is_inherited(bench):
    found = bench.run("sh", "-c", 'for name; do command -v "$name"; done', "sh", *AGENTS).stdout.split()
    assert found == [str(INSTALLED / agent) for agent in AGENTS]
    assert "FROM_OUTSIDE" not in bench.run("env").stdout


def test_no_route_leads_out(bench):
    need(bench.network.enter, "a network namespace")
    assert bench.run("cat", "/proc/net/route").stdout.splitlines()[1:] == []
