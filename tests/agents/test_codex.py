import time

import pytest

from ralph.agents.base import Denied, Final, Text, ToolCall, ToolEnd, Usage
from ralph.agents.codex import Codex
from tests.agents.streams import Stderr, ending, gives_up, only, read


def item(stage, kind, id="item_1", **fields):
    return {"type": f"item.{stage}", "item": {"id": id, "type": kind, **fields}}


def reconnecting(notice):
    return {"type": "error", "message": f"Reconnecting... {notice}"}


def failed(message):
    return {"type": "turn.failed", "error": {"message": message}}


def logged_wait(delay):
    return Stderr(
        "2026-03-01T12:00:00.5Z  WARN codex_core::responses_retry: retrying response stream retries=1 "
        f'max_retries=5 delay={delay} error_kind="retry_limit" http_status_code=429'
    )


COMPLETED = {
    "type": "turn.completed",
    "usage": {"input_tokens": 120, "cached_input_tokens": 20, "output_tokens": 5},
}
COMMAND = item("started", "command_execution", command="/bin/bash -lc 'make test'")
TOO_MANY = reconnecting("1/5 (exceeded retry limit, last status: 429 Too Many Requests)")


def test_a_healthy_run():
    events = read(
        Codex,
        item("completed", "error", message="Model metadata not found"),
        item("started", "todo_list", items=[]),
        TOO_MANY,
        COMMAND,
        item("completed", "command_execution", command="make", aggregated_output="unexpected status 401"),
        item("completed", "file_change", "item_2", changes=[{"path": "a.py"}, {"path": "b.py"}]),
        item("completed", "agent_message", text='{"status": "complete"}'),
        COMPLETED,
    )
    assert events == [
        ToolCall("item_1", "shell", "make test"),
        ToolEnd("item_1"),
        ToolCall("item_2", "edit", "a.py, b.py"),
        ToolEnd("item_2"),
        Text('{"status": "complete"}'),
        Usage(100, 5, 20),
        Final('{"status": "complete"}', {"status": "complete"}),
    ]


def test_what_it_said_before_a_command_is_not_its_answer():
    assert ending(Codex, item("completed", "agent_message", text="I will look"), COMMAND, COMPLETED) == Final("")


def test_a_declined_command_is_named():
    declined = item("completed", "command_execution", command="rm -rf build", status="declined")
    assert only(Denied, read(Codex, declined)) == [Denied("rm -rf build")]


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("unexpected status 401 Unauthorized: No, url: http://127.0.0.1/v1/responses", "login"),
        ("Missing environment variable: `OPENAI_API_KEY`.", "login"),
        ("exceeded retry limit, last status: 429 Too Many Requests", "limit"),
        ("Quota exceeded. Check your plan and billing details.", "credit"),
        ("We’re currently experiencing high demand, which may cause temporary errors.", "outage"),
        ("unexpected status 502 Bad Gateway", "outage"),
        ("Codex ran out of room in the model's context window.", "error"),
    ],
)
def test_a_failed_turn(message, kind):
    assert ending(Codex, {"type": "error", "message": message}, failed(message), exit_code=1).kind == kind


def test_a_usage_limit_resets_in_local_time():
    message = "You’ve hit your usage limit. Upgrade, purchase more credits or try again at 1:32 PM."
    trouble = ending(Codex, failed(message), exit_code=1)
    assert (trouble.kind, time.localtime(trouble.resets_at)[3:5]) == ("limit", (13, 32))


def test_it_is_not_left_to_wait_in_silence():
    assert not gives_up(Codex, logged_wait("1.99s"), logged_wait("199.5ms"), TOO_MANY)
    assert gives_up(Codex, logged_wait("3599.99s"))


@pytest.mark.parametrize("order", [1, -1])
def test_a_long_wait_keeps_its_length_whichever_pipe_is_read_first(order):
    trouble = ending(Codex, *[logged_wait("3599.99s"), TOO_MANY][::order], exit_code=None)
    assert (trouble.kind, trouble.resets_at) == ("limit", pytest.approx(time.time() + 3600, abs=60))


def test_it_is_not_left_to_wait_for_the_network_for_ever():
    offline = reconnecting("waiting for network (Connection failed: error sending request)")
    assert not gives_up(Codex, offline, offline, COMMAND, offline, offline)
    assert gives_up(Codex, *[offline] * 4)
    assert ending(Codex, *[offline] * 4, exit_code=None).kind == "outage"


def test_a_retry_that_succeeded_does_not_explain_a_later_hang():
    assert ending(Codex, TOO_MANY, COMMAND, exit_code=None) is None
