import json
import signal
import textwrap
from pathlib import Path

import pytest

from ralph.calls.client import Answer
from ralph.outcomes import Failed
from ralph.workflow.answer_schema import AnswerSchema
from tests.jobs.support import Jobs

EXAMPLES = Path(__file__).parents[2] / "examples"
IMPORTS = "import asyncio, os, sys\nfrom ralph.workflow import agent, log, parallel, phase, pipeline\n"


def script(project, body):
    project.write("flow.py", f"{IMPORTS}async def main(args):\n{textwrap.indent(textwrap.dedent(body), '    ')}\n")


def run(project, body, *arguments):
    script(project, body)
    return project.ralph("workflow", "flow.py", *arguments)


def test_results_keep_their_order_and_narration_stays_apart(folder):
    folder.agent("""
        if prompt == "Audit a":
            wait_for_test("b")
        signal_test(prompt[-1])
        sys.exit("no good") if prompt == "Audit c" else print(prompt, "is fine")
    """)
    body = """
        phase("Scan")
        found = await parallel(agent(f"Audit {p}", label=p) for p in args["paths"])
        log("all read")
        print("printed")
        return found
    """

    ran = run(folder, body, "--args", '{"paths": ["a", "b", "c"]}')

    assert (ran.code, ran.json) == (0, ["Audit a is fine", "Audit b is fine", None])
    lines = ran.err.splitlines()
    assert lines[0] == "▸ Scan"
    assert {"agent #1 a started", "agent #1 a completed", "agent #3 c failed", "all read", "printed"} <= set(lines)
    assert "no good" in ran.err
    assert lines[-1] == 'workflow "flow" completed: 3 agents, 1 failed'


@pytest.mark.parametrize(("flags", "most"), [((), 4), (("--concurrency", 2), 2)])
def test_concurrency_is_bounded(folder, flags, most):
    folder.agent(f"signal_test(str(call)); wait_for_test('{most}')")

    ran = run(folder, "return await parallel(agent('Work') for _ in range(6))", *flags)

    changes = [1 if line.endswith("started") else -1 for line in ran.err.splitlines() if line.startswith("agent #")]
    assert max(sum(changes[:end]) for end in range(len(changes))) == most
    assert len(ran.json) == 6


def test_a_pipeline_has_no_barrier_and_drops_what_failed(folder):
    body = """
        fast_is_through = asyncio.Event()
        async def first(item):
            if item == "slow":
                await fast_is_through.wait()
            return None if item == "bad" else item
        def second(item):
            fast_is_through.set()
            return item.upper() + "\\u202e"
        return await pipeline(["slow", "bad", "fast"], first, second)
    """

    assert run(folder, body).json == ["SLOW\u202e", None, "FAST\u202e"]


def test_a_schema_an_agent_and_a_model_can_be_named(folder):
    folder.agent("print('Here:', prompt.splitlines()[0])")
    folder.fake_claude("complete()")
    body = """
        schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
        answers = [await agent(text, schema=schema) for text in ('{"n": 1}', '{"n": "one"}', "none")]
        return [*answers, await agent("Work", schema={"type": "object"}, agent="claude", model="tiny")]
    """

    *answers, named = run(folder, body).json

    assert answers == [{"n": 1}, None, None]
    assert named["status"] == "complete"
    assert "tiny" in folder.calls()[-1]["argv"]


@pytest.mark.parametrize(
    "message", ['[{"a": 1}]', 'Found:\n```json\n[\n{"a": 1}\n]\n```', 'Not {"b": 2}, but:\n[{"a": 1}]']
)
def test_a_value_that_is_no_object_is_found_too(message):
    assert AnswerSchema({"type": "array"}).read(Answer(message, None, ())) == [{"a": 1}]


def test_an_echoed_schema_is_no_answer():
    loose = AnswerSchema({"type": "object"})

    assert isinstance(loose.read(Answer(f"Work{loose.instruction}", None, ())), Failed)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("raise ValueError('no good')", "raised ValueError: no good (flow.py, line 4)"),
        ("sys.exit(0)", "raised SystemExit"),
        ("os._exit(9)", "ended with code 9 before `main` returned"),
        ("return {1, 2}", "not JSON: Object of type set"),
        ("return float('nan')", "not JSON"),
        ("await agent('Work', agent='nobody')", 'provider "nobody" is not registered'),
        ("await agent('Work', schema={'type': 5})", "not a valid JSON Schema"),
        ("await parallel(agent('Work') for _ in range(1001))", "at most 1,000 agents"),
    ],
)
def test_a_script_that_goes_wrong_gets_a_clear_message(folder, body, message):
    folder.agent("hang()")

    ran = run(folder, body)

    assert (ran.code, ran.out) == (4, "")
    assert message in ran.err
    assert not folder.processes()


def test_a_script_that_cannot_run_is_refused_and_becomes_no_job(folder, jobs):
    folder.write("broken.py", "x = 1\nasync def main(:\n")
    folder.write("empty.py", "")
    script(folder, "return 1")
    cases = {
        ("broken.py",): "does not parse: broken.py, line 2",
        ("empty.py",): "must define `async def main(args)`",
        ("absent.py",): "Cannot read",
        ("flow.py", "--args", "{a}"): "--args is not valid JSON",
        ("flow.py", "--agent", "nobody"): "is not registered",
    }
    for arguments, message in cases.items():
        ran = folder.ralph("workflow", *arguments, "--background")
        assert (ran.code, message in ran.err) == (2, True), ran.err
    assert jobs.listed() == {}


