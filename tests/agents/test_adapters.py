"""What holds for every built-in adapter."""

import json
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ralph.agents.amp import Amp
from ralph.agents.base import AgentEvent, AgentSettings, Call
from ralph.agents.claude import Claude
from ralph.agents.codex import Codex
from ralph.agents.gemini import Gemini
from ralph.agents.opencode import Opencode
from tests.agents import test_amp, test_claude, test_codex, test_gemini, test_opencode
from tests.agents.streams import Stderr, ending, is_busy, read

DEFAULT_PERMISSION = {
    Claude: "acceptEdits",
    Codex: "workspace-write",
    Opencode: "--auto",
    Gemini: "yolo",
    Amp: "--dangerously-allow-all",
}
RECORDS = {
    Claude: [test_claude.TOOL_USE, test_claude.retry(429, "rate_limit"), test_claude.result()],
    Codex: [test_codex.COMMAND, test_codex.TOO_MANY, test_codex.COMPLETED],
    Opencode: [test_opencode.bash(), test_opencode.error("APIError", statusCode=429), *test_opencode.ANSWER],
    Gemini: [*test_gemini.shell(), test_gemini.said("Done"), test_gemini.failure("No")],
    Amp: [test_claude.TOOL_USE, test_amp.PROMPT, test_amp.DONE],
}
SCHEMA = {"type": "object", "properties": {}, "required": [], "additionalProperties": False}

every_agent = pytest.mark.parametrize("agent", RECORDS)
quick = settings(derandomize=True, max_examples=40, deadline=None, database=None)
junk = st.sampled_from([None, True, -1, 10**400, float("inf"), float("nan"), "", "x", [], [None], {}, {"a": 1}])


def launch(agent, scratch=Path("scratch"), config=None, **call):
    return agent(agent.program, config or AgentSettings()).launch(Call(Path("project"), scratch, **call))


def damaged(value):
    """The value, with any of its parts replaced by junk."""
    if isinstance(value, dict):
        intact = st.fixed_dictionaries({key: damaged(part) for key, part in value.items()})
    elif isinstance(value, list):
        intact = st.tuples(*map(damaged, value)).map(list)
    else:
        intact = st.just(value)
    return st.integers(0, 7).flatmap(lambda roll: junk if roll == 7 else intact)


@every_agent
def test_permissions_replace_the_default_and_args_add_to_it(agent):
    permission = DEFAULT_PERMISSION[agent]
    assert {permission, "--more"} <= set(launch(agent, config=AgentSettings(args=["--more"])).arguments)
    assert permission not in launch(agent, config=AgentSettings(permissions=[])).arguments
    assert "--mine" in launch(agent, config=AgentSettings(permissions=["--mine"])).arguments


@every_agent
def test_a_model_is_named_only_when_one_was_chosen(agent):
    added = set(launch(agent, model="big").arguments) - set(launch(agent).arguments)
    assert added == {"--mode" if agent is Amp else "--model", "big"}


@every_agent
def test_its_own_arguments_resume_nothing(agent):
    assert not set(launch(agent).arguments) & set(agent.resuming_arguments)


def test_claude_is_given_the_schema_and_the_budget():
    values = dict(pairwise(launch(Claude, schema=SCHEMA, max_cost=0.6).arguments))
    assert (json.loads(values["--json-schema"]), float(values["--max-budget-usd"])) == (SCHEMA, 0.6)


def test_claude_keeps_a_command_timeout_that_the_user_set(monkeypatch):
    monkeypatch.setenv("BASH_DEFAULT_TIMEOUT_MS", "7")
    assert launch(Claude).env["BASH_DEFAULT_TIMEOUT_MS"] == "7"


def test_codex_is_given_the_schema_and_the_git_folder(tmp_path):
    values = dict(pairwise(launch(Codex, tmp_path, schema=SCHEMA, git_dirs=(Path("/repo/.git"),)).arguments))
    assert json.loads(Path(values["--output-schema"]).read_text()) == SCHEMA
    assert values["--add-dir"] == "/repo/.git"


@pytest.mark.parametrize(
    ("agent", "start"),
    [
        (Codex, {"type": "turn.started"}),
        (Gemini, {"type": "init"}),
        (Amp, {"type": "system", "subtype": "init"}),
        (Opencode, Stderr("timestamp=1 level=INFO run=1 message=stream small=false")),
    ],
)
def test_one_that_hides_its_reasoning_is_busy_once_it_has_started(agent, start):
    assert (is_busy(agent), is_busy(agent, start)) == (False, True)


def test_opencode_is_not_busy_while_it_waits_to_retry():
    events = ["stream", '"stream error"']
    assert not is_busy(Opencode, *(Stderr(f"timestamp=1 level=INFO run=1 message={event} a=b") for event in events))


@every_agent
@quick
@given(text=st.text())
def test_stray_text_decides_nothing(agent, text):
    assert ending(agent, text, "{" + text, Stderr(text), '{"a":' * 5000) is None


@every_agent
@quick
@given(data=st.data())
def test_damaged_records_never_raise(agent, data):
    records = [data.draw(damaged(record)) for record in RECORDS[agent]]
    events = read(agent, *map(json.dumps, records), exit_code=data.draw(st.sampled_from([0, 1, None])))
    assert all(isinstance(event, AgentEvent) for event in events)
