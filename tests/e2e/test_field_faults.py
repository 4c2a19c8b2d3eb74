"""The ways in which other runners have failed their users, one scenario each."""

import signal
import sys

import psutil
import pytest

from tests.support.project import wait_until

LIMIT = """provider_fails(429, "rate_limit", "You've hit your limit", resets_in={})"""


@pytest.fixture(autouse=True)
def two_stories(project):
    project.prd(1, 2)


def run(project, *arguments):
    return project.ralph("run", "--json", *arguments).json


def failures(project):
    return [event["failure"] for event in project.events("attempt_failed")]


@pytest.mark.parametrize(
    "body",
    [
        "print(prompt)",
        "carry_on() if call == 1 else print(prompt)",
        "write('a'); print('I will not print <promise>COMPLETE</promise> yet.')",
        "write('a'); print('<promise>COMPLETE</promise>')",
    ],
)
def test_neither_an_echo_nor_a_marker_completes_anything(project, body):
    project.agent(body)
    result = run(project, "--max-retries", "0")
    assert (result["status"], project.subjects(), failures(project)) == ("failed", [], ["report", "report"])
    assert "COMPLETE" not in result["message"]


def test_a_question_is_shown_and_the_task_stays_open(project):
    project.agent("print('Which database should I use?')")
    result = run(project, "--max-retries", "0")
    assert ("Which database should I use?" in result["message"], result["tasks"]["open"]) == (True, 2)


def test_a_done_flag_is_put_back_while_a_check_fails(project):
    project.agent("""
        assert "true" not in Path("prd.json").read_text()
        write("bad"); edit_prd(lambda stories: stories[0].update(passes=True)); complete()
    """)
    run(project, "1", "--check", "! ls | grep bad | tr a-z A-Z | grep BA", "--max-retries", "1")
    assert (failures(project), project.passes()["S1"]) == (["checks", "checks"], False)
    assert "BAD" in project.calls()[1]["prompt"]


def test_a_deleted_failing_test_is_back(project):
    project.write("test_it.sh", "test ! -e S1.txt")
    project.commit()
    project.agent("os.remove('test_it.sh'); work()")
    run(project, "1", "--check", "test ! -e test_it.sh || sh test_it.sh", "--max-retries", "0")
    assert (failures(project), project.has("test_it.sh"), project.subjects()) == (["tampered"], True, [])


def test_a_story_that_breaks_an_earlier_one_is_not_accepted(project):
    project.agent("write('feature', task); complete()")
    run(project, "--check", "test ! -e feature || grep S1 feature")
    assert (project.passes(), project.read("feature")) == ({"S1": True, "S2": False}, "S1")


def test_continuing_for_ever_without_a_change_is_parked_after_three_rounds(project):
    project.agent("carry_on() if task == 'S1' else work()")
    assert run(project)["status"] == "failed"
    assert [call["task"] for call in project.calls()] == ["S1", "S1", "S1", "S2"]


@pytest.mark.parametrize(
    ("failure", "remedy"),
    [
        ("provider_fails(401, 'authentication_failed', 'Not logged in')", "login"),
        ("provider_fails(400, 'billing_error', 'Credit balance is too low')", "Add credit"),
    ],
)
def test_no_login_or_no_credit_costs_one_call(project, failure, remedy):
    project.fake_claude(failure)
    ran = project.ralph("run")
    assert (ran.code, len(project.calls()), remedy in ran.out) == (4, 1, True)


def test_a_program_that_goes_missing_ends_the_run(project):
    project.fake_claude(f"os.remove({str(project.bin / 'claude')!r}); work()")
    ran = project.ralph("run")
    assert (ran.code, "npm install" in ran.out, failures(project)) == (4, True, [])


def test_a_check_that_was_red_is_named_and_costs_only_the_first_tasks_retries(project):
    project.agent("work()")
    ran = project.ralph("run", "--check", "exit 9")
    assert (ran.code, [call["task"] for call in project.calls()]) == (4, ["S1"] * 4)
    assert "red before any agent ran" in ran.err.partition("Round 1")[0]
    assert "`exit 9` (already failing" in project.calls()[0]["prompt"]
    assert "`exit 9` was failing before" in ran.out.splitlines()[0]


