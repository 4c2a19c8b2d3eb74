import pytest

from tests.support.plans import SPEC_KIT, one_file


@pytest.fixture
def plan(tmp_path):
    return lambda text: one_file(SPEC_KIT.path, text).write(tmp_path)


def test_it_keeps_its_ids_and_its_phases(tmp_path):
    plan = SPEC_KIT.write(tmp_path)
    assert (plan["T047"].title, plan["T047"].tags) == ("Add Loan.renew in loans/loan.py", ("US1",))
    assert "What every story needs." in plan["T003"].context
    assert (plan.listing.title, plan.listing.description) == ("Loans", "# Tasks: Loans")
    assert plan.listing.other_boxes == ("The librarian has tried it (line 27)",)
    assert plan.waves() == ["T002 T003", "T004", "T046", "T047"]
    assert plan.text == SPEC_KIT.files[SPEC_KIT.path].replace("- [ ] T0", "- [X] T0")


@pytest.mark.parametrize(
    "line",
    ["- [ ] **T010** Do it", "* [ ] T010: Do it", "[ ] T010 Do it", "- [ ] **T010 Do it**", "1. [ ] `T010` - Do it", "### [ ] T010 Do it"],
)  # fmt: skip
def test_an_id_as_people_write_it(plan, line):
    assert [(task.id, task.title) for task in plan(f"# Tasks\n\n{line}\n").listing.tasks] == [("T010", "Do it")]


def test_a_section_with_an_id_is_one_task_and_its_boxes_are_criteria(plan):
    read = plan("## Phase 1\n\n#### T001: Add Book [P]\n\n- [ ] It has a title\n\n#### T002: Add Member\n\nPlainly.\n")
    assert (read["T001"].criteria, read["T002"].description) == (("It has a title",), "Plainly.")
    assert read.waves() == ["T001", "T002"]


@pytest.mark.parametrize(
    ("text", "waves"),
    [
        ("- [ ] T001 [P] In a/b.py\n- [ ] T002 [P] Also in a/b.py\n", ["T001", "T002"]),
        ("## Phase 1\n- [ ] T001 [P] a\n## Phase 2\n- [ ] T002 [P] b\n", ["T001", "T002"]),
        ("- [ ] T001 [P] a\n- [ ] T002 [P] b (depends on T001)\n- [ ] T003 [P] c\n", ["T001 T003", "T002"]),
        ("- [ ] T001 a (depends on T002)\n- [ ] T002 b\n- [ ] T003 c\n", ["T002", "T001", "T003"]),
        ("- [ ] T001 a\n- [X] T002 b\n- [ ] T003 c\n", ["T001", "T003"]),
        ("- [ ] T001 a (depends on T099 of another feature)\n", ["T001"]),
        ("- [ ] T001 a\n- [ ] T001 b\n", ["T001", "T001-2"]),
        ("- [ ] T001 ~~a~~\n- [-] T002 b\n- [ ] T003 c\n```\n- [ ] T004 An example\n```\n", ["T003"]),
    ],
)
def test_what_may_be_worked_at_once(plan, text, waves):
    assert plan(text).waves() == waves


def test_a_range_of_dependencies_names_those_between(plan):
    read = plan("".join(f"- [ ] T00{n} [P] a\n" for n in (1, 2, 3)) + "- [ ] T004 [P] b (after T001-T003)\n")
    assert sorted(read["T004"].depends_on) == ["T001", "T002", "T003"]


def test_tests_come_first_only_where_the_plan_says_so(tmp_path, plan):
    assert SPEC_KIT.write(tmp_path)["T046"].failing_test_fixed_by == ("T047",)
    later = plan("## Phase 1\n- [ ] T001 Add it\n### Unit tests\n- [ ] T002 Test it\n## Polish\n- [ ] T003 Tidy up\n")
    assert not any(task.failing_test_fixed_by for task in later.listing.tasks)


def test_a_file_of_that_name_without_such_ids_is_a_plain_checklist(plan):
    read = plan("- [ ] 7. Add it\n- [-] Drop it\n- [ ] Test it\n")
    assert read.marks() == {"1": "open", "2": "skipped", "3": "open"}
    assert read.waves() == ["1 3"]
    assert read.text == "- [x] 7. Add it\n- [-] Drop it\n- [x] Test it\n"


def test_a_section_of_tests_is_known_in_any_language(tmp_path):
    text = "## 阶段 3\n\n### 用户故事 1 的测试\n\n- [ ] T001 在{}中编写\n\n### 实施\n\n- [ ] T002 在 src/a.py 中\n"
    plans = (one_file(SPEC_KIT.path, text.format(file)).write(tmp_path) for file in ("tests/a.py", "src/latest_a.py"))
    assert [plan["T001"].failing_test_fixed_by for plan in plans] == [("T002",), ()]
