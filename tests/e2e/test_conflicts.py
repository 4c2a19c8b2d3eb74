"""Tasks that change the same lines at the same time."""

import pytest

from tests.e2e.test_parallel import TOGETHER, assert_tidy
from tests.support.combinations import each_value_once
from tests.support.kills import kill_everything
from tests.support.project import story, wait_until

# S1 lands first. The second call for S2 is the one that meets the conflict.
S1_FIRST = f"""{TOGETHER}
    together(2)
    while task == "S2" and not (outside / "landed").exists():
        time.sleep(0.01)
    resolving = "## Resolve a conflict" in prompt
"""


@pytest.fixture
def two_tasks(project):
    project.write("line", "start\n")
    project.prd(story(1, description="Greet the customer."), 2)
    project.hook("post-commit", f"touch {project.outside}/landed")
    return project


def test_tasks_that_each_add_a_line_to_one_changelog_take_one_call_each(project):
    project.write("CHANGES", "# Changes\n\n- old\n")
    project.prd(*range(1, 7))
    project.agent(f"""{TOGETHER}
    text = Path("CHANGES").read_text()
    together(3)
    write("CHANGES", text.replace("\\n\\n", f"\\n\\n- {{task}}\\n")); complete()
    """)
    assert (project.ralph("run", "--parallel", "3", "--check", "true").code, len(project.calls())) == (0, 6)
    heading, _, *added, last = project.read("CHANGES").splitlines()
    assert (heading, sorted(added), last) == ("# Changes", [f"- S{n}" for n in range(1, 7)], "- old")
    assert {project.git("show", "--format=", "--numstat", f"HEAD~{n}", "CHANGES") for n in range(6)} == {
        "1\t0\tCHANGES"
    }


def test_added_lines_that_fail_together_are_mended_without_spending_a_retry(two_tasks):
    two_tasks.agent(f"""{S1_FIRST}
    write("line", "start\\nboth\\n" if call == 3 else f"start\\n{{task}}\\n"); complete()
    """)
    ran = two_tasks.ralph("run", "--parallel", "2", "--max-retries", "0", "--check", "test $(wc -l < line) -lt 3")
    assert (ran.code, "Ralph kept all of them" in two_tasks.calls()[2]["prompt"]) == (0, True)


def test_an_agent_gets_the_conflict_with_both_tasks_and_the_rest_of_its_work(two_tasks):
    two_tasks.agent(f"""{S1_FIRST}
    if resolving:
        sides = [text for text in Path("line").read_text().splitlines() if text in ("S1", "S2")]
        write("line", " ".join(sides) + "\\n")
    else:
        write("line", f"{{task}}\\n"); write(f"{{task}}.txt")
    complete(summary=f"The words of {{task}}.")
    """)
    assert two_tasks.ralph("run", "--parallel", "2", "--max-retries", "0").code == 0
    prompt = two_tasks.calls()[2]["prompt"]
    assert all(text in prompt for text in ("S1: Story 1\nGreet the customer.", "S2 - Story 2", "`line` has conflict"))
    assert "The words of S2." in prompt.partition("## Resolve a conflict")[2]
    assert (two_tasks.read("line"), "S2.txt" in two_tasks.committed(), len(two_tasks.calls())) == ("S1 S2\n", True, 3)
    assert_tidy(two_tasks)


def test_markers_that_are_left_never_land_even_if_no_check_reads_them(two_tasks):
    two_tasks.agent(f"{S1_FIRST}\n    resolving or write('line', task); complete()")
    ran = two_tasks.ralph("run", "--parallel", "2", "--max-retries", "1", "--check", "true")
    assert (ran.code, two_tasks.read("line"), "Conflict markers are left in line" in ran.out) == (4, "S1", True)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_conflict_is_still_to_be_resolved_after_a_crash(two_tasks, workers):
    two_tasks.agent(f"""{S1_FIRST}
    hang() if call == 3 else None
    call == 4 or write("line", "both" if resolving else task); complete()
    """)
    process = two_tasks.start("run", "--parallel", "2")
    two_tasks.wait_for_agent()
    kill_everything(two_tasks)
    process.communicate()
    assert (two_tasks.ralph("run", "--parallel", workers).code, two_tasks.read("line")) == (0, "both")
    assert "Conflict markers are left" in two_tasks.calls()[4]["prompt"]