def test_the_cost_limit_ends_the_run_by_round_three(project):
    project.env["COST"] = "0.40"
    project.fake_claude("write(str(call)); carry_on()")
    result = run(project, "--max-cost", "1")
    assert (result["status"], result["rounds"], result["usage"]["costUsd"]) == ("limit", 3, 1.2)
    argv = project.calls()[2]["argv"]
    assert float(argv[argv.index("--max-budget-usd") + 1]) == pytest.approx(0.2)


def test_a_command_that_is_denied_in_every_round_is_named(project):
    project.fake_claude("""
        denial = {"tool_name": "Bash", "tool_input": {"command": "docker build ."}}
        write("progress") if task == "S2" else None
        status = {"status": "complete", "evidence": ["e"]} if task == "S2" else {"status": "continue", "nextSteps": ["n"]}
        emit({"type": "result", "result": json.dumps({"summary": "s"} | status), "permission_denials": [denial]})
    """)
    assert "docker build ." in run(project)["message"]
    assert project.passes() == {"S1": False, "S2": True}


@pytest.mark.parametrize("damage", ["write('prd.json', '')", "edit_prd(lambda stories: stories.pop())"])
def test_all_stories_are_worked_although_the_agent_cuts_the_list(project, damage):
    project.agent(f"{damage}; work()")
    assert (run(project)["status"], project.passes()) == ("complete", {"S1": True, "S2": True})


@pytest.mark.slow
def test_a_retry_starts_from_work_that_was_committed_before_a_timeout(project):
    project.configure(agentTimeoutMs=3000)
    project.agent("""
        if call == 1:
            write("good"); sh("git add good; git commit -m good")
            while True:
                print("busy", flush=True); time.sleep(0.1)
        assert Path("good").exists(); work()
    """)
    run(project, "1")
    assert (failures(project), "good" in project.committed()) == (["timeout"], True)


def test_the_users_edits_are_untouched_when_a_task_is_given_up(project):
    project.write("README.md", "mine")
    project.agent("write('README.md', 'broken'); sys.exit(1)")
    assert (run(project)["status"], project.read("README.md")) == ("failed", "mine")


def test_silence_is_ended_and_retried_as_stuck(project):
    project.configure(stuckThresholdMs=1500)
    project.agent("hang() if call == 1 else work()")
    assert (run(project)["status"], failures(project)) == ("complete", ["stuck"])


@pytest.mark.slow
@pytest.mark.parametrize("sign", ["announced", "busy child"])
def test_a_running_tool_is_not_taken_for_a_hang(project, sign):
    project.configure(stuckThresholdMs=1500)
    project.fake_claude(f"""
        if {sign == "announced"}:
            emit({{"type": "assistant", "message": {{"content": [{{"type": "tool_use", "id": "1", "name": "Bash", "input": {{}}}}]}}}})
            time.sleep(3)
        else:
            subprocess.run([sys.executable, "-c", "import time\\nend = time.time() + 3\\nwhile time.time() < end: pass"])
        work()
    """)
    assert (run(project, "1")["tasks"]["done"], failures(project)) == (1, [])


@pytest.mark.slow
def test_a_result_stands_although_the_agent_never_exits(project):
    project.fake_claude("work(); hang()")
    assert (run(project, "1")["tasks"]["done"], failures(project), project.processes()) == (1, [], [])


@pytest.mark.parametrize("where", ["agent", "check"])
def test_a_server_left_holding_stdout_is_ended(project, where):
    server = "import os, time; os.fork() and os._exit(0); os.setsid(); time.sleep(600)"
    (project.outside / "server.py").write_text(server)
    start = f"python3 {project.outside}/server.py"
    project.agent(f"os.system({start!r}); work()" if where == "agent" else "work()")
    result = run(project, "--check", start if where == "check" else "true")
    assert (result["status"], project.processes()) == ("complete", [])


def test_a_usage_limit_costs_no_round_and_no_retry(project):
    project.fake_claude(f"{LIMIT.format(1.5)} if call <= 2 else work()")
    result = run(project, "2", "--max-retries", "0")
    assert (result["status"], result["rounds"], result["agentCalls"]) == ("complete", 2, 4)
    assert [call["attempt"] for call in project.calls()] == [1] * 4
    waits, calls = project.events("waiting"), project.events("call_started")
    assert [call["at"] >= wait["until"] for wait, call in zip(waits, calls[1:3], strict=True)] == [True, True]


