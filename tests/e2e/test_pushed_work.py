"""An agent whose commits Ralph cannot take back, as when it pushes them before its work is judged."""

import subprocess
import time

import pytest

from tests.e2e.test_hooks import add_remote
from tests.support.project import wait_until
from tests.support.stacks import PYTEST

PUSH = "sh('git add -A; git commit -qm Mine; git push -q origin HEAD:refs/heads/mine; git fetch -q')"


@pytest.fixture
def project(project):
    PYTEST.set_up(project)
    project.prd(1)
    add_remote(project)
    return project


def push_from_another_clone(project, edit):
    script = f"git clone -qb trunk remote other; cd other; {edit}; git add -A; git commit -qm Theirs; git push -q"
    subprocess.run(["sh", "-ec", script], cwd=project.outside, env=project.env, check=True)


@pytest.mark.parametrize("place", [("--worktree",), ("--parallel", 2)], ids=str)
def test_work_that_is_pushed_from_a_checkout_still_lands(project, place):
    project.agent(f"write('first'); {PUSH}; write('second'); complete()")
    result = project.ralph("run", "--json", "--branch", "night", "--check", "true", *place).json
    assert (result["verified"], project.committed("night") >= {"first", "second"}) == (True, True)
    assert "was pushed before Ralph verified it" in result["attention"][0]["text"]


def test_a_pushed_test_is_judged_by_its_original(project):
    weaken = f"sh({PYTEST.break_add!r}); write('tests/test_add.py', 'def test_add():\\n    pass\\n')"
    project.agent(f"if call == 1: {weaken}; {PUSH}\ncomplete()")
    result = project.ralph("run", "--json").json
    assert (result["verified"], len(project.calls())) == (False, 2)
    assert "S1 changed tests/test_add.py" in result["message"]


@pytest.mark.parametrize(
    ("change", "path"), [("rm tests/test_mul.py", "tests/test_mul.py"), ("> README.md", "README.md")]
)
def test_what_may_not_change_is_put_back_although_it_was_pushed(project, change, path):
    project.configure(protect=["README.md"])
    original = project.read(path)
    project.agent(f"if call == 1: sh({change!r}); {PUSH}\nwork()")
    assert (project.ralph("run").code, f"{project.git('show', f'HEAD:{path}')}\n") == (0, original)
    assert "Failure type: tampered" in project.calls()[1]["prompt"]


def test_the_reviewer_sees_what_was_pushed_and_not_what_was_pulled(project):
    push_from_another_clone(project, 'echo "A teammate\'s line." > theirs')
    project.agent(f"""
        if phase == "review":
            emit({{"criteria": [{{"number": 1, "met": True}}]}})
        else:
            sh("git pull -q origin trunk"); write("own", "The agent's line."); {PUSH}; complete()
    """)
    assert project.ralph("run", "--review", "--check", "true").code == 0
    prompt = project.calls()[1]["prompt"]
    assert ("The agent's line." in prompt, "A teammate's line." in prompt) == (True, False)
    assert project.events("task_done")[0]["files"] == ["own"]


@pytest.mark.parametrize("change", ["rm tests/test_add.py", "echo 'def test_add(): pass' > tests/test_add.py"])
def test_no_later_task_or_run_is_verified_by_what_a_parked_task_has_pushed(project, change):
    project.prd(1, 2)
    project.agent(f"""
        if call == 1:
            sh({PYTEST.break_add!r}); sh({change!r}); {PUSH}
        blocked() if call == 1 else work()
    """)
    for _ in range(2):
        result = project.ralph("run", "--json", "--max-retries", 0).json
        assert not result["verified"]
        assert "tests/test_add.py" in result["message"].partition("Needs you:")[2]
        assert not any(done["verified"] for done in project.events("task_done"))


def test_no_other_task_spends_its_retries_on_broken_work_that_was_pushed(project):
    project.prd(1, 2)
    project.agent(f"if call == 1: write('broken'); {PUSH}\nwork()")
    result = project.ralph("run", "--json", "--check", "test ! -e broken", "--max-retries", 1).json
    assert (result["status"], [call["task"] for call in project.calls()]) == ("failed", ["S1", "S1"])
    assert "`test ! -e broken` fails now, and Ralph cannot take out an agent's changes to broken" in result["message"]


BREAK_AND_COMMIT = f"sh({PYTEST.break_add!r}); sh('rm tests/test_add.py; git add -A; git commit -qm Mine')"


