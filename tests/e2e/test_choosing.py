"""`--only`, `--tag` and `--assignee`."""

import re

import pytest

from tests.support.plans import KIRO, SPEC_KIT
from tests.support.project import story


@pytest.fixture
def tickets(project):
    fields = {"a": "tags: [ui]", "b": "tags: [ui, db]\nassignee: Sam", "c": "assignee: ralph"}
    for name, lines in fields.items():
        project.write(f".tickets/{name}.md", f"---\nid: {name}\nstatus: open\ndeps: []\n{lines}\n---\n# Ticket\n")
    project.commit()
    project.agent("work()")
    return project


def shown(project, *arguments):
    return [task["id"] for task in project.ralph("tasks", "--json", *arguments).json]


def worked(project):
    return [call["task"] for call in project.calls()]


@pytest.mark.parametrize(
    ("flags", "chosen"),
    [
        ("", "abc"),
        ("--only c --only A", "ac"),
        ("--tag ui", "ab"),
        ("--assignee sam", "b"),
        ("--assignee none --assignee ralph", "ac"),
        ("--tag ui --assignee none", "a"),
    ],
)
def test_only_the_chosen_tasks_are_listed_and_worked(tickets, flags, chosen):
    assert shown(tickets, *flags.split()) == list(chosen)
    ran = tickets.ralph("run", "--fast", *flags.split())
    assert (ran.code, worked(tickets)) == (0, list(chosen))
    assert ("Open, but not chosen" in ran.out) == bool(flags)


@pytest.mark.parametrize(
    ("flags", "cause"), [("--only z", 'no task "z". The open ones are: a, b, c.'), ("--tag api", "tags are: db, ui.")]
)
def test_a_choice_that_names_no_task_is_refused(tickets, flags, cause):
    ran = tickets.ralph("run", *flags.split())
    assert (ran.code, tickets.calls()) == (2, [])
    assert cause in ran.err


def test_a_chosen_task_still_waits_for_what_it_depends_on(project):
    project.prd(1, story(2, dependsOn=["S1"]))
    project.agent("work()")
    ran = project.ralph("run", "--only", "S2")
    assert (ran.code, project.calls()) == (3, [])
    assert "S1" in ran.out


@pytest.mark.parametrize(
    ("sample", "flags", "chosen"), [(KIRO, "--only 3", ["3.1", "3.2"]), (SPEC_KIT, "--tag US1", ["T046"])]
)
def test_a_part_of_a_plan_does_not_wait_for_what_only_stands_before_it(project, sample, flags, chosen):
    sample.write(project.path)
    project.agent("work()")
    assert (project.ralph("run", *flags.split()).code, worked(project)) == (0, chosen)


def test_a_position_stays_with_its_task_when_the_list_shifts(project):
    project.write("PRD.md", "- [ ] First\n- [ ] Second\n")
    project.commit()
    project.agent("blocked() if call == 1 else work()")
    assert project.ralph("run", "--only", "2").code == 3
    project.write("PRD.md", "- [ ] New\n- [ ] First\n- [ ] Second\n")
    assert project.ralph("resume").code == 0
    assert project.read("PRD.md") == "- [ ] New\n- [ ] First\n- [x] Second\n"


def test_the_parts_of_a_chosen_task_are_chosen_too(project):
    project.prd(1, 2)
    project.agent("carry_on(subtasks=[{'title': 'Half', 'description': 'of it'}]) if call == 1 else work()")
    assert (project.ralph("run", "--only", "S2").code, worked(project)) == (0, ["S2", "S2.1", "S2"])


def test_the_config_chooses_until_a_flag_does(tickets):
    tickets.configure(assignees=["ralph"])
    assert (shown(tickets), shown(tickets, "--assignee", "sam"), shown(tickets, "--only", "a")) == (["c"], ["b"], ["a"])


def test_a_chosen_test_that_must_fail_brings_the_steps_that_make_it_pass(project):
    SPEC_KIT.write(project.path)
    assert shown(project, "--only", "T046") == ["T046", "T047"]


def test_choosing_only_a_task_that_is_passed_over_is_refused(project):
    KIRO.write(project.path)
    project.agent("work()")
    ran = project.ralph("run", "--only", "2.3")
    assert (ran.code, "2.3 is passed over (optional)" in ran.err) == (2, True)


def test_a_rejected_task_is_done_again_by_the_run_that_chose_it(tickets):
    for name in "ac":
        tickets.ralph("run", "--fast", "--only", name)
    command = re.search("`ralph (resume.*?)`", tickets.ralph("redo", "a").out)[1]
    assert (tickets.ralph(*command.split()).code, worked(tickets)) == (0, ["a", "c", "a"])
