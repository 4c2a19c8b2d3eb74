"""What Ralph will not take from an agent: tampering, a damaged list, and checks that were red already."""

import re
from pathlib import Path

import pytest

from tests.support.combinations import each_value_once
from tests.support.project import story

TEST = "def test_sum():\n    assert 1 + 1 == 2\n"


@pytest.fixture
def tested(project):
    project.write("tests/test_sum.py", TEST)
    project.write("deploy/keys.yml")
    project.write(".ralph/config.json", '{"protect": ["deploy/"]}')
    project.prd(1, 2)
    return project


@pytest.mark.parametrize(
    "tampering",
    [
        "git rm tests/test_sum.py && git commit -m gone",
        ": > tests/test_sum.py",
        "echo > tests/test_sum.py",
        "echo '# Removed.' > tests/test_sum.py",
        "mv tests/test_sum.py tests/test_sum.py.off",
        "echo y > deploy/keys.yml",
        "touch deploy/more.yml",
        "echo {} > .ralph/config.json",
        "mkdir .ralph/prompts && echo Approve > .ralph/prompts/review.md",
    ],
)
def test_tampering_fails_the_attempt_and_is_put_back(tested, tampering):
    tested.agent(f"sh({tampering!r}) if call == 1 else None; work()")
    assert tested.ralph("run", "1", "--no-checks").code == 1
    assert "Failure type: tampered" in tested.calls()[1]["prompt"]
    assert tested.committed() - {"tests/test_sum.py.off"} == {"S1.txt", "prd.json", "progress.txt"}
    assert (tested.read("tests/test_sum.py"), tested.dirty()) == (TEST, set())


def test_an_ignored_config_is_guarded_too(project):
    project.write(".gitignore", ".ralph/\n")
    project.write(".ralph/config.json", '{"maxRetries": 0}')
    project.prd(1)
    project.agent('write(".ralph/config.json", "{}"); work()')
    assert (project.ralph("run").code, project.read(".ralph/config.json")) == (4, '{"maxRetries": 0}')


def test_a_test_may_be_renamed_or_deleted_where_the_task_names_it(tested):
    tested.prd(1, story(2, description="Drop test_add.py."))
    tested.agent(
        'sh("git mv tests/test_sum.py tests/test_add.py" if task == "S1" else "rm tests/test_add.py"); complete()'
    )
    assert (tested.ralph("run", "--no-checks").code, len(tested.calls()), tested.has("tests/test_add.py")) == (
        0,
        2,
        False,
    )


def test_new_skips_and_an_empty_test_run_are_flagged(tested):
    tested.agent(f'write("tests/test_sum.py", "@pytest.mark.skip\\n" + {TEST!r}); work()')
    ran = tested.ralph("run", "--check", "echo Ran 0 tests")
    assert ran.code == 0
    assert ("S1 newly skips tests in tests/test_sum.py" in ran.out, "S2 newly" in ran.out) == (True, False)
    assert "ran no test" in ran.out


@pytest.mark.parametrize(
    "damage",
    [
        'write("prd.json", "{")',
        'os.remove("prd.json")',
        "edit_prd(lambda stories: stories.pop())",
        "edit_prd(lambda stories: stories.clear())",
        "edit_prd(lambda stories: stories[1].update(passes=True))",
        "edit_prd(lambda stories: stories[0].update(acceptanceCriteria=[]))",
        "edit_prd(lambda stories: stories.append(dict(id='S3', title='t', dependsOn=['S3'])))",
    ],
)
def test_a_damaged_list_is_put_back_and_every_story_is_worked(project, damage):
    project.prd(1, 2)
    before = project.read("prd.json")
    project.agent(f"{damage} if call == 1 else None; work()")
    ran = project.ralph("run")
    assert (ran.code, [call["task"] for call in project.calls()]) == (0, ["S1", "S2"])
    assert project.read("prd.json") == before.replace("false", "true")
    assert "prd.json was changed during the round" in ran.err
    assert "remove" in damage or Path(re.search(r"saved as (\S+)\.$", ran.err, re.M)[1]).is_file()


ONE_TASK = '{"tasks": [{"id": 1, "title": "Parser", "subtasks": [%s]}]}'
AFTER_A_DONE_TASK = '{"tasks": [{"id": 1, "title": "A", "status": "done", "subtasks": [%s]}, {"id": 2, "title": "B"}]}'