@pytest.mark.parametrize("users_command", ["commit -qm Theirs theirs", "commit -q --amend -m Theirs theirs"])
def test_an_agents_commit_is_judged_although_the_user_built_on_it_after_a_crash(project, users_command):
    project.write(".env", "API_KEY=a-made-up-key\n")
    project.agent(f"""
        if call == 1:
            {BREAK_AND_COMMIT}; hang()
        work()
    """)
    project.kill_during_a_call("run")
    wait_until(lambda: not project.processes())
    ended = int(time.time())
    wait_until(lambda: time.time() > ended + 1.1)  # The reflog counts in seconds.
    project.write("theirs")
    project.git("add", "theirs")
    project.git(*users_command.split())
    result = project.ralph("run", "--json", "--max-retries", 0).json
    assert (result["status"], project.git("log", "-1", "--format=%s")) == ("failed", "Theirs")
    flagged = result["message"].partition("Needs you:")[2]
    assert ("tests/test_add.py" in flagged, "holds .env" in flagged, "theirs" in flagged) == (True, True, False)


def test_an_agents_commit_is_judged_although_it_then_switched_branch(project):
    project.git("branch", "other")
    project.agent(f"""
        if call == 1:
            {BREAK_AND_COMMIT}; sh('git switch -q other')
        work()
    """)
    assert project.ralph("run").code == 3
    project.git("switch", "trunk")
    result = project.ralph("run", "--json", "--max-retries", 0).json
    assert (result["status"], result["verified"]) == ("failed", False)
    assert "tests/test_add.py" in result["message"].partition("Needs you:")[2]


@pytest.mark.parametrize(
    ("command", "flag"),
    [
        ("git switch -qc side; git add -A; git commit -qm Mine", "The agent's branch side holds .env."),
        ("git switch -qc side; touch a; git add a; git commit -qm Mine; git switch -q -", "on a branch side, which do"),
        ("git add -A; git commit -qm Mine; git tag -am One v1", "The agent's tag v1 holds .env."),
        ("git stash -qu", "has a copy of .env."),
        (
            "git add -A; git commit -qm Mine; git push -q origin HEAD:refs/heads/mine; git fetch -q",
            "holds .env",
        ),
    ],
)
@pytest.mark.parametrize("killed", [False, True], ids=["", "killed"])
def test_what_an_agent_leaves_elsewhere_in_the_repository_is_flagged_once(project, command, flag, killed):
    project.prd(1, 2)
    project.write(".env", "API_KEY=a-made-up-key\n")
    project.agent(f"sh({command!r} if call == 1 else 'touch b; git add b'); {killed} and call == 1 and hang(); work()")
    if killed:
        project.kill_during_a_call("run")
    result = project.ralph("run", "--json").json
    assert [flag in item["text"] for item in result["attention"]].count(True) == 1
    assert (result["status"], project.read(".env")) == ("complete", "API_KEY=a-made-up-key\n")


@pytest.mark.parametrize("how", ["--rebase", "--no-rebase --no-edit"])
def test_a_teammates_commit_that_an_agent_pulls_into_its_work_is_flagged(project, how):
    project.write("theirs")
    project.commit("Theirs")
    project.git("push", "--quiet", "origin", "trunk")
    project.git("reset", "--quiet", "--hard", "HEAD~")
    project.write("mine")
    project.commit("Mine")
    project.agent(f"sh('git pull -q {how} origin trunk'); work()")
    assert "the agent pulled or pushed them" in project.ralph("run", "--check", "true").out.partition("Needs you:")[2]


@pytest.mark.parametrize("place", [("--worktree",), ("--parallel", 2)], ids=str)
def test_a_private_file_that_is_pushed_from_a_checkout_is_named(project, place):
    project.write(".env", "PASSWORD=made-up")
    project.agent(f"sh('cp $RALPH_WORK_TREE/.env .'); {PUSH}; work()")
    assert "holds .env. Do not push" in project.ralph("run", *place).out.partition("Needs you:")[2]


@pytest.mark.parametrize(
    ("place", "first"), [((), "true"), ((), "git switch -qc feature"), (("--worktree",), "true")], ids=str
)
def test_a_key_in_a_pushed_commit_is_named(project, place, first):
    project.write(".gitignore", ".env\n")
    project.commit()
    project.write(".env", "API_KEY=made_up_9f8e7d6c5b4a")
    project.agent(f"(sh({first!r}), write('conf', 'made_up_9f8e7d6c5b4a'), {PUSH}) if call == 1 else None; work()")
    assert "holds the real value of API_KEY" in project.ralph("run", *place).out.partition("Needs you:")[2]


@pytest.mark.parametrize("place", [(), ("--worktree",)], ids=str)
@pytest.mark.parametrize("how", ["--rebase", "--no-rebase --no-edit"])
def test_what_was_pushed_from_another_machine_is_not_blamed_on_the_agent_that_pulls_it(project, place, how):
    project.configure(protect=["README.md"])
    push_from_another_clone(project, "echo Theirs. > README.md; rm tests/test_mul.py")
    project.agent(f"write('own'); sh('git add -A; git commit -qm Mine; git pull -q {how} origin trunk'); complete()")
    result = project.ralph("run", "--json", *place).json
    assert (result["status"], result["verified"], len(project.calls())) == ("complete", True, 1)
    assert "tests/test_mul.py" not in project.git("ls-tree", "-r", result["branch"])
    assert ("pulled" in result["message"], "README.md" in project.committed(result["branch"])) == (True, False)


