import time

import pytest

from ralph.agents.base import Denied, Final, Text, ToolCall, ToolEnd, Trouble, Usage
from ralph.agents.gemini import Gemini
from tests.agents.streams import Stderr, ending, only, read


def said(content, role="assistant"):
    return {"type": "message", "role": role, "content": content}


def shell(**outcome):
    return (
        {
            "type": "tool_use",
            "tool_name": "run_shell_command",
            "tool_id": "t1",
            "parameters": {"command": "make"},
        },
        {"type": "tool_result", "tool_id": "t1", **outcome},
    )


def result(status="success", **more):
    stats = {"total_tokens": 128, "input_tokens": 120, "output_tokens": 5, "cached": 20}
    return {"type": "result", "status": status, "stats": stats, **more}


def failure(message):
    return result("error", error={"type": "Error", "message": f"[API Error: {message}]"})


PROMPT = said('End with {"status": "complete"}', role="user")


def test_a_healthy_run():
    work = said("Look"), said("ing."), *shell(output="quota exceeded")
    assert read(Gemini, PROMPT, *work, said("Do"), said("ne"), result()) == [
        Text("Looking."),
        ToolCall("t1", "run_shell_command", "make"),
        ToolEnd("t1"),
        Text("Done"),
        Usage(100, 8, 20),
        Final("Done"),
    ]


def test_a_success_without_an_answer_is_an_error():
    assert ending(Gemini, PROMPT, result()).kind == "error"


def test_a_warning_decides_only_if_the_model_did_not_carry_on():
    warning = {"type": "error", "severity": "warning", "message": "Loop detected"}
    assert ending(Gemini, said("again again"), warning, result()) == Trouble("error", "Loop detected")
    assert ending(Gemini, warning, said("Done"), result()) == Final("Done")


@pytest.mark.parametrize(
    ("error", "denied"),
    [
        ("policy_violation", [Denied("make")]),
        ("tool_not_registered", [Denied("make")]),
        ("execution_failed", []),
    ],
)
def test_refused_commands_are_named(error, denied):
    assert only(Denied, read(Gemini, *shell(error={"type": error}))) == denied


@pytest.mark.parametrize(("status", "kind"), [(401, "login"), (429, "limit"), (503, "outage"), (400, "error")])
def test_the_exit_code_tells_the_status(status, kind):
    assert ending(Gemini, said("Half an ans"), failure("No"), exit_code=status % 256).kind == kind


def test_no_credentials():
    assert ending(Gemini, Stderr("You must specify GEMINI_API_KEY"), exit_code=41).kind == "login"


def test_a_usage_limit_resets_after_a_duration():
    trouble = ending(Gemini, failure("Your quota will reset after 2h0m0s."), exit_code=173)
    assert (trouble.kind, trouble.resets_at) == ("limit", pytest.approx(time.time() + 7200, abs=60))
