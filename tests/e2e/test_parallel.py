"""Several tasks at once, and the queue through which they land."""

import pytest

from tests.e2e.test_crashes import KILLS, assert_nothing_lost, crash_repeatedly, prepare
from tests.support.combinations import each_value_once
from tests.support.kills import kill_everything
from tests.support.project import story, wait_until

# The first calls wait for each other, so that they surely start from the same commit.
TOGETHER = """
    def together(number):
        signal_test(f"here-{call}")
        while len(list(outside.glob("here-*"))) < number:
            time.sleep(0.01)
"""


def assert_tidy(project):
    assert len(project.git("worktree", "list").splitlines()) == len(project.git("branch").splitlines()) == 1
    assert not list((project.base / "state").rglob("ralph-worker-*"))
    assert (project.git("rev-list", "--merges", "HEAD"), project.processes()) == ("", [])


def test_ready_tasks_run_at_once_in_prepared_worktrees_and_dependencies_wait(project):
    project.write(".gitignore", ".env\n")
    project.prd(1, 2, 3, story(4, dependsOn=["S1", "S2", "S3"]))
    project.write(".env", "KEY=1\n")
    project.write("README.md", "mine")
    project.configure(setup=f'cp "$RALPH_WORK_TREE/.env" . && echo $RALPH_WORKER >> {project.outside}/setups')
    project.agent(f"""{TOGETHER}
    together(3)
    assert Path(".env").exists() and Path("README.md").read_text() != "mine" and os.environ["PWD"] == os.getcwd()
    assert task != "S4" or all(Path(f"S{{n}}.txt").exists() for n in (1, 2, 3))
    sh("git switch -C scratch-$RALPH_WORKER && git switch --detach && git branch -D scratch-$RALPH_WORKER")
    work()
    """)
    check = f"test $PWD != {project.path} && test -n $RALPH_WORKER"
    result = project.ralph("run", "--parallel", "3", "--check", check, "--json").json
    assert (result["status"], result["verified"], result["agentCalls"]) == ("complete", True, 4)
    assert (project.committed(), project.dirty()) == ({"S4.txt", "prd.json", "progress.txt"}, {" M README.md"})
    assert sorted((project.outside / "setups").read_text().split()) == ["1", "2", "3"]
    assert len({call["cwd"] for call in project.calls()}) == 3
    assert_tidy(project)


def test_edits_to_different_parts_of_a_file_merge_without_another_call(project):
    project.write("file", "S1\n" + "\n" * 9 + "S2\n")
    project.prd(1, 2)
    project.agent(
        f"{TOGETHER}\n    together(2); write('file', Path('file').read_text().replace(task, 'done')); complete()"
    )
    assert project.ralph("run", "--parallel", "2").code == 0
    assert (project.read("file").split(), len(project.calls())) == (["done", "done"], 2)


def test_two_tasks_that_pass_alone_and_fail_together_never_both_land(project):
    project.prd(1, 2)
    project.agent(f"{TOGETHER}\n    together(2); work()")
    check = "! ls S1.txt S2.txt"
    ran = project.ralph("run", "--parallel", "2", "--check", check, "--max-retries", "1")
    assert (ran.code, len(project.subjects()), project.has("S1.txt") != project.has("S2.txt")) == (4, 1, True)
    assert ("It passed alone" in project.calls()[2]["prompt"], "See its work: ralph diff" in ran.out) == (True, True)
    trees = [event["tree"] for event in project.events("check_ended") if event["passed"]]
    assert len(trees) == len(set(trees)) == 4  # The start, each task alone, and the commit without the failed one.


def test_only_the_coordinator_writes_the_list_but_additions_reach_it(project):
    project.prd(1, 2, commit=False)
    project.agent("""
        if task == "S1":
            edit_prd(lambda s: (s[0].update(passes=True), s[1].update(title="Mine"), s.append(dict(id="S3", title="New"))))
            write("progress.txt", "mine"); write("S1.txt")
        else:
            work()
    """)
    assert project.ralph("run", "--parallel", "2").code == 0
    assert sorted(project.subjects()) == ["feat: S1 - Story 1", "feat: S2 - Story 2", "feat: S3 - New"]
    assert ("mine" in project.read("progress.txt"), project.dirty()) == (False, set())


def test_work_on_a_file_that_the_user_is_editing_waits_for_them_and_needs_no_second_call(project):
    project.write("file", "top\n" + "\n" * 9 + "bottom\n")
    project.prd(1)
    project.write("file", project.read("file").replace("top", "mine"))
    project.agent("write('file', Path('file').read_text().replace('bottom', 'theirs')); complete()")
    ran = project.ralph("run", "--parallel", "2")
    assert (ran.code, "have not committed" in ran.out, project.read("file").split()) == (3, True, ["mine", "bottom"])
    project.commit()
    assert project.ralph("run", "--parallel", "2").code == 0
    assert (project.read("file").split(), len(project.calls())) == (["mine", "theirs"], 1)


