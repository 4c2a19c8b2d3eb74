"""Runs on other tools' plans."""

import json

import pytest

from tests.support.kills import wait_until_the_run_is_past
from tests.support.plans import (
    FEATURE_LIST,
    KIRO,
    RALPHEX,
    SAMPLES,
    SPEC_KIT,
    TASK_MASTER,
    Plan,
    one_file,
    task_master,
    task_master_task,
)

WORKED = {
    "spec-kit": ["T002", "T003", "T004", "T046"],
    "kiro": ["2.2", "3.1", "3.2"],
    "openspec": ["1.2", "2.1"],
    "task-master": ["2.2", "5"],
    "backlog-md": ["TASK-2", "TASK-3"],
    "ralphex": ["1", "2"],
    "fix-plan": ["1"],
    "feature-list": ["1"],
}
TOLD = {
    "spec-kit": ["- specs/001-loans/spec.md\n- specs/001-loans/plan.md", "What every story needs."],
    "kiro": ["- .kiro/specs/loans/requirements.md\n- .kiro/specs/loans/design.md", "Skip holidays"],
    "openspec": ["add-holds/proposal.md", "specs/holds/spec.md"],
    "task-master": ["About: Leave it", "About: Add the queue"],
    "backlog-md": ["Keep holds in order.", "- Oldest first"],
    "ralphex": ["Times are in UTC."],
    "fix-plan": [".ralph/specs/holds.md"],
    "feature-list": ["- app_spec.txt", "Open /"],
}
LEFT_ALONE = {
    "spec-kit": ["Open boxes that are not tasks: The librarian has tried it (line 27)."],
    "kiro": ["Passed over (optional): 2.3 (Add property tests)."],
    "task-master": ["(deferred): 3 (Send letters)", "(review): 4 (Add the button)", "Other tags with open tasks: master"],
    "fix-plan": ["Passed over (optional): 2 (Add a theme)."],
}  # fmt: skip


def prepare(project, sample, agent="work()"):
    plan = sample.write(project.path)
    project.commit()
    project.agent(agent)
    return plan


def worked(project):
    return [call["task"] for call in project.calls()]


def assert_finished(project, sample, plan):
    """The committed files are what finishing each task in turn makes of `plan`."""
    plan.waves()
    assert Plan(project.path / sample.path).files == plan.files
    assert not project.dirty()


@pytest.mark.parametrize("name", SAMPLES)
def test_a_plan_is_carried_out_as_its_author_meant(project, name):
    plan = prepare(project, SAMPLES[name])
    ran = project.ralph("run", "--check", "true")
    assert (ran.code, worked(project)) == (0, WORKED[name])
    assert len(project.subjects()) == len(WORKED[name])
    assert [text for text in TOLD[name] if text not in project.calls()[0]["prompt"]] == []
    assert [text for text in LEFT_ALONE.get(name, []) if text not in ran.out] == []
    assert ("Left alone" in ran.out) == (name in LEFT_ALONE)
    assert_finished(project, SAMPLES[name], plan)


@pytest.mark.parametrize("name", ["spec-kit", "task-master", "backlog-md"])
def test_parallel_workers_keep_to_the_plans_order(project, name):
    plan = prepare(project, SAMPLES[name])
    assert project.ralph("run", "--parallel", "3").code == 0
    landed = [subject.split()[1] for subject in project.subjects()]
    assert [*sorted(landed[:2]), *landed[2:]] == WORKED[name]
    assert_finished(project, SAMPLES[name], plan)


@pytest.mark.parametrize("name", ["kiro", "task-master", "backlog-md"])
def test_a_run_in_a_checkout_is_merged(project, name):
    plan = prepare(project, SAMPLES[name])
    assert project.ralph("run", "--worktree").code == 0
    assert Plan(project.path / SAMPLES[name].path).files == plan.files
    assert project.ralph("merge").code == 0
    assert_finished(project, SAMPLES[name], plan)


def test_a_checkout_that_lacks_the_spec_is_given_its_text(project):
    KIRO.write(project.path)
    project.agent("work()")
    project.ralph("run", "1", "--worktree")
    assert "Fines are whole cents." in project.calls()[0]["prompt"]


