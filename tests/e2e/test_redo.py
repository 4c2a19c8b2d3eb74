"""`ralph redo`."""

import pytest

from tests.support.combinations import each_value_once
from tests.support.project import story

WRITES_ITS_CALL = """
    write(f"{prompt.split('## The task: ')[1].split(chr(10))[0][-1]}.txt", f"from call {call}\\n")
    complete()
"""


def three_tasks(project, backlog):
    """Gives the id of the first. Each task writes a file that is named after the last character of its title."""
    project.agent(WRITES_ITS_CALL)
    if backlog == "tickets":
        ids = [project.ralph("ticket", "create", f"Story {n}", "-p", n).out.strip() for n in (1, 2, 3)]
        project.commit()
        return ids[0]
    if backlog == "checklist":
        project.write("fix_plan.md", "- [ ] Story 1\n- [ ] Story 2\n- [ ] Story 3\n")
        project.commit()
        return "1"
    if backlog == "ignored prd":
        project.write(".git/info/exclude", "prd.json\nprogress.txt\n")
    project.prd(1, 2, 3, commit=backlog == "prd")
    return "S1"


def files_on(project, branch):
    return {name for name in project.git("ls-tree", "--name-only", branch).splitlines() if name[0].isdigit()}


def states(project):
    return {task["title"]: task["state"] for task in project.ralph("tasks", "--json").json}


@each_value_once(
    pytest.mark.parametrize("flags", [[], ["--worktree"]]),
    pytest.mark.parametrize("backlog", ["prd", "ignored prd", "checklist", "tickets"]),
)
def test_a_new_commit_takes_the_code_out_and_the_next_agent_is_told_why(project, backlog, flags):
    first = three_tasks(project, backlog)
    branch = project.ralph("run", "--fast", "--check", "true", "--json", *flags).json["branch"]
    tip, project_files = project.git("rev-parse", branch), project.dirty()

    ran = project.ralph("redo", first, "It must be blue")
    assert ran.code == 0 and "Its code is taken out" in ran.out
    assert (files_on(project, branch), project.git("rev-parse", f"{branch}^")) == ({"2.txt", "3.txt"}, tip)
    assert states(project) == {"Story 1": "ready", "Story 2": "done", "Story 3": "done"}
    assert (project.dirty(), len(project.calls())) == (project_files, 3)
    assert "you have since rejected 1 task" in project.ralph("report").out
    assert "+from call 1" in project.ralph("diff", first).out

    assert project.ralph("resume", "--json").json["attention"] == []
    [prompt] = [call["prompt"] for call in project.calls()[3:]]
    assert "It must be blue" in prompt and "+from call 1" in prompt and "has been taken out" in prompt
    assert project.git("show", f"{branch}:1.txt") == "from call 4"
    assert "no unfinished run" in project.ralph("resume").err


def test_the_progress_log_only_grows_and_the_users_files_stay_theirs(project):
    three_tasks(project, "prd")
    project.ralph("run")
    log = project.read("progress.txt")
    project.write("staged.txt"), project.git("add", "staged.txt"), project.write("2.txt", "mine\n")
    project.ralph("redo", "S1", "Too red")
    assert project.read("progress.txt").startswith(log) and "Too red" in project.read("progress.txt")
    assert project.committed() == {"1.txt", "prd.json", "progress.txt"}
    assert project.dirty() == {"A  staged.txt", " M 2.txt"}


@pytest.mark.parametrize(
    ("second", "work", "reason"),
    [
        (story(2, dependsOn=["S1"]), "work()", "finished work depends on it (S2)"),
        (story(2), "write('S1.txt', 'changed'); complete()", "later commits have changed the same lines"),
        (story(2), "write('check.sh', 'cat S1.txt'); complete()", "`sh check.sh` fails without it"),
        (story(2, checks=["cat S1.txt"]), "work()", "`cat S1.txt` fails without it"),
    ],
)
def test_it_is_reopened_on_top_if_later_work_needs_it(project, second, work, reason):
    project.write("check.sh", "true")
    project.prd(1, second)
    project.agent(f"if task == 'S2': {work}\nelse: work()")
    assert project.ralph("run", "--check", "sh check.sh").code == 0

    assert f"Its code stays, since {reason}" in project.ralph("redo", "S1").out
    assert (project.committed(), project.dirty()) == ({"prd.json", "progress.txt"}, set())
    assert project.passes() == {"S1": False, "S2": True}
    assert project.ralph("resume").code == 0
    assert "still in the code" in project.calls()[-1]["prompt"]


