"""Checks and hooks that write files: formatters, generators and snapshot tools."""

import pytest

from tests.support.combinations import each_value_once
from tests.support.project import story

PLACES = pytest.mark.parametrize("place", [(), ("--worktree",), ("--parallel", 2)], ids=str)


def run_on_branch(project, check, *place):
    return project.ralph("run", "--json", "--branch", "night", "--check", check, *place).json


@pytest.mark.parametrize(
    ("edit", "undo"), [("write('table', 'right')", "echo wrong > table"), ("write('extra', 'right')", "rm -f extra")]
)
def test_checks_run_again_when_one_of_them_undoes_part_of_the_work(project, edit, undo):
    project.write("table", "wrong\n")
    project.prd(story(1, checks=["grep -qs right table extra", undo]))
    project.agent(f"{edit}; work()")
    result = project.ralph("run", "--json", "--max-retries", 0).json
    assert (result["status"], project.subjects()) == ("failed", [])


@each_value_once(
    PLACES,
    pytest.mark.parametrize("is_tracked", [False, True]),
)
def test_a_file_that_a_failing_check_wrote_and_now_needs_is_committed(project, place, is_tracked):
    project.write("snapshot" if is_tracked else "other", "")
    project.prd(1)
    project.agent("work()")
    check = "test ! -e S1.txt || grep -qs S1 snapshot || { cp S1.txt snapshot; false; }"
    assert run_on_branch(project, check, *place)["verified"]
    assert project.git("show", "night:snapshot") == "S1"
    assert "It needs files that the checks wrote, among these: snapshot" in project.calls()[-1]["prompt"]


def test_a_log_that_every_run_of_the_checks_writes_costs_no_further_run(project):
    project.prd(1, 2)
    project.agent("work()")
    assert run_on_branch(project, "echo ran > check.log")["verified"]
    assert (project.events("clean_check_ended"), project.dirty()) == ([], {"?? check.log"})


@each_value_once(
    PLACES,
    pytest.mark.parametrize("by", ["check", "hook"]),
)
def test_work_that_a_check_or_a_hook_undoes_is_saved_and_flagged(project, place, by):
    project.prd(1)
    project.agent("write('README.md', 'By hand'); work()")
    undo = "git checkout -q HEAD -- README.md"
    project.hook("pre-commit", undo if by == "hook" else "true")
    result = run_on_branch(project, undo if by == "check" else "true", *place)
    [flag] = [item["text"] for item in result["attention"] if "The work on README.md was undone" in item["text"]]
    assert project.git("show", f"{flag.rpartition(' ')[2].rstrip('.')}:README.md") == "By hand"


@PLACES
def test_what_is_committed_is_what_a_passing_run_began_with_although_a_check_always_rewrites_it(project, place):
    project.prd(1)
    project.agent("work()")
    check = "test ! -e S1.txt || { test $(wc -l < S1.txt) -lt 3 && echo more >> S1.txt; }"
    assert run_on_branch(project, check, *place)["verified"]
    assert project.git("show", "night:S1.txt") == "S1\nmore"


def test_the_user_is_pointed_to_their_change_that_a_check_discarded(project):
    project.prd(1)
    project.write("README.md", "Mine")
    project.agent("work()")
    result = run_on_branch(project, "test ! -e S1.txt || git checkout -q README.md")
    [flag] = [item["text"] for item in result["attention"] if "README.md went" in item["text"]]
    assert project.git("show", flag.rpartition(" ")[2]) == "Mine"


def test_a_second_change_during_the_checks_may_be_the_users_so_it_is_saved_and_flagged(project):
    project.prd(1)
    project.agent("work()")
    result = run_on_branch(project, "test ! -e S1.txt || echo save >> S1.txt")
    [flag] = [item["text"] for item in result["attention"] if "If it was yours" in item["text"]]
    assert project.git("show", f"{flag.split()[-3]}:S1.txt").split() == ["S1", "save", "save"]