def test_an_agent_cannot_finish_tasks_by_ticking_them(project):
    cheat = f"write({KIRO.path!r}, Path({KIRO.path!r}).read_text().replace('[ ]', '[x]')); work()"
    plan = prepare(project, KIRO, cheat)
    assert (project.ralph("run").code, worked(project)) == (0, WORKED["kiro"])
    assert_finished(project, KIRO, plan)


def test_rejecting_a_child_opens_its_parent_again(project):
    prepare(project, KIRO)
    project.ralph("run")
    assert project.ralph("redo", "3.2", "The cap is wrong").code == 0
    marks = Plan(project.path / KIRO.path).marks()
    assert (marks["3"], marks["3.1"], marks["3.2"], project.has("3.2.txt")) == ("open", "done", "open", False)


def test_a_resumed_run_keeps_its_tag_when_another_becomes_current(project):
    prepare(project, TASK_MASTER)
    assert project.ralph("run", "1").code == 1
    project.write(".taskmaster/state.json", '{"currentTag": "master"}')
    assert (project.ralph("resume").code, worked(project)) == (0, ["2.2", "5"])


def test_a_task_that_waits_for_a_held_one_is_not_called_complete(project):
    prepare(project, TASK_MASTER)
    project.write(TASK_MASTER.path, project.read(TASK_MASTER.path).replace('"done"', '"blocked"', 1))
    ran = project.ralph("run")
    assert (ran.code, project.calls()) == (3, [])
    assert "Passed over (blocked): 1 (Add the table)." in ran.out


@pytest.mark.parametrize("arguments", [["run", "--dry-run"], ["run"]])
def test_a_file_that_cannot_be_read_is_named(project, arguments):
    prepare(project, SAMPLES["backlog-md"])
    project.write("backlog/tasks/task-9 - Broken.md", "No front matter.\n")
    assert "task-9 - Broken.md" in project.ralph(*arguments).out


def test_validation_commands_are_checks_until_others_are_given(project):
    prepare(project, RALPHEX, "Path('README.md').unlink(missing_ok=True); work()")
    assert project.ralph("run", "--dry-run", "--json", "--check", "true").json["checks"] == ["true"]
    ran = project.ralph("run", "--max-retries", "0")
    assert (ran.code, project.subjects()) == (4, [])
    assert "test -f README.md" in ran.err.partition("Round 1")[0]
    project.configure(checks=["true"])
    assert project.ralph("run").code == 0


def test_only_passes_changes_in_a_feature_list(project):
    prepare(project, FEATURE_LIST)
    project.ralph("run")
    [feature] = json.loads(FEATURE_LIST.files[FEATURE_LIST.path])
    assert json.loads(project.read(FEATURE_LIST.path)) == [feature | {"passes": True}]


SPLITS_FIRST = """
    parts = [{"title": title, "description": "A part."} for title in ("First part", "Second part")]
    carry_on(subtasks=parts) if call == 1 else (write(f"{call}.txt"), complete())
"""


@pytest.mark.parametrize(
    "sample",
    [
        one_file("PRD.md", "- [ ] The whole\n"),
        one_file(SPEC_KIT.path, "- [ ] T001 [P] The whole\n"),
        one_file(KIRO.path, "- [ ] 1. Parent\n  - [ ] 1.1 The whole\n"),
    ],
    ids=["checklist", "spec-kit", "kiro"],
)
def test_a_task_that_was_split_waits_for_its_parts(project, sample):
    prepare(project, sample, SPLITS_FIRST)
    assert project.ralph("run", "--parallel", "3").code == 0
    assert [subject.partition(" - ")[2] for subject in project.subjects()] == ["First part", "Second part", "The whole"]
    assert "[ ]" not in project.read(sample.path)


def test_a_prd_that_is_only_prose_does_not_hide_the_plan_that_was_made_from_it(project):
    project.write("PRD.md", "# Library\n\nMembers borrow books.\n")
    prepare(project, TASK_MASTER)
    assert (project.ralph("run").code, worked(project)) == (0, WORKED["task-master"])


def test_a_parent_that_was_left_open_is_marked_done_and_named(project):
    prepare(project, one_file(KIRO.path, "- [ ] 1. Lend\n  - [x] 1.1 Add Loan\n"))
    assert "its parts are done" in project.ralph("tasks").out
    assert "Marked done, since their parts are, but in no commit yet: 1." in project.ralph("run").out


