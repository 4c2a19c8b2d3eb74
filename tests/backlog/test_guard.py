"""The backlog's guard: what it keeps of an agent's edits, and what it undoes after a commit that was not made."""

import json

import pytest

from ralph.backlog.artifacts import TaskResult
from ralph.backlog.files import BacklogFiles
from ralph.backlog.guard import stored_backup
from ralph.backlog.prd import Prd
from ralph.log import NO_LOG, Log
from ralph.outcomes import Passed
from ralph.report import Report
from ralph.usage import UsageTotal
from tests.support.project import story

RESULT = TaskResult(Passed(Report("complete", "Done.", ("looked",))), ["a.py"], 1, UsageTotal())


@pytest.fixture
def open_backlog(project, state):
    project.prd(1, 2)
    project.write("progress.txt", "An earlier entry.\n")
    return lambda: BacklogFiles(Prd(project.path / "prd.json"), state, project.outside)


def around_agent(backlog, log=NO_LOG):
    return backlog.guard.guard_edits(backlog.list().tasks[0], log)


def test_new_tasks_and_notes_stay_and_all_else_is_put_back(project, open_backlog):
    warnings = []
    with around_agent(open_backlog(), Log(warnings.append)) as edits:
        edited = story(1, notes="A hint.", acceptanceCriteria=[]), story(2, passes=True), story(3, passes=True)
        project.prd(*edited, commit=False)
    assert json.loads(project.read("prd.json"))["userStories"] == [story(1, notes="A hint."), story(2), story(3)]
    [copy] = project.outside.glob("changed-*")
    assert (edits.marked_done, [str(copy) in warning.message for warning in warnings]) == (False, [True])


def test_an_agent_that_marks_its_own_task_done_is_heard_but_the_task_stays_open(project, open_backlog):
    warnings = []
    with around_agent(open_backlog(), Log(warnings.append)) as edits:
        project.prd(story(1, passes=True), 2, commit=False)
    assert (edits.marked_done, project.passes(), warnings) == (True, {"S1": False, "S2": False}, [])


@pytest.mark.parametrize("name", ["prd.json", "progress.txt"])
@pytest.mark.parametrize("damage", ["garbled", "deleted", "linked"])
def test_a_damaged_file_is_put_back(project, open_backlog, name, damage):
    file, original = project.path / name, project.read(name)
    (elsewhere := project.outside / "elsewhere").write_text("Not Ralph's.")
    with around_agent(open_backlog()):
        file.unlink()
        if damage != "deleted":
            file.write_text("{") if damage == "garbled" else file.symlink_to(elsewhere)
    assert (file.read_text(), file.is_symlink(), elsewhere.read_text()) == (original, False, "Not Ralph's.")


@pytest.mark.parametrize("committed", [True, False])
def test_a_task_stays_closed_only_if_its_commit_was_made(project, state, open_backlog, committed):
    backlog = open_backlog()
    with backlog.marking_done(backlog.list().tasks[0], RESULT, NO_LOG) as files:
        assert ({file.name for file in files}, project.passes()["S1"]) == ({"prd.json", "progress.txt"}, True)
        if committed:
            backlog.confirm_commit()
    assert (project.passes()["S1"], "Done." in project.read("progress.txt")) == (committed, committed)
    assert stored_backup(state) is None


@pytest.mark.parametrize(("edited_by", "tasks"), [("agent", ["S1", "S2"]), ("user", ["S2"])])
def test_after_a_crash_only_edits_from_before_it_are_undone(project, open_backlog, edited_by, tasks):
    backlog = open_backlog()
    backlog.guard.back_up(backlog.list().tasks[0], [], closing=False)
    project.prd(2, commit=False)
    open_backlog().guard.restore(NO_LOG, lambda _: edited_by == "user")
    assert list(project.passes()) == tasks
