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


def test_a_parallel_run_is_paused_only_once_every_round_has_ended(project):
    project.prd(1, 2, 3, 4)
    project.agent("signal_test(f'at-{task}'); task == 'S4' or wait_for_test(task); work()")
    process = project.start("run", "--parallel", "3")
    for task in ("S1", "S2", "S3"):
        project.wait_for_agent(f"at-{task}")
    project.ralph("pause")
    project.release_agent("S1")
    wait_until(lambda: project.events("task_done"))
    assert ": pausing." in project.ralph("status").out
    project.release_agent("S2"), project.release_agent("S3")
    wait_until(lambda: project.events("paused"))

    assert [event["type"] for event in project.events() if event["type"] in ("task_done", "paused")][3:] == ["paused"]
    project.ralph("resume")
    assert project.finish(process).code == 0 and len(project.calls()) == 4


@pytest.mark.parametrize("flags", [[], ["--worktree"]], ids=["folder", "worktree"])
def test_a_list_that_was_broken_during_a_pause_keeps_the_run_paused(project, flags):
    project.prd(1, 2, 3)
    project.agent(FIRST_CALL_WAITS)
    process = start(project, "run", *flags)
    pause(project)
    good = project.read("prd.json")
    project.write("prd.json", good.replace('"S2",', '"S2",,'))

    ran = project.ralph("resume")
    assert ran.code == 2 and "still paused" in ran.err and "prd.json" in ran.err
    assert "could not go on" in project.ralph("status").out and len(project.calls()) == 1
    project.write("prd.json", good.replace('"S2",', '"S2", "dependsOn": ["S3"],'))
    wait_until(lambda: project.events("tasks_listed")[-1]["tasks"][1]["state"] == "waiting")
    assert project.ralph("resume").code == 0
    assert project.finish(process).code == 0
    assert [call["task"] for call in project.calls()] == ["S1", "S3", "S2"]


def test_a_list_that_is_broken_as_a_run_ends_costs_no_finished_task(project):
    project.prd(1, 2)
    project.agent(FIRST_CALL_WAITS)
    process = start(project)
    pause(project)
    project.write("prd.json", "{,")
    project.ralph("stop")
    assert project.finish(process).json["tasks"]["done"] == 1


def test_a_note_that_comes_during_a_wait_is_in_the_next_prompt(project):
    project.prd(1)
    project.fake_claude('provider_fails(429, "rate_limit", "Limit reached", resets_in=3600) if call == 1 else work()')
    process = project.start("run")
    wait_until(lambda: project.ralph("status", "--json").json.get("waitingUntil"))
    project.ralph("note", "Mind\nthe gap"), project.ralph("retry")
    assert "No round got" not in project.finish(process).out
    assert "Mind\nthe gap" in project.calls()[1]["prompt"]


def test_a_note_outlives_kills_until_a_round_has_ended_with_it(project):
    project.prd(1, 2)
    project.agent("hang() if call < 3 else work()")
    for command in ("run", "resume"):
        process = start(project, command)
        command == "run" and project.ralph("note", "Mind the gap")
        process.kill(), project.finish(process)
    assert project.ralph("resume").code == 0
    assert ["Mind the gap" in call["prompt"] for call in project.calls()] == [False, True, True, False]


def test_a_retry_sees_a_note_and_does_not_use_it_up(project):
    project.prd(1, 2, 3)
    project.agent("call == 1 and sh('ralph note \"Mind the gap\"'); task == 'S1' and write('bad'); work()")
    project.ralph("run", "--check", "test ! -e bad", "--max-retries", "1")
    assert ["Mind the gap" in call["prompt"] for call in project.calls()] == [False, True, True, False]


def test_a_note_that_comes_too_late_is_listed_and_not_given_to_other_work(project):
    project.prd(1)
    project.agent("call == 1 and sh('ralph note \"Mind the gap\"'); work()")
    assert "No round got your note: Mind the gap" in project.ralph("run").out
    project.prd(2)
    project.ralph("run")
    assert "Mind the gap" not in project.calls()[1]["prompt"]


def test_a_skip_stays_with_its_task_when_positions_shift(project):
    project.write("fix_plan.md", "- [ ] Big\n- [ ] Unwanted\n- [ ] Last\n")
    project.commit()
    project.agent("""
        if call == 1:
            sh("ralph skip 2")
            carry_on(subtasks=[{"title": "Part A"}, {"title": "Part B"}])
        else:
            work()
    """)
    ran = project.ralph("run", "--json")
    assert [event["title"] for event in project.events("task_parked")] == ["Unwanted"]
    assert [subject.split(" - ")[1] for subject in project.subjects()] == ["Part A", "Part B", "Big", "Last"]
    assert ran.json["attention"][0]["task"] == "4"


