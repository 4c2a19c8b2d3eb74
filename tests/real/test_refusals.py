"""The words in which the real programs report a provider's refusal, and what Ralph makes of each."""

import json
import time
from datetime import UTC, datetime, timedelta

import pytest

from tests.real.bench import prd
from tests.real.script import Fail, Filtered, Served, Shell, complete, steps

pytestmark = [pytest.mark.real, pytest.mark.parametrize("own_retries", [False])]

TOO_LARGE = "Request too large for gpt-5 in organization org-x on tokens per min (TPM): Limit 30000, Requested 41000."
NO_QUOTA = (
    "You exceeded your current quota. See https://ai.google.dev/gemini-api/docs/rate-limits.\n"
    "* Quota exceeded for metric: generate_content_free_tier_requests, limit: 0\nPlease retry in 20.5s."
)
SPEND_CAP = {"x-codex-rate-limit-reached-type": "workspace_member_usage_limit_reached"}


def subscription(**fields):
    return {f"anthropic-ratelimit-unified-{name.replace('_', '-')}": str(value) for name, value in fields.items()}


NO_ALLOCATION = subscription(
    status="rejected", overage_status="rejected", overage_disabled_reason="member_level_disabled"
)
LASTING = [
    ("claude", Fail(404, "model: typo", details={"type": "not_found_error"}), 2, "issue with the selected model"),
    ("claude", Fail(400, "This organization has been disabled."), 2, "disabled organization"),
    ("claude+plan", Fail(429, headers=NO_ALLOCATION), 2, "usage allocation has been disabled by your admin"),
    ("claude+plan", Fail(429, "Usage credits are required for long context requests."), 2, "required for 1M context"),
    ("claude", Filtered(), 2, "safeguards flagged"),
    ("codex", Fail(429, headers=SPEND_CAP, details={"type": "usage_limit_reached"}), 1, "spend cap"),
    ("codex", Fail(200, TOO_LARGE, details={"code": "rate_limit_exceeded"}), 2, "Limit 30000"),
    ("codex", Filtered(), 2, "content_filter"),
    ("gemini", Fail(429, NO_QUOTA), 2, "limit: 0"),
    ("opencode", complete(), 2, "Model not found: typo/typo"),
]


def run(bench, agent, *options, **config):
    """`claude+plan` is Claude Code on a subscription."""
    if agent.endswith("+plan"):
        bench.env["CLAUDE_CODE_OAUTH_TOKEN"] = bench.env.pop("ANTHROPIC_API_KEY")
    bench.commit({"prd.json": prd("Greet the world"), ".ralph/config.json": {"retryDelayMs": 0, **config}})
    return json.loads(bench.ralph("run", "--agent", agent.removesuffix("+plan"), "--json", *options).stdout)


@pytest.mark.parametrize(("agent", "reply", "calls", "said"), LASTING, ids=[f"{row[0]}: {row[3]}" for row in LASTING])
def test_a_refusal_that_will_last_ends_the_run_and_parks_nothing(bench, agent, reply, calls, said):
    bench.model.script = steps(reply)

    result = run(bench, agent, "--model", "typo/typo" if agent == "opencode" else "typo")

    assert (result["status"], result["agentCalls"], result["tasks"]["parked"]) == ("failed", calls, 0)
    assert said in result["message"]
    assert ("may object to the text of US-001" in result["message"]) == isinstance(reply, Filtered)


def test_a_filter_that_refuses_one_story_of_several_parks_only_that_one(bench):
    bench.commit({"prd.json": prd("One", "Two", "Three"), ".ralph/config.json": {"maxRetries": 0}})

    def script(request):
        return Filtered() if "US-002" in request.prompt and "US-003" not in request.prompt else complete()

    bench.model.script = script

    result = json.loads(bench.ralph("run", "--agent", "claude", "--json").stdout)

    assert (result["tasks"]["done"], result["agentCalls"]) == (2, 3)
    assert [item["task"] for item in result["attention"] if "refused this task's text" in item["text"]] == ["US-002"]


def test_codex_without_capacity_is_waited_for(bench):
    replies = [Fail(429, details={"code": "flex_unavailable"})]
    bench.model.script = lambda _: replies.pop() if replies else complete()
    result = run(bench, "codex", maxRetries=0)
    assert (result["status"], [event["reason"] for event in bench.events("waiting")]) == ("complete", ["outage"])


@pytest.mark.parametrize(("error", "outcome"), [(Fail(529, "Overloaded"), "outage"), (Fail(400), "error")])
def test_on_paid_extra_usage_an_error_is_not_taken_for_the_weekly_limit(bench, error, outcome):
    extra_usage = subscription(status="rejected", reset=int(time.time()) + 96 * 3600, overage_status="allowed")

    def script(request):
        is_first_call = sum(each.turn == 0 for each in bench.model.requests) == 1
        return steps(Served(Shell("true"), extra_usage), error)(request) if is_first_call else complete()

    bench.model.script = script

    result = run(bench, "claude+plan", "--max-time", "1h")

    assert result["status"] == "complete"
    assert [event["outcome"] for event in bench.events("call_ended")] == [outcome, "answered"]


def test_the_day_on_which_access_returns_is_waited_for(bench):
    day = (datetime.now(UTC) + timedelta(days=3)).replace(hour=0, minute=0, second=0)
    text = f"You have reached your specified API usage limits. You will regain access on {day:%Y-%m-%d} at 00:00 UTC."
    bench.model.script = steps(Fail(400, text))
    bench.env["TZ"] = "Asia/Tokyo"

    assert run(bench, "claude", "--max-time", "1h")["agentCalls"] == 1
    assert any("past --max-time" in event["message"] for event in bench.events("notice"))
    assert bench.events("waiting")[0]["until"] == pytest.approx(day.timestamp(), abs=60)
