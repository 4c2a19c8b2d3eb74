"""The real programs as chat hosts of `ralph mcp`, registered by `ralph mcp install`."""

import json

import pytest

from tests.real.script import Report, Say, Tool, complete

pytestmark = pytest.mark.real

ASK = "Please run a Ralph loop for me."
CHATS = {
    "claude": ["claude", "-p", "--allowedTools", "mcp__ralph"],
    "codex": ["codex", "exec", "-c", "mcp_servers.ralph.required=true", "-"],  # Or its first turn does not wait.
    "opencode": ["opencode", "run", "--title", "chat", "--auto"],
    "gemini": ["gemini", "--approval-mode", "yolo", "--skip-trust", "-p", "."],
}
FLOW = """
from ralph.workflow import agent, log, phase

async def main(args):
    phase("INNER phase")
    log("INNER line")
    return len(await agent("Count", label="INNER label"))
"""


def chat(bench, host, *turns, inner):
    """Gives the model requests of the chat, and those of the agents that Ralph started."""

    def script(request):
        return turns[min(request.turn, len(turns) - 1)] if ASK in request.prompt else inner(request)

    bench.model.script = script
    bench.env["GEMINI_CLI_TRUST_WORKSPACE"] = "true"  # It starts no server in a folder that it does not trust.
    bench.env["CLAUDE_CODE_MCP_STARTUP_WAIT_MS"] = "60000"  # Or on a busy machine its first turn has no tool.
    assert bench.ralph("mcp", "install", host).returncode == 0
    assert bench.run(*CHATS[host], stdin=ASK).returncode == 0
    requests = bench.model.requests
    return [each for each in requests if ASK in each.prompt], [each for each in requests if ASK not in each.prompt]


def test_claude_code_runs_a_loop_and_hears_only_the_closing_result(bench):
    bench.commit({".ralph/config.json": {"agent": "claude"}})

    def worker(request):
        if "INNER summary" in request.prompt:
            return complete("The closing summary")
        return Report({"status": "continue", "summary": "INNER summary", "nextSteps": ["INNER step"]})

    call = Tool("__ralph", {"objective": "Greet the world", "maxRounds": 3})
    outer, rounds = chat(bench, "claude", call, Say("Done"), inner=worker)

    [result] = outer[-1].results
    assert result.startswith("Ralph worker reported completion after 2 rounds.\nFinal report:\n")
    assert "The closing summary" in result
    for request in outer:
        assert "INNER" not in json.dumps(request.body)
        assert "Round 1" not in json.dumps(request.body)
    assert [event["report"]["summary"] for event in bench.events("reported")] == [
        "INNER summary",
        "The closing summary",
    ]
    assert len(rounds) == 2
    for request in rounds:
        assert {name for name in request.tools if "ralph" in name} <= {
            f"mcp__ralph__job_{verb}" for verb in ("list", "output", "kill")
        }


def test_claude_code_gets_a_workflows_value_and_none_of_its_narration(bench):
    bench.commit({".ralph/config.json": {"agent": "claude"}, "flow.py": FLOW})
    turns = Tool("__workflow", {"file": "flow.py"}), Tool("__job_output", {"job_id": "workflow-1", "wait": True})

    outer, _ = chat(bench, "claude", *turns, Say("Done"), inner=lambda _: Say("INNER answer"))

    assert outer[-1].results[1].startswith("12\n[status: completed, 1 agent")
    assert "background job workflow-1 (workflow: flow) finished" in outer[-1].results[1]
    assert not [request for request in outer if "INNER" in json.dumps(request.body)]
    assert "▸ INNER phase" in bench.ralph("job", "output", "workflow-1", "--follow").stdout


@pytest.mark.parametrize("host", ["opencode", "gemini"])
def test_a_job_that_a_host_starts_outlives_it(bench, host):
    start = Tool("ralph_shell", {"command": "while ! test -e go; do sleep 0.05; done; echo survived"})
    try:
        outer, _ = chat(bench, host, start, Say("Done"), inner=lambda _: Say("A title"))
    finally:
        (bench.project / "go").touch()

    assert "started in the background as job shell-1." in outer[-1].results[0]
    assert bench.ralph("job", "output", "shell-1", "--wait").stdout.startswith("survived\n")


@pytest.mark.parametrize("host", ["codex", "opencode", "gemini"])
def test_a_host_that_is_a_round_gets_no_tool_that_starts_anything(bench, host):
    bench.env["RALPH_RUN_ID"] = "20260101-000000-abcd"

    [request], _ = chat(bench, host, Say("Done"), inner=None)

    offered = json.dumps(request.body["tools"])
    assert "job_output" in offered
    assert "terminal_send" not in offered
