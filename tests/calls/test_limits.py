"""Budgets, provider limits and fallbacks."""

import json
import shlex
import time

import pytest

from ralph.agents.base import AgentSettings, Trouble
from ralph.agents.claude import Claude
from ralph.calls.budget import Budget
from ralph.calls.control import Control
from ralph.calls.cooldowns import Cooldowns
from ralph.calls.selector import AgentAndModel
from ralph.log import Log
from ralph.options import Options

LIMITED = "provider_fails(429, 'rate_limit', 'limit', resets_in=3600)"


def test_a_fallback_takes_over_without_the_first_agents_model(project):
    project.prd(1, 2)
    project.fake_claude(LIMITED)
    spare = project.agent_command("work()", "spare")
    project.configure(fallbackAgents=["spare"], agents={"spare": {"command": spare}})
    result = project.ralph("run", "--model", "opus", "--json").json
    assert (result["status"], result["rounds"], result["agentCalls"]) == ("complete", 2, 3)
    assert [(event["agent"], event["model"]) for event in project.events("call_started")][:2] == [
        ("claude", "opus"),
        ("spare", None),
    ]


def test_the_token_limit_also_stops_retries(project):
    project.prd(1)
    project.fake_claude("work()")
    result = project.ralph("run", "--max-tokens", "2000", "--check", "test ! -e S1.txt", "--json").json
    assert (result["status"], result["agentCalls"], result["usage"]["inputTokens"]) == ("limit", 2, 2000)


def test_a_call_that_was_cut_off_counts_as_the_dearest_so_far(project):
    project.prd(1, 2)
    project.env["COST"] = "0.40"
    project.fake_claude("""
        text = {"type": "assistant", "message": {"content": [{"type": "text", "text": "Looking."}]}}
        work() if call == 1 else (emit(text), os.kill(os.getpid(), 9))
    """)
    result = project.ralph("run", "--max-cost", "1", "--json").json
    assert (result["status"], result["agentCalls"], result["usage"]["costUsd"]) == ("limit", 3, 0.4)
    assert "at least $0.40" in result["message"]


@pytest.mark.parametrize("settings", [{"agent": "amp"}, {"agent": "claude", "fallbackAgents": ["amp"]}])
def test_a_cost_limit_is_refused_where_no_cost_is_reported(project, settings):
    project.prd(1)
    project.program("amp", "false")
    project.program("claude", "false")
    project.configure(**settings)
    ran = project.ralph("run", "--max-cost", "1")
    assert (ran.code, "--max-tokens" in ran.err) == (2, True)


def test_a_reset_beyond_the_time_limit_is_not_waited_for(project):
    project.prd(1)
    project.fake_claude(LIMITED)
    ran = project.ralph("run", "--max-time", "30m")
    assert (ran.code, "30m time limit" in ran.out, len(project.calls())) == (1, True, 1)


@pytest.mark.slow
def test_the_time_limit_ends_a_call_that_runs_on_and_keeps_its_files(project):
    project.prd(1)
    project.agent("(write('half'), hang()) if call == 1 else work()")
    assert project.ralph("run", "--max-time", "3s").code == 1
    assert (project.ralph("run").code, "half" in project.committed()) == (0, True)


def test_silent_reasoning_is_not_taken_for_a_hang(project):
    project.prd(1)
    project.configure(stuckThresholdMs=1000)
    report = {"status": "complete", "summary": "s", "evidence": ["e"]}
    answer = {"type": "item.completed", "item": {"type": "agent_message", "text": json.dumps(report)}}
    started, *ended = (
        f"echo {shlex.quote(json.dumps(record))}"
        for record in ({"type": "turn.started"}, answer, {"type": "turn.completed"})
    )
    project.program("codex", "; ".join([started, "sleep 2", *ended]))
    result = project.ralph("run", "--json").json
    assert (result["status"], result["agentCalls"]) == ("complete", 1)


class Waits:
    """The waiting logic on a wall clock that moves only when Ralph naps, by `nap` seconds each time."""

    def __init__(self, monkeypatch, nap):
        self.now, self.naps, self.events = 1e9, 0, []
        monkeypatch.setattr(time, "time", lambda: self.now)
        monkeypatch.setattr(time, "sleep", lambda _: vars(self).update(now=self.now + nap, naps=self.naps + 1))
        self.cooldowns = Cooldowns(5, Control(), Budget(1, Options()))

    def sit_out(self, trouble):
        self.cooldowns.start("claude", trouble)
        self.cooldowns.wait([AgentAndModel(Claude("claude", AgentSettings()))], Log(self.events.append))
        return self.events[-2].until - self.events[-2].at


def test_a_laptop_that_slept_through_the_reset_goes_on_at_once(monkeypatch):
    waits = Waits(monkeypatch, nap=8 * 3600)
    assert 3600 < waits.sit_out(Trouble("limit", "", resets_at=waits.now + 3600)) <= 3630
    assert waits.naps == 1


def test_without_a_usable_reset_the_delays_grow_to_a_cap(monkeypatch):
    waits = Waits(monkeypatch, nap=60)
    delays = [waits.sit_out(Trouble("limit", "", resets_at=1)) for _ in range(30)]
    assert (delays[:4], delays[-1]) == ([5, 10, 20, 40], 900)


def test_an_outage_is_waited_for_two_hours_in_all(monkeypatch):
    waits = Waits(monkeypatch, nap=5)
    while not (why := waits.cooldowns.start("claude", Trouble("outage", "500"))):
        waits.sit_out(Trouble("outage", "500"))
    assert "two hours" in why
    assert 6900 <= waits.now - 1e9 <= 7200


def test_a_fallback_that_is_not_logged_in_does_not_end_the_night(project):
    project.prd(1)
    project.fake_claude("provider_fails(429, 'rate_limit', 'limit', resets_in=3) if call == 1 else work()")
    project.program("amp", "echo \"Error: Session expired and could not be refreshed. Run 'amp login'\" >&2; exit 1")
    project.configure(fallbackAgents=["amp"])
    result = project.ralph("run", "--json").json
    assert (result["status"], result["agentCalls"], "fallback amp" in result["message"]) == ("complete", 3, True)
