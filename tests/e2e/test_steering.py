"""Steering a live run from a second terminal."""

import pytest

from tests.support.project import story, wait_until

FIRST_CALL_WAITS = """
    if call == 1:
        signal_test()
        wait_for_test()
    work()
"""
FIRST_CALL_HANGS = """
    if call == 1:
        write("half.txt")
        hang()
    work()
"""


def start(project, *arguments):
    """A run whose first agent is at work."""
    process = project.start(*arguments or ["run"], "--json")
    project.wait_for_agent()
    return process


def pause(project):
    assert project.ralph("pause").code == 0
    project.release_agent()
    wait_until(lambda: project.ralph("status", "--json").json.get("paused"))


@pytest.mark.parametrize("command", [["note", "x"], ["pause"], ["stop"], ["skip", "S1"], ["retry"]])
def test_without_a_live_run_each_command_says_so(folder, command):
    ran = folder.ralph(*command)
    assert (ran.code, ran.err) == (2, "There is no live run in this folder.\n")


def test_a_note_reaches_the_next_round_only_and_leaves_the_objective_alone(folder):
    folder.agent("""
        if call == 1:
            signal_test()
            wait_for_test()
        carry_on() if call < 3 else complete()
    """)
    process = start(folder, "loop", "Paint the shed")
    note = "Use {{ green }} $(touch pwned) `paint`"
    assert folder.ralph("note", note).code == 0
    folder.release_agent()

    assert folder.finish(process).code == 0
    prompts = [call["prompt"] for call in folder.calls()]
    assert [note in prompt for prompt in prompts] == [False, True, False]
    assert all("Paint the shed" in prompt for prompt in prompts)
    assert not folder.has("pwned")
    assert "has ended (complete)" in folder.ralph("note", "Too late").err


def test_orders_that_could_have_no_effect_are_refused(project):
    project.prd(story(1, passes=True), 2)
    project.agent(FIRST_CALL_WAITS)
    process = start(project)
    refusals = {
        ("note", "  "): "between 1 and 4,000 characters",
        ("note", "x" * 4001): "between 1 and 4,000 characters",
        ("skip", "S1"): 'no open task "S1" to skip. These are open: S2.',
        ("skip", "S9"): 'no open task "S9"',
        ("retry",): "is not waiting",
    }
    for command, reason in refusals.items():
        ran = project.ralph(*command)
        assert ran.code == 2 and reason in ran.err
    project.release_agent()
    assert project.finish(process).code == 0


def test_a_paused_run_takes_in_an_edited_list_and_a_persons_files(project):
    project.prd(1, 2, 3)
    project.agent(FIRST_CALL_WAITS)
    process = start(project)
    pause(project)
    assert project.passes() == {"S1": True, "S2": False, "S3": False} and len(project.calls()) == 1

    project.prd(story(1, passes=True), story(3, title="Reworded"), story(4, priority=0), 5, commit=False)
    project.write("mine.txt")
    assert project.ralph("skip", "S5").code == 0
    assert project.ralph("resume").code == 0

    assert project.finish(process).json["tasks"] == {"done": 3, "open": 1, "parked": 1}
    assert project.subjects() == ["feat: S1 - Story 1", "feat: S4 - Story 4", "feat: S3 - Reworded"]
    assert project.dirty() == {"?? mine.txt"}


def test_resume_withdraws_a_pause_that_has_not_begun(project):
    project.prd(1, 2)
    project.agent(FIRST_CALL_WAITS)
    process = start(project)
    project.ralph("pause")
    project.ralph("resume")
    project.release_agent()
    assert project.finish(process).code == 0
    assert not project.events("paused")


def test_stop_returns_once_the_folder_is_free_and_keeps_the_work(project):
    project.prd(1)
    project.agent(FIRST_CALL_HANGS)
    process = start(project)

    assert "has ended (cancelled)" in project.ralph("stop").out
    assert project.ralph("resume").code == 0
    assert project.finish(process).code == 130
    assert {"half.txt", "S1.txt"} <= project.committed()
    assert not project.processes()


