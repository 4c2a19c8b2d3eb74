"""The real programs meeting a provider that refuses them. The refusals imitate each provider's own."""

import json
import time
from pathlib import Path

import pytest

from ralph.agents.prices import estimate
from ralph.usage import UsageTotal
from tests.real.apis import INPUT_TOKENS
from tests.real.bench import prd
from tests.real.programs import AGENTS
from tests.real.script import Fail, Report, Shell, complete, steps

pytestmark = pytest.mark.real

WORK = steps(Shell("echo hello > greeting.txt"), complete())
LOGIN_ADVICE = {
    "claude": "claude auth login",
    "codex": "codex login",
    "opencode": "opencode auth login",
    "gemini": "GEMINI_API_KEY",
}


@pytest.fixture(autouse=True)
def one_story(bench):
    config = {"retryDelayMs": 50, "maxRetries": 0}
    bench.commit({"prd.json": prd("Greet the world"), ".ralph/config.json": config})


def run(bench, agent, *options):
    finished = bench.ralph("run", "--agent", agent, "--check", "test -f README.md", "--json", *options)
    return json.loads(finished.stdout) | {"exitCode": finished.returncode}


def fail_then_work(*failures):
    remaining = list(failures)
    return lambda request: remaining.pop(0) if remaining else WORK(request)


def usage_limit(bench, agent, seconds):
    resets_at = int(time.time()) + seconds
    match agent:
        case "claude":
            # Only a subscription has usage limits.
            bench.env["CLAUDE_CODE_OAUTH_TOKEN"] = bench.env.pop("ANTHROPIC_API_KEY")
            limit = {"status": "rejected", "reset": str(resets_at), "representative-claim": "five_hour"}
            return Fail(429, headers={f"anthropic-ratelimit-unified-{name}": limit[name] for name in limit})
        case "codex":
            return Fail(429, details={"type": "usage_limit_reached", "resets_at": resets_at})
        case "opencode":
            return Fail(429, f"Usage limit reached. Resets in {seconds} seconds.", {"retry-after": str(seconds)})
        case "gemini":
            delay = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": f"{seconds}s"}
            return Fail(429, f"Your quota will reset after {seconds // 60}m0s.", details={"details": [delay]})


@pytest.mark.parametrize("agent", AGENTS)
def test_a_bad_key_costs_one_call(bench, agent):
    bench.commit({".ralph/config.json": {"maxRetries": 3}})
    bench.model.script = steps(Fail(401))

    result = run(bench, agent)

    assert (result["exitCode"], result["status"], result["agentCalls"]) == (4, "failed", 1)
    assert LOGIN_ADVICE[agent] in result["message"]
    assert len(bench.model.requests) <= 4  # Left alone, Claude Code would try for three minutes.


@pytest.mark.parametrize("own_retries", [False])
@pytest.mark.parametrize("agent", AGENTS)
def test_a_rate_limit_and_an_outage_are_waited_out(bench, agent):
    # opencode always tries six times, but as fast as it is told to.
    tries, headers = (6, {"retry-after-ms": "1"}) if agent == "opencode" else (1, {})
    bench.model.script = fail_then_work(*[Fail(429, headers=headers)] * tries, *[Fail(500, headers=headers)] * tries)

    result = run(bench, agent)

    assert (result["status"], result["rounds"], result["agentCalls"]) == ("complete", 1, 3)
    assert [event["reason"] for event in bench.events("waiting")] == ["limit", "outage"]
    assert bench.events("attempt_failed") == []


@pytest.mark.parametrize("agent", AGENTS)
def test_a_usage_limit_is_waited_for_until_its_reset(bench, agent):
    bench.model.script = steps(usage_limit(bench, agent, 7200))

    result = run(bench, agent, "--max-time", "10m")

    assert (result["status"], result["agentCalls"], len(bench.model.requests)) == ("limit", 1, 1)
    [waiting] = bench.events("waiting")
    assert (waiting["reason"], waiting["until"]) == ("limit", pytest.approx(time.time() + 7200, abs=180))
    assert bench.events("attempt_failed") == []


