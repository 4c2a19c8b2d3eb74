import pytest

from tests.support.plans import BACKLOG_MD, backlog_md
from tests.support.plans import backlog_md_task as task


def test_a_finished_task_gets_the_last_status_and_its_criteria_ticked(tmp_path):
    plan = BACKLOG_MD.write(tmp_path)
    before = plan.text
    assert (plan["TASK-2"].description, plan["TASK-2"].criteria) == ("Keep holds in order.", ("Oldest first",))
    assert plan.waves() == ["TASK-2", "TASK-3"]
    assert plan.text == before.replace("To Do", "Shipped").replace("[ ]", "[x]")


@pytest.mark.parametrize(
    ("statuses", "status", "mark", "finished_as"),
    [
        (["To Do", "In Progress", "Done"], "in progress", "open", "Done"),
        (["To Do", "In Progress", "Done"], "Completed", "done", "Completed"),
        (["Offen", "Läuft", "Fertig"], "Läuft", "open", "Fertig"),
        (["To Do", "Done", "Won't fix"], "To Do", "open", "Done"),
        (["To Do", "Done", "Won't fix"], "Won't fix", "Won't fix", "Won't fix"),
        (["To Do", "In Progress", "In Review", "Done"], "In Review", "In Review", "In Review"),
    ],
)
def test_statuses(tmp_path, statuses, status, mark, finished_as):
    plan = backlog_md(task("task-1", "a", status), statuses=statuses).write(tmp_path)
    assert plan.marks() == {"task-1": mark}
    plan.waves()
    assert f"status: {finished_as}\n" in plan.text


def test_a_dependency_is_found_whatever_its_prefix_and_wherever_it_was_moved(tmp_path):
    moved = {"backlog/completed/task-3 - Old.md": "---\nid: task-3\nstatus: Done\n---\n"}
    plan = backlog_md(task("BACK-1", "a", dependencies="[task-002, BACK-3]"), task("BACK-2", "b"), moved)
    assert plan.write(tmp_path).waves() == ["BACK-2", "BACK-1"]


@pytest.mark.parametrize(
    ("body", "waves"), [("", ["T-1.1 T-1.2"]), ("## Acceptance Criteria\n- [ ] #1 Fast\n", ["T-1.1 T-1.2", "T-1"])]
)
def test_a_parent_is_worked_after_its_children_only_if_it_has_criteria(tmp_path, body, waves):
    children = (task(f"T-1.{n}", "child", parent_task_id="T-1") for n in (1, 2))
    plan = backlog_md(task("T-1", "parent", body=body), *children).write(tmp_path)
    assert plan.waves() == waves
    assert set(plan.marks().values()) == {"done"}


def test_labels_assignees_and_references(tmp_path):
    (tmp_path / "design.md").write_text("x")
    fields = {"labels": "[ui]", "assignee": "['@sam']", "references": "[design.md, ../elsewhere, 'https://a.example']"}
    plan = backlog_md(task("task-1", "a", **fields)).write(tmp_path)
    assert (plan["task-1"].tags, plan["task-1"].assignees) == (("ui",), ("@sam",))
    assert plan.format.companions(plan["task-1"]) == [tmp_path.resolve() / "design.md"]


def test_a_file_that_cannot_be_read_is_named_and_the_rest_are_worked(tmp_path):
    plan = backlog_md(task("task-1", "a"), {"backlog/tasks/task-2 - b.md": "---\nid: [\n---\n"}).write(tmp_path)
    [problem] = plan.listing.unreadable
    assert "task-2 - b.md" in problem
    assert plan.waves() == ["task-1"]
