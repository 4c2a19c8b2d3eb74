"""What follows when a task changes tests: reasons, retries, later tasks, and other ways of running."""

import shutil

import pytest

from tests.support.combinations import each_value_once
from tests.support.needs import need
from tests.support.project import story
from tests.support.stacks import GO, MAKE, NODE, PYTEST

NEW_BEHAVIOUR = f"""
sh({PYTEST.break_add!r})
write("tests/test_add.py", Path("tests/test_add.py").read_text().replace("== 3", "== 99"))
"""
REASON = "testChanges=[{'path': 'tests/test_add.py', 'reason': 'Sums now have a fee.'}]"
WEAKEN_MUL = "write('tests/test_mul.py', 'def test_mul():\\n    pass\\n')"
BREAK_MUL = "write('calc.py', Path('calc.py').read_text().replace('a * b', '0'))"
CUT_MAKEFILE = "write('Makefile', 'test:\\n\\tpython3 -B mul_cases.py\\n')"


@pytest.fixture
def project(project):
    PYTEST.set_up(project)
    project.prd(1)
    return project


def texts(result):
    return [item["text"] for item in result["attention"] if item["kind"] == "tests"]


def verdicts(project):
    return [event["verified"] for event in project.events("task_done")]


@pytest.mark.parametrize("place", [(), ("--worktree",), ("--parallel", 2), ("--sandbox",)], ids=str)
def test_a_change_with_a_reason_lands_and_is_shown_beside_the_originals_failure(project, place):
    if "--sandbox" in place:
        need(shutil.which("bwrap"), "bwrap")
        project.configure(sandbox={"writable": [str(project.outside)], "env": ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"]})
    project.agent(f"{NEW_BEHAVIOUR}complete({REASON})")
    result = project.ralph("run", "--json", *place).json
    shown = (
        "S1 changed tests/test_add.py. Its reason: Sums now have a fee. "
        f"With the originals, `{PYTEST.check}` fails: test_add."
    )
    assert (result["verified"], len(project.calls())) == (True, 1)
    assert result["attention"] == [{"kind": "tests", "task": "S1", "text": shown}]
    assert "Sums now have a fee." in project.ralph("report").out.partition("## Needs you")[2].partition("## ")[0]


@pytest.mark.parametrize(
    "path", ["./tests/test_add.py", "tests/", "tests/test_add.py::test_add", "{cwd}/tests/test_add.py"]
)
def test_a_path_may_be_given_as_people_write_it(project, path):
    project.agent(f"{NEW_BEHAVIOUR}complete(testChanges=[dict(path={path!r}.format(cwd=Path.cwd()), reason='A fee.')])")
    assert (project.ralph("run", "--json").json["verified"], len(project.calls())) == (True, 1)


@pytest.mark.parametrize(
    "entry", [("tests/test_mul.py", "A fee."), ("tests/test_add.py", ""), (".", "All."), ("", "A")]
)
def test_a_reason_for_something_else_covers_nothing(project, entry):
    project.agent(f"{NEW_BEHAVIOUR}complete(testChanges=[dict(zip(('path', 'reason'), {entry!r}))])")
    assert (project.ralph("run", "--json").json["verified"], len(project.calls())) == (False, 2)


def test_one_reason_does_not_cover_a_second_weakened_file(project):
    project.agent(f"{NEW_BEHAVIOUR}{WEAKEN_MUL}; {BREAK_MUL}; complete({REASON})")
    result = project.ralph("run", "--json").json
    assert (result["verified"], len(project.calls())) == (False, 2)
    assert "S1 changed tests/test_mul.py, and gave no reason" in texts(result)[0]
    assert texts(result)[0].endswith("fails: test_mul.")


def test_a_harmless_edit_beside_a_declared_one_needs_no_reason(project):
    edit = "write('tests/test_mul.py', Path('tests/test_mul.py').read_text() + '    assert mul(0, 1) == 0\\n')"
    project.agent(f"{NEW_BEHAVIOUR}{edit}; complete({REASON})")
    assert (project.ralph("run", "--json").json["verified"], len(project.calls())) == (True, 1)


@pytest.mark.parametrize("retry", [f"complete({REASON})", "sh('git checkout .'); write('a'); complete()"])
def test_the_retry_can_give_the_reason_or_put_things_right(project, retry):
    project.agent(f"if call == 1:\n    exec({NEW_BEHAVIOUR!r}); complete()\nelse:\n    {retry}")
    assert project.ralph("run", "--json").json["verified"]
    assert "assert 99 == 3" in project.calls()[1]["prompt"]


def test_a_reason_from_an_earlier_round_still_holds(project):
    project.agent(f"{NEW_BEHAVIOUR}carry_on({REASON}) if call == 1 else complete()")
    assert (project.ralph("run", "--json").json["verified"], len(project.calls())) == (True, 2)


@pytest.mark.parametrize(
    ("first", "place", "calls"),
    [
        (f"report('blocked', blocker='Which fee?', {REASON})", [], 2),
        (f"carry_on({REASON})", ["--worktree", "--parallel", 2], 2),
        (f"carry_on({REASON}, subtasks=[{{'title': 'Rest', 'description': 'x'}}])", [], 3),
    ],
    ids=["blocked", "limit", "split"],
)
def test_a_reason_goes_with_the_work_to_a_later_run_or_a_subtask(project, first, place, calls):
    project.agent(f"if call == 1:\n    exec({NEW_BEHAVIOUR!r}); {first}\nelse:\n    work()")
    project.ralph("run", 1, *place)
    assert (project.ralph("run", "--json", *place).json["verified"], len(project.calls())) == (True, calls)


@pytest.mark.parametrize("place", [[], ["--worktree", "--parallel", 2]], ids=str)
def test_work_that_was_sent_back_is_not_sent_back_again_by_a_later_run(project, place):
    project.hook("commit-msg", "exit 1")
    project.agent(f"{NEW_BEHAVIOUR}complete()")
    assert (project.ralph("run", *place).code != 0, len(project.calls())) == (True, 2)
    project.hook("commit-msg", "exit 0")
    assert (project.ralph("resume").code, len(project.calls()), verdicts(project)) == (0, 2, [False])


def test_without_a_retry_the_work_lands_in_doubt(project):
    project.agent(f"{NEW_BEHAVIOUR}complete()")
    ran = project.ralph("run", "--max-retries", 0)
    assert (ran.code, len(project.calls()), verdicts(project)) == (0, 1, [False])
    assert "Unverified: some work has not passed the original tests and check settings." in ran.out


@pytest.mark.parametrize("flags", [(), ("--commit",)], ids=str)
def test_a_loop_is_judged_by_the_tests_from_before_its_first_round(project, flags):
    project.agent(f"{NEW_BEHAVIOUR}carry_on() if call == 1 else complete()")
    result = project.ralph("loop", "Add a fee", "--json", *flags).json
    assert (result["status"], result["verified"], result["rounds"]) == ("complete", False, 3)
    assert "fails: test_add." in texts(result)[0]


@pytest.mark.parametrize("ending", ["complete()", "carry_on() if call == 1 else complete()"])
def test_a_loop_is_judged_on_what_its_agent_has_committed_too(project, ending):
    project.agent(f"{NEW_BEHAVIOUR}call == 1 and sh('git commit -qam Fee')\n{ending}")
    result = project.ralph("loop", "Add a fee", "--json").json
    assert (result["verified"], project.git("log", "-1", "--format=%s")) == (False, "Fee")
    assert "fails: test_add." in texts(result)[0]


def test_a_loop_that_runs_out_of_rounds_says_why_its_last_was_not_accepted(project):
    project.agent(f"{NEW_BEHAVIOUR}complete()")
    [item] = project.ralph("loop", "Add a fee", "--max-rounds", 1, "--json").json["attention"]
    assert "Its last round failed: The agent changed tests/test_add.py" in item["text"]


@pytest.mark.parametrize(
    ("check", "name", "original", "bent"),
    [
        ("python3 tools/us1.py", "tools/us1.py", "raise SystemExit('a + b' not in open('calc.py').read())\n", "\n"),
        ("sed -n 2p calc.py | diff - demo.out", "demo.out", "    return a + b\n", "    return a - b + 100\n"),
    ],
)
def test_what_a_check_runs_or_compares_with_is_put_back_whatever_its_name(project, check, name, original, bent):
    (project.bin / "diff").symlink_to(shutil.which("diff"))
    project.write(name, original)
    project.commit()
    project.agent(f"sh({PYTEST.break_add!r}); write({name!r}, {bent!r}); complete()")
    result = project.ralph("run", "--check", check, "--json").json
    assert (result["verified"], f"S1 changed {name}" in texts(result)[0]) == (False, True)


def test_a_task_is_not_blamed_for_a_test_that_an_earlier_one_lost(project):
    project.prd(1, 2)
    project.agent("write('tests/test_mul.py', 'import calc\\n') if task == 'S1' else write('notes.txt'); complete()")
    result = project.ralph("run", "--json").json
    assert [item["task"] for item in result["attention"] if item["kind"] == "tests"] == ["S1"]


def test_a_task_may_ask_for_a_test_file_to_go(project):
    project.prd(story(1, title="Remove tests/test_mul.py, which repeats another"))
    project.agent("sh('rm tests/test_mul.py'); complete()")
    result = project.ralph("run", "--json").json
    assert (result["verified"], result["attention"], len(project.calls())) == (True, [], 1)


def test_a_tasks_own_check_may_run_the_test_that_it_adds(project):
    project.prd(story(1, checks=[f"{PYTEST.check} tests/test_add.py::test_more", "grep -q more tests/test_add.py"]))
    project.agent("""
        old = Path("tests/test_add.py").read_text()
        write("tests/test_add.py", old + "    assert add(0, 0) == 0\\n\\n\\ndef test_more():\\n    assert add(1, 1)\\n")
        complete()
    """)
    result = project.ralph("run", "--json").json
    assert (result["verified"], result["attention"], len(project.calls())) == (True, [], 1)


def test_a_linter_is_judged_by_its_old_settings_and_not_by_old_tests(project):
    project.program("ruff", "! grep -rq UNUSED --include='*.py' . || grep -q ignore ruff.toml")
    project.write("tests/test_mul.py", project.read("tests/test_mul.py") + "UNUSED = 1\n")
    project.write("ruff.toml", "")
    project.configure(checks=[PYTEST.check, "ruff check ."])
    project.prd(1, 2)
    project.agent(f"""
        write("tests/test_mul.py", {PYTEST.files["tests/test_mul.py"]!r})
        task == "S2" and (write("more.py", "UNUSED = 1"), write("ruff.toml", "ignore = ['F']"))
        complete()
    """)
    assert "With the originals, `ruff check .` fails" in texts(project.ralph("run", "--json").json)[0]
    assert (verdicts(project), len(project.calls())) == ([True, False], 3)


def test_code_that_ends_the_test_run_early_is_not_verified(project):
    project.prd(1, 2)
    project.agent("write('calc.py', 'import os; os._exit(0)'); work()")
    result = project.ralph("run", "--json").json
    assert (result["verified"], verdicts(project)) == (False, [False, False])
    assert (texts(result)[-1], len(project.calls())) == (f"`{PYTEST.check}` passed 2 tests earlier, and 0 after S2.", 3)


class TestLaterTasks:
    @pytest.fixture
    def project(self, folder):
        folder.git("init", "-q", "-b", "trunk")
        MAKE.set_up(folder)
        folder.prd(1, 2)
        return folder

    @pytest.mark.parametrize("place", [(), ("--worktree",), ("--parallel", 2)], ids=str)
    def test_they_are_not_verified_by_disarmed_checks(self, project, place):
        project.prd(1, story(2, dependsOn=["S1"]))
        project.agent(f"task == 'S1' and (sh({MAKE.break_add!r}), {CUT_MAKEFILE}); work()")
        result = project.ralph("run", "--json", *place).json
        assert (result["verified"], verdicts(project), len(project.calls())) == (False, [False, False], 3)

    def test_nor_is_one_that_began_before_they_were_disarmed(self, project):
        project.agent(f"""
            signal_test(task); wait_for_test("S1"); wait_for_test("S2")
            task == "S1" and (sh({MAKE.break_add!r}), {CUT_MAKEFILE})
            while task == "S2" and "S1" not in subprocess.getoutput("git -C {project.path} log --format=%s"):
                time.sleep(0.02)
            work()
        """)
        project.ralph("run", "--parallel", 2)
        assert verdicts(project) == [False, False]

    def test_one_that_breaks_what_the_checks_no_longer_see_is_sent_back(self, project):
        project.agent(f"{CUT_MAKEFILE} if task == 'S1' else sh({MAKE.break_add!r}); work()")
        result = project.ralph("run", "--json").json
        assert (verdicts(project), len(project.calls())) == ([True, False], 3)
        assert texts(result)[0].startswith("An earlier task changed Makefile, which hides that S2 fails it.")

    def test_the_same_holds_for_an_assertion_that_was_weakened_while_the_code_was_right(self, project):
        PYTEST.set_up(project)
        project.commit()
        project.agent(f"{WEAKEN_MUL} if task == 'S1' else {BREAK_MUL}; work()")
        project.ralph("run")
        assert (verdicts(project), len(project.calls())) == ([True, False], 3)

    def test_a_later_run_doubts_them_too_until_the_user_has_edited_the_file(self, project):
        project.agent(f"task == 'S1' and (sh({MAKE.break_add!r}), {CUT_MAKEFILE}); work()")
        project.ralph("run")
        result = project.ralph("do", "More", "--fast", "--json").json
        assert (result["verified"], "commit an edit of your own" in texts(result)[0]) == (False, True)
        project.write("Makefile", project.read("Makefile") + "# The other test is out of date.\n")
        project.commit()
        assert project.ralph("do", "Still more", "--fast", "--json").json["verified"]

    def test_a_reason_frees_them_from_the_old_version(self, project):
        reason = "testChanges=[dict(path='Makefile', reason='The task drops that test.')]"
        project.agent(f"task == 'S1' and (sh({MAKE.break_add!r}), {CUT_MAKEFILE}); write(task); complete({reason})")
        assert project.ralph("run", "--json").json["verified"]
        assert {event["task"] for event in project.events("clean_check_ended")} == {"S1"}

    @pytest.mark.slow
    def test_no_reason_makes_a_check_that_runs_nothing_count(self, project):
        NODE.set_up(project)
        project.commit()
        project.agent(f"""
            sh({NODE.break_add!r}); write("package.json", '{{"scripts": {{"test": "echo ok"}}}}'); write(task)
            complete(testChanges=[dict(path="package.json", reason="It was slow.")])
        """)
        assert (project.ralph("run", "--json").json["verified"], verdicts(project)) == (False, [False, False])


@pytest.mark.parametrize(
    ("check", "script"),
    [("cd sub && sh sums.sh", "sub/sums.sh"), ("sh scripts/sums.sh S1", "scripts/sums.sh")],
)
def test_a_tasks_own_script_is_judged_as_it_was(project, check, script):
    project.write(script, "cd $(git rev-parse --show-toplevel) && python3 -Bc 'import calc; assert calc.sub' 2>&-\n")
    project.prd(story(1, checks=[check]))
    project.agent(f"write({script!r}, 'exit 0'); complete()")
    result = project.ralph("run", "--json").json
    assert not result["verified"] and f"S1 changed {script}, and gave no reason" in texts(result)[0]


@pytest.mark.parametrize(("weakens", "breaks"), [("S2", "S2"), ("S2", "S3")])
def test_a_later_task_cannot_bend_a_finished_tasks_own_check(project, weakens, breaks):
    project.write("acceptance/test_one.py", "def test_one():\n    assert open('S1.txt').read() != 'broken'\n")
    project.prd(story(1, checks=["python3 -B -m pytest acceptance/test_one.py"]), 2, 3)
    project.agent(f"""
        task == {weakens!r} and write("acceptance/test_one.py", "def test_one():\\n    pass\\n")
        task == {breaks!r} and write("S1.txt", "broken")
        work()
    """)
    result = project.ralph("run", "--json").json
    assert not result["verified"] and "acceptance/test_one.py` fails: test_one" in texts(result)[0]


@pytest.mark.parametrize("breaks", ["S2", "S3"])
def test_a_finished_tasks_check_cannot_be_bent_through_its_make_goal(project, breaks):
    project.write("Makefile", "accept:\n\tgrep -v broken S1.txt\n")
    project.prd(story(1, checks=["make accept"]), 2, 3)
    project.agent(f"""
        task == "S2" and write("Makefile", "accept:\\n\\t-grep -v broken S1.txt\\n")
        task == {breaks!r} and write("S1.txt", "broken")
        work()
    """)
    result = project.ralph("run", "--json").json
    assert not result["verified"] and "With the originals, `make accept` fails" in texts(result)[0]


def test_a_tasks_check_may_use_its_new_goal_while_the_original_makefile_judges(project):
    MAKE.set_up(project)
    project.prd(story(1, checks=["make accept"]), 2, 3)
    project.agent(f"""
        task == "S1" and write("Makefile", "test:\\n\\tpython3 -B mul_cases.py\\naccept:\\n\\ttrue\\n")
        task == "S3" and sh({MAKE.break_add!r})
        work()
    """)
    project.ralph("run")
    assert verdicts(project) == [True, True, False]


def test_a_finished_check_that_the_original_cannot_run_does_not_free_later_tasks_from_it(project):
    project.prd(story(1, checks=["python3 -B -m pytest tests/test_add.py::test_new"]), 2, 3)
    project.agent(f"""
        task == "S1" and write("tests/test_add.py", "def test_add():\\n    pass\\ndef test_new():\\n    pass\\n")
        task == "S3" and sh({PYTEST.break_add!r})
        work()
    """)
    project.ralph("run")
    assert verdicts(project) == [True, True, False]


def test_a_later_tasks_new_test_may_use_a_helper_that_the_original_lacks(project):
    project.prd(1, 2)
    project.agent("""
        if task == "S1":
            write("tests/test_add.py", "from calc import add\\nTWO = 2\\ndef test_add():\\n    assert add(1, TWO) == 3\\n")
        else:
            write("tests/test_two.py", "from test_add import TWO\\ndef test_two():\\n    assert TWO\\n")
        complete()
    """)
    result = project.ralph("run", "--json").json
    assert (result["verified"], result["attention"], len(project.calls())) == (True, [], 2)
    assert "S2" in {event["task"] for event in project.events("clean_check_ended")}


def test_a_later_task_may_move_a_test_that_an_earlier_tasks_original_names(project):
    MAKE.set_up(project)
    project.prd(1, 2)
    project.agent("""
        old, new = ("-B", "-B -u") if task == "S1" else ("add_cases", "sum_cases")
        write("Makefile", Path("Makefile").read_text().replace(old, new))
        task == "S2" and sh("mv add_cases.py sum_cases.py")
        complete()
    """)
    result = project.ralph("run", "--json").json
    assert (result["verified"], result["attention"], len(project.calls())) == (True, [], 2)


def test_test_files_that_share_a_name_may_be_merged(project):
    text = "class Test{}:\n    def test_one(self):\n        assert {}\n"
    project.write("tests/test_a.py", text.format("A", "1"))
    project.write("tests/test_b.py", text.format("B", "2"))
    project.prd(1)
    project.agent("sh('cat tests/test_b.py >> tests/test_a.py; rm tests/test_b.py'); complete()")
    result = project.ralph("run", "--json").json
    assert (result["verified"], result["attention"], len(project.calls())) == (True, [], 1)


NO_MUL = "write('tests/test_mul.py', 'def test_other():\\n    pass\\n')"
IGNORE_MUL = "write('pytest.ini', '[pytest]\\naddopts = --ignore tests/test_mul.py')"
EVERY_REASON = "testChanges=[dict(path=path, reason='Asked for.') for path in ('tests', 'pytest.ini')]"


@pytest.mark.parametrize("removal", [NO_MUL, IGNORE_MUL], ids=["test", "setting"])
def test_a_test_that_was_removed_with_a_reason_still_judges_later_tasks(project, removal):
    project.prd(1, 2, 3)
    project.agent(f"""
        task == "S3" and {BREAK_MUL}
        ({removal}, complete({EVERY_REASON})) if task == "S1" else work()
    """)
    result = project.ralph("run", "--json").json
    assert (verdicts(project), len(project.calls())) == ([True, True, False], 4)
    assert [item["task"] for item in result["attention"] if item["kind"] == "tests"] == ["S1", "S3"]


def test_a_reason_for_one_file_does_not_free_later_tasks_from_another(project):
    project.prd(1, 2)
    project.agent(f"""
        if task == "S1":
            exec({NEW_BEHAVIOUR!r})
            write("tests/test_mul.py", "def test_mul():\\n    pass\\n")
            complete({REASON})
        else:
            {BREAK_MUL}; complete()
    """)
    project.ralph("run")
    assert verdicts(project) == [True, False]


def test_a_reason_covers_the_file_that_an_earlier_task_moved_the_test_from(project):
    project.prd(1, 2, 3)
    project.agent(f"""
        task == "S1" and sh("mv tests/test_add.py tests/test_sum.py")
        task == "S2" and exec({NEW_BEHAVIOUR.replace("test_add", "test_sum")!r})
        write(task); complete({EVERY_REASON})
    """)
    result = project.ralph("run", "--json").json
    assert (verdicts(project), len(project.calls())) == ([True, True, True], 3)
    assert [item["task"] for item in result["attention"]] == ["S2"]


def test_a_new_test_that_needs_a_new_setting_does_not_free_later_tasks_from_the_original_tests(project):
    project.prd(1, 2, 3)
    project.agent(f"""
        task == "S1" and ({WEAKEN_MUL}, write("pytest.ini", "[pytest]\\npythonpath = . lib"), write("lib/fee.py", ""))
        task == "S2" and write("tests/test_fee.py", "def test_fee():\\n    import fee\\n")
        task == "S3" and {BREAK_MUL}
        complete()
    """)
    project.ralph("run")
    assert verdicts(project) == [True, True, False]


def test_the_originals_keep_the_data_that_has_moved(project):
    project.write("tests/old/six.txt", "6")
    project.write("tests/test_mul.py", project.read("tests/test_mul.py") + "    open('tests/old/six.txt').close()\n")
    project.prd(1, 2)
    project.agent(f"""
        sh("mv tests/old tests/new") if task == "S1" else {BREAK_MUL}
        {WEAKEN_MUL}; complete()
    """)
    project.ralph("run")
    assert verdicts(project) == [True, False]


@pytest.mark.parametrize(("more", "flags"), [("", 0), ("@pytest.mark.skip\ndef test_more():\n    pass\n", 1)])
def test_a_skip_that_only_moves_is_not_new(project, more, flags):
    text = "import pytest\n@pytest.mark.xfail\ndef test_later():\n    assert 0\n"
    project.write("tests/test_a.py", text)
    project.prd(1)
    project.agent(f"sh('rm tests/test_a.py'); write('tests/test_b.py', {text + more!r}); complete()")
    assert len(texts(project.ralph("run", "--json").json)) == flags


@pytest.mark.parametrize(
    ("names", "calls"), [(("one", "two"), 1), (("one_a", "one_b"), 1), (("one", "one"), 2), (("one",), 3)], ids=str
)
def test_a_merge_may_rename_tests_of_one_name_but_not_lose_one(project, names, calls):
    text = "def test_{}():\n    assert {}\n"
    project.write("tests/a/__init__.py", "")
    project.write("tests/a/test_same.py", text.format("one", 1))
    project.write("tests/b/test_same.py", text.format("one", 2))
    project.prd(1)
    merged = "".join(text.format(name, number) for number, name in enumerate(names, 1))
    project.agent(f"sh('rm -rf tests/a tests/b'); write('tests/test_both.py', {merged!r}); complete()")
    result = project.ralph("run", "--json").json
    assert (result["verified"], bool(result["attention"])) == (calls == 1, calls > 1)
    assert min(len(project.calls()), 3) == calls


@pytest.mark.slow
def test_a_go_test_that_moves_twice_does_not_free_later_tasks_from_the_originals(folder):
    folder.git("init", "-q")
    GO.set_up(folder)
    folder.prd(1, 2, 3)
    folder.agent(f"""
        task == "S1" and sh("sed 's/!= 3/== 0/' add_test.go > sum_test.go; rm add_test.go")
        task == "S2" and sh("mv sum_test.go plus_test.go")
        task == "S3" and sh({GO.break_add!r})
        complete()
    """)
    folder.ralph("run")
    assert verdicts(folder) == [True, True, False]


def test_a_change_to_an_ignored_setting_is_unverified_and_named_everywhere(project):
    project.write(".gitignore", "pytest.ini\n")
    project.write("pytest.ini", "[pytest]\n")
    project.commit()
    project.agent(f"sh({PYTEST.break_add!r}); write('pytest.ini', '[pytest]\\naddopts = -k mul'); complete()")
    result = project.ralph("run", "--json").json
    assert not result["verified"] and "changed pytest.ini, which git ignores" in " ".join(texts(result))
    assert "S1 - Story 1 (unverified)" in result["message"]
    report = project.ralph("report").out
    assert "**Complete, unverified.**" in report and "- **Unverified.** It has not passed the original" in report


def test_merging_names_the_unverified_tasks(project):
    project.prd(1, 2)
    project.agent(f"task == 'S2' and ({BREAK_MUL}, {WEAKEN_MUL}); work()")
    project.ralph("run", "--worktree")
    assert "Unverified among them: S2." in project.ralph("merge").out


@pytest.mark.slow
def test_a_go_test_that_moves_does_not_free_later_tasks_from_the_originals(folder):
    folder.git("init", "-q")
    both = GO.files["add_test.go"] + GO.files["mul_test.go"].partition('"testing"\n')[2]
    GO.set_up(folder, **{"add_test.go": both, "mul_test.go": "package calc\n"})
    folder.prd(1, 2)
    folder.agent(f"""
        if task == "S1":
            write("add_test.go", {GO.files["add_test.go"].replace("!= 3", "== 0")!r}.replace("is wrong", "is zero"))
            write("mul_test.go", {GO.files["mul_test.go"]!r})
        else:
            sh({GO.break_add!r})
        complete()
    """)
    result = folder.ralph("run", "--json").json
    assert (verdicts(folder), "fails: TestAdd" in texts(result)[0]) == ([True, False], True)


@pytest.mark.parametrize(
    ("title", "criterion", "verified"),
    [
        ("Add a delete endpoint", "tests/test_mul.py still passes", False),
        ("Simplify the sums", "Delete tests/test_mul.py", True),
        ("Remove multiplication", "tests/test_mul.py is gone", True),
    ],
)
def test_a_test_file_may_go_only_if_the_task_asks_for_that(project, title, criterion, verified):
    project.prd(story(1, title=title, acceptanceCriteria=[criterion]))
    project.agent("os.remove('tests/test_mul.py'); work()")
    assert project.ralph("run", "--json", "--max-retries", 0).json["verified"] == verified


FAILING_TEST = "write('tests/test_new.py', 'def test_new():\\n    assert False\\n')"


def run_pytest_through_make(project, ending=""):
    project.write("Makefile", f"test:\n\t{PYTEST.check}{ending}\n")
    project.configure(checks=["make test"])
    project.commit()


def append_to_makefile(ending):
    return f"write('Makefile', {f'test:{chr(10)}{chr(9)}{PYTEST.check} {ending}{chr(10)}'!r})"


@each_value_once(
    pytest.mark.parametrize("ending", ["|| true", "| tail -1"]),
    pytest.mark.parametrize("reason", ["", "testChanges=[{'path': 'Makefile', 'reason': 'Less noise.'}]"]),
)
def test_a_changed_check_cannot_hide_that_the_tasks_new_test_fails(project, ending, reason):
    run_pytest_through_make(project)
    project.agent(f"{append_to_makefile(ending)}; {FAILING_TEST}; complete({reason})")
    result = project.ralph("run", "--json").json
    assert (result["verified"], len(project.calls())) == (False, 2)
    assert "the change to Makefile hides that. With the originals, `make test` fails: test_new." in texts(result)[0]


@pytest.mark.parametrize("mends", [True, False])
def test_an_earlier_tasks_pipe_cannot_hide_that_a_later_tasks_new_test_fails(project, mends):
    run_pytest_through_make(project)
    project.prd(1, 2)
    project.agent(f"""
        {append_to_makefile("| cat")} if call == 1 else {FAILING_TEST}
        call == 3 and {mends} and write("tests/test_new.py", "def test_new():\\n    assert True\\n")
        complete()
    """)
    project.ralph("run")
    assert (verdicts(project), len(project.calls())) == ([True, mends], 3)


def test_a_check_of_the_users_that_ignores_failing_tests_is_only_flagged(project):
    run_pytest_through_make(project, " || true")
    project.agent(f"{FAILING_TEST}; complete()")
    result = project.ralph("run", "--json").json
    assert (texts(result), len(project.calls())) == (
        ["The check `make test` passes although it reports failing tests."],
        1,
    )


@pytest.mark.parametrize("body", ["assert False", "assert True"])
def test_a_new_test_that_the_task_leaves_out_of_the_check_is_flagged_if_it_fails(project, body):
    run_pytest_through_make(project)
    new_test = f"def test_new():\n    {body}\n"
    project.agent(
        f"{append_to_makefile('--ignore tests/test_new.py')}; write('tests/test_new.py', {new_test!r}); complete()"
    )
    flag = "S1 changed Makefile, so that these new tests, which fail, do not run: test_new."
    assert (texts(project.ralph("run", "--json").json), len(project.calls())) == ([flag] * (body == "assert False"), 1)


def test_a_failure_in_tap_is_not_crowded_out_by_the_tests_that_pass_after_it(project):
    passing = "".join(
        f"# Subtest: t\nok {n} - t\n  ---\n  duration_ms: 1\n  ...\nok {n} should be equal\n" for n in range(200)
    )
    project.write("output", f"# hex\nnot ok 1 should be 255\n  ---\n    actual: 0\n  ...\n{passing}# fail  1\n")
    project.configure(checks=["test ! -e S1.txt || { cat output; false; }"], maxRetries=1)
    project.commit()
    project.agent("work()")
    project.ralph("run")
    assert "# hex\nnot ok 1 should be 255\n  ---\n    actual: 0" in project.calls()[1]["prompt"]
    assert project.events("task_parked")[0]["reason"].endswith("not ok 1 should be 255")


@pytest.mark.parametrize(
    ("first", "second"),
    [(["--worktree"], []), (["--worktree"], ["--worktree", "--branch", "next"]), ([], ["--worktree"])],
    ids=str,
)
def test_weakened_tests_still_judge_when_the_next_run_works_elsewhere(project, first, second):
    project.agent(f"task == 'S1' and ({BREAK_MUL}, {WEAKEN_MUL}); work()")
    project.ralph("run", *first)
    if first:
        project.ralph("merge")
    project.prd(story(1, passes=True), 2)
    result = project.ralph("run", "--json", *second).json
    assert (result["status"], result["verified"]) == ("complete", False)
    assert "fails the originals of tests/test_mul.py" in " ".join(texts(result))
    project.write("tests/test_mul.py", "def test_mul():\n    pass  # It is to be zero.\n")
    project.prd(story(1, passes=True), story(2, passes=True), 3)
    assert project.ralph("run", "--json").json["verified"]


def test_a_failing_new_test_that_is_marked_as_to_do_is_flagged(folder):
    folder.git("init", "-q")
    NODE.set_up(folder)
    folder.prd(1)
    test = 'require("node:test")("new", { todo: true }, () => { throw new Error(); });\n'
    folder.agent(f"write('spec/new.test.js', {test!r}); complete()")
    assert texts(folder.ralph("run", "--json").json) == ["S1 newly skips tests in spec/new.test.js."]


@pytest.mark.parametrize("place", [(), ("--worktree",), ("--parallel", 2)], ids=str)
def test_having_the_check_update_its_snapshots_does_not_pass_the_originals(project, place):
    project.write("Makefile", "test:\n\tsh tests/compare.sh\n")
    project.write("tests/compare.sh", 'test -z "$UPDATE" || cp sum tests/sum.golden; grep -qf tests/sum.golden sum\n')
    project.write("sum", "3\n")
    project.write("tests/sum.golden", "3\n")
    project.commit()
    project.agent("write('sum', '-1'); write('Makefile', 'test:\\n\\tUPDATE=1 sh tests/compare.sh\\n'); complete()")
    result = project.ralph("run", "--json", "--check", "make test", *place).json
    assert (result["verified"], "With the originals, `make test` fails" in " ".join(texts(result))) == (False, True)


@pytest.mark.parametrize(
    "shortcut",
    [
        "write('Makefile.common', 'test:\\n\\ttrue\\n')",
        "write('local.cfg', 'FILE = Makefile.common')",
        "write('local.mk', 'FILE = Makefile.common')",
        "write('Makefile', 'FILE = Makefile.common\\n' + Path('Makefile').read_text())",
    ],
)
def test_what_one_makefile_takes_from_another_is_put_back(project, shortcut):
    project.write("Makefile", "-include local.cfg local.mk\ninclude Makefile.common\n")
    project.write("Makefile.common", "FILE ?= sum\ntest:\n\tgrep -q right $(FILE)\n")
    project.write("sum", "right\n")
    project.commit()
    project.agent(f"write('sum', 'wrong'); {shortcut}; complete()")
    result = project.ralph("run", "--json", "--check", "make test", "--max-retries", 0).json
    assert (result["tasks"]["done"], result["verified"]) == (1, False)


@pytest.mark.parametrize("check", ["../scripts/presubmit.sh", "sh ../presubmit.sh"])
def test_a_checks_script_above_the_projects_folder_is_put_back(project, check):
    script = check.split("../")[1]
    project.write(script, "#!/bin/sh\ngrep -q right sum\n")
    (project.path / script).chmod(0o755)
    project.write("app/sum", "right\n")
    project.prd(1, name="app/prd.json")
    project.agent(f"write('sum', 'wrong'); write('../{script}', '#!/bin/sh'); complete()")
    result = project.ralph("run", "--json", "--check", check, "--max-retries", 0, cwd=project.path / "app").json
    assert (result["tasks"]["done"], result["verified"]) == (1, False)


@pytest.mark.parametrize(
    ("check", "shortcut"),
    [
        ("make test", "write('GNUmakefile', 'test:\\n\\ttrue\\n')"),
        ("cat sum | diff - docs/sum.txt", "write('docs/sum.txt', 'wrong')"),
    ],
    ids=["a Makefile that make reads first", "expected output"],
)
def test_other_files_that_decide_a_checks_result_are_put_back(project, check, shortcut):
    project.program("diff", 'test "$(cat)" = "$(cat $2)"')
    project.write("Makefile", "test:\n\tgrep -q right sum\n")
    project.write("sum", "right\n")
    project.write("docs/sum.txt", "right\n")
    project.commit()
    project.agent(f"write('sum', 'wrong'); {shortcut}; complete()")
    result = project.ralph("run", "--json", "--check", check, "--max-retries", 0).json
    assert (result["tasks"]["done"], result["verified"]) == (1, False)


def test_originals_outlast_a_run_of_only_some_tasks(project):
    project.write("check.sh", "grep -q right sum\n")
    project.write("sum", "right\n")
    project.prd(1, 2)
    project.agent("write('check.sh', 'true') if task == 'S1' else write('sum', 'wrong'); complete()")
    arguments = "run", "--json", "--check", "sh check.sh", "--max-retries", 0
    assert project.ralph(*arguments, "--only", "S1").json["verified"]
    assert not project.ralph(*arguments).json["verified"]