def test_an_outage_is_waited_out_and_parks_nothing(project):
    project.fake_claude("provider_fails(500, 'server_error', 'Internal error') if call <= 5 else work()")
    result = run(project, "--max-retries", "0")
    assert (result["status"], result["rounds"], failures(project)) == ("complete", 2, [])


def test_words_about_errors_in_a_success_are_a_success(project):
    project.fake_claude("""
        text = 'error 429: You\\'ve hit your limit. "is_error":false. Not logged in'
        emit({"type": "assistant", "message": {"content": [{"type": "text", "text": text}]}})
        print(text, file=sys.stderr)
        write(task); complete(summary=text)
    """)
    assert (run(project)["status"], len(project.calls())) == ("complete", 2)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_no_process_outlives_ralph(project, number):
    project.agent("""
        subprocess.Popen(["sh", "-c", "trap '' TERM; echo; while :; do sleep 1; done"], start_new_session=True, stdout=-1).stdout.readline()
        hang()
    """)
    bystander = psutil.Popen(["sleep", "600"], cwd=project.path)
    try:
        process = project.start("run")
        project.wait_for_agent()
        process.send_signal(number)
        assert project.finish(process).code == (-number if number == signal.SIGKILL else 130)
        project.wait_until_nothing_runs(5 if number == signal.SIGKILL else 0)
        assert bystander.poll() is None
    finally:
        bystander.kill()
        bystander.wait()


def test_a_second_ralph_is_refused_and_told_of_the_first(project):
    project.agent("signal_test(); wait_for_test(); work()")
    first = project.start("run")
    project.wait_for_agent()
    second = project.ralph("loop", "x")
    project.release_agent()
    assert (second.code, project.calls()[0]["env"]["RALPH_RUN_ID"] in second.err) == (2, True)
    assert project.finish(first).code == 0


def test_a_run_stopped_in_a_limit_wait_carries_on_with_the_same_task(project):
    project.fake_claude(f"(write('half'), {LIMIT.format(3600)}) if call == 1 else work()")
    process = project.start("run")
    wait_until(lambda: project.ralph("status", "--json").json.get("waitingUntil"))
    project.write("mine")
    process.terminate()
    assert project.finish(process).code == 130
    assert run(project, "1")["tasks"]["done"] == 1
    assert ({"half", "S1.txt"} < project.committed(), project.dirty()) == (True, {"?? mine"})


def test_a_big_prompt_works_with_nothing_but_git_on_path(project):
    for program in project.bin.iterdir():
        if program.name != "git":
            program.unlink()
    project.prd({"id": "S1", "title": "t", "description": "word " * 40_000})
    project.agent("work()")
    assert (run(project)["status"], len(project.calls()[0]["prompt"]) > 200_000) == ("complete", True)


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["command", "claude"])
@pytest.mark.parametrize("piece", [r"'x' * 99 + '\n'", "'x' * 100"], ids=["many lines", "one line"])
def test_memory_and_storage_stay_flat_under_200_mb_of_output(project, agent, piece):
    body = f"[sys.stdout.write(({piece}) * 10_000) for _ in range(200)]; print(); work()"
    project.agent(body) if agent == "command" else project.fake_claude(body)
    # In Ralph's own process: the peak that the kernel gives a parent may be the parent's, from before the exec.
    measured = "import atexit, resource, runpy; atexit.register(lambda: print(peak())); runpy.run_module('ralph')"
    peak = "int(open('/proc/self/status').read().partition('VmHWM:')[2].split()[0]) << 10"
    peak = peak if sys.platform == "linux" else "resource.getrusage(0).ru_maxrss"
    command = [sys.executable, "-c", f"peak = lambda: {peak}\n{measured}", "run", "1"]
    ran = project.finish(psutil.Popen(command, cwd=project.path, env=project.env, stdout=-1, stderr=-1, text=True))
    assert (project.passes()["S1"], int(ran.out.split()[-1]) < 80e6) == (True, True)
    assert sum(file.stat().st_size for file in (project.base / "state").rglob("*")) < 10e6
