"""Usage that is counted while a call runs, and costs that are estimated."""

import pytest

from ralph.agents.base import Usage
from ralph.agents.meter import Meter
from tests.support.project import wait_until

STREAMS_THEN_HANGS = """
    message = {"id": "m1", "model": "claude-sonnet-4-5", "usage": {"input_tokens": 10_000, "output_tokens": 1}}
    emit({"type": "stream_event", "event": {"type": "message_start", "message": message}})
    emit({"type": "stream_event", "event": {"type": "message_delta", "usage": {"output_tokens": 1000}}})
    hang()
"""


def test_a_live_status_and_a_stopped_run_show_what_the_call_has_used(project):
    project.prd(1)
    project.fake_claude(STREAMS_THEN_HANGS)
    process = project.start("run", "--json")
    wait_until(lambda: project.ralph("status", "--json").json.get("usage", {}).get("outputTokens"))
    assert "$0.04 (estimated), 11,000 tokens" in project.ralph("status").out
    project.ralph("stop")
    usage = project.finish(process).json["usage"]
    assert (usage["costUsd"], usage["estimated"], usage["atLeast"]) == (pytest.approx(0.045), True, True)


def total(*usages, model=None, usual_model="gpt-5"):
    meter = Meter(model, usual_model)
    for usage in usages:
        meter.add(usage)
    return meter.total()


def test_a_reported_cost_replaces_the_estimate():
    used = total(Usage(10**6), Usage(cost=0.5))
    assert (used.cost_usd, used.estimated, used.tokens) == (0.5, False, 10**6)


def test_a_long_call_is_not_priced_as_one_long_request():
    short, long = (total(Usage(n, n, n, model="gemini-3.1-pro-preview")).cost_usd for n in (1000, 10**6))
    assert long == pytest.approx(1000 * short) and short > 0


def test_a_model_without_a_known_price_is_priced_as_the_usual_one():
    assert total(Usage(10**6), model="in-house").cost_usd == total(Usage(10**6)).cost_usd > 0


def test_nothing_is_estimated_without_a_usual_model():
    assert total(Usage(10**6), model="gpt-5", usual_model=None).cost_usd is None
