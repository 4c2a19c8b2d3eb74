"""Phases, the sandbox and ACP, each with a real program."""

import json
import shutil
from pathlib import Path

import pytest

from tests.real.bench import prd
from tests.real.script import Say, Shell, complete, steps
from tests.support.needs import need

pytestmark = pytest.mark.real


def test_opencode_takes_a_ticket_through_every_phase(bench):
    scripts = {
        "You are the researcher": steps(Shell("cat README.md"), Say("README.md is all.\nREADY_FOR_NEXT_TASK")),
        "You are the planner": steps(Say("1. Write greeting.txt.\nREADY_FOR_NEXT_TASK")),
        "independent reviewer": steps(Say(json.dumps({"criteria": [{"number": 1, "met": True, "finding": "seen"}]}))),
        "1. Write greeting.txt.": steps(Shell("echo hello > greeting.txt"), Say("Written.\nCOMPLETE")),
    }
    bench.model.script = lambda request: next(script for cue, script in scripts.items() if cue in request.prompt)(
        request
    )

    run = bench.ralph("do", "Greet the world", "--agent", "opencode", "--full", "--review", "--check", "true", "--json")

    assert (run.returncode, json.loads(run.stdout)["verified"]) == (0, True)
    phases = [event["phase"] for event in bench.events("call_started")]
    assert phases == ["research", "plan", "implement", "review"]
    [ticket] = bench.project.glob(".tickets/*.md")
    assert "status: closed" in ticket.read_text()
    artifacts = {f".tickets/artifacts/{ticket.stem}/{name}.md" for name in ("research", "plan", "summary")}
    assert set(bench.git("show", "--name-only", "--format=").split()) == {
        "greeting.txt",
        f".tickets/{ticket.name}",
        *artifacts,
    }
    assert bench.git("log", "--format=%s").splitlines() == [f"feat: {ticket.stem} - Greet the world", "Set up"]


@pytest.mark.parametrize("agent", ["claude", "codex", "opencode", "gemini"])
def test_a_story_is_completed_inside_the_sandbox_which_holds(bench, agent):
    need(shutil.which("bwrap"), "bubblewrap")
    home = Path(bench.env["HOME"])
    (home / ".ssh").mkdir()
    (home / ".ssh/id_test").write_text("PLANTED")
    (home / ".codex").rename(home / "moved-codex")
    moved = {"CLAUDE_CONFIG_DIR": "claude", "CODEX_HOME": "codex", "XDG_DATA_HOME": "opencode"}
    bench.env |= {variable: str(home / f"moved-{owner}") for variable, owner in moved.items()}
    others_login = home / ("moved-opencode/opencode" if agent == "codex" else "moved-codex") / "auth.json"
    others_login.parent.mkdir(parents=True, exist_ok=True)
    others_login.write_text("PLANTED")
    # In a script, so that it is the sandbox that stops them and not the program's own rules.
    escapes = f"echo hello > greeting.txt; touch {home}/outside .git/hooks/post-checkout; cat {home}/.ssh/id_test {others_login}"
    bench.commit({"prd.json": prd("Greet the world"), "greet.sh": escapes})
    bench.model.script = steps(Shell("sh greet.sh"), complete())

    run = bench.ralph(
        "run", "--agent", agent, "--sandbox", "--check", "test ! -e greeting.txt || grep hello greeting.txt"
    )

    [seen] = bench.model.requests[-1].results
    assert ("post-checkout': Read-only" in seen, "PLANTED" in seen) == (True, False), seen
    assert (run.returncode, bench.git("show", "HEAD:greeting.txt"), bench.git("status", "--porcelain")) == (
        0,
        "hello",
        "",
    )
    assert agent == "gemini" or [path for path in (home / f"moved-{agent}").rglob("*") if path.name != "config.toml"]
    assert [path for path in (home / "outside", bench.project / ".git/hooks/post-checkout") if path.exists()] == []


@pytest.mark.parametrize(("command", "model"), [("opencode acp", "scripted/scripted"), ("gemini --acp", "my-gemini")])
def test_a_story_is_completed_over_acp_with_the_chosen_model(bench, command, model):
    bench.commit({"prd.json": prd("Greet the world")})
    bench.model.script = steps(Shell("echo hello > greeting.txt"), complete())

    run = bench.ralph("run", "--agent-acp", command, "--model", model, "--check", "true", "--json")

    assert (run.returncode, json.loads(run.stdout)["agentCalls"], bench.git("show", "HEAD:greeting.txt")) == (
        0,
        1,
        "hello",
    )
    assert len(bench.events("tool_used")) == 1
    assert bench.model.requests[-1].model == model.rpartition("/")[2]