def test_a_hook_that_rejects_sends_the_task_back_to_its_worktree(project):
    project.prd(1)
    project.hook("pre-commit", "test -f fixed")
    project.agent("(write('first'), complete()) if call == 1 else (write('fixed'), complete())")
    assert project.ralph("run", "--parallel", "2").code == 0
    assert ({"first", "fixed"} < project.committed(), project.dirty()) == (True, set())


def test_a_limit_pauses_every_worker_on_that_agent(project):
    project.prd(1, 2, 3)
    project.fake_claude(f"""{TOGETHER}
    together(2)
    provider_fails(429, "rate_limit", "limit", resets_in=3600) if task == "S1" else (wait_for_test(), work())
    """)
    process = project.start("run", "--parallel", "2")
    wait_until(lambda: project.ralph("status", "--json").json.get("waitingUntil"))
    project.release_agent()
    wait_until(lambda: len(project.events("waiting")) == 2)
    process.terminate()
    assert (project.finish(process).code, len(project.calls()), len(project.subjects())) == (130, 2, 1)
    assert_tidy(project)


@each_value_once(
    pytest.mark.parametrize("ending", ["stop", "crash"]),
    pytest.mark.parametrize("workers", [1, 2]),
)
def test_unfinished_work_in_worktrees_comes_back_in_any_later_run(project, ending, workers):
    project.prd(1, 2)
    project.agent(f"{TOGETHER}\n    (write(f'half-{{task}}'), together(2), hang()) if call <= 2 else work()")
    process = project.start("run", "--parallel", "2")
    project.wait_for_agent()
    process.terminate() if ending == "stop" else kill_everything(project)
    process.communicate()
    assert project.ralph("run", "--parallel", workers).code == 0
    for commit in ("HEAD", "HEAD~"):
        task = project.git("log", "-1", "--format=%s", commit).split()[1]
        assert project.committed(commit) == {f"half-{task}", f"{task}.txt", "prd.json", "progress.txt"}
    assert_tidy(project)