def test_a_conflict_goes_with_the_work_when_the_user_gives_its_task_a_step(project):
    plan = ".kiro/specs/shop/tasks.md"
    project.write("line", "start\n")
    project.write(plan, "- [ ] 1. Change the line\n")
    project.commit()
    project.agent("write('line', 'task') if call == 1 else call == 2 and hang(); complete()")
    check = f"test -e {project.outside}/go || ! grep -q task line || {{ touch {project.outside}/reached; sleep 600; }}"
    for change in ({"line": "mine\n"}, {plan: "- [ ] 1. Change the line\n  - [ ] 1.1 A step\n"}):
        process = project.start("run", "--parallel", "2", "--check", check)
        project.wait_for_agent()
        process.terminate()
        process.communicate()
        project.write(*change.popitem())
        project.commit()
        project.release_agent()
    ran = project.ralph("run", "--max-retries", "0", "--check", check)
    assert (ran.code, project.read("line"), project.calls()[2]["task"]) == (4, "mine\n", "1.1")
    assert "Conflict markers are left in line" in ran.out


def test_a_lock_file_is_not_merged_by_lines(project):
    project.write("uv.lock", "S1\n" + "\n" * 9 + "S2\n")
    project.prd(1, 2)
    project.hook("post-commit", f"touch {project.outside}/landed")
    project.agent(f"""{S1_FIRST}
    locked = Path("uv.lock").read_text()
    write("uv.lock", f"made from {{locked.split()}}" if resolving else locked.replace(task, "new")); complete()
    """)
    assert (project.ralph("run", "--parallel", "2").code, project.read("uv.lock")) == (0, "made from ['new', 'S2']")
    assert "`uv.lock` is a lock file" in project.calls()[2]["prompt"]


@pytest.mark.parametrize(
    "first", ["Path('line').unlink()", "Path('line').unlink(); write('line/a')", "write('line', '\\0')"]
)
def test_what_cannot_be_merged_by_lines_stays_as_it_landed_and_the_agent_is_told(two_tasks, first):
    two_tasks.agent(f"""{S1_FIRST}
    if task == "S1":
        {first}
    elif not resolving:
        write("line", "changed"); write("S2.txt")
    complete()
    """)
    assert (two_tasks.ralph("run", "--parallel", "2").code, "line" in two_tasks.committed()) == (0, False)
    prompt = two_tasks.calls()[2]["prompt"]
    ref = prompt.partition("`git show ")[2].partition("`")[0]
    assert ("`line` could not be merged" in prompt, two_tasks.git("show", f"{ref}:line")) == (True, "changed")


def test_three_tasks_that_edit_one_line_all_land_without_spending_a_retry(project):
    project.write("line", "start\n")
    project.prd(1, 2, 3)
    project.agent(f"""{TOGETHER}
    words = {{word for word in Path("line").read_text().split() if word in ("start", "S1", "S2", "S3")}}
    together(3 if call <= 3 else 5)
    write("line", " ".join(sorted({{*words, task}})) + "\\n"); complete()
    """)
    ran = project.ralph("run", "--parallel", "3", "--max-retries", "0")
    assert (ran.code, project.read("line"), "runs alone" in ran.err) == (0, "S1 S2 S3 start\n", True)
    assert [event["failure"] for event in project.events("attempt_failed")] == ["conflict"] * 3
    assert_tidy(project)


def test_tasks_that_name_other_files_start_first(project):
    files = ["src/cart.py", "cart.py and the README.md", "src/search.py"]
    project.prd(*(story(number, description=f"Change {name}.") for number, name in enumerate(files, 1)))
    project.agent("wait_for_test(); work()")
    process = project.start("run", "--parallel", "2")
    wait_until(lambda: len(project.calls()) == 2)
    assert [event["task"] for event in project.events("round_started")] == ["S1", "S3"]
    project.release_agent()
    assert project.finish(process).code == 0


