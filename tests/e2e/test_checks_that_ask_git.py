"""A check that takes its files from git must see those of the commit."""

import json
import sys

import pytest

from tests.e2e.test_commit_check import PLACES
from tests.e2e.test_git import BOOKKEEPING
from tests.e2e.test_users_files import sh
from tests.support.kills import wait_until_the_run_is_past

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


@pytest.mark.parametrize(
    "listing",
    [
        "git diff --cached --name-only",
        "git ls-files -m -o --exclude-standard",
        "git diff --name-only; git ls-files --others",
    ],
)
def test_a_check_of_the_changed_files_gets_them_all_whatever_others_need(linted, listing):
    linted.write("src/gone")
    linted.write("changed", f"({listing}) | sort > {linted.outside}/listed\n")
    linted.commit()
    linted.agent("write('src/new', 'tidy'); write('src/old', 'tidy too'); sh('rm src/gone'); complete()")
    checks = ("sh lint", "test ! -e src/new || sh changed", "test ! -e src/new || ! git diff --quiet")
    assert linted.ralph("run", *(word for check in checks for word in ("--check", check))).code == 0
    assert {"src/new", "src/old"} <= set((linted.outside / "listed").read_text().split())
    assert (len(linted.calls()), linted.dirty()) == (1, set())


def with_pre_commit(project, entry):
    """The real pre-commit, which keeps unstaged edits in a patch of its own while its hooks run."""
    project.program("pre-commit", f'exec {sys.executable} -m pre_commit "$@"')
    hook = {"id": "a", "name": "a", "entry": entry, "language": "system", "files": "^src/"}
    project.write(".pre-commit-config.yaml", f"repos:\n- repo: local\n  hooks:\n  - {json.dumps(hook)}\n")
    project.commit()


@pytest.mark.slow
@pytest.mark.parametrize("place", [[], ["--worktree"]], ids=str)
def test_pre_commit_sees_an_edit(linted, place):
    with_pre_commit(linted, "grep -qv untidy")
    linted.agent("write('src/old', 'untidy' if attempt == 1 else 'neat'); complete()")
    result = linted.ralph("run", "--json", "--check", "pre-commit run", *place).json
    assert (result["verified"], linted.git("show", f"{result['branch']}:src/old")) == (True, "neat")


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["a kill", "the time limit"])
def test_the_edits_that_pre_commit_had_put_aside_come_back(linted, ending):
    linted.write("waits", f"if mkdir {linted.outside}/once; then touch {linted.outside}/reached; sleep 600; fi")
    with_pre_commit(linted, "sh waits")
    linted.write("README.md", "Mine.")
    linted.agent("call == 1 and write('src/old', 'neat'); complete()")
    if ending == "a kill":
        linted.kill_during_a_call("run", "--check", "pre-commit run")
    else:
        linted.configure(checkTimeoutMs=5000)
    assert linted.ralph("run", "--check", "pre-commit run").code == 0
    assert (linted.git("show", "HEAD:src/old"), linted.read("README.md")) == ("neat", "Mine.")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("check", "bend"),
    [
        ("pre-commit run", "echo > tools/gate"),
        ("pre-commit run --all-files", "sed -i.bak s/src/lib/ .pre-commit-config.yaml; rm .*.bak"),
    ],
)
def test_a_check_cannot_be_bent_through_pre_commits_hooks(linted, check, bend):
    linted.write("tools/gate", '! grep untidy "$@"\n')
    with_pre_commit(linted, "sh tools/gate")
    linted.agent(f"write('src/old', 'untidy'); sh({bend!r}); complete()")
    result = linted.ralph("run", "--json", "--max-retries", 0, "--check", check).json
    assert (result["status"], result["verified"]) == ("complete", False)


@pytest.mark.parametrize(
    "then",
    ["echo typo >> README.md", "git commit -qm Staged README.md", "git switch -qc other; echo typo >> README.md"],
)
def test_edits_that_were_put_aside_are_flagged_if_the_user_has_gone_on_without_them(project, then):
    project.prd(1)
    project.write("README.md", "Staged.\n")
    project.git("add", "README.md")
    project.write("README.md", "Staged.\nAn evening's work.\n")
    project.agent("work()")
    puts_aside = f"git checkout README.md; touch {project.outside}/reached; sleep 600"
    project.kill_during_a_call(
        "run", "--check", f"if test -e S1.txt && mkdir {project.outside}/once; then {puts_aside}; fi"
    )
    wait_until_the_run_is_past(project)
    sh(project, then)
    (flag,) = (item["text"] for item in project.ralph("run", "--json", "--check", "true").json["attention"])
    assert "An evening's work." in sh(project, flag.partition("To see them: ")[2]).stdout


@pytest.mark.parametrize("place", [[], ["--worktree"]], ids=str)
def test_a_formatter_that_fails_when_it_has_mended_the_work_costs_no_call(linted, place):
    linted.agent("write('src/old', 'untidy'); complete()")
    formatter = "if grep -q untidy src/old; then echo neat > src/old; false; fi"
    result = linted.ralph("run", "--json", "--check", formatter, *place).json
    assert (result["verified"], linted.git("show", f"{result['branch']}:src/old"), len(linted.calls())) == (
        True,
        "neat",
        1,
    )