@each_value_once(
    PLACES,
    pytest.mark.parametrize("by", ["check", "hook"]),
)
def test_a_task_is_not_closed_once_all_its_work_has_been_undone(project, place, by):
    project.prd(1)
    project.configure(maxRetries=0)
    project.agent("write('README.md', 'By hand'); complete()")
    undo = "git checkout -q HEAD -- README.md"
    project.hook("pre-commit", undo if by == "hook" else "true")
    result = run_on_branch(project, undo if by == "check" else "true", *place)
    assert (result["status"], project.git("log", "-1", "--format=%s", "night")) == ("failed", "Prepare")
    assert any("The work on README.md was undone" in item["text"] for item in result["attention"])


def test_a_file_that_the_user_adds_during_the_checks_is_saved_and_flagged_if_an_agent_removes_it(project):
    project.prd(1)
    project.agent("sh('git clean -fdq'); write('second' if attempt == 2 else 'first'); complete()")
    result = run_on_branch(project, "test ! -e first || { echo Mine > design.md; false; }")
    [flag] = [item["text"] for item in result["attention"] if "removed or replaced design.md" in item["text"]]
    assert project.git("show", f"{flag.split()[-3]}:design.md") == "Mine"


def test_so_is_its_latest_version_if_the_user_saves_it_during_later_checks(project):
    project.prd(1, 2, 3)
    project.agent("task == 'S3' and sh('git clean -fdq'); work()")
    result = run_on_branch(project, "ls *.txt | grep S >> design.md; true")
    [flag] = [item["text"] for item in result["attention"] if "removed or replaced design.md" in item["text"]]
    assert project.git("show", f"{flag.split()[-3]}:design.md").split() == ["S1.txt", "S1.txt", "S2.txt"]


def test_a_remembered_pass_does_not_land_work_that_the_check_undoes(project):
    project.prd(1)
    project.agent("write('README.md', 'By hand'); complete()")
    result = run_on_branch(project, "git checkout -q HEAD -- README.md", "--parallel", 2)
    assert (result["status"], project.git("log", "-1", "--format=%s", "night")) == ("failed", "Prepare")


def test_a_checks_log_that_parallel_agents_write_too_is_in_no_commit(project):
    project.prd(1, 2, 3)
    project.agent("write('test.log', task); work()")
    ran = project.ralph("run", "--worktree", "--parallel", 3, "--check", "ls > test.log")
    assert (ran.code, len(project.calls()), project.git("log", "--branches", "--", "test.log")) == (0, 3, "")


@pytest.mark.parametrize("flags", [[], ["--worktree", "--parallel", 2]], ids=str)
def test_an_agent_may_run_protected_tests_that_write_beside_themselves(project, flags):
    project.write("accept/run", "echo $$ > accept/result\n")
    project.prd(1, 2)
    project.configure(protect=["accept/"], checks=["sh accept/run"])
    project.agent("sh('sh accept/run'); work()")
    result = project.ralph("run", "--json", *flags).json
    assert (result["verified"], result["attention"], len(project.calls())) == (True, [], 2)
    assert project.git("log", "--branches", "--", "accept/result") == ""


@pytest.mark.parametrize("flags", [[], ["--worktree"]], ids=str)
def test_any_workers_agent_may_run_a_formatter_that_changes_a_protected_file(project, flags):
    project.write("accept", "untidy\n")
    project.prd(1, 2, 3)
    project.configure(protect=["accept"], checks=["echo tidy > accept"])
    project.agent("sh('echo tidy > accept'); work()")
    assert project.ralph("run", "--json", "--branch", "night", "--parallel", 3, *flags).json["verified"]
    assert (len(project.calls()), project.git("show", "night:accept")) == (3, "untidy")


def test_the_log_of_a_new_test_is_not_committed_but_a_log_that_it_reads_is(project):
    project.write("run", "")
    project.prd(1)
    project.agent("write('sample.log'); write('run', 'cat sample.log > run.log'); sh('sh run'); complete()")
    assert project.ralph("run", "--check", "sh run").code == 0
    assert project.committed() & {"run.log", "sample.log"} == {"sample.log"}