def test_a_later_edit_elsewhere_in_the_file_stays_and_a_check_that_fails_anyway_is_no_reason(project):
    lines = [f"line {number}\n" for number in range(20)]
    project.write("shared.txt", "".join(lines))
    project.prd(1, 2)
    project.agent("sh(f'sed -i.bak s/^line.{9 * call}$/{task}/ shared.txt; rm shared.txt.bak'); complete()")
    project.ralph("run", "--check", "test ! -e red")
    project.write("red"), project.commit()
    assert "Its code is taken out" in project.ralph("redo", "S1").out
    assert project.read("shared.txt") == "".join(lines).replace("line 18", "S2")


def test_all_of_a_tasks_commits_go_once_nothing_needs_them(project):
    project.prd(1, story(2, dependsOn=["S1"]))
    project.agent("write(f'{call}.txt'); complete()")
    project.ralph("run")
    project.ralph("redo", "S1"), project.ralph("resume")
    assert files_on(project, "HEAD") == {"1.txt", "2.txt", "3.txt"}
    project.ralph("redo", "S2"), project.ralph("redo", "S1")
    assert files_on(project, "HEAD") == set()


@pytest.mark.parametrize("flags", [["--worktree"], ["--branch", "shop"]])
def test_after_a_merge_the_code_is_taken_out_of_the_users_branch(project, flags):
    three_tasks(project, "prd")
    branch = project.ralph("run", "--json", *flags).json["branch"]
    project.git("switch", "-q", "trunk")
    project.ralph("merge")

    assert "has been moved here too" in project.ralph("redo", "S1").out
    assert (files_on(project, "trunk"), project.dirty()) == ({"2.txt", "3.txt"}, set())
    assert project.ralph("resume").code == 0
    assert (len(project.calls()), project.git("show", f"{branch}:1.txt")) == (4, "from call 4")


def test_it_works_on_a_runs_branch_that_the_user_has_left(project):
    three_tasks(project, "prd")
    project.ralph("run", "--branch", "shop")
    project.git("switch", "-q", "trunk")
    assert "on shop" in project.ralph("redo", "S1").out
    assert (files_on(project, "shop"), project.dirty()) == ({"2.txt", "3.txt"}, set())
    project.git("switch", "-q", "shop")
    assert project.ralph("resume").code == 0 and len(project.calls()) == 4


@pytest.mark.parametrize("flags", [[], ["--worktree"]], ids=["folder", "worktree"])
def test_the_ticket_of_ralph_do_is_opened_again_and_not_copied(project, flags):
    project.agent(WRITES_ITS_CALL)
    branch = project.ralph("do", "Story 1", "--fast", "--json", *flags).json["branch"]
    ticket = project.calls()[0]["task"]
    assert project.ralph("redo", ticket).code == 0 and files_on(project, branch) == set()
    assert project.ralph("resume").code == 0
    assert [call["task"] for call in project.calls()] == [ticket, ticket]


def test_an_epic_opens_with_its_child(project):
    project.agent(WRITES_ITS_CALL)
    epic = project.ralph("ticket", "create", "All", "--type", "epic").out.strip()
    child = project.ralph("ticket", "create", "Story 1", "--parent", epic).out.strip()
    project.ralph("run", "--fast")
    assert "an epic" in project.ralph("redo", epic).err
    assert "taken out" in project.ralph("redo", child).out
    assert states(project) == {"All": "waiting", "Story 1": "ready"}


def test_a_stopped_tasks_files_come_back_when_it_resumes(project):
    project.prd(1, 2)
    project.agent("(write('half'), carry_on()) if call == 2 else work()")
    project.ralph("run", "2")
    project.ralph("redo", "S1")
    assert "half" not in project.committed()
    assert project.ralph("resume").code == 0
    assert "half" in project.committed()