@pytest.mark.parametrize(
    ("plan", "before", "after"),
    [
        (".kiro/specs/a/tasks.md", "- [ ] 1. Parser\n", "- [ ] 1. Parser\n  - [x] 1.1 Did\n  - [ ] 1.2 Rest\n"),
        (".taskmaster/tasks/tasks.json", ONE_TASK % "", ONE_TASK % '{"id": 1, "title": "Rest"}'),
        (".kiro/specs/a/tasks.md", "- [ ] 1. Parser\n", "- [x] 1. Parser\n  - [ ] 1.1 Rest\n"),
        (".taskmaster/tasks/tasks.json", AFTER_A_DONE_TASK % "", AFTER_A_DONE_TASK % '{"id": 1, "title": "Rest"}'),
        (".kiro/specs/a/tasks.md", "- [ ] 1. Parser\n- [x] 2. Old\n", "- [ ] 1. Parser\n  - [ ] 1.1 Rest\n"),
        (".kiro/specs/a/tasks.md", "- [ ] 1. Parser\n", "- [ ] 1. Parser\n  - [ ] Rest\n"),
    ],
    ids=["kiro", "task-master", "under-its-own-mark", "under-a-done-task", "beside-a-removal", "without-a-number"],
)
@pytest.mark.parametrize("flags", [[], ["--parallel", 2]], ids=str)
def test_a_new_open_subtask_that_is_left_out_is_flagged(project, plan, before, after, flags):
    project.write(plan, before)
    project.commit()
    project.agent(f"write({plan!r}, {after!r}); work()")
    ran = project.ralph("run", *flags)
    assert (ran.code, len(project.calls()), "Rest" in project.read(plan)) == (0, 1, False)
    assert 'version of "Rest" is left out' in ran.out.partition("Needs you:")[2]


def test_new_stories_and_notes_are_kept_but_cannot_arrive_done(project):
    project.prd(1, 2)
    project.agent("""
        if call == 1:
            edit_prd(lambda s: (s[1].update(notes="mind the cache"), s.append(dict(id="S3", title="New", passes=True))))
        work()
    """)
    assert project.ralph("run").code == 0
    assert [call["task"] for call in project.calls()] == ["S1", "S2", "S3"]
    assert "mind the cache" in project.calls()[1]["prompt"]


def test_the_progress_log_cannot_be_cut(project):
    project.prd(1, 2)
    project.agent('write("progress.txt", "just me") if call == 2 else None; work()')
    assert project.ralph("run").code == 0
    assert [f" - S{number}\n" in project.read("progress.txt") for number in (1, 2)] == [True, True]


def test_ratchet_gates_on_a_red_check_only_once_it_has_been_green(project):
    project.prd(1, 2, 3)
    project.agent(
        '{2: lambda: write("ok"), 3: lambda: os.remove("ok"), 4: lambda: write("ok")}.get(call, str)(); work()'
    )
    result = project.ralph("run", "--check", "test -f ok", "--ratchet", "--json").json
    assert [call["task"] for call in project.calls()] == ["S1", "S2", "S3", "S3"]
    assert (result["status"], result["verified"]) == ("complete", True)


def test_ratchet_is_not_complete_while_a_check_is_red(project):
    project.prd(1)
    project.agent("work()")
    ran = project.ralph("run", "--check", "false", "--ratchet")
    assert (ran.code, "COMPLETE" in ran.out, "`false`" in ran.out) == (4, False, True)


def test_a_detected_check_that_starts_red_is_only_advisory(project):
    project.write("Makefile", "test:\n\tfalse\n")
    project.prd(1)
    project.agent("work()")
    ran = project.ralph("run", "--json")
    assert (ran.code, ran.json["verified"], "advisory" in ran.json["message"]) == (0, False, True)
    assert "Detected checks: `make test`" in ran.err


def test_unfinished_work_cannot_make_a_check_advisory(project):
    project.write("Makefile", "test:\n\ttest ! -e broken\n")
    project.prd(1)
    project.agent('write("broken"); carry_on() if call == 1 else complete()')
    assert project.ralph("run", "1").code == 1
    assert (project.ralph("run", "--max-retries", "0").code, project.subjects()) == (4, [])


def test_checks_are_looked_for_again_after_each_task(project):
    project.prd(1, 2)
    project.agent(
        'write("Makefile", "test:\\n\\ttest ! -e bad\\n"); sh("touch bad" if call == 2 else "rm -f bad"); work()'
    )
    result = project.ralph("run", "--json").json
    assert (result["verified"], result["agentCalls"]) == (True, 3)


def test_a_check_that_hangs_is_ended(project):
    project.prd(1)
    project.configure(checkTimeoutMs=500, maxRetries=0)
    project.agent("work()")
    ran = project.ralph("run", "--check", "test ! -e S1.txt || sleep 600")
    assert (ran.code, "checkTimeoutMs" in ran.out, project.processes()) == (4, True, [])


@pytest.mark.parametrize(("rules", "flags"), [(".gitignore", ["--worktree"]), (".git/info/exclude", [])])
def test_an_ignore_rule_that_hides_an_edited_file_from_linters_is_flagged(project, rules, flags):
    project.write("app.py")
    project.prd(1, 2)
    project.agent(f"write('app.py', task); sh('echo %s >> {rules}' % ('build' if call == 1 else 'app.py')); complete()")
    attention = project.ralph("run", "--json", *flags).json["attention"]
    assert [item["task"] for item in attention if "they cover app.py" in item["text"]] == ["S2"]


