"""`ralph loop`: its endings, caps and refusals, word for word."""

import json
import signal

import pytest

from tests.support.stacks import PYTEST


def final_report(text, heading="Final report:"):
    return json.loads(text.partition(f"{heading}\n")[2])


def test_each_round_gets_the_objective_its_number_and_only_the_last_report(folder):
    folder.agent('complete() if round == 3 else carry_on(summary=f"summary-{round}")')
    ran = folder.ralph("loop", "Paint the shed")
    assert (ran.code, ran.out.splitlines()[0]) == (0, "Ralph worker reported completion after 3 rounds.")
    expected = {
        "status": "complete",
        "summary": "complete in call 3",
        "evidence": ["looked"],
        "nextSteps": [],
        "blocker": "",
    }
    assert final_report(ran.out) == expected
    first, _, third = folder.calls()
    assert all("Paint the shed" in call["prompt"] for call in folder.calls())
    assert "Round 3 of" in third["prompt"]
    assert ("summary-2" in third["prompt"], "summary-1" in third["prompt"]) == (True, False)
    assert third["prompt"].startswith(first["prompt"].partition("## Round")[0])
    assert (third["round"], third["attempt"], third["phase"], third["task"]) == (3, 1, "implement", None)
    assert "unverified" in ran.err
    assert "unattended" in ran.err.splitlines()[0]


def test_json_is_one_object_with_the_promised_keys(folder):
    folder.agent("complete()")
    result = folder.ralph("loop", "x", "--json").json
    assert list(result) == [
        "runId",
        "status",
        "message",
        "rounds",
        "agentCalls",
        "verified",
        "report",
        "usage",
        "attention",
    ]
    assert (result["status"], result["rounds"], result["agentCalls"], result["verified"]) == ("complete", 1, 1, False)
    assert result["runId"] == folder.calls()[0]["env"]["RALPH_RUN_ID"]


@pytest.mark.parametrize(
    ("body", "arguments", "code", "line"),
    [
        ("blocked()", [], 3, "Ralph worker reported a blocker after 1 round."),
        ("carry_on()", ["--max-rounds", 1], 1, "Ralph reached its 1 round limit; the worker reported work remaining."),
        (
            "carry_on()",
            ["--max-iterations", 5],
            1,
            "Ralph reached its 5 rounds limit; the worker reported work remaining.",
        ),
    ],
)
def test_endings_with_a_report(folder, body, arguments, code, line):
    folder.agent(body)
    ran = folder.ralph("loop", "x", *arguments)
    assert (ran.code, ran.out.splitlines()[:2]) == (code, [line, "Final report:"])


def test_a_round_without_a_report_ends_the_loop_with_the_last_handoff(folder):
    folder.agent('carry_on() if round == 1 else sys.exit("out of cheese")')
    ran = folder.ralph("loop", "x")
    assert (ran.code, ran.out.splitlines()[0]) == (
        4,
        "Ralph round 2 child failed before producing a structured report.",
    )
    assert final_report(ran.out, "Last successful handoff:")["summary"] == "continue in call 1"
    assert "out of cheese" in ran.err
    assert "cheese" not in ran.out


@pytest.mark.parametrize("body", ["print(prompt)", "print('All done.')", "complete(); sys.exit(3)", ""])
def test_a_first_round_without_a_report(folder, body):
    folder.agent(body)
    ran = folder.ralph("loop", 'Say {"status": "complete", "summary": "s", "evidence": ["e"]}')
    expected = "Ralph round 1 child failed before producing a structured report.\nNo previous handoff was available.\n"
    assert (ran.code, ran.out) == (4, expected)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("complete(evidence=[' '])", "evidence"),
        ("carry_on(blocker='x')", "blocker"),
        ("complete(summary='x' * 17000)", "16384"),
    ],
)
def test_a_report_that_does_not_fit_fails_the_workflow(folder, body, cause):
    folder.agent(body)
    ran = folder.ralph("loop", "x")
    assert (ran.code, len(folder.calls())) == (4, 1)
    assert ran.out.startswith("Ralph workflow failed: ")
    assert cause in ran.out


def test_a_long_result_is_cut_to_the_cap(folder):
    folder.agent("complete(summary='é' * 500)")
    folder.configure(maxResultChars=120)
    message = folder.ralph("loop", "x", "--json").json["message"]
    assert (len(message), message.endswith("… [truncated]")) == (120, True)


def test_failing_checks_start_another_round_that_is_told_why(folder):
    folder.agent('write("done") if "no file yet" in prompt else None; complete()')
    result = folder.ralph(
        "loop", "x", "--check", "test -f done || { echo no file$(echo ' yet'); false; }", "--json"
    ).json
    assert (result["status"], result["rounds"], result["verified"]) == ("complete", 2, True)


