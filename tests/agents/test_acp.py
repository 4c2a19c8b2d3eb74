"""--agent-acp, against a small agent that speaks the protocol by hand."""

import shlex
import sys

import pytest

AGENT = """
import json, pathlib, sys

def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)

def update(name, **fields):
    send(method="session/update", params={"sessionId": "s", "update": {"sessionUpdate": name, **fields}})

def say(text):
    update("agent_message_chunk", content={"type": "text", "text": text})

for line in sys.stdin:
    request = json.loads(line)
    method = request["method"]
    result = {"protocolVersion": 1} if method == "initialize" else {"sessionId": "s"}
    if method == "session/new" and sys.argv[1] == "logged-out":
        send(id=request["id"], error={"code": -32000, "message": "Authentication required"})
        continue
    if method == "session/prompt":
        if sys.argv[1] == "dies":
            sys.exit("out of memory")
        say('{"status": "blocked", "summary": "too early", "blocker": "b"}')
        update("tool_call", toolCallId="1", title="Write", kind="edit", rawInput={"path": "made"})
        options = [{"optionId": kind, "name": kind, "kind": kind} for kind in ("reject_once", "allow_always", "allow_once")]
        send(id=99, method="session/request_permission", params={"sessionId": "s", "toolCall": {"toolCallId": "1"}, "options": options})
        pathlib.Path("made").write_text(json.loads(next(sys.stdin))["result"]["outcome"]["optionId"])
        update("tool_call_update", toolCallId="1", status="completed")
        update("usage_update", used=1, size=9, cost={"amount": 0.25, "currency": "USD"})
        update("usage_update", used=1, size=9, cumulativeUsage={"totalTokens": 12, "outputTokens": 2, "cachedReadTokens": 0})
        if sys.argv[1] == "dies-late":
            sys.exit()
        say('{"status": "complete", "summary": "s", ')
        say('"evidence": ["e"]}')
        result = {"stopReason": sys.argv[1], "usage": {"totalTokens": 30, "inputTokens": 20, "outputTokens": 10}}
    send(id=request["id"], result=result)
"""


def run(project, behaviour):
    project.prd(1)
    (project.outside / "agent.py").write_text(AGENT)
    command = shlex.join([sys.executable, str(project.outside / "agent.py"), behaviour])
    return project.ralph("run", "--agent-acp", command, "--max-retries", "1", "--json")


def test_a_story_is_done_with_live_events_permissions_and_usage(project):
    result = run(project, "end_turn").json
    assert (result["status"], project.git("show", "HEAD:made"), project.processes()) == ("complete", "allow_once", [])
    assert (result["usage"]["costUsd"], result["usage"]["inputTokens"]) == (0.25, 20)
    assert [(event["name"], event["detail"]) for event in project.events("tool_used")] == [("edit", "made")]


def test_a_running_total_of_tokens_counts_for_a_call_that_never_answers(project):
    result = run(project, "dies-late").json
    assert (result["agentCalls"], result["usage"]["inputTokens"], result["usage"]["outputTokens"]) == (2, 20, 4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("behaviour", "calls", "named"),
    [("logged-out", 1, "not logged in"), ("max_tokens", 2, "max_tokens"), ("dies", 2, "out of memory")],
)
def test_other_endings_are_failures_with_their_cause(project, behaviour, calls, named):
    ran = run(project, behaviour)
    assert (ran.code, ran.json["agentCalls"], named in ran.err + ran.out) == (4, calls, True)