def test_no_call_is_wasted_once_the_budget_is_spent_and_the_results_are_kept(folder):
    folder.fake_claude("complete()")

    ran = run(folder, "return [bool(await agent('Work')) for _ in range(5)]", "--max-cost", 0.02)

    assert (ran.code, ran.json, len(folder.calls())) == (4, [True, True, False, False, False], 2)
    assert "reached its $0.02 cost limit" in ran.err


def test_a_failed_agent_is_retried_only_on_request(folder):
    folder.agent("sys.exit(1) if call < 3 else print('third time')")

    assert run(folder, "return await agent('Work')").json is None
    assert run(folder, "return await agent('Work')", "--max-retries", 1).json == "third time"


def test_an_agent_that_the_script_gives_up_on_is_ended(folder):
    folder.agent("hang() if call == 1 else print('next')")
    body = """
        slow = asyncio.create_task(agent("Work", label="slow"))
        while not os.path.exists("../outside/reached"):
            await asyncio.sleep(0.01)
        slow.cancel()
        return await agent("Work")
    """

    ran = run(folder, body, "--concurrency", 1)

    assert ran.json == "next"
    assert "agent #1 slow cancelled\n" in ran.err


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_stopped_workflow_leaves_nothing(folder, jobs, number, code):
    folder.agent("hang()")
    script(folder, "await agent('Work')")
    running = folder.start("workflow", "flow.py")
    folder.wait_for_agent()

    running.send_signal(number)

    assert folder.finish(running).code == code
    jobs.wait_for_quiet()


def test_in_the_background_only_the_return_value_is_output(folder, jobs):
    folder.agent("signal_test(); wait_for_test(); print('fine')")
    script(folder, "phase('Scan'); log('looking'); return {'a': await agent('Work', label='a')}")

    started = folder.ralph("workflow", "flow.py", "--background")
    assert started.out == 'workflow "flow" started in the background as job workflow-1.\n'
    jobs.wait_for_text("agent #1 a started")
    assert jobs("list") == "workflow-1 [workflow] running — flow\n  ▸ Scan\n"
    assert jobs("output", "workflow-1") == "(no new output)\n[status: running]\n"
    folder.release_agent()

    value, status = '{\n  "a": "fine"\n}\n', "[status: completed, 1 agent]"
    narration = "▸ Scan\nlooking\nagent #1 a started\nagent #1 a completed\n"
    assert jobs("output", "workflow-1", "--follow").endswith(f"{narration}{value}{status}\n")
    assert folder.ralph("job", "list").err == f"background job workflow-1 (workflow: flow) finished {status}.\n{value}"
    assert jobs("output", "workflow-1") == f"{value}{status}\n"


def test_a_kill_ends_even_a_script_that_never_yields(folder, jobs):
    folder.agent("hang()")
    script(folder, "asyncio.create_task(agent('Work', label='a')); await asyncio.sleep(0)\nwhile True: pass")
    folder.ralph("workflow", "flow.py", "--background")
    folder.wait_for_agent()
    jobs.wait_for_text("started")

    jobs("kill", "workflow-1")

    assert not folder.processes()
    closing = "agent #1 a cancelled\n[status: killed, cancelled by the user]\n"
    assert jobs("output", "workflow-1", "--follow").endswith(closing)


def test_the_review_example_fans_out_and_merges(project):
    project.write("old.py")
    project.commit()
    for name in ("README.md", "new file.py", "unlucky.py"):
        project.write(name, "changed\n")
    project.agent("""
        def finding(file, severity):
            return {"file": file, "line": 1, "severity": severity, "problem": "a fault"}
        if prompt.startswith("Merge"):
            emit({"findings": [finding("README.md", "low"), finding("new file.py", "high")]})
        elif "unlucky" not in prompt:
            emit({"findings": [finding(prompt.split('"')[1], "medium")] * 2})
    """)

    result = project.ralph("workflow", EXAMPLES / "review_changes.py").json

    assert [finding["file"] for finding in result["findings"]] == ["new file.py", "README.md"]
    assert result["notReviewed"] == ["unlucky.py"]
    *reviews, merge = project.calls()
    assert (len(reviews), merge["prompt"].count("a fault")) == (3, 4)


def test_the_migration_example_checks_each_file_and_retries_once(project):
    for name in ("easy", "hard; touch pwned", "hopeless"):
        project.write(f"src/{name}.txt", "old\n")
    project.commit()
    project.agent("""
        file = prompt.split('"')[1]
        if "easy" in file or ("hard" in file and "fails the check" in prompt):
            write(file, "new\\n")
    """)
    args = {"files": "src/*.txt", "change": "Say new.", "check": 'grep new "$1"'}

    result = project.ralph("workflow", EXAMPLES / "migrate_files.py", "--args", json.dumps(args)).json

    assert result == {"migrated": ["src/easy.txt", "src/hard; touch pwned.txt"], "failed": ["src/hopeless.txt"]}
    assert len(project.calls()) == 5


@pytest.mark.parametrize("flags", [[], ["--background"]], ids=str)
def test_a_key_from_a_private_file_is_neither_shown_nor_stored(project, flags):
    project.write(".env", "API_KEY=made_up_9f8e7d6c5b4a\n")
    project.agent("print(open('.env').read())")
    ran, jobs = run(project, "log(await agent('Audit')); return open('.env').read()", *flags), Jobs(project)
    shown = jobs("output", "workflow-1", "--wait") if flags else ran.err + ran.out
    assert "API_KEY=[secret:API_KEY]" in shown and b"made_up" not in shown.encode() + jobs.stored()
