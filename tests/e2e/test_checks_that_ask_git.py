"""A check that takes its files from git must see those of the commit."""

import pytest

from tests.e2e.test_commit_check import PLACES
from tests.e2e.test_git import BOOKKEEPING
from tests.e2e.test_users_files import sh, wait_until_the_run_is_past

LINT = "cat $(git ls-files 'src/*') > /dev/null && ! git grep -q untidy -- src\n"


@pytest.fixture
def linted(project):
    project.write("src/old", "tidy\n")
    project.write("lint", LINT)
    project.prd(1)
    project.configure(checks=["sh lint"])
    return project


@PLACES
def test_a_new_file_is_checked(linted, place):
    linted.agent("write('src/new', 'untidy' if attempt == 1 else 'tidy'); complete()")
    result = linted.ralph("run", "--json", *place).json
    assert (result["verified"], linted.git("show", f"{result['branch']}:src/new")) == (True, "tidy")


@PLACES
def test_a_moved_file_fails_no_check(linted, place):
    linted.agent("sh('mv src/old src/new'); complete()")
    result = linted.ralph("run", "--json", *place).json
    assert (result["verified"], result["attention"], len(linted.calls()), linted.dirty()) == (True, [], 1, set())


def test_a_check_that_the_task_itself_writes_sees_its_files(project):
    project.prd(1)
    project.agent(f"write('lint', {LINT!r}); write('src/new', 'untidy' if attempt == 1 else 'tidy'); complete()")
    assert project.ralph("run", "--check", "test ! -e lint || sh lint").code == 0
    assert project.git("show", "HEAD:src/new") == "tidy"


def test_work_that_is_parked_leaves_the_users_index_as_it_was(linted):
    linted.write("mine")
    linted.git("add", "mine")
    linted.agent("sh('rm src/old'); write('src/new', 'untidy'); complete()")
    linted.ralph("run", "--max-retries", 0)
    assert linted.dirty() == {"A  mine"}


@pytest.mark.parametrize("then", ["true", "rm src/new", "echo mine > src/new"])
def test_nothing_stays_staged_after_a_kill_during_the_checks(linted, then):
    linted.agent("write('src/new' if call == 1 else 'src/other', 'tidy'); write('notes'); complete()")
    waits = f"if test -e notes && mkdir {linted.outside}/once; then touch {linted.outside}/reached; sleep 600; fi"
    linted.kill_during_a_call("run", "--check", waits)
    wait_until_the_run_is_past(linted)
    sh(linted, then)
    assert linted.ralph("resume").code == 0
    assert linted.dirty() == ({"?? src/new"} if "mine" in then else set())
    assert linted.committed() - BOOKKEEPING == {"notes", "src/new" if then == "true" else "src/other"}


def test_the_users_index_is_left_alone_where_no_check_asks_git(project):
    project.prd(1)
    project.agent("work()")
    assert project.ralph("run", "--check", "! grep -q S1.txt .git/index").code == 0
