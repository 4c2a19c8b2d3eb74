"""Which backlog the commands take when none is named."""

import shutil
from pathlib import Path

import pytest

from tests.support.plans import KIRO, OPENSPEC, SAMPLES, SPEC_KIT, TASK_MASTER, one_file

SECOND_FEATURE = one_file("specs/002-fines/tasks.md", "- [ ] T001 Charge fines\n")


def listed_by(project, *arguments):
    """The backlog that `ralph tasks` shows."""
    ran = project.ralph("tasks", *arguments)
    assert ran.code == 0
    return ran.err.removeprefix(f"{project.path}/").partition(":")[0].partition(",")[0]


@pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)
def test_a_plan_is_found_in_its_usual_place(project, sample):
    sample.write(project.path)
    assert listed_by(project) == sample.path
    assert sample.path in project.ralph("doctor").out


@pytest.mark.parametrize(
    ("named", "name"),
    [("specs/001-loans", "spec-kit"), (".kiro", "kiro"), (".taskmaster", "task-master"), ("backlog", "backlog-md")],
)
def test_a_folder_names_the_plan_in_it(project, named, name):
    for sample in SAMPLES.values():
        sample.write(project.path)
    assert listed_by(project, "--tasks", named) == SAMPLES[name].path


def test_ralphs_own_kinds_come_first_and_other_open_plans_are_named(project):
    TASK_MASTER.write(project.path)
    one_file(KIRO.path, "- [x] 1. Finished\n").write(project.path)
    project.write("PRD.md", "- [ ] Stale\n")
    project.agent("work()")
    assert listed_by(project) == "PRD.md"
    for command in (["tasks"], ["doctor"], ["run", "--dry-run"], ["run"]):
        ran = project.ralph(*command)
        assert f"Other plans have open tasks: {TASK_MASTER.path}. --tasks" in ran.out + ran.err
    assert "Other plans" not in project.ralph("tasks", "--tasks", "PRD.md").err


def test_several_open_plans_are_listed_and_refused(project):
    KIRO.write(project.path)
    OPENSPEC.write(project.path)
    project.agent("work()")
    ran = project.ralph("run")
    assert (ran.code, project.calls()) == (2, [])
    assert ran.err.endswith(f"\n  {KIRO.path}\n  {OPENSPEC.path}\n")
    assert f"2. {OPENSPEC.path}" in project.ralph("init").out
    project.write(".ralph/config.json", '{"tasks": "openspec/changes/add-holds"}')
    assert listed_by(project) == OPENSPEC.path


def test_the_only_open_plan_is_taken(project):
    SPEC_KIT.write(project.path)
    project.write(SECOND_FEATURE.path, "- [X] T001 Charge fines\n")
    assert listed_by(project) == SPEC_KIT.path
    project.write(SPEC_KIT.path, "- [X] T001 Lend\n")
    assert "has an open task" in project.ralph("tasks").err


@pytest.mark.parametrize(
    "choose",
    [
        lambda project: project.env.update(SPECIFY_FEATURE="002-fines"),
        lambda project: project.write(".specify/feature.json", '{"feature_directory": "specs/002-fines"}'),
        lambda project: project.git("switch", "-qc", "002-fines"),
    ],
    ids=["variable", "file", "branch"],
)
def test_spec_kit_says_which_feature_is_current(project, choose):
    SPEC_KIT.write(project.path)
    SECOND_FEATURE.write(project.path)
    choose(project)
    assert listed_by(project) == SECOND_FEATURE.path


@pytest.mark.parametrize("arguments", [[], ["--tasks", ".beads/issues.jsonl"]])
def test_a_beads_export_is_to_be_imported(project, arguments):
    project.write(".beads/issues.jsonl", '{"id": "bd-1", "title": "a", "status": "open"}\n')
    ran = project.ralph("tasks", *arguments)
    assert ran.code == 2
    assert "`ralph ticket import`" in ran.err


def install_plugin(project, target):
    site = project.outside / "site"
    (site / "todo-1.dist-info").mkdir(parents=True)
    shutil.copy(Path(__file__).parents[3] / "examples/todo_txt.py", site)
    (site / "todo-1.dist-info/METADATA").write_text("Name: todo\nVersion: 1\n")
    (site / "todo-1.dist-info/entry_points.txt").write_text(f"[ralph.backlogs]\ntodo = {target}\n")
    project.env["PYTHONPATH"] = str(site)
    project.write("todo.txt", "x Start\nAdd it\n")
    project.commit()
    project.agent("carry_on(subtasks=[{'title': 'Half', 'description': 'of it'}]) if call == 1 else work()")


def test_a_plugins_format_is_found_and_worked(project):
    install_plugin(project, "todo_txt:TodoTxt")
    ran = project.ralph("run")
    assert ran.code == 0
    assert "cannot take new tasks, so 2 stays whole" in ran.err
    assert project.git("show", "HEAD:todo.txt") == "x Start\nx Add it"


def test_a_broken_plugin_is_named(project):
    install_plugin(project, "todo_txt:Missing")
    ran = project.ralph("run")
    assert (ran.code, project.calls()) == (2, [])
    assert 'The plugin for the backlog format "todo" failed to load' in ran.err
