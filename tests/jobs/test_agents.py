"""Subagent jobs and loop jobs."""

import pytest


def test_a_subagents_output_is_its_final_message(folder, jobs):
    folder.agent("print('You said:', prompt, '/', subprocess.getoutput('ralph job shell true'))")

    output = jobs.result("agent", "hi $(touch pwned)")

    assert output.startswith("You said: hi $(touch pwned) / This is a round")
    assert output.endswith("[status: completed]\n")
    assert list(jobs.listed()) == ["subagent-1"]
    assert not folder.has("pwned")


def test_a_subagent_waits_a_limit_out_and_only_people_hear_of_it(folder, jobs):
    folder.fake_claude("provider_fails(429, 'rate_limit', 'Slow down', 0.1) if call == 1 else complete()")

    output = jobs.result("agent", "Work")

    assert "complete in call 2" in output
    assert "Slow down" not in output
    assert "Slow down" in jobs("output", "subagent-1", "--follow")


def test_a_subagent_that_fails_says_why(folder, jobs):
    assert "No coding agent" in jobs.refusal("agent", "Work")
    folder.agent("sys.exit('out of cheese')")
    assert "non-empty" in jobs.refusal("agent", "")

    status = jobs.result("agent", "Work").splitlines()[-1]

    assert status.startswith("[status: failed, The agent exited with code 1")
    assert "out of cheese" in status


def test_a_subagent_can_be_killed(folder, jobs):
    folder.agent("hang()")
    jobs.start("agent", "Work")
    folder.wait_for_agent()

    assert jobs("kill", "subagent-1", "--reason", "enough").endswith("[status: killed, enough]\n")
    assert not folder.processes()


def test_a_backlog_runs_in_the_background(project, jobs):
    project.prd(1)
    project.agent("signal_test(); wait_for_test(); work()")

    assert project.ralph("run", "--background", "--check", "true").out == "started in the background as job loop-1.\n"
    project.wait_for_agent()
    job = jobs.listed()["loop-1"]
    assert (job["progress"], job["runId"]) == ("Round 1: S1 - Story 1", project.calls()[0]["env"]["RALPH_RUN_ID"])
    second = project.ralph("run", "--background")
    assert (second.code, "already working" in second.err) == (2, True)
    project.release_agent()

    output = jobs("output", "loop-1", "--wait")
    assert output.endswith("[status: completed, verified]\n")
    assert "Round 1" not in output
    assert "Round 1" in jobs("output", "loop-1", "--follow")
    assert project.subjects() == ["feat: S1 - Story 1"]
    assert list(jobs.listed()) == ["loop-1"]


def test_a_loop_that_would_be_refused_is_refused_in_the_foreground(project, jobs):
    no_agent = project.ralph("loop", "Work", "--background")
    project.agent("work()")
    project.write("prd.json", "{")
    bad_prd = project.ralph("run", "--background")

    assert (no_agent.code, "No coding agent" in no_agent.err) == (2, True)
    assert (bad_prd.code, "not valid JSON" in bad_prd.err) == (2, True)
    assert jobs.listed() == {}
    jobs.wait_for_quiet()


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ("carry_on()", "completed, limit reached"),
        ("blocked()", "completed, blocked"),
        ("pass", "failed, Ralph round 1"),
    ],
)
def test_a_loops_ending_is_in_its_status(folder, jobs, body, status):
    folder.agent(body)
    started = folder.ralph("loop", "Work", "--max-rounds", 1, "--background", "--json").json

    assert f"[status: {status}" in jobs("output", started["id"], "--wait")


@pytest.mark.parametrize(
    "start", [("job", "agent", "Work"), ("loop", "Work", "--background"), ("workflow", "flow.py", "--background")]
)
def test_no_agent_outlives_a_killed_supervisor(folder, jobs, start):
    folder.write("flow.py", "from ralph.workflow import agent\nasync def main(args): await agent('Work')")
    folder.agent("subprocess.Popen(['sleep', '600'], start_new_session=True); hang()")
    folder.ralph(*start)
    folder.wait_for_agent()
    [job_id] = jobs.listed()

    jobs.supervisor(job_id).kill()

    jobs.wait_for_quiet()
    assert jobs.listed()[job_id]["status"] == "failed"


def test_killing_a_loop_job_cancels_its_run(folder, jobs):
    folder.agent("hang()")
    folder.ralph("loop", "Work", "--background")
    folder.wait_for_agent()

    jobs("kill", "loop-1")

    assert not folder.processes()
    assert jobs("output", "loop-1") == "Ralph workflow was cancelled\n[status: killed, cancelled by the user]\n"
    assert folder.events("run_ended")[0]["result"]["status"] == "cancelled"
