"""The real programs doing real work through Ralph."""

import json
import re
import shlex
import sys

import pytest

from tests.real.apis import CACHED_TOKENS, INPUT_TOKENS, OUTPUT_TOKENS
from tests.real.bench import prd
from tests.real.programs import AGENTS, OPENCODE_PRICES
from tests.real.script import Say, Shell, complete, steps

pytestmark = pytest.mark.real

# What a program might take for its own syntax. `@property` is part of a file's name, and `@README.md` a whole one.
AWKWARD = (
    "+@property\n+def x(): ...\nAsk a@b.example about @README.md, \\@this, $ARGUMENTS, !`ls` and {{args}}.\n/help é"
)


@pytest.mark.parametrize("agent", AGENTS)
def test_a_story_is_worked_verified_and_committed(bench, agent):
    del bench.env["GEMINI_CLI_NO_RELAUNCH"]  # As users have it.
    stories = prd("Greet the world")
    stories["userStories"][0]["description"] = AWKWARD
    bench.commit({"prd.json": stories, "property_list.txt": "NOT ASKED FOR", "README.md": "NOT ASKED FOR"})
    # What the agent reads must never be taken for its own trouble.
    command = "echo hello $RALPH_TASK_ID > greeting.txt; echo 'Error: 401 Invalid API key; usage limit reached'"
    bench.model.script = steps(Shell(command), complete("Wrote the greeting"))

    run = bench.ralph("run", "--agent", agent, "--check", "grep hello greeting.txt", "--json")

    result = json.loads(run.stdout)
    assert (run.returncode, result["status"], result["verified"]) == (0, "complete", True)
    assert (result["rounds"], result["agentCalls"], result["report"]["summary"]) == (
        1,
        1,
        "Wrote the greeting",
    )
    assert bench.git("log", "-1", "--format=%s") == "feat: US-001 - Greet the world"
    assert {"greeting.txt", "prd.json"} <= set(bench.git("show", "--name-only", "--format=").split())
    assert bench.git("show", "HEAD:greeting.txt") == "hello US-001"
    assert bench.git("status", "--porcelain") == ""
    assert [event["detail"] for event in bench.events("tool_used")] == [command]

    first, second = bench.model.requests
    [call] = bench.events("call_started")
    assert (AWKWARD in call["prompt"], call["prompt"].strip() in first.prompt) == (True, True)
    assert "NOT ASKED FOR" not in json.dumps(first.body)
    assert (first.schema is not None) == (agent in ("claude", "codex"))
    assert "usage limit reached" in second.results[0]

    usage = result["usage"]
    tokens = 2 * INPUT_TOKENS, 2 * OUTPUT_TOKENS, 2 * CACHED_TOKENS
    assert (usage["inputTokens"], usage["outputTokens"], usage["cachedTokens"]) == tokens
    if agent == "claude":
        assert usage["costUsd"] > 0
    elif agent == "opencode":
        cost = sum(count * price for count, price in zip(tokens, OPENCODE_PRICES.values(), strict=True)) / 1e6
        assert usage["costUsd"] == pytest.approx(cost)
    else:
        assert usage["costUsd"] is None


def test_four_stories_make_four_commits_in_fresh_conversations(bench):
    titles = ["Greet in English", "Greet in French", "Greet in Welsh", "Greet in Tamil"]
    bench.commit({"prd.json": prd(*titles)})
    bench.model.script = steps(Shell("echo hello > $RALPH_TASK_ID.txt"), complete())

    run = bench.ralph("run", "--tool", "claude", "--check", "test -f README.md", "10")

    assert run.returncode == 0
    assert "<promise>COMPLETE</promise>" in run.stdout
    assert bench.git("log", "--reverse", "--format=%s", "main..ralph/greeter").splitlines() == [
        f"feat: US-{number:03} - {title}" for number, title in enumerate(titles, 1)
    ]
    assert [request.turn for request in bench.model.requests] == [0, 1] * 4


def test_a_false_claim_is_retried_with_the_output_of_the_check(bench):
    bench.commit({"prd.json": prd("Greet the world"), "check.sh": "! grep -n goodbye greeting.txt\n"})

    def script(request):
        word = "hello" if re.search(r"Previous attempt failed.*1:goodbye", request.prompt, re.DOTALL) else "goodbye"
        return steps(Shell(f"echo {word} > greeting.txt"), complete())(request)

    bench.model.script = script
    bench.commit({".ralph/config.json": {"retryDelayMs": 0}})

    result = json.loads(bench.ralph("run", "--agent", "claude", "--check", "sh check.sh", "--json").stdout)

    assert (result["status"], result["rounds"], result["agentCalls"]) == ("complete", 1, 2)
    assert bench.git("show", "HEAD:greeting.txt") == "hello"


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_loop_needs_no_repository(bench, agent):
    bench.run("rm", "-rf", ".git")
    bench.model.script = steps(Shell("echo hello > greeting.txt"), complete())

    run = bench.ralph("loop", "/greet the world", "--agent", agent)

    assert run.stdout.startswith("Ralph worker reported completion after 1 round.")
    assert (bench.project / "greeting.txt").read_text() == "hello\n"


def test_talk_without_a_report_completes_nothing(bench):
    bench.commit({"prd.json": prd("Greet the world")})
    bench.model.script = steps(Say("Which greeting would you like?"))

    run = bench.ralph("run", "--agent", "claude", "--check", "true", "--max-retries", "0", "--json")

    assert (run.returncode, json.loads(run.stdout)["tasks"]["done"]) == (4, 0)


def test_the_demo_works_with_a_real_agent(bench):
    def script(request):
        # The demo's own stand-in makes the edits, and needs the prompt to see a failed test.
        stand_in = f"{shlex.quote(sys.executable)} -m ralph.demo.agent < {shlex.quote(str(prompt_file))}"
        prompt_file.write_text(request.prompt)
        return steps(Shell(stand_in), complete())(request)

    prompt_file = bench.project / "prompt.txt"
    bench.model.script = script

    result = json.loads(bench.ralph("demo", "--agent", "claude", "--json").stdout)

    assert (result["status"], result["verified"], result["tasks"]["done"]) == ("complete", True, 3)
    assert result["usage"]["inputTokens"] == INPUT_TOKENS * len(bench.model.requests)