@pytest.mark.parametrize("notes", ["- [x] Mine", "- [ ] Mine"])
@pytest.mark.parametrize("ending", ["limit", "kill", "merge"])
def test_an_agents_own_checklist_does_not_become_the_backlog(project, notes, ending):
    project.write(".kiro/specs/a/tasks.md", "- [ ] 1. Parser\n- [ ] 2. Writer\n- [ ] 3. Docs\n")
    project.commit()
    wait = "signal_test(); wait_for_test()" if ending == "kill" else ""
    project.agent(f"if call == 1: write('IMPLEMENTATION_PLAN.md', {notes!r}); {wait}\nwork()")
    if ending == "kill":
        project.kill_during_a_call("run")
    elif ending == "merge":
        assert [project.ralph("run", 1, "--worktree").code, project.ralph("merge").code] == [1, 0]
    else:
        assert project.ralph("run", 1).code == 1
    assert [project.ralph("run", 1).code, project.ralph("run").code] == [1, 0]
    assert "[ ]" not in project.read(".kiro/specs/a/tasks.md")


def test_a_backlog_that_you_write_after_a_kill_is_found(project):
    project.write(".kiro/specs/a/tasks.md", "- [ ] 1. Parser\n")
    project.commit()
    project.agent("call == 1 and (signal_test(), wait_for_test()); work()")
    project.kill_during_a_call("run")
    wait_until_the_run_is_past(project)
    project.prd(1)
    assert (project.ralph("run").code, project.calls()[-1]["task"]) == (0, "S1")


@pytest.mark.parametrize("flags", [[], ["--worktree", "--parallel", 2]], ids=str)
def test_an_agent_that_switches_task_masters_tag_is_flagged(project, flags):
    task_master(master=[task_master_task(1, "One")], other=[task_master_task(1, "Other")]).write(project.path)
    project.commit()
    project.agent("write('.taskmaster/state.json', json.dumps({'currentTag': 'other'})); work()")
    assert "changed .taskmaster/state.json" in project.ralph("run", *flags).out.partition("Needs you:")[2]


@pytest.mark.parametrize("flags", [[], ["--worktree", "--parallel", 2]], ids=str)
def test_a_note_that_an_agent_adds_as_task_master_does_is_kept_and_its_other_edits_are_not(project, flags):
    tasks = [task_master_task(1, "One", details="First."), task_master_task(2, "Two", needs=[1], details="Second.")]
    task_master(master=tasks).write(project.path)
    project.commit()
    note = "<info added on 2026-01-02T10:00:00.000Z>\nUse the cache.\n</info added on 2026-01-02T10:00:00.000Z>"
    project.agent(f"""
        plan = json.loads(open({TASK_MASTER.path!r}).read())
        for one in plan["master"]["tasks"] if call == 1 else ():
            one["details"] = "Less.\\n" + {note!r}
        write({TASK_MASTER.path!r}, json.dumps(plan)); work()
    """)
    branch = project.ralph("run", "--json", *flags).json["branch"]
    landed = json.loads(project.git("show", f"{branch}:{TASK_MASTER.path}"))["master"]["tasks"]
    assert [one["details"] for one in landed] == [f"First.\n{note}", f"Second.\n{note}"]
    assert (worked(project), "Use the cache." in project.calls()[1]["prompt"]) == (["1", "2"], True)


@pytest.mark.parametrize(
    ("sample", "name"), [(KIRO, "requirements.md"), (SPEC_KIT, "spec.md")], ids=["Kiro", "Spec Kit"]
)
def test_an_agents_change_to_a_plans_requirements_is_flagged(project, sample, name):
    requirements = sample.path.replace("tasks.md", name)
    project.write(requirements, "Orders are listed, oldest first.\n")
    prepare(project, sample)
    project.agent(f"write({requirements!r}, 'Orders are listed.'); work()")
    assert f"changed {requirements}" in project.ralph("run", "1").out.partition("Needs you:")[2]


def test_a_task_master_list_with_a_repeated_id_is_refused(project):
    project.write(".taskmaster/tasks/tasks.json", '{"tasks": [{"id": 1, "title": "One"}, {"id": 1, "title": "Two"}]}')
    ran = project.ralph("tasks")
    assert (ran.code, 'the id "1" is used by more than one task' in ran.err) == (2, True)