@pytest.mark.parametrize("own_retries", [False])
def test_work_goes_on_once_a_usage_limit_has_reset(bench):
    limit = usage_limit(bench, "claude", 4)
    resets_at = int(limit.headers["anthropic-ratelimit-unified-reset"])
    bench.model.script = fail_then_work(limit)

    result = run(bench, "claude")

    assert (result["status"], result["rounds"], result["agentCalls"]) == ("complete", 1, 2)
    assert bench.events("call_started")[1]["at"] >= resets_at


def test_codex_is_not_left_to_wait_in_silence_when_another_agent_could_work(bench):
    bench.commit({".ralph/config.json": {"fallbackAgents": ["claude"], "maxRetries": 0}})
    bench.model.script = fail_then_work(Fail(429, headers={"retry-after": "3600"}))

    result = run(bench, "codex")

    assert (result["status"], result["rounds"]) == ("complete", 1)
    assert [event["agent"] for event in bench.events("call_started")] == ["codex", "claude"]


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_passing_blip_is_left_to_the_program(bench, agent):
    bench.model.script = fail_then_work(Fail(429, "Rate limit reached", {"retry-after": "1"}))

    result = run(bench, agent)

    assert (result["status"], result["agentCalls"]) == ("complete", 1)


@pytest.mark.parametrize(
    ("agent", "refusal"),
    [
        ("claude", Fail(400, "Your credit balance is too low to access the Anthropic API.")),
        ("codex", Fail(429, details={"type": "insufficient_quota"})),
    ],
)
def test_no_credit_costs_one_call(bench, agent, refusal):
    bench.model.script = steps(refusal)

    result = run(bench, agent)

    assert (result["exitCode"], result["agentCalls"]) == (4, 1)
    assert [event["outcome"] for event in bench.events("call_ended")] == ["credit"]


def test_claude_stops_itself_when_the_money_is_spent(bench):
    bench.model.script = WORK

    result = run(bench, "claude", "--max-cost", "0.001")

    assert (result["status"], result["agentCalls"], len(bench.model.requests)) == ("limit", 1, 1)


def test_claude_calls_that_are_cut_off_count_against_the_cost_limit(bench):
    bench.commit({".ralph/config.json": {"maxRetries": 3, "retryDelayMs": 0}})
    # Its parent is Claude Code, which this ends after one reply of the model that has cost $0.0038.
    bench.model.script = steps(Shell("kill -9 $PPID"))

    result = run(bench, "claude", "--model", "claude-sonnet-4-5", "--max-cost", "0.005")

    usage = result["usage"]
    assert (result["status"], result["agentCalls"], usage["inputTokens"]) == ("limit", 2, 2 * INPUT_TOKENS)
    assert (usage["costUsd"], usage["estimated"], usage["atLeast"]) == (pytest.approx(0.0076, rel=0.25), True, True)


def test_codex_calls_that_are_cut_off_count_against_the_cost_limit(bench):
    without_its_sandbox = {"codex": {"permissions": ["--sandbox", "danger-full-access"]}}  # So that it can be killed.
    bench.commit({".ralph/config.json": {"maxRetries": 3, "retryDelayMs": 0, "agents": without_its_sandbox}})
    bench.model.script = steps(Shell("true"), Shell("kill -9 $PPID"))

    result = run(bench, "codex", "--model", "gpt-5", "--max-cost", "0.001")

    usage = result["usage"]
    assert (result["status"], result["agentCalls"], usage["atLeast"]) == ("limit", 1, True)
    assert usage["inputTokens"] >= INPUT_TOKENS and usage["costUsd"] > 0.001


@pytest.mark.parametrize("agent", ["codex", "gemini"])
def test_a_cost_limit_is_kept_by_an_estimate_where_no_cost_is_reported(bench, agent):
    config = Path(bench.env["HOME"], ".codex/config.toml")
    config.write_text(config.read_text().replace('model = "scripted"', 'model = "gpt-5"'))
    bench.model.script = steps(Report({"status": "continue", "summary": "Begun", "nextSteps": ["More"]}))

    result = run(bench, agent, "--max-cost", "0.0001")

    assert (result["status"], result["agentCalls"], "(estimated)" in result["message"]) == ("limit", 1, True)
    tokens = UsageTotal(*(result["usage"][f"{kind}Tokens"] for kind in ("input", "output", "cached")))
    list_price = estimate(tokens, "gpt-5" if agent == "codex" else "gemini-2.5-pro")
    assert (result["usage"]["costUsd"], result["usage"]["estimated"]) == (pytest.approx(list_price), True)
