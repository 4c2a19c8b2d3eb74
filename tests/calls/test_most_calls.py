"""The most calls that each kind of failure may cost, if it never passes. docs/guarantees.md has the same table."""

import os
import time
from types import SimpleNamespace
from unittest import mock

import pytest

from ralph.agents.registry import BUILT_IN
from ralph.calls import cooldowns
from ralph.calls.control import Control
from ralph.events import AttemptFailed
from ralph.launch.run import launch
from ralph.options import Options, Request
from tests.calls.programs import Failure, script

TASKS_RETRIES = 12  # Four attempts at each of three tasks, after which the run ends.
MOST_CALLS = {
    "a bad key": (1, Failure("Invalid API key", 401)),
    "no credit": (1, Failure("You hit your spend cap set by the owner of your workspace.", 429)),
    "a limit that lifts in over eight days": (1, Failure("Usage limit reached. Try again in 20 days.", 429)),
    "a refusal in unknown words": (2, Failure("Computer says no")),
    "a program that dies at its start": (2, Failure("Unknown argument: auto", None)),
    "a limit that no request fits": (2, Failure("Request too large for gpt-5: Limit 30000, Requested 41000", 429)),
    "a disabled account, in mid-work": (2, Failure("This organization has been disabled.", after_work=True)),
    "an outage": (29, Failure("Overloaded", 500)),
    "a limit with no reset": (31, Failure("Rate limit reached", 429)),
    "a limit that comes back after each reset": (31, Failure("Rate limit reached. Try again in 20s.", 429)),
    "an error after the model has worked": (TASKS_RETRIES, Failure("Computer says no", after_work=True)),
}


class NoWaiting(Control):
    """Moves the clock of the cool-downs on, instead of waiting."""

    skipped = 0.0

    def now(self):
        return time.time() + self.skipped

    def wait(self, is_over, log):
        while not is_over():
            self.skipped += 60

    def sleep(self, seconds, log):
        self.skipped += seconds


@pytest.fixture
def run(project, monkeypatch):
    """Runs five stories with the default retries and delays. Gives the result and the failed attempts."""

    def run(**options):
        control, events = NoWaiting(), []
        monkeypatch.setattr(cooldowns, "time", SimpleNamespace(time=control.now))
        with mock.patch.dict(os.environ, project.env | {"CALLS": str(project.outside / "calls")}, clear=True):
            request = Request(kind="run", folder=str(project.path), options=Options(**options))
            result = launch(request, control, [events.append])
        return result, [event for event in events if isinstance(event, AttemptFailed)]

    project.prd(1, 2, 3, 4, 5)
    project.configure(retryDelayMs=5000)
    return run


@pytest.mark.parametrize("kind", MOST_CALLS)
@pytest.mark.parametrize("agent", [*BUILT_IN, "any-command"])
def test_a_failure_costs_no_more_calls_than_stated(project, run, agent, kind):
    most, failure = MOST_CALLS[kind]
    most = most if agent in BUILT_IN else TASKS_RETRIES
    project.program(agent, script(agent, failure))

    result, failed_attempts = run(**{"agent" if agent in BUILT_IN else "agent_cmd": agent})

    assert (result.status, result.agent_calls, len((project.outside / "calls").read_text())) == ("failed", most, most)
    assert failure.message in result.message
    assert (len(failed_attempts), result.tasks.parked) == ((most, 3) if most == TASKS_RETRIES else (0, 0))


@pytest.mark.parametrize(("kind", "wasted"), [("no credit", 1), ("a refusal in unknown words", 2)])
def test_a_fallback_does_the_work_of_an_agent_that_is_given_up(project, run, kind, wasted):
    project.program("codex", script("codex", MOST_CALLS[kind][1]))
    project.configure(fallbackAgents=["spare"], agents={"spare": {"command": project.agent_command("work()")}})

    result, failed_attempts = run(agent="codex")

    assert (result.status, result.agent_calls, failed_attempts) == ("complete", 5 + wasted, [])
    assert sum("This run does without codex" in item.text for item in result.attention) == 1


def test_the_run_ends_with_each_agents_message_when_none_is_left(project, run):
    project.program("codex", script("codex", Failure("No such model")))
    project.program("amp", script("amp", Failure("Out of credits")))
    project.configure(fallbackAgents=["amp"])

    result, _ = run(agent="codex", model="gtp")

    assert (result.status, result.agent_calls) == ("failed", 3)
    assert "codex (gtp) cannot work as it is set up" in result.message
    assert "amp has no credit left" in result.message


def test_a_call_that_dies_once_costs_no_retry(project, run):
    project.fake_claude("sys.exit('Segmentation fault') if call % 2 else work()")
    result, failed_attempts = run(max_retries=0)
    assert (result.status, result.agent_calls, failed_attempts) == ("complete", 10, [])


def test_a_program_that_hangs_at_its_start_is_the_set_ups_fault(project, run):
    project.program("gemini", 'test "$1" = --version || exec sleep 600')
    project.configure(stuckThresholdMs=100)
    result, failed_attempts = run(agent="gemini")
    assert (result.agent_calls, "printed nothing" in result.message, failed_attempts) == (2, True, [])


def test_a_reply_that_begins_and_then_stalls_is_an_outage(project, run):
    begun = {"type": "assistant", "message": {"id": "1", "content": [], "usage": {"input_tokens": 9}}}
    project.prd(1)
    project.fake_claude(f"(print(json.dumps({begun}), flush=True), hang()) if call <= 2 else work()")
    project.configure(stuckThresholdMs=2000)
    result, failed_attempts = run()
    assert (result.status, result.agent_calls, failed_attempts) == ("complete", 3, [])
