import pytest

from tests.support.plans import KIRO, one_file


@pytest.fixture
def plan(tmp_path):
    return lambda text: one_file(KIRO.path, text).write(tmp_path)


def test_children_are_worked_and_their_parents_close_with_them(tmp_path):
    plan = KIRO.write(tmp_path)
    assert plan["2.2"].description == "- Skip holidays\n- _Requirements: 1.1_"
    assert "Never lend a reference copy" in plan["2.2"].context
    assert plan.waves() == ["2.2", "3.1", "3.2"]
    assert {name for name, mark in plan.marks().items() if mark != "done"} == {"2.3"}
    assert plan.text == KIRO.files[KIRO.path].replace("[-]", "[x]").replace("[~]", "[x]").replace("[ ] ", "[x] ")


@pytest.mark.parametrize("line", ["- [ ]* 1.2 Extra", "- [ ]\\* 1.2 Extra", "- [ ] 1.2* Extra"])
def test_an_optional_task_is_passed_over(plan, line):
    read = plan(f"- [ ] 1. Parent\n  - [ ] 1.1 Needed\n  {line}\n")
    assert (read["1.2"].title, read.waves()) == ("Extra", ["1.1"])
    assert read.marks() == {"1": "done", "1.1": "done", "1.2": "optional"}


def test_the_children_of_an_optional_or_finished_parent_are_passed_over(plan):
    read = plan("- [ ]* 1. Extra\n  - [ ] 1.1 a\n- [x] 2. Done\n  - [ ] 2.1 b\n")
    assert read.marks() == {"1": "optional", "1.1": "optional", "2": "done", "2.1": "parts of a finished task"}


def test_a_parent_with_only_optional_children_is_worked_itself(plan):
    read = plan("- [ ] 1. Add it\n  - [ ]* 1.1 Test it\n")
    assert read["1"].context.endswith("besides these, which may be nothing:\n\n- 1.1 (optional): Test it")
    assert read.waves() == ["1"]


@pytest.mark.parametrize(
    ("graph", "waves"),
    [
        ('{"waves": [{"id": 0, "tasks": ["1.1", "2.1"]}, {"wave": 1, "tasks": ["1.2"]}]}', ["1.1 2.1", "1.2", "3"]),
        ('{"waves": [oops', ["1.1", "1.2", "2.1", "3"]),
    ],
)
def test_the_waves_of_its_dependency_graph(plan, graph, waves):
    steps = "- [ ] 1. a\n  - [ ] 1.1 b\n  - [ ] 1.2 c\n- [ ] 2. d\n  - [ ] 2.1 e\n- [ ] 3. Checkpoint\n"
    assert plan(f"{steps}\n## Task Dependency Graph\n\n```json\n{graph}\n```\n").waves() == waves


def test_the_markers_of_cc_sdd(plan):
    read = plan("- [ ] 1. a\n- [ ] 1.1 (P) b\n- [ ] 1.2 (P) c\n- [ ] 1.3 (P) d\n  - _Depends: 1.1_\n")
    assert (read.waves(), read["1.1"].title) == (["1.1 1.2", "1.3"], "b")


def test_numbered_headings_are_sections_and_not_tasks(plan):
    read = plan("## 1. Overview\n\nProse.\n\n## 2. Work\n\n- [-] Add it\n- [ ] Test it\n")
    assert [(task.title, task.mark) for task in read.listing.tasks] == [("Add it", "open"), ("Test it", "open")]


def test_one_title_that_begins_with_a_number_does_not_hide_the_other_tasks(plan):
    assert len(plan("- [ ] Lend\n- [ ] 3 renewals at most\n- [ ] Return\n- [ ] Fine\n").waves()) == 4


def test_sprints_are_sections_but_the_heading_of_the_whole_list_is_none(plan):
    steps = "- [ ] 1. One\n\n{}\n\n- [ ] 2. Two\n"
    assert [task.section for task in plan("## Aufgaben\n\n" + steps.format("")).listing.tasks] == ["", ""]
    sprints = plan("## Aufgaben\n\n### Sprint 1\n\n" + steps.format("### Sprint 2"))
    assert [task.section for task in sprints.listing.tasks] == ["Sprint 1", "Sprint 2"]