def test_hooks_run_and_a_refusal_changes_nothing(project):
    three_tasks(project, "prd")
    project.ralph("run")
    tip = project.git("rev-parse", "HEAD")

    def refusal(*arguments):
        dirty, ran = project.dirty(), project.ralph("redo", *arguments)
        assert (ran.code, project.git("rev-parse", "HEAD"), project.dirty()) == (2, tip, dirty)
        return ran.err

    assert 'has a task "S9"' in refusal("S9")
    project.write("1.txt", "mine\n")
    assert "not committed your changes to 1.txt" in refusal("S1")
    project.git("checkout", "1.txt")
    project.hook("pre-commit", "echo Not today; exit 1")
    assert "Not today" in refusal("S1", "Too red") and all(project.passes().values())

    project.hook("pre-commit", "true")
    project.hook("commit-msg", 'grep -q "^revert: reopen Story" "$1"')
    assert project.ralph("redo", "S1", "Too blue").code == 0
    assert "not finished, but open" in project.ralph("redo", "S1").err
    project.hook("commit-msg", "true")
    project.ralph("resume")
    assert "The user rejected" in (prompt := project.calls()[-1]["prompt"]) and "Too red" not in prompt


def test_it_is_refused_while_a_run_works_there(project):
    project.prd(1, 2)
    project.agent("hang() if task == 'S2' else work()")
    process = project.start("run")
    project.wait_for_agent()
    assert "ralph stop --after-round" in project.ralph("redo", "S1").err
    project.ralph("stop")
    assert project.finish(process).code == 130


@pytest.mark.parametrize("hook", ["pre-commit", "post-commit"])
def test_a_kill_during_its_commit_leaves_the_task_done_or_open_and_never_between(project, hook):
    three_tasks(project, "prd")
    project.ralph("run")
    project.hook(hook, f"touch {project.outside}/reached; sleep 600")
    process = project.start("redo", "S1", "Too red")
    project.wait_for_agent()
    process.kill(), project.finish(process)
    project.hook(hook, "true")

    assert project.ralph("run").code == 0
    assert (files_on(project, "HEAD"), project.dirty()) == ({"1.txt", "2.txt", "3.txt"}, set())
    assert all(project.passes().values())


def squash(project):
    project.git("merge", "-q", "--squash", "ralph/prd")
    project.git("commit", "-qm", "Squash")


@pytest.mark.parametrize("since", ["nothing", "newer work", "ignored prd"])
def test_after_a_squash_no_merge_brings_the_rejected_work_back(project, since):
    three_tasks(project, "ignored prd" if since == "ignored prd" else "prd")
    project.ralph("run", "2" if since == "newer work" else "3", "--worktree", "--check", "true")
    squash(project)
    project.ralph("resume")

    said = project.ralph("redo", "S1", "Insecure").out
    assert ("moved here too" if since == "nothing" else "It is also open on ralph/prd") in said
    assert "1.txt" not in files_on(project, "HEAD") | files_on(project, "ralph/prd")
    assert states(project) == {"Story 1": "ready", "Story 2": "done", "Story 3": "done"}
    assert project.ralph("resume").code == project.ralph("merge").code == 0
    assert project.read("1.txt") == "from call 4\n" and all(project.passes().values()) and len(project.calls()) == 4


def test_after_a_squash_a_task_that_edits_a_shared_file_is_redone_and_merges_cleanly(project):
    project.write("log.txt", "start\n")
    project.prd(1, 2)
    project.agent("open('log.txt', 'a').write(f'call {call}\\n'); complete()")
    project.ralph("run", "--worktree", "--check", "true")
    squash(project)
    project.git("worktree", "add", "-q", str(project.outside / "other"), "ralph/prd")
    assert "is checked out in" in project.ralph("redo", "S2").err
    project.git("worktree", "remove", str(project.outside / "other"))

    assert project.ralph("redo", "S2").code == project.ralph("resume").code == project.ralph("merge").code == 0
    assert project.read("log.txt") == "start\ncall 1\ncall 3\n"


def test_on_a_branch_that_is_merged_already_it_says_where_the_work_still_is(project):
    three_tasks(project, "prd")
    project.ralph("run", "--worktree", "--check", "true")
    squash(project)
    project.git("switch", "-q", "ralph/prd")
    assert "trunk has this work too" in project.ralph("redo", "S1").out