@each_value_once(
    pytest.mark.parametrize("flags", [[], ["--worktree"], ["--parallel", 2]]),
    pytest.mark.parametrize("by", ["a check", "a hook"]),
    pytest.mark.parametrize("ending", ["terminate", "kill"]),
)
def test_what_is_stashed_when_the_run_ends_comes_back_and_lands_with_no_further_call(project, flags, by, ending):
    project.prd(1)
    project.write("staged.txt")
    project.git("add", "staged.txt")
    project.write("notes.txt")
    project.write(".env")
    project.agent(f"write('README.md', 'New.'); call == 1 and write('{project.outside}/stash'); complete()")
    stashing = f"if rm {project.outside}/stash; then git stash -u; touch {project.outside}/reached; sleep 600; fi"
    if by == "a hook":
        project.hook("pre-commit", stashing)
    process = project.start("run", *flags, "--check", stashing if by == "a check" else "true")
    project.wait_for_agent()
    getattr(process, ending)()
    project.finish(process)
    result = project.ralph("resume", "--json").json
    assert (project.git("show", f"{result['branch']}:README.md"), len(project.calls())) == ("New.", 1)
    assert project.dirty() == {"A  staged.txt", "?? notes.txt", "?? .env"}


@each_value_once(
    PLACES,
    pytest.mark.parametrize("is_killed", [False, True]),
)
def test_a_check_that_regenerates_a_tracked_file_and_fails_is_not_blamed_on_the_user(project, place, is_killed):
    project.write("index", "")
    project.prd(1, story(2, dependsOn=["S1"]))
    project.agent(
        f"call == 2 and {is_killed} and (signal_test(), wait_for_test()); write(task + '.txt', task); complete()"
    )
    check = 'test "$(cat index)" = "$(cat S?.txt)" || { cat S?.txt > index; false; }'
    if is_killed:
        project.kill_during_a_call("run", "--branch", "night", "--check", check, *place)
    assert run_on_branch(project, check, *place)["verified"]
    assert (project.git("show", "night:index"), len(project.calls())) == ("S1S2", 4 + is_killed)


@PLACES
def test_tests_judge_a_tracked_file_that_a_later_check_regenerates(project, place):
    project.write("schema", "good")
    project.write("generated", "good")
    project.prd(1, 2)
    project.configure(checks=["grep -q good generated", "cp schema generated"], maxRetries=0)
    project.agent("task == 'S1' and write('schema', 'bad'); work()")
    project.ralph("run", *place)
    assert [event["task"] for event in project.events("task_done")] == ["S2"]


def test_a_tracked_file_that_differs_after_every_run_costs_one_further_run_in_all(project):
    project.write("stamp")
    project.prd(1, 2)
    project.agent("work()")
    assert run_on_branch(project, "echo $$ > stamp")["verified"]
    assert len(project.events("check_started")) == 1 + 3


@pytest.mark.parametrize("place", [(), ("--worktree",)], ids=str)
@pytest.mark.parametrize("is_protected", [False, True])
def test_a_file_that_the_agent_regenerates_after_a_check_has_is_its_work_unless_protected(project, place, is_protected):
    project.write("schema", "new")
    project.write("generated", "stale")
    project.prd(1)
    project.configure(protect=["generated"] * is_protected)
    project.agent("sh('cp schema generated'); work()")
    assert run_on_branch(project, "cp schema generated", *place)["verified"]
    assert (project.git("show", "night:generated"), len(project.calls())) == ("stale" if is_protected else "new", 1)


@pytest.mark.parametrize(("place", "committed"), [((), "stale"), (("--worktree",), "new")], ids=str)
def test_only_in_a_checkout_is_it_enough_that_the_task_names_the_regenerated_file(project, place, committed):
    project.write("api.json", "stale")
    project.prd(story(1, title="Bring api.json up to date"))
    project.agent("work()")
    assert run_on_branch(project, "echo new > api.json", *place)["verified"]
    assert project.git("show", "night:api.json") == committed


@pytest.mark.parametrize("name", ["README.md", "untracked"])
def test_an_uncommitted_file_that_a_check_rewrites_is_flagged_once(project, name):
    project.prd(1, 2)
    project.write(name, "mine\n")
    project.agent("work()")
    [flag] = project.ralph("run", "--json", "--check", f"echo more >> {name}").json["attention"]
    assert flag["text"].startswith(f"Your uncommitted {name} changed while the checks ran.")
    assert project.git("show", flag["text"].split()[-1]) == "mine"
