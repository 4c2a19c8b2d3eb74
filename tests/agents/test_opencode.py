import time
from unittest.mock import ANY

import pytest

from ralph.agents.base import Denied, Final, Text, ToolCall, ToolEnd, Usage
from ralph.agents.opencode import Opencode
from tests.agents.streams import Stderr, ending, gives_up, only, read, read_live


def part(kind, **fields):
    return {"type": kind, "sessionID": "ses_1", "part": fields}


def step(reason, *parts):
    tokens = {"input": 90, "output": 4, "reasoning": 1, "cache": {"write": 10, "read": 20}}
    return part("step_start"), *parts, part("step_finish", reason=reason, tokens=tokens, cost=0.25)


def bash(**state):
    return part("tool_use", tool="bash", callID="c1", state={"input": {"command": "make"}, **state})


def error(name, **data):
    return {"type": "error", "error": {"name": name, "data": data}}


def log(level, rest):
    return Stderr(f"timestamp=2026-03-01T12:00:00.5Z level={level} run=1a2b message={rest}")


def stream_error(message, small="false"):
    fields = f'session.id=ses_1 small={small} agent=build error.error="AI_APICallError: {message}"'
    return log("ERROR", f'"stream error" providerID=p {fields}')


REQUEST = log("INFO", "stream providerID=p session.id=ses_1 small=false agent=build")
OVER = log("INFO", '"exiting loop" session.id=ses_1')
ANSWER = step("stop", part("text", text="Done"))
STEP_USAGE = Usage(100, 5, 20, 0.25)


def test_a_healthy_run():
    work = step("tool-calls", part("text", text="Looking."), bash(output="usage limit reached"))
    assert read(Opencode, REQUEST, *work, REQUEST, *ANSWER, OVER) == [
        Text("Looking."),
        ToolCall("c1", "bash", "make"),
        ToolEnd("c1"),
        STEP_USAGE,
        Text("Done"),
        STEP_USAGE,
        Final("Done"),
    ]


def test_the_answer_is_final_once_its_session_is_over_whichever_pipe_is_read_first():
    subagent_over = log("INFO", '"exiting loop" session.id=ses_2')
    assert only(Final, read_live(Opencode, subagent_over, *ANSWER)) == []
    assert only(Final, read_live(Opencode, *ANSWER, OVER)) == [Final("Done")]
    assert only(Final, read_live(Opencode, OVER, *ANSWER)) == [Final("Done")]
    assert ending(Opencode, *ANSWER) == Final("Done")


def test_a_summary_of_a_full_context_is_no_answer():
    compaction = (
        error("ContextOverflowError", message="Too long"),
        *step("stop", part("text", text="Summary")),
        part("text", text="Continue if you have next steps", synthetic=True),
    )
    assert only(Final, read(Opencode, *compaction, exit_code=None)) == []
    assert ending(Opencode, *compaction, *ANSWER, OVER, exit_code=1) == Final("Done")


def test_a_rejected_permission_ends_it_with_no_answer():
    rejected = bash(error="The user rejected permission to use this specific tool call.")
    assert only(Denied | Final, read(Opencode, *step("tool-calls", rejected), OVER)) == [Denied("make", ANY)]


@pytest.mark.parametrize(("status", "kind"), [(401, "login"), (402, "credit"), (500, "outage"), (400, "error")])
def test_an_error_event_overrules_the_log(status, kind):
    lines = stream_error("No"), error("APIError", message="No", statusCode=status)
    assert ending(Opencode, *lines, exit_code=1).kind == kind


def test_the_reset_is_read_from_the_headers():
    limited = error("APIError", message="No", statusCode=429, responseHeaders={"retry-after": "600"})
    assert ending(Opencode, limited, exit_code=1).resets_at == pytest.approx(time.time() + 600, abs=60)


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("The usage limit has been reached", "limit"),
        ("Rate limit reached. Please try again in 20m.", "limit"),
        ("You exceeded your current quota, please check your plan and billing details.", "credit"),
    ],
)
def test_it_is_not_left_to_retry_what_will_last(message, kind):
    assert gives_up(Opencode, stream_error(message))
    assert ending(Opencode, stream_error(message), exit_code=None).kind == kind


def test_passing_failures_are_left_to_it():
    assert not gives_up(Opencode, stream_error("Rate limit reached. Try again in 2s."), stream_error("Overloaded"))
    assert not gives_up(Opencode, stream_error("The usage limit has been reached", small="true"))


def test_a_silent_wait_is_a_limit_but_a_silent_request_is_not():
    assert ending(Opencode, REQUEST, stream_error("Slow down"), exit_code=None).kind == "limit"
    assert ending(Opencode, stream_error("Slow down"), REQUEST, exit_code=None) is None


def test_a_command_quoted_in_the_log_is_no_error():
    command = stream_error("The usage limit has been reached").line
    assert read(Opencode, log("INFO", f"evaluated permission=bash pattern=echo {command}"), exit_code=None) == []