def test_rejecting_an_earlier_runs_task_shows_in_the_latest_run(project):
    three_tasks(project, "prd")
    project.ralph("run", "1", "--check", "true")
    project.ralph("resume", "--all")
    project.ralph("redo", "S1")
    report = project.ralph("report").out
    assert "you have since rejected 1 task" in report and "2 of 3 tasks done" in report
    assert "COMPLETE" not in project.ralph("status").out


def test_it_says_what_else_its_commit_has_and_what_else_resuming_would_try(project):
    project.prd(1, 2, 3)
    project.agent("write(task); blocked() if task == 'S2' else complete(concerns=[f'Doubt about {task}'])")
    project.ralph("run", "--check", "true")
    project.write("prd.json", project.read("prd.json").replace("criterion 2", "criterion two"))

    assert "your own words" in project.ralph("redo", "S1", "WHY").err
    said = project.ralph("redo", "S1").out
    assert ": Story 1\n" in said and "your edits to the backlog" in said and "also tries S2 again" in said
    assert "1 of 3 tasks are done" in project.ralph("status").out
    project.ralph("resume")
    assert ["Doubt about S1" in (prompt := project.calls()[3]["prompt"]), "Doubt about S3" in prompt] == [False, True]


def test_the_users_own_branch_does_not_get_the_commits_of_the_one_that_they_are_on(project):
    project.prd(1)
    project.agent("work()")
    project.ralph("run")
    project.git("switch", "-qc", "experiment")
    project.write("experiment")
    project.commit("Experiment")
    assert project.ralph("redo", "S1", "Wrong.").code == 0
    assert {"experiment", "S1.txt"}.isdisjoint(project.git("ls-tree", "--name-only", "trunk").split())


def test_a_secret_in_the_reason_is_masked(project):
    project.env["API_KEY2"] = "a-long-secret"
    project.prd(1)
    project.agent("work()")
    project.ralph("run")
    project.ralph("redo", "S1", "It fails with a-long-secret.")
    written = project.git("log", "-p") + project.ralph("log", "--json").out
    assert ("a-long-secret" in written, "[secret:API_KEY2]" in written) == (False, True)


def test_merge_does_not_call_a_task_unverified_once_it_has_been_redone_and_verified(project):
    project.prd(1, 2)
    project.agent(WRITES_ITS_CALL)
    project.ralph("run", "--worktree")
    project.ralph("redo", "S1")
    project.ralph("run", "--worktree", "--check", "true")
    assert "Unverified among them: S2." in project.ralph("merge").out


def test_the_next_agent_also_gets_the_tasks_earlier_answer_and_rejections(project):
    project.prd(1, 2)
    project.agent("blocked(f'Which currency for {task}?') if 'Use ' not in prompt else work()")
    project.ralph("run")
    project.ralph("answer", "S1", "Use euros")
    project.ralph("answer", "S2", "Use yen")
    for reason in ("It drops the header", "It rounds wrongly"):
        assert project.ralph("resume").code == 0
        project.ralph("redo", "S1", reason)
    assert project.ralph("resume").code == 0
    prompt = project.calls()[-1]["prompt"]
    said = ("Which currency for S1?", "Use euros", "It drops the header", "It rounds wrongly", "Use yen")
    assert ([prompt.count(text) for text in said[:2] + said[4:]], len(project.calls())) == ([1, 1, 0], 6)
    assert "was rejected: It drops the header" in prompt and "It rounds wrongly" in prompt


def test_merge_names_what_is_left_on_the_branch(project):
    project.prd(1, 2)
    project.agent("blocked() if task == 'S2' and 'euros' not in prompt else work()")
    project.ralph("run", "--worktree")
    assert "Its work is not finished: S2 is parked (blocked): Story 2." in project.ralph("merge").out
    project.ralph("answer", "S2", "Use euros")
    project.ralph("resume")
    merged = project.ralph("merge").out
    assert merged.startswith("Merged") and "is left" not in merged


def test_an_id_may_be_typed_in_lower_case(project):
    three_tasks(project, "prd")
    project.ralph("run")
    assert (project.ralph("redo", "s2").code, states(project)["Story 2"]) == (0, "ready")
