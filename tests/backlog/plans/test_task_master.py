import json

import pytest

from ralph.errors import Refusal
from tests.support.plans import TASK_MASTER, Plan, one_file, task_master
from tests.support.plans import task_master_task as task


def test_the_current_tag_is_worked_and_nothing_else_changes(tmp_path):
    plan = TASK_MASTER.write(tmp_path)
    assert plan.listing.remarks == ("Other tags with open tasks: master. --tag chooses one.",)
    assert "About: Add the queue" in plan["2.2"].context
    assert plan.waves() == ["2.2", "5"]
    assert plan.marks() == dict.fromkeys(["1", "2", "2.1", "2.2", "5"], "done") | {"3": "deferred", "4": "review"}
    old, start, rest = TASK_MASTER.files[TASK_MASTER.path].partition('"holds"')
    assert plan.text == old + start + rest.replace('"pending"', '"done"')


def test_another_tag_can_be_chosen(tmp_path):
    TASK_MASTER.write(tmp_path)
    assert Plan(tmp_path / TASK_MASTER.path, ["master"])["1"].title == "An old task"
    with pytest.raises(Refusal, match=r'no tasks under the tag "nope"\. Choose one with --tag: master, holds'):
        Plan(tmp_path / TASK_MASTER.path, ["nope"]).marks()


def test_the_same_id_and_title_under_two_tags_are_two_tasks(tmp_path):
    task_master(master=[task(1, "Set up")], other=[task(1, "Set up")]).write(tmp_path)
    assert len({Plan(tmp_path / TASK_MASTER.path, [tag])["1"].key for tag in ("master", "other")}) == 2


@pytest.mark.parametrize("wrapped", [lambda tasks: {"tasks": tasks}, lambda tasks: {"master": tasks}])
def test_a_file_without_the_usual_wrapper(tmp_path, wrapped):
    text = json.dumps(wrapped([task("a", "First"), task("b", "Second", needs=["a"])]))
    assert one_file(TASK_MASTER.path, text).write(tmp_path).waves() == ["a", "b"]


@pytest.mark.parametrize(
    ("status", "waves"),
    [
        *((status, ["1", "2"]) for status in ("pending", "in-progress", "In Progress")),
        *((status, ["2"]) for status in ("done", "completed", "cancelled")),
        *((status, []) for status in ("deferred", "blocked", "review", "unheard-of")),
    ],
)
def test_what_a_status_means_for_the_task_and_for_what_needs_it(tmp_path, status, waves):
    assert task_master(master=[task(1, "a", status), task(2, "b", needs=[1])]).write(tmp_path).waves() == waves


def test_a_parent_stays_open_while_a_subtask_is_held(tmp_path):
    plan = task_master(master=[task(1, "a", subtasks=[task(1, "b"), task(2, "c", "deferred")])]).write(tmp_path)
    assert plan.waves() == ["1.1"]
    assert json.loads(plan.text)["master"]["tasks"][0]["status"] == "pending"


def test_a_subtask_waits_for_siblings_full_ids_and_what_its_parent_needs(tmp_path):
    first = task(1, "a", subtasks=[task(1, "b"), task(2, "c", needs=[1])])
    second = task(2, "d", subtasks=[task(1, "e", needs=["1.1"])])
    third = task(3, "f", needs=[1], subtasks=[task(1, "g")])
    assert task_master(master=[first, second, third]).write(tmp_path).waves() == ["1.1", "1.2 2.1", "3.1"]


def test_subtasks_in_progress_come_first_and_then_priority(tmp_path):
    begun = task(4, "d", "in-progress", priority="low", subtasks=[task(1, "e")])
    tasks = [task(1, "a", priority="low"), task(2, "b"), task(3, "c", priority="critical"), begun]
    assert task_master(master=tasks).write(tmp_path).waves() == ["4.1 3 2 1"]


def test_details_are_carried_whole(tmp_path):
    plan = task_master(master=[task(1, "a", details="word " * 5000 + "end", testStrategy="Run it")]).write(tmp_path)
    assert plan["1"].description.endswith("word end\n\nHow to test it: Run it")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"master": {"tasks": [}}', "line 1"),
        ("[]", "holds no tasks"),
        ('{"master": {"tasks": [7]}}', "task 1 is not an object"),
        ('{"tasks": [{"id": 1, "dependencies": [2]}, {"id": 2, "dependencies": [1]}]}', "cycle"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(Refusal, match=cause):
        one_file(TASK_MASTER.path, text).write(tmp_path).marks()


def test_a_parent_whose_subtasks_are_done_still_waits_for_its_own_dependency(tmp_path):
    parent = task(2, "Two", "in-progress", [1], subtasks=[task(1, "Part", "done")])
    plan = task_master(master=[task(1, "One"), parent, task(3, "Three", needs=[2])])
    assert plan.write(tmp_path).waves() == ["1", "3"]


def test_a_parents_notes_reach_its_subtasks(tmp_path):
    details = "Cache it.\n<info added on today>\nUse Redis.\n</info added on today>"
    plan = task_master(master=[task(1, "a", details=details, subtasks=[task(1, "b")])]).write(tmp_path)
    assert ("Redis" in plan["1"].description, "Redis" in plan["1"].notes) == (False, True)
    assert "Cache it.\n\n<info added on today>\nUse Redis." in plan["1.1"].context