def test_stop_after_round_lets_the_round_land(project):
    project.prd(1, 2)
    project.agent(FIRST_CALL_WAITS)
    process = start(project)
    assert "will stop after this round" in project.ralph("stop", "--after-round").out
    project.release_agent()

    ran = project.finish(process)
    assert ran.code == 130 and "Stopping after this round." in ran.err
    assert project.passes() == {"S1": True, "S2": False} and len(project.calls()) == 1


def test_a_paused_run_can_be_stopped(project):
    project.prd(1, 2)
    project.agent(FIRST_CALL_WAITS)
    process = start(project)
    pause(project)
    assert project.ralph("stop").code == 0
    assert project.finish(process).code == 130


def test_skipping_the_running_task_ends_its_agent_and_saves_its_work(project):
    project.prd(1, 2, story(3, dependsOn=["S1"]))
    project.agent(FIRST_CALL_HANGS)
    process = start(project)
    assert project.ralph("skip", "S1").code == 0

    assert project.finish(process).json["status"] == "blocked"
    assert project.passes() == {"S1": False, "S2": True, "S3": False}
    [parked] = project.events("task_parked")
    assert (parked["task"], parked["why"]) == ("S1", "skipped")
    assert project.git("show", f"{parked['savedAs']}:half.txt") == "x"
    assert not project.has("half.txt") and not project.processes()


def test_skipping_a_waiting_task_leaves_the_running_one_alone(project):
    project.prd(1, story(2, dependsOn=["S1"]), 3)
    project.agent(FIRST_CALL_WAITS)
    process = start(project)
    assert project.ralph("skip", "S2").code == 0
    project.release_agent()

    assert project.finish(process).code == 3
    assert [call["task"] for call in project.calls()] == ["S1", "S3"]


def test_skipping_a_half_done_task_between_rounds_keeps_its_files_for_the_next_run(project):
    project.prd(1, 2)
    project.agent("""
        if call == 1:
            write("half.txt")
            signal_test()
            wait_for_test()
            carry_on()
        else:
            work()
    """)
    process = start(project)
    pause(project)
    project.ralph("skip", "S1")
    project.ralph("resume")

    assert project.finish(process).code == 3
    assert "half.txt" not in project.committed()
    assert project.ralph("run").code == 0
    assert {"half.txt", "S1.txt"} <= project.committed()


def test_retry_ends_a_wait_for_a_limit(project):
    project.prd(1)
    project.fake_claude('provider_fails(429, "rate_limit", "Limit reached", resets_in=3600) if call == 1 else work()')
    process = project.start("run", "--json")
    wait_until(lambda: project.ralph("status", "--json").json.get("waitingUntil"))
    assert project.ralph("retry").code == 0

    result = project.finish(process).json
    assert (result["status"], result["rounds"], result["agentCalls"]) == ("complete", 1, 2)


@pytest.mark.slow
def test_a_background_run_is_steered_in_the_same_way(project):
    project.prd(1, 2, 3)
    project.agent("""
        if call == 1:
            signal_test()
            wait_for_test()
        hang() if task == "S3" else work()
    """)
    assert project.ralph("run", "--background").code == 0
    project.wait_for_agent()
    project.ralph("note", "Mind the gap")
    pause(project)
    project.ralph("skip", "S2")
    project.ralph("resume")
    project.wait_for_agent()

    assert "has ended (cancelled)" in project.ralph("stop").out
    assert [(call["task"], "Mind the gap" in call["prompt"]) for call in project.calls()] == [
        ("S1", False),
        ("S3", True),
    ]
    wait_until(lambda: not project.processes())
    assert project.ralph("job", "list", "--json").json[0]["status"] == "killed"


def test_a_note_is_not_spent_on_work_that_only_needs_verifying(project):
    project.prd(1, 2)
    project.agent("work()")
    project.hook("commit-msg", "exit 1")
    project.ralph("run")
    project.hook("commit-msg", "exit 0")
    waits = f"touch {project.outside}/checking; until [ -e {project.outside}/go ]; do sleep 0.05; done"
    process = project.start("run", "--check", waits)
    wait_until((project.outside / "checking").exists)
    project.ralph("note", "Mind the gap")
    wait_until(lambda: "Mind the gap" in str(project.events()))
    (project.outside / "go").touch()
    assert project.finish(process).code == 0
    assert ["Mind the gap" in call["prompt"] for call in project.calls()] == [False, True]
