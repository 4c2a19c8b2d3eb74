import time

import pytest

from ralph.agents.base import Denied, Final, Text, ToolCall, ToolEnd, Trouble, Usage
from ralph.agents.claude import Claude
from tests.agents.streams import ending, gives_up, only, read


def message(role, *blocks, **more):
    return {"type": role, "message": {"role": role, "content": list(blocks)}, **more}


def result(text="Done", *, replies=1, **more):
    """Its totals run on from one result to the next."""
    tokens = {
        "inputTokens": 90,
        "cacheCreationInputTokens": 10,
        "outputTokens": 5,
        "cacheReadInputTokens": 20,
    }
    totals = {
        "total_cost_usd": 0.25 * replies,
        "modelUsage": {"opus": {name: count * replies for name, count in tokens.items()}},
    }
    return {"type": "result", "subtype": "success", "is_error": False, "result": text} | totals | more


def api_error(error, text, status):
    return (
        message("assistant", {"type": "text", "text": text}, error=error),
        result(text, is_error=True, api_error_status=status),
    )


def retry(status, error, delay_ms=500):
    failure = {"error_status": status, "error": error, "retry_delay_ms": delay_ms}
    return {"type": "system", "subtype": "api_retry", **failure}


def rate_limit(status, resets_at):
    return {"type": "rate_limit_event", "rate_limit_info": {"status": status, "resetsAt": resets_at}}


TOOL_USE = message("assistant", {"type": "tool_use", "id": "t1", "name": "Bash", "input": {"command": "make"}})
TOOL_RESULT = message("user", {"type": "tool_result", "tool_use_id": "t1", "content": "Not logged in: 401"})
DELTA = {"type": "stream_event", "event": {"type": "content_block_delta", "delta": {"text": "Loo"}}}


def test_a_healthy_run():
    events = read(
        Claude,
        rate_limit("allowed_warning", 1),
        DELTA,
        message("assistant", {"type": "text", "text": "Looking."}),
        TOOL_USE,
        TOOL_RESULT,
        message("user", {"type": "text", "text": "You MUST call the StructuredOutput tool"}),
        result("I mended the rate limit error.", structured_output={"status": "complete"}),
    )
    assert events == [
        Text("Looking."),
        ToolCall("t1", "Bash", "make"),
        ToolEnd("t1"),
        Usage(100, 5, 20, 0.25),
        Final("I mended the rate limit error.", {"status": "complete"}),
    ]


def test_a_second_result_adds_only_what_is_new():
    events = read(Claude, result("Waiting"), result("Done", replies=3))
    assert events == [Usage(100, 5, 20, 0.25), Final("Waiting"), Usage(200, 10, 40, 0.5), Final("Done")]


def test_tokens_are_counted_as_they_come_and_only_once():
    started = {"id": "m1", "model": "opus", "content": [], "usage": {"input_tokens": 60, "output_tokens": 1}}
    subagents = {"id": "m2", "model": "haiku", "content": [], "usage": {"input_tokens": 30}}
    events = read(
        Claude,
        {"type": "stream_event", "event": {"type": "message_start", "message": started}},
        {"type": "assistant", "message": started},
        *[{"type": "assistant", "message": subagents, "parent_tool_use_id": "t1"}] * 2,
        {"type": "stream_event", "event": {"type": "message_delta", "usage": {"input_tokens": 60, "output_tokens": 4}}},
        result(),
    )
    assert only(Usage, events) == [
        Usage(60, model="opus"),
        Usage(30, model="haiku"),
        Usage(0, 4, model="opus"),
        Usage(10, 1, 20, 0.25),
    ]


def test_a_denial_is_told_once_even_without_a_result():
    write = {"type": "tool_use", "id": "1", "name": "Write", "input": {"file_path": ".npmrc"}}
    records = message("assistant", write), {"type": "system", "subtype": "permission_denied", "tool_use_id": "1"}
    for end in ([], [result(permission_denials=[{"tool_name": "Write", "tool_use_id": "1"}])]):
        assert [denied.command for denied in only(Denied, read(Claude, *records, *end))] == [".npmrc"]


def test_denied_commands_are_named():
    denials = [
        {"tool_name": "Bash", "tool_input": {"command": "npm i"}},
        {"tool_name": "Skill", "tool_input": {}},
    ]
    assert [denied.command for denied in only(Denied, read(Claude, result(permission_denials=denials)))] == [
        "npm i",
        "Skill",
    ]


@pytest.mark.parametrize(
    ("error", "text", "status", "kind"),
    [
        ("authentication_failed", "Not logged in · Please run /login", None, "login"),
        ("billing_error", "Credit balance is too low", 400, "credit"),
        ("rate_limit", "API Error: Request rejected (429) · Slow down", 429, "limit"),
        ("server_error", "API Error: 500 Oops", 500, "outage"),
        ("server_error", "API Error: Connection refused", None, "outage"),
        ("unknown", "API Error: Stream idle timeout - partial response received", None, "outage"),
        ("unknown", "API Error: 400 Bad request", 400, "error"),
    ],
)
def test_an_api_error_is_neither_text_nor_an_answer(error, text, status, kind):
    events = read(Claude, *api_error(error, text, status), exit_code=1)
    assert only(Text | Final | Trouble, events) == [Trouble(kind, text)]


def test_a_usage_limit_resets_when_its_event_says():
    error = api_error("rate_limit", "You've hit your 5-hour limit · resets 2:27pm (UTC)", 429)
    assert ending(Claude, rate_limit("rejected", 1798208835), *error).resets_at == 1798208835


def test_without_that_event_the_reset_is_read_from_the_text():
    trouble = ending(Claude, *api_error("rate_limit", "Session limit reached ∙ resets 10am", 429))
    assert time.localtime(trouble.resets_at)[3:5] == (10, 0)


def test_its_own_budget_stop():
    stop = result(None, subtype="error_max_budget_usd", is_error=True, errors=["Reached maximum budget ($1)"])
    assert ending(Claude, stop) == Trouble("budget", "Reached maximum budget ($1)")


def test_an_interrupted_run_is_an_error_though_it_exits_0():
    assert ending(Claude, result(None, subtype="error_during_execution", is_error=True)).kind == "error"


def test_it_is_not_left_to_sit_out_a_bad_key():
    refused = retry(401, "authentication_failed")
    assert gives_up(Claude, refused, refused)
    assert not gives_up(Claude, refused, DELTA, refused)


def test_short_retries_are_left_to_it_and_long_waits_are_not():
    assert not gives_up(Claude, *[retry(500, "server_error")] * 10)
    assert gives_up(Claude, retry(429, "rate_limit", delay_ms=600_000))


def test_a_retry_explains_being_cut_off_only_until_it_succeeds():
    assert ending(Claude, retry(None, "unknown"), exit_code=None).kind == "outage"
    assert ending(Claude, retry(None, "unknown"), TOOL_USE, exit_code=None) is None