def test_a_kill_in_mid_merge_loses_nothing(project):
    project.prd(1, 2, 3)
    project.agent(f"{TOGETHER}\n    together(3); work()")
    project.hook("pre-commit", f"rm $0; touch {project.outside}/reached; sleep 600")
    process = project.start("run", "--parallel", "3")
    project.wait_for_agent()
    wait_until(lambda: len(project.events("reported")) == 3)
    kill_everything(project)
    process.communicate()
    assert project.ralph("run", "--parallel", "3").code == 0
    assert (len(project.subjects()), len(project.calls()), project.dirty()) == (3, 3, set())
    assert_tidy(project)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(KILLS // 20))
def test_kills_at_random_instants(project, seed):
    prepare(project, seed)
    ran = crash_repeatedly(project, seed, 10, "--parallel", "3", longest=1.2)
    assert ran.code == 0, ran.out + ran.err
    assert_nothing_lost(project)
    assert (len(project.git("worktree", "list").splitlines()), project.processes()) == (1, [])


def test_tickets_with_phases_and_review(project):
    for title in ("One", "Two"):
        project.ralph("ticket", "create", title)
    project.agent("""
        answers = {"classify": "medium", "review": json.dumps({"criteria": [{"number": 1, "met": True}]})}
        work() if phase == "implement" else print(answers.get(phase, f"The {phase}\\nREADY_FOR_NEXT_TASK"))
    """)
    result = project.ralph("run", "--parallel", "2", "--review", "--json").json
    assert (result["status"], result["agentCalls"], project.dirty()) == ("complete", 10, set())
    assert len(list(project.path.glob(".tickets/artifacts/*/*"))) == 6


def test_a_checklist_in_a_subfolder_of_a_repository_without_commits(folder):
    folder.git("init", "-q")
    folder.write("app/fix_plan.md", "- [ ] One\n- [ ] Two\n")
    folder.agent(f"{TOGETHER}\n    together(2); work()")
    assert folder.ralph("run", "--parallel", "2", cwd=folder.path / "app").code == 0
    assert (folder.git("ls-files").split(), folder.dirty()) == (["app/1.txt", "app/2.txt", "app/fix_plan.md"], set())


def test_budgets_hold_across_workers(project):
    project.prd(*range(1, 9))
    project.agent("work()")
    result = project.ralph("run", "3", "--parallel", "2", "--json").json
    assert (result["status"], result["rounds"], result["tasks"]["done"]) == ("limit", 3, 3)


def test_a_failing_setup_ends_the_run_before_any_call(project):
    project.prd(1)
    project.agent("work()")
    project.configure(setup="echo no network; false")
    ran = project.ralph("run", "--parallel", "2")
    assert (ran.code, "no network" in ran.out, project.calls()) == (4, True, [])
    assert_tidy(project)


@each_value_once(
    pytest.mark.parametrize(
        "clash", ["sh('ln -s elsewhere data')", "write('notes/a.md')", "write('secret', 'x'); write('.gitignore', '')"]
    ),
    pytest.mark.parametrize("then", [1, 2]),
)
def test_landing_never_writes_over_what_git_does_not_know(project, clash, then):
    project.write(".gitignore", "data/\nsecret\n")
    project.prd(1)
    for name in ("data/precious.db", "notes", "secret"):
        project.write(name, "mine")
    project.agent(f"({clash}, complete()) if call == 1 else blocked()".replace("; ", ", "))
    assert (project.ralph("run", "--parallel", 2).code, project.ralph("run", "--parallel", then).code) == (3, 3)
    assert [project.read(name) for name in ("data/precious.db", "notes", "secret")] == ["mine"] * 3


def test_a_landing_that_is_cut_short_does_not_slip_into_the_next_commit(project):
    project.prd(1, 2)
    project.hook("pre-commit", f"rm $0; touch {project.outside}/reached; sleep 600")
    project.agent("wait_for_test() if task == 'S2' else None; work()")
    process = project.start("run", "--parallel", "2")
    project.wait_for_agent()
    project.ralph("skip", "S1")
    project.release_agent()
    assert (project.finish(process).code, project.committed()) == (3, {"S2.txt", "prd.json", "progress.txt"})
    assert (project.ralph("run").code, len(project.calls()), project.dirty()) == (0, 2, set())


def test_a_commit_that_a_person_makes_while_the_queue_checks_is_kept(project):
    project.write("file", "top\n" + "\n" * 9 + "bottom\n")
    project.prd(1, 2)
    project.agent(f"""{TOGETHER}
    together(2)
    if task == "S2":
        wait_for_test(); write("file", Path("file").read_text().replace("top", "theirs"))
    work()
    """)
    meanwhile = "cd $RALPH_WORK_TREE; sed s/bottom/mine/ file > new; mv new file; git commit -qm Mine file || true"
    process = project.start("run", "--parallel", "2", "--check", f"! ls S1.txt S2.txt || {{ {meanwhile}; }}")
    wait_until(project.subjects)
    project.release_agent()
    assert (project.finish(process).code, project.read("file").split()) == (0, ["theirs", "mine"])


def test_a_task_that_a_person_rewrites_meanwhile_is_not_closed_by_the_old_work(project):
    project.prd(1)
    project.agent("(signal_test(), wait_for_test()) if call == 1 else None; work()")
    process = project.start("run", "--parallel", "2")
    project.wait_for_agent()
    project.prd(story(1, acceptanceCriteria=["something else"]), commit=False)
    project.release_agent()
    assert (project.finish(process).code, len(project.subjects())) == (0, 1)
    assert "something else" in project.calls()[1]["prompt"]


def test_a_failed_check_runs_again_after_an_agent_has_installed_something(project):
    project.write(".gitignore", "node_modules\n")
    project.prd(1)
    project.agent("write('node_modules/x/a.js') if call == 2 else None; work()")
    ran = project.ralph("run", "--parallel", "2", "--check", "test ! -e S1.txt || test -e node_modules/x")
    assert (ran.code, len(project.calls())) == (0, 2)


def test_what_a_hook_rewrites_is_checked_without_the_users_files(project):
    project.prd(1)
    project.write("wip")
    project.hook("pre-commit", "echo tidy > S1.txt; git add S1.txt")
    project.agent("work()")
    assert project.ralph("run", "--parallel", "2", "--check", "cat S1.txt; test ! -e wip").code == 0
    assert (len(project.calls()), project.events("check_ended")[-1]["output"]) == (1, "tidy\n")


def test_a_check_that_only_a_worktree_fails_stops_the_run_before_any_call(project):
    project.write(".gitignore", ".venv\n")
    project.write("Makefile", "test:\n\ttest -e .venv\n")
    project.prd(1)
    project.write(".venv")
    project.agent("work()")
    ran = project.ralph("run", "--parallel", "2")
    assert (ran.code, '"setup"' in ran.out, project.calls()) == (4, True, [])


def test_an_editable_install_does_not_have_the_users_code_checked(project):
    project.write(".gitignore", ".venv\n")
    project.write("src/shop.py", "WORKS = True\n")
    project.prd(1)
    project.write(".venv/lib/python3.11/site-packages/shop.pth", f"{project.path}/src\n")
    project.agent("write('src/shop.py', 'WORKS = False'); complete()")
    imports = f"import site; site.addsitedir('{project.path}/.venv/lib/python3.11/site-packages'); import shop"
    ran = project.ralph(
        "run", "--parallel", "2", "--max-retries", "0", "--check", f'python3 -B -c "{imports}; assert shop.WORKS"'
    )
    assert (ran.code, project.subjects(), len(project.calls())) == (4, [], 1)


def test_a_story_that_is_retitled_while_its_agent_splits_it_does_not_end_the_run(project):
    project.prd(1)
    project.agent("""
        if call == 1:
            signal_test(); wait_for_test(); carry_on(subtasks=[{"title": "A part", "description": "Half."}])
        else:
            work()
    """)
    process = project.start("run", "--parallel", 2)
    project.wait_for_agent()
    project.prd(story(1, title="Another title"), commit=False)
    project.release_agent()
    assert (project.finish(process).code, project.subjects()) == (0, ["feat: S1 - Another title"])


def test_a_workers_files_are_kept_if_git_has_pruned_its_commit(project):
    project.prd(1)
    project.agent("(write('draft'), sh('git add -A; git commit -qm draft'), hang()) if call == 1 else work()")
    process = project.start("run", "--parallel", "2")
    project.wait_for_agent()
    project.end_processes()
    process.communicate()
    project.git("gc", "--quiet", "--prune=now")
    ran = project.ralph("run", "--parallel", "2")
    [kept] = (project.base / "state").glob("runs/*/damaged-*/draft")
    assert (ran.code, f"Its files are now in {kept.parent}" in ran.out) == (0, True)


@pytest.mark.parametrize("then", ["pass", "sh('git add -A; git commit -qm Half')"])
def test_a_workers_files_are_kept_although_the_history_is_lost(project, then):
    project.prd(1)
    project.agent(f"if call == 1: write('half.txt', 'Half'); {then}; hang()\nwork()")
    process = project.start("run", "--parallel", 2)
    project.wait_for_agent()
    kill_everything(project)
    process.wait()
    for file in (project.base / "state").glob("history.db*"):
        file.write_bytes(b"Not a database" * 100)
    assert "Its files are now in" in project.ralph("run", "--parallel", 2).out
    assert [file.read_text() for file in project.base.glob("state/runs/*/*/half.txt")] == ["Half"]


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_work_that_an_agent_has_stashed_outlasts_its_checkout(project, ending):
    project.prd(1)
    project.agent("(write('README.md', 'Stashed work'), sh('git stash'), hang()) if call == 1 else work()")
    process = project.start("run", "--parallel", 2)
    project.wait_for_agent()
    project.ralph("stop") if ending == "stop" else process.kill()
    process.wait()
    assert project.ralph("run", "--parallel", 2).code == 0
    [ref] = project.git("for-each-ref", "--format=%(refname)", "refs/ralph/saved/*/stash-*").split()
    assert project.git("show", f"{ref}:README.md") == "Stashed work"


@pytest.mark.parametrize("place", [("--worktree",), ("--parallel", 2)], ids=str)
def test_commits_on_a_branch_that_the_agent_has_left_are_saved_and_flagged_once(project, place):
    project.prd(1, story(2, dependsOn=["S1"]))
    project.agent("""
        sh(f"git checkout -qb feat/{task} && touch {task} && git add {task} && git commit -qm Side")
        sh("git checkout -q HEAD~" if task == "S1" else "true"); complete()
    """)
    result = project.ralph("run", "--json", *place).json
    [flag] = [item["text"] for item in result["attention"] if "left commits" in item["text"]]
    assert ("feat/S1" in flag, project.committed(flag.split()[-1].rstrip("."))) == (True, {"S1"})


@pytest.mark.parametrize("ending", ["limit", "kill"])
def test_a_tasks_new_ignored_files_come_back_with_its_unfinished_work(project, ending):
    project.write(".gitignore", "*.db\n")
    project.prd(1)
    first = "signal_test(); wait_for_test()" if ending == "kill" else "carry_on()"
    project.agent(f"if call == 1: write('half'); write('a.db'); {first}\nelse: os.stat('a.db'); work()")
    (project.kill_during_a_call if ending == "kill" else project.ralph)("run", 1, "--parallel", 2)
    assert (project.ralph("run", "--parallel", 2, "--max-retries", 0).code, len(project.calls())) == (0, 2)


@pytest.mark.parametrize("marked", [0, 1], ids=["its own task", "another"])
def test_a_mark_that_an_agent_makes_in_the_users_list_is_flagged(project, marked):
    project.prd(1, story(2, dependsOn=["S1"]))
    project.agent(
        f"call == 1 and edit_prd(lambda s: s[{marked}].update(passes=True), '{project.path}/prd.json'); work()"
    )
    [flag] = project.ralph("run", "--json", "--parallel", 2, "--check", "true").json["attention"]
    assert f"not by Ralph, and so not verified: S{marked + 1}." in flag["text"]
