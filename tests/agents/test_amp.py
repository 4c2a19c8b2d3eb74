"""Amp talks only to its own service, so these streams follow its documentation."""

import pytest

from ralph.agents.amp import Amp
from ralph.agents.base import Final, Text, ToolCall, ToolEnd, Trouble, Usage
from tests.agents.streams import Stderr, ending, gives_up, read

NO_KEY = "No API key found. Starting login flow..."
PROMPT = {"type": "user", "message": {"content": [{"type": "text", "text": f"Explain this:\n{NO_KEY}"}]}}
DONE = {"type": "result", "subtype": "success", "is_error": False, "result": "Done"}


def test_a_healthy_run():
    usage = {"input_tokens": 90, "cache_creation_input_tokens": 10, "cache_read_input_tokens": 20}
    call = {"type": "tool_use", "id": "t1", "name": "Bash", "input": {"cmd": "make"}}
    events = read(
        Amp,
        {"type": "system", "subtype": "init", "tools": ["Bash"]},
        PROMPT,
        {"type": "assistant", "message": {"content": [call], "usage": usage | {"output_tokens": 5}}},
        {
            "type": "user",
            "message": {"content": [{"type": "tool_result", "tool_use_id": "t1", "content": NO_KEY}]},
        },
        {"type": "assistant", "message": {"content": [{"type": "text", "text": "Done"}]}},
        DONE,
    )
    assert events == [
        ToolCall("t1", "Bash", "make"),
        Usage(100, 5, 20),
        ToolEnd("t1"),
        Text("Done"),
        Final("Done"),
    ]


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        ("Out of credits", "credit"),
        ("Rate limit exceeded", "limit"),
        ("Overloaded", "outage"),
        ("Oops", "error"),
    ],
)
def test_an_error_result(error, kind):
    result = {"type": "result", "subtype": "error_during_execution", "is_error": True, "error": error}
    assert ending(Amp, PROMPT, result, exit_code=1) == Trouble(kind, error)


@pytest.mark.parametrize("line", [NO_KEY, Stderr(NO_KEY), Stderr("Error: Invalid or missing API key.")])
def test_it_is_ended_before_it_tries_to_log_in(line):
    assert gives_up(Amp, line)
    assert ending(Amp, line, exit_code=None).kind == "login"


def test_an_error_on_stderr_counts_only_without_a_result():
    offline = Stderr("Error: Unable to connect to the server")
    assert ending(Amp, offline, exit_code=1).kind == "outage"
    assert ending(Amp, offline, DONE, exit_code=1) == Final("Done")