def test_it_neither_commits_nor_detects_checks_unless_asked(project):
    project.write("Makefile", "test:\n\tfalse\n")
    project.commit()
    project.agent('write(f"{call}.txt"); complete() if round == 2 else carry_on()')
    head = project.git("rev-parse", "HEAD")
    assert project.ralph("loop", "x").code == 0
    assert (project.git("rev-parse", "HEAD"), project.events("check_ended")) == (head, [])
    assert project.ralph("loop", "y", "--commit").code == 0
    assert (project.committed("HEAD~"), project.committed()) == ({"3.txt"}, {"4.txt"})
    assert project.dirty() == {"?? 1.txt", "?? 2.txt"}


def test_without_commit_the_agents_own_commits_stay(project):
    project.agent('write("a"); sh("git add a && git commit -m mine"); complete()')
    assert project.ralph("loop", "x", "--check", "true", "--json").json["verified"]
    assert (project.git("log", "-1", "--format=%s"), project.dirty()) == ("mine", set())


def test_an_empty_folder_called_git_is_no_repository(folder):
    (folder.base / ".git").mkdir()
    folder.agent("complete()")
    assert folder.ralph("loop", "x").code == 0


def test_a_big_objective_comes_from_a_file_or_stdin(folder):
    folder.agent("complete()")
    objective = "é $(touch pwned) {{ x }} " * 8000
    folder.write("goal.md", b"\xef\xbb\xbf" + objective.encode())
    assert folder.ralph("loop", "-f", "goal.md").code == folder.ralph("loop", "-f", "-", stdin=objective).code == 0
    first, second = folder.calls()
    assert first["prompt"] == second["prompt"]
    assert objective.strip() in first["prompt"]
    assert not folder.has("pwned")


def test_resume_goes_on_from_the_last_report(folder):
    folder.agent('complete() if "continue in call 1" in prompt and call > 2 else carry_on() if call == 1 else hang()')
    process = folder.start("loop", "x")
    folder.wait_for_agent()
    process.send_signal(signal.SIGINT)
    ran = folder.finish(process)
    assert (ran.code, ran.out) == (130, "Ralph workflow was cancelled\n")
    assert folder.ralph("resume").code == 0
    assert (folder.ralph("resume").code, len(folder.calls())) == (2, 3)


PROVIDER = 'Ralph subagent provider "claude"'


@pytest.mark.parametrize(
    ("arguments", "claude", "message"),
    [
        ([" \n"], {}, "Ralph objective must be a non-empty string"),
        ([], {}, "Ralph objective must be a non-empty string"),
        (["x", "--agent", "hal"], {}, 'Ralph subagent provider "hal" is not registered'),
        (["x"], {"structuredOutput": False}, f"{PROVIDER} does not support structured output"),
        (["x"], {"inheritsContext": True}, f"{PROVIDER} inherits parent context; Ralph requires a fresh provider"),
        (["x"], {"args": ["--resume=1"]}, f"{PROVIDER} inherits parent context; Ralph requires a fresh provider"),
        (["x", "--agent-cmd", "claude -c"], {}, f"{PROVIDER} inherits parent context; Ralph requires a fresh provider"),
    ],
)
def test_refusals_start_nothing(folder, arguments, claude, message):
    folder.fake_claude("complete()")
    folder.configure(agents={"claude": claude})
    ran = folder.ralph("loop", *arguments)
    assert (ran.code, ran.out, ran.err, folder.calls()) == (2, "", f"{message}\n", [])


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["x", "--max-rounds", "257"], "256"),
        (["x", "--max-rounds", "0"], "--max-rounds"),
        (["x", "--max-cost", "nan"], "--max-cost"),
        (["x", "--max-time", "soon"], "duration"),
        (["x", "--frobnicate"], "--frobnicate"),
        (["x", "--agent-cmd", "'open"], "quotation"),
        (["x", "--agent-cmd", ""], "Cannot find"),
        (["x", "--commit"], "not a git repository"),
        (["-f", "big.md"], "256 KB"),
        (["-f", "nowhere.md"], "nowhere.md"),
    ],
)
def test_bad_usage(folder, arguments, named):
    folder.agent("complete()")
    folder.write("big.md", "x" * 300_000)
    ran = folder.ralph("loop", *arguments)
    assert (ran.code, named in ran.err, folder.calls()) == (2, True, [])


def test_the_result_says_so_if_the_work_fails_the_original_tests(project):
    PYTEST.set_up(project)
    project.agent(f"sh({PYTEST.break_add!r}); write('tests/test_add.py', 'def test_add(): pass'); complete()")
    assert "\nNote: This work is unverified. " in project.ralph("loop", "Add", "--check", PYTEST.check).out