@pytest.mark.parametrize("task", ["S1", "S3"])
def test_a_skip_can_be_undone(project, task):
    project.prd(1, 2, 3)
    project.agent(
        f"(write('half'), hang()) if call == 1 and {task == 'S1'} else (signal_test(), wait_for_test(), work())"
    )
    process = start(project)
    assert "has not skipped" in project.ralph("skip", "--undo", task).err
    project.ralph("skip", task)
    task == "S1" and project.wait_for_agent()
    wait_until(lambda: project.events("steered"))
    assert project.ralph("skip", "--undo", task).code == 0
    project.release_agent()
    assert project.finish(process).json["tasks"] == {"done": 3, "open": 0, "parked": 0}


def test_resume_withdraws_a_stop_after_the_round_and_takes_new_limits(project):
    project.prd(1, 2, 3, 4, 5)
    project.fake_claude(FIRST_CALL_WAITS)
    process = start(project, "run", "1")
    project.ralph("stop", "--after-round")
    assert "above zero" in project.ralph("resume", "--max-cost", "0").err
    assert "with the new limits" in project.ralph("resume", "--max-rounds", "9", "--max-cost", "0.02").out
    project.release_agent()
    assert "$0.02 cost limit" in project.finish(process).json["message"] and len(project.calls()) == 2

    assert "$0.001 cost limit" in project.ralph("resume", "--max-rounds", "9", "--max-cost", "0.001").out
    assert project.ralph("resume", "--max-cost", "5", "--all").code == 0


def test_each_worker_shows_its_own_state(project):
    project.prd(1, 2, 3)
    project.fake_claude("""
        if task == "S3":
            wait_for_test("limit")
            provider_fails(429, "rate_limit", "Limit reached", resets_in=3600)
        wait_for_test(task)
        work()
    """)
    project.hook(
        "pre-commit", f"touch {project.outside}/reached; until [ -e {project.outside}/go ]; do sleep 0.05; done"
    )
    check = f"if [ -e S2.txt ]; then touch {project.outside}/checking; until [ -e {project.outside}/checked ]; do sleep 0.05; done; fi"
    process = project.start("run", "--parallel", "3", "--check", check)
    wait_until(lambda: len(project.calls()) == 3)
    project.release_agent("limit")
    wait_until(lambda: project.events("waiting"))
    project.release_agent("S2"), project.wait_for_agent("checking")
    project.release_agent("S1"), project.wait_for_agent(), project.release_agent("checked")
    wait_until(lambda: project.events("landing_queued"))

    assert {worker["task"]: worker["doing"] for worker in project.ralph("status", "--json").json["active"]} == {
        "S1": "verifying and committing",
        "S2": "waiting for other work to land",
        "S3": "waiting for claude",
    }
    assert ": running." in project.ralph("status").out
    project.release_agent()
    wait_until(lambda: ": waiting." in project.ralph("status").out)
    project.ralph("stop")
    assert project.finish(process).code == 130


def test_a_note_that_was_not_read_stays_with_its_own_backlog(project):
    project.prd(1, name="one.json")
    project.prd(2, name="other.json")
    project.agent("hang() if call == 1 else work()")
    process = project.start("run", "--tasks", "one.json")
    project.wait_for_agent()
    project.ralph("note", "Use euros")
    project.ralph("stop")
    project.finish(process)
    for name in ("other.json", "one.json"):
        project.ralph("run", "--tasks", name)
    assert ["Use euros" in call["prompt"] for call in project.calls()] == [False, False, True]


def test_a_live_run_takes_no_limit_that_its_agent_could_not_keep(project):
    project.prd(1)
    project.agent("signal_test(); wait_for_test(); work()")
    process = project.start("run")
    project.wait_for_agent()
    refused, taken = project.ralph("resume", "--max-cost", 1), project.ralph("resume", "--max-time", "1h")
    project.release_agent()
    assert (refused.code, "reports no cost" in refused.err, taken.code) == (2, True, 0)
    assert project.finish(process).code == 0


def test_a_limit_that_a_live_run_was_given_holds_after_a_kill(project):
    project.prd(1, 2, 3)
    project.agent("hang() if call == 1 else work()")
    process = project.start("run", "--all")
    project.wait_for_agent()
    project.ralph("resume", "--max-rounds", 1)
    process.kill()
    process.wait()
    result = project.ralph("resume", "--json").json
    assert (result["status"], result["rounds"]) == ("limit", 1)


@pytest.mark.parametrize("flags", [[], ["--worktree", "--parallel", 2]], ids=str)
@pytest.mark.parametrize(("edit", "calls"), [({"acceptanceCriteria": ["Something else"]}, 2), ({"notes": "Seen"}, 1)])
def test_finished_work_goes_back_to_an_agent_if_its_task_was_rewritten_after_a_stop(project, flags, edit, calls):
    project.prd(1)
    project.agent("work()")
    once = f"test -e S1.txt -a ! -e {project.outside}/go && touch {project.outside}/reached && sleep 60; true"
    project.kill_during_a_call("run", "--check", once, *flags)
    project.release_agent()
    project.prd(story(1, **edit), commit=False)
    assert (project.ralph("run", "--check", once, *flags).code, len(project.calls())) == (0, calls)
