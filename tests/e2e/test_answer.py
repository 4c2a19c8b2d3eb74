"""`ralph answer`, and notes that are aimed at a task."""

import pytest

from tests.support.project import story, wait_until

ASKS_ABOUT_S1 = """
    if task == "S1" and "Use euros" not in prompt:
        write("half.txt")
        blocked("Which currency?")
    else:
        work()
"""


@pytest.mark.parametrize("flags", [[], ["--worktree"], ["--parallel", "2"]])
def test_the_next_attempt_gets_the_question_the_answer_and_its_earlier_work(project, flags):
    project.prd(1, 2)
    project.agent(ASKS_ABOUT_S1)
    ran = project.ralph("run", *flags)
    assert 'Which currency?\n    See its work: ralph diff S1\n    Answer: ralph answer S1 "TEXT"' in ran.out
    listing = project.ralph("tasks").out
    assert "S1  parked " in listing and "Which currency?" in listing and "(next)" not in listing
    assert project.ralph("tasks", "--json").json[0]["question"] == "Which currency?"

    answer = "Use euros,\nand {{ never }} $(touch pwned)"
    assert "`ralph resume` carries on" in project.ralph("answer", "S1", answer).out
    assert "(next)" in project.ralph("tasks").out and len(project.calls()) == 2
    assert project.ralph("status", "--json").json["attention"][0]["kind"] == "unfinished"

    result = project.ralph("resume", "--json").json
    prompt = project.calls()[-1]["prompt"]
    assert result["status"] == "complete" and "Which currency?" in prompt and answer in prompt
    assert {"half.txt", "S1.txt"} <= project.committed(result["branch"])


def test_an_answer_holds_through_retries_and_a_stop_and_ends_with_the_task(project):
    project.prd(1)
    project.agent(
        "(blocked, lambda: (write('bad'), work()), lambda: (sh('rm bad'), carry_on()), work, work)[call - 1]()"
    )
    project.ralph("run", "--check", "test ! -e bad")
    project.ralph("answer", "S1", "Use euros")
    assert project.ralph("resume", "--max-rounds", "1").code == 1
    assert project.ralph("resume").code == 0
    project.prd(1)
    project.ralph("run")
    assert ["Use euros" in call["prompt"] for call in project.calls()] == [False, True, True, True, False]


def test_a_failed_task_is_advised_and_tried_before_the_untried_ones(project):
    project.prd(1, 2)
    project.agent("work(); 'Use euros' in prompt or task == 'S2' or write('bad')")
    project.ralph("run", "1", "--check", "test ! -e bad", "--max-retries", "0")
    project.ralph("answer", "S1", "Use euros")
    assert project.ralph("resume", "--all").code == 0
    [_, again, last] = project.calls()
    assert (again["task"], last["task"]) == ("S1", "S2")
    assert "Its retries are spent" in again["prompt"] and "git show refs/ralph/saved/" in again["prompt"]


def test_a_live_run_takes_an_answered_task_up_again(project):
    project.prd(1, 2, story(3, dependsOn=["S1"]))
    project.agent(f"\n    task == 'S2' and (signal_test(), wait_for_test()){ASKS_ABOUT_S1}")
    process = project.start("run", "--json")
    project.wait_for_agent()
    assert "The live run takes it up" in project.ralph("answer", "S1", "Use euros").out
    assert project.ralph("status", "--json").json["attention"] == []
    project.release_agent()

    result = project.finish(process).json
    assert (result["status"], result["tasks"]["parked"]) == ("complete", 0)
    assert [call["task"] for call in project.calls()] == ["S1", "S2", "S1", "S3"]
    assert "parked" not in [item["kind"] for item in result["attention"]]


def test_an_objective_is_answered_too(folder):
    folder.agent("complete() if 'Use euros' in prompt else blocked('Which currency?')")
    assert 'ralph answer objective "TEXT"' in folder.ralph("loop", "Price it").err
    assert 'ralph answer objective "TEXT"' in folder.ralph("report").out
    assert folder.ralph("answer", "objective", "Use euros").code == 0
    assert folder.ralph("resume").code == 0
    assert "ended like this:\n\nWhich currency?" in folder.calls()[-1]["prompt"]


def test_an_answer_goes_to_the_task_that_has_the_id_today_and_a_custom_prompt_gets_it(project):
    project.write("fix_plan.md", "- [ ] Price it\n")
    project.write(".ralph/prompts/implement.md", "Do: {{ task.title }}")
    project.commit()
    project.agent("blocked('Which currency?') if 'Price' in prompt and 'euros' not in prompt else work()")
    project.ralph("run")
    project.write("fix_plan.md", "- [ ] Paint it\n- [ ] Price it\n")

    assert 'ralph answer 2 "TEXT"' in project.ralph("status").out
    assert "These do: 2." in project.ralph("answer", "1", "Use euros").err
    project.ralph("answer", "2", "Use euros")
    assert project.ralph("resume").code == 0
    assert ["euros" in call["prompt"] for call in project.calls()] == [False, False, True]


def test_a_secret_in_an_answer_reaches_the_agent_and_is_not_stored(project):
    project.env["SHOP_TOKEN"] = "hunter2-hunter2"
    project.prd(1)
    project.agent("work() if 'hunter2-hunter2' in prompt else blocked()")
    project.ralph("run")
    project.ralph("answer", "S1", "It is hunter2-hunter2")
    assert not any(b"hunter2" in file.read_bytes() for file in project.base.glob("state/history.db*"))
    assert project.ralph("resume").code == 0


def test_answers_that_could_have_no_effect_are_refused(project):
    assert "has not run in this folder" in project.ralph("answer", "S1", "Yes").err
    project.prd(1, 2)
    project.agent(ASKS_ABOUT_S1)
    project.ralph("run")
    refusals = {("S2", "Yes"): "These do: S1.", ("S1", " "): "this has 0", ("S1", "x" * 4001): "this has 4,001"}
    for arguments, reason in refusals.items():
        ran = project.ralph("answer", *arguments)
        assert ran.code == 2 and reason in ran.err


def test_an_aimed_note_reaches_only_its_task_with_or_without_a_live_run(project):
    project.prd(1, 2, 3, 4)
    project.agent("call == 1 and (signal_test(), wait_for_test()); work()")
    process = project.start("run", "3")
    project.wait_for_agent()
    assert project.ralph("note", "--task", "S3", "Use tabs").code == 0
    assert 'no open task "S9"' in project.ralph("note", "--task", "S9", "Use tabs").err
    wait_until(lambda: project.events("note_added"))
    project.release_agent()
    assert "No round got your note" not in project.finish(process).out

    assert "S1 is done" in project.ralph("note", "--task", "S1", "Use tabs").err
    project.ralph("note", "--task", "S4", "Use tabs")
    project.ralph("resume")
    assert ["Use tabs" in call["prompt"] for call in project.calls()] == [False, False, True, True]
