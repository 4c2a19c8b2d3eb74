"""An agent that commits and pushes before Ralph has judged its work."""

import pytest

from tests.e2e.test_hooks import add_remote
from tests.support.stacks import PYTEST

PUSH = "sh('git add -A; git commit -qm Mine; git push -q origin HEAD:refs/heads/mine; git fetch -q')"


@pytest.fixture
def project(project):
    PYTEST.set_up(project)
    project.prd(1)
    add_remote(project)
    return project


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
    project.git("switch", "--quiet", "--create", "theirs")
    project.write("theirs", "A teammate's line.\n")
    project.git("add", "theirs")
    project.git("-c", "user.email=teammate@example.com", "commit", "--quiet", "--message", "Theirs")
    project.git("push", "--quiet", "origin", "theirs:trunk")
    project.git("switch", "--quiet", "trunk")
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