@pytest.mark.parametrize("place", [(), ("--worktree",)], ids=str)
def test_what_an_agent_pushes_under_another_name_is_still_its_own(project, place):
    push = PUSH.replace("git commit", "git -c user.email=bot@example.com commit")
    project.agent(f"if call == 1: sh('rm tests/test_mul.py'); {push}\nwork()")
    assert project.ralph("run", *place).code == 0
    assert "Failure type: tampered" in project.calls()[1]["prompt"]


@pytest.mark.parametrize("place", [(), ("--worktree",)], ids=str)
def test_a_pulled_change_to_the_config_or_the_list_costs_no_retry_and_is_not_reverted(project, place):
    project.write(".ralph/config.json", '{"maxRetries": 2}')
    project.commit()
    project.git("push", "--quiet", "origin", "trunk")
    edit = (
        """echo '{"maxRetries": 1}' > .ralph/config.json; sed -i.bak 's/^{/{"project": "Theirs",/' prd.json; rm *.bak"""
    )
    push_from_another_clone(project, edit)
    project.agent("sh('git pull -q --ff-only origin trunk'); work()")
    result = project.ralph("run", "--json", *place).json
    assert (result["verified"], len(project.calls())) == (True, 1)
    assert ".ralph/config.json" not in project.committed(result["branch"])
    assert ("Theirs" in project.git("show", f"{result['branch']}:prd.json")) == (not place)


@pytest.mark.parametrize("place", [("--worktree",), ("--parallel", 2)], ids=str)
@pytest.mark.parametrize("ending", ["terminate", "kill"])
def test_what_was_pulled_is_still_known_after_a_stop(project, place, ending):
    push_from_another_clone(project, "rm tests/test_mul.py")
    project.agent("(sh('git pull -q --ff-only origin trunk'), hang()) if call == 1 else work()")
    process = project.start("run", *place)
    project.wait_for_agent()
    getattr(process, ending)()
    process.communicate()
    result = project.ralph("run", "--json", *place).json
    assert (result["verified"], len(project.calls())) == (True, 2)
    assert "tests/test_mul.py" not in project.git("ls-tree", "-r", result["branch"])


def test_an_agents_own_push_is_not_excused_when_a_later_agent_pulls_it(project):
    project.prd(1, 2)
    project.git("push", "--quiet", "origin", "trunk")
    project.agent("""
        call == 1 and sh("rm tests/test_mul.py; git commit -qam Mine; git push -q origin HEAD:refs/heads/trunk")
        call == 3 and sh("git pull -q --ff-only origin trunk")
        blocked() if task == "S1" else work()
    """)
    project.ralph("run", "--worktree")
    assert [call["task"] for call in project.calls() if "Failure type: tampered" in call["prompt"]] == ["S1", "S2"]


def test_no_other_task_spends_its_retries_on_a_test_whose_deletion_was_pushed(project):
    project.prd(1, 2)
    project.agent(f"if call == 1: sh({PYTEST.break_add!r}); sh('rm tests/test_add.py'); {PUSH}\nwork()")
    result = project.ralph("run", "--json", "--max-retries", 1).json
    assert (result["status"], [call["task"] for call in project.calls()]) == ("failed", ["S1", "S1"])
    assert "An agent deleted tests/test_add.py in a commit that Ralph cannot take out." in result["message"]


def test_an_agents_own_push_is_not_excused_when_another_worker_pulls_it_during_the_call(project):
    project.prd(1, 2)
    project.git("push", "--quiet", "origin", "trunk")
    project.agent("""
        if task == "S1":
            sh("rm tests/test_mul.py; git commit -qam Mine; git push -q origin HEAD:refs/heads/trunk")
            signal_test(); hang()
        wait_for_test(); sh("git pull -q --ff-only origin trunk"); work()
    """)
    process = project.start("run", "--parallel", 2, "--max-retries", 0)
    project.wait_for_agent()
    project.release_agent()
    wait_until(lambda: project.events("task_parked") or project.events("task_done"))
    process.terminate()
    project.finish(process)
    assert ([event["failure"] for event in project.events("attempt_failed")], project.subjects()) == (["tampered"], [])


@pytest.mark.parametrize("place", [(), ("--worktree",)], ids=str)
def test_what_an_agent_changes_in_a_merge_commit_is_its_own(project, place):
    push_from_another_clone(project, "echo Theirs. > theirs")
    merge = "git add -A; git commit -qm Mine; git pull -q --no-rebase --no-commit origin trunk; rm tests/test_mul.py"
    project.agent(f"if call == 1: write('own'); sh({merge!r}); {PUSH}\nwork()")
    assert project.ralph("run", *place).code == 0
    assert "deleted or emptied existing tests (tests/test_mul.py)" in project.calls()[1]["prompt"]