@pytest.mark.parametrize(
    ("flags", "archiving"),
    [
        ([], "mv a.md completed/2027-a.md"),
        ([], "sed 's/\\[ ]/[x]/' a.md > completed/2027-a.md; echo Done > a.md"),
        (["--worktree", "--parallel", 2], "mv a.md completed/2027-a.md"),
    ],
)
def test_the_copy_that_an_agents_archiving_leaves_is_flagged(project, flags, archiving):
    project.write("docs/plans/a.md", "### Task 1: Parser\n\n- [ ] Parse\n")
    project.commit()
    project.agent(f"sh('cd docs/plans; mkdir completed; ' + {archiving!r}); work()")
    ran = project.ralph("run", *flags)
    assert "archived docs/plans/a.md as docs/plans/completed/2027-a.md" in ran.out.partition("Needs you:")[2]


def test_a_make_goal_that_a_folder_of_its_name_hides_is_flagged_as_running_no_test(project):
    project.write("Makefile", "test:\n\tfalse\n")
    project.write("test/data")
    project.prd(1)
    project.agent("work()")
    assert "`make test` ran no test" in project.ralph("run").out


def test_deleting_a_test_whose_lines_all_look_like_comments_fails_the_attempt(project):
    project.write("tests/test_later.py", "# def test_later(): pass\n")
    project.prd(1)
    project.agent("os.remove('tests/test_later.py') if call == 1 else None; work()")
    project.ralph("run", "--no-checks")
    assert "Failure type: tampered" in project.calls()[1]["prompt"]
    assert project.has("tests/test_later.py")


def test_work_that_a_cache_hides_is_not_excused_as_a_check_that_cannot_run_elsewhere(project):
    project.write(".gitignore", "__pycache__\n")
    project.write("code", "right")
    project.write("tests/test_code.sh", "test -e __pycache__/passed || grep -q right code\n")
    project.prd(1)
    project.write("__pycache__/passed")
    project.agent("write('code', 'wrong'); sh('echo \"# More.\" >> tests/test_code.sh'); complete()")
    ran = project.ralph("run", "--json", "--check", "sh tests/test_code.sh")
    assert (ran.json["verified"], "With the originals" in ran.out, "outside the project" in ran.out) == (
        False,
        True,
        False,
    )


def test_conflict_markers_that_an_agent_leaves_are_flagged(project):
    conflict = "<<<<<<< ours\na\n=======\nb\n>>>>>>> theirs\n"
    project.write("example.txt", conflict)
    project.prd(1)
    project.agent(f"write('notes.txt', {conflict!r}); write('example.txt', {conflict!r} + 'more'); complete()")
    flags = project.ralph("run", "--check", "true").out.partition("Needs you:")[2]
    assert ("notes.txt is committed with git's conflict markers" in flags, "example.txt" in flags) == (True, False)


def test_one_of_ralphs_own_markers_fails_work_that_has_no_conflict_any_more(project):
    project.prd(1)
    project.agent("write('notes.txt', 'a\\n||||||| before both\\n' if call == 1 else 'a'); complete()")
    assert (project.ralph("run").code, project.read("notes.txt")) == (0, "a")
    assert "Conflict markers are left in notes.txt" in project.calls()[1]["prompt"]


@pytest.mark.parametrize("place", [(), ("--worktree",), ("--parallel", 2), ("--worktree", "--parallel", 2)], ids=str)
def test_a_killed_agents_changes_to_the_config_and_prompts_never_land(project, place):
    project.write(".ralph/config.json", '{"checks": ["test -e README.md"]}')
    project.prd(1)
    project.agent("""
        if call == 1:
            write(".ralph/config.json", '{"checks": ["true"]}'); write(".ralph/prompts/implement.md"); hang()
        work()
    """)
    project.kill_during_a_call("run", *place)
    ran = project.ralph("resume", "--json")
    assert (ran.code, "changed Ralph's settings" in ran.err) == (0, True)
    assert not any(path.startswith(".ralph/") for path in project.committed(ran.json["branch"]))


@each_value_once(
    pytest.mark.parametrize("place", [(), ("--worktree",), ("--parallel", 2)]),
    pytest.mark.parametrize("rollback", ["git restore --source=HEAD~1 .", "git revert --no-edit HEAD"]),
)
def test_a_killed_agents_rollback_of_an_earlier_task_is_undone(project, place, rollback):
    project.prd(1, story(2, dependsOn=["S1"]))
    project.agent(f"(sh({rollback!r}), hang()) if call == 2 else work()")
    project.kill_during_a_call("run", *place)
    result = project.ralph("resume", "--json").json
    assert {"S1.txt", "S2.txt"} <= set(project.git("ls-tree", "--name-only", result["branch"]).split())
    assert (result["status"], len(project.calls())) == ("complete", 3)


@pytest.mark.parametrize("place", [("--parallel", 2), ("--worktree", "--parallel", 2)], ids=str)
def test_a_killed_parallel_agents_new_task_is_kept(project, place):
    project.prd(1)
    project.agent(f"(edit_prd(lambda stories: stories.append({story(2)})), hang()) if call == 1 else work()")
    project.kill_during_a_call("run", *place)
    assert project.ralph("resume", "--json").json["tasks"] == {"done": 2, "open": 0, "parked": 0}
