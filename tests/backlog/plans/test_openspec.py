import pytest

from tests.support.plans import OPENSPEC, one_file


@pytest.fixture
def plan(tmp_path):
    return lambda text: one_file(OPENSPEC.path, text).write(tmp_path)


def test_tasks_go_in_order_and_a_nested_box_is_ticked_with_its_task(tmp_path):
    plan = OPENSPEC.write(tmp_path)
    assert (plan["1.2"].criteria, plan.listing.description) == (("Oldest first",), "")
    assert plan.waves() == ["1.2", "2.1"]
    assert plan.text == OPENSPEC.files[OPENSPEC.path].replace("[ ]", "[x]")


@pytest.mark.parametrize(
    ("text", "titles"),
    [
        ("## 1. Group\n\n- [ ] First\n- [ ] Second\n\n## 2. Empty\n", ["First", "Second"]),
        ("- [ ] 1.1 First\n- [ ] Without a number\n", ["First", "Without a number"]),
        ("- [x] 1.1 Ticked\n  - [ ] But not this\n", ["Ticked"]),
        ("- [x] 1.1 Ticked\n  - [ ] 1.1.1 But not this\n", ["But not this"]),
    ],
)
def test_every_open_box_is_work(plan, text, titles):
    read = plan(text)
    assert [task.title for task in read.listing.tasks if task.mark == "open"] == titles
    read.waves()
    assert "[ ]" not in read.text


def test_what_keeps_a_change_unfinished_but_is_no_work_is_named(plan):
    read = plan("- [~] 1.1 Half\n- [ ] 1.2 Whole\n\n```\n- [ ] An example\n```\n")
    assert read.marks() == {"1.1": "marked [~]", "1.2": "open"}
    assert read.listing.other_boxes == ("An example (line 5)",)


def test_a_numbered_heading_is_a_section_whose_prose_reaches_only_its_own_tasks(plan):
    read = plan("""\
        ## 1. Data

        Keep it small.

        - [ ] 1.1 Write a failing test
        - [ ] 1.2 Add the table
        - [ ] 1.3 Add the index

        ### Task 1.4: Criteria

        It is quick.

        ## 2. Page

        Keep it plain.

        - [ ] 2.1 Add the button
        """)
    assert [task.section for task in read.listing.tasks] == ["1. Data"] * 3 + ["2. Page"]
    assert read["1.2"].context == "### 1. Data\n\nKeep it small.\n\n#### Task 1.4: Criteria\n\nIt is quick."
    assert (read["2.1"].context, read["1.1"].failing_test_fixed_by) == ("### 2. Page\n\nKeep it plain.", ("1.2", "1.3"))
    assert "Keep it" not in read.listing.description
