"""Rounds that work several tasks: a failing test with its code, and `--batch`."""

import pytest

from tests.support.plans import KIRO, SPEC_KIT, Plan, one_file, task_master, task_master_task

# It does each step that its prompt gives it. The check fails while there is a test without its code.
FOLLOWS_ITS_PROMPT = """
    asked = prompt.partition("## The task")[2].partition("## From the plan")[0]
    for word, file in [("failing test", "spec.txt"), ("the code", "code.txt")]:
        if word in asked:
            write(file)
    work()
"""
CHECK = "test ! -e spec.txt || test -e code.txt"
RED, GREEN = "Write a failing test", "Write the code"
PHASES = one_file(
    SPEC_KIT.path,
    "## Phase 1\n- [ ] T001 a\n- [ ] T002 b\n- [ ] T003 c\n## Phase 2\n- [ ] T004 d\n- [ ] T005 e\n",
)


def run(project, sample, agent, *arguments):
    sample.write(project.path)
    project.commit()
    project.agent(agent)
    return project.ralph("run", *arguments)


def worked(project):
    return [call["task"] for call in project.calls()]


def still_open(project, sample):
    return [name for name, mark in Plan(project.path / sample.path).marks().items() if mark == "open"]


@pytest.mark.parametrize(
    "sample",
    [
        one_file("PRD.md", f"- [ ] {RED}\n- [ ] {GREEN}\n- [ ] Tidy up\n"),
        one_file(SPEC_KIT.path, f"## Phase 1\n- [ ] T001 {RED}\n- [ ] T002 {GREEN}\n## Phase 2\n- [ ] T003 Tidy up\n"),
        one_file(KIRO.path, f"- [ ] 1. Lend\n  - [ ] 1.1 {RED}\n  - [ ] 1.2 {GREEN}\n- [ ] 2. Tidy up\n"),
        task_master(master=[task_master_task(1, RED), task_master_task(2, GREEN, needs=[1]), task_master_task(3, "Tidy up", needs=[2])]),
    ],
    ids=["checklist", "spec-kit", "kiro", "task-master"],
)  # fmt: skip
@pytest.mark.parametrize("workers", [1, 2])
def test_a_failing_test_is_worked_with_what_makes_it_pass(project, sample, workers):
    ran = run(project, sample, FOLLOWS_ITS_PROMPT, "--check", CHECK, "--parallel", workers, "--json")
    assert (ran.code, ran.json["verified"], len(project.calls())) == (0, True, 2)
    assert {"spec.txt", "code.txt"} <= project.committed(project.git("log", "--format=%H", "--", "spec.txt"))
    assert still_open(project, sample) == []


def test_a_batch_is_a_phase_in_one_call_and_one_commit(project):
    ran = run(project, PHASES, "work()", "--batch", "--json")
    assert (ran.code, worked(project), ran.json["tasks"]["done"]) == (0, ["T001", "T004"], 5)
    assert project.subjects() == ["feat: T001 - a (with T002, T003)", "feat: T004 - d (with T005)"]
    assert "### T003 - c" in project.calls()[0]["prompt"]
    assert [event["task"] for event in project.events("task_done")] == [f"T00{n}" for n in range(1, 6)]


def test_a_batch_is_a_parents_children(project):
    assert (run(project, KIRO, "work()", "--batch", "--worktree").code, worked(project)) == (0, ["2.2", "3.1"])


def test_a_batch_that_fails_goes_on_step_by_step_without_its_work(project):
    agent = "write('bad') if '### T002' in prompt else None; work()"
    ran = run(project, PHASES, agent, "--batch", "--check", "test ! -e bad", "--max-retries", "0")
    assert (ran.code, worked(project)) == (0, ["T001", "T001", "T002", "T003", "T004"])
    assert "goes on step by step" in ran.err
    saved = project.git("for-each-ref", "--format=%(refname)", "refs/ralph/saved").split()
    assert any("bad" in project.committed(ref) for ref in saved)


def test_a_batch_that_was_killed_carries_on_whole(project):
    PHASES.write(project.path)
    project.commit()
    project.agent("(write('half.txt'), hang()) if call == 1 else work()")
    process = project.start("run", "--batch")
    project.wait_for_agent()
    process.kill()
    process.communicate()
    assert (project.ralph("resume").code, worked(project)) == (0, ["T001", "T001", "T004"])
    assert "half.txt" in project.committed("HEAD~")


def test_a_step_that_the_user_rewords_during_its_batch_is_not_marked_done(project):
    PHASES.write(project.path)
    project.commit()
    project.agent("(signal_test(), wait_for_test()) if call == 1 else None; write(f'{call}.txt'); complete()")
    process = project.start("run", "--batch", "--worktree")
    project.wait_for_agent()
    project.write(PHASES.path, project.read(PHASES.path).replace("T002 b", "T002 something else"))
    project.release_agent()
    assert project.finish(process).code == 0
    assert any("something else" in call["prompt"] for call in project.calls())


def test_rejecting_one_step_of_a_batch_keeps_the_others_work(project):
    run(project, PHASES, "work()", "--batch")
    ran = project.ralph("redo", "T005", "Not like that")
    assert (ran.code, still_open(project, PHASES), project.has("T004.txt")) == (0, ["T005"], True)
    assert "its commit also holds T004" in ran.out


def test_the_report_shows_a_review_for_each_task_that_shared_it(project):
    verdict = {"criteria": [{"number": number, "met": True, "finding": "seen"} for number in (1, 2, 3)]}
    run(project, PHASES, f"print(json.dumps({verdict})) if phase == 'review' else work()", "--batch", "--review")
    assert project.ralph("report").out.count("| approved |") == 5


@pytest.mark.parametrize("place", [(), ("--worktree",)], ids=str)
def test_a_batch_stays_whole_and_finished_if_its_check_has_begun_to_fail_by_itself(project, place):
    down = project.outside / "down"
    arguments = "--batch", "--check", f"test ! -e {down}", "--max-retries", "1", *place
    ran = run(project, PHASES, f"call == 1 and write('{down}'); work()", *arguments)
    assert (ran.code, "even without this work" in ran.out, worked(project)) == (4, True, ["T001", "T001"])
    down.unlink()
    assert (project.ralph("resume").code, worked(project)) == (0, ["T001", "T001", "T004"])