@each_value_once(
    pytest.mark.parametrize("mover", ["S1", "S2"]),
    pytest.mark.parametrize("also", ["", "one more line"]),
)
def test_an_edit_follows_a_file_that_another_task_has_moved(two_tasks, mover, also):
    two_tasks.write("old", "a\nb\nc\nd\ne\nf\n")
    two_tasks.commit()
    (two_tasks.outside / "landed").unlink()
    two_tasks.agent(f"""{S1_FIRST}
    text = Path("old").read_text()
    (Path("old").unlink(), write("new", text + {also!r})) if task == {mover!r} else write("old", text.replace("a", "A"))
    complete()
    """)
    assert (two_tasks.ralph("run", "--parallel", "2").code, len(two_tasks.calls()), two_tasks.has("old")) == (
        0,
        2,
        False,
    )
    assert two_tasks.read("new") == f"A\nb\nc\nd\ne\nf\n{also}"


def test_markers_do_not_land_under_another_name_either(two_tasks):
    two_tasks.agent(f"{S1_FIRST}\n    sh('mv line moved') if resolving else write('line', task); complete()")
    ran = two_tasks.ralph("run", "--parallel", "2", "--max-retries", "0")
    assert (ran.code, two_tasks.has("moved"), "markers are left in moved" in ran.out) == (4, False, True)


@each_value_once(
    pytest.mark.parametrize("name", ["line", "Cargo.lock"]),
    pytest.mark.parametrize("workers", [1, 2]),
)
def test_finished_work_that_conflicts_in_a_later_run_is_resolved_and_not_done_again(project, name, workers):
    project.write(name, "start\n")
    project.prd(1)
    project.agent(
        f"(write({name!r}, 'start\\ntask\\n' if {name!r} != 'line' else 'task'), work()) if call == 1 else (write({name!r}, 'both'), complete())"
    )
    process = project.start(
        "run", "--parallel", "2", "--check", f"test ! -e S1.txt || {{ touch {project.outside}/reached; sleep 600; }}"
    )
    project.wait_for_agent()
    process.terminate()
    process.communicate()
    project.write(name, "start\nmine\n")
    project.commit("Add my line")
    assert (project.ralph("run", "--parallel", workers).code, project.read(name)) == (0, "both")
    prompt = project.calls()[1]["prompt"]
    assert ("## Resolve a conflict" in prompt, "Add my line" in prompt, "S1.txt" in project.committed()) == (True,) * 3


def test_a_task_can_be_taken_out_from_among_later_changelog_lines(project):
    project.write("CHANGES", "old\n")
    project.prd(1, 2, 3)
    project.agent("write('CHANGES', task + '\\n' + Path('CHANGES').read_text()); work()")
    project.ralph("run")
    assert (project.ralph("redo", "S2").code, project.read("CHANGES"), project.has("S2.txt")) == (
        0,
        "S3\nS1\nold\n",
        False,
    )


@pytest.mark.parametrize(
    ("first", "second", "calls", "files"),
    [
        ("mv line a", "mv line b", 3, {"a"}),
        ("rm line", "mv line b", 3, set()),
        ("mv line a", "rm line", 3, {"a"}),
        ("mv line a; echo more >> a", "mv line a; touch b", 2, {"a", "b"}),
        ("rm line", "rm line; touch b", 2, {"b"}),
    ],
)
def test_a_move_against_another_move_or_a_deletion_is_a_conflict(two_tasks, first, second, calls, files):
    two_tasks.write("line", "1\n2\n3\n")
    two_tasks.commit()
    (two_tasks.outside / "landed").unlink()
    two_tasks.agent(f"{S1_FIRST}\n    resolving or sh({first!r} if task == 'S1' else {second!r}); complete()")
    assert (two_tasks.ralph("run", "--parallel", "2").code, len(two_tasks.calls())) == (0, calls)
    assert set(filter(two_tasks.has, ("line", "a", "b"))) == files
