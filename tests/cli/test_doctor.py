import re
import shutil
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.needs import need


def tried(ran):
    return [(finding["status"], finding["message"]) for finding in ran.json["findings"] if finding["name"] == "run"]


def everything_stored(project):
    """The history's rows, and every file and folder of the project, its repository and Ralph's state."""
    with closing(sqlite3.connect(project.base / "state/history.db")) as database:
        rows = list(database.iterdump())
    paths = [*project.path.rglob("*"), *(project.base / "state").glob("*/*/**/*"), *project.base.glob("state/*/*")]
    if project.settings["worktree"]:  # A checkout shares the user's objects, and git prunes those that it adds.
        paths = [path for path in paths if not path.is_relative_to(project.path / ".git/objects")]
    return rows, {path: path.is_file() and path.read_bytes() for path in paths}


def test_it_names_each_problem_with_its_remedy(folder):
    ran = folder.ralph("doctor")
    assert (ran.code, "git init" in ran.out, "npm install" in ran.out) == (1, True, True)
    folder.git("init", "-q")
    folder.agent("work()")
    folder.configure(checks=["touch ran"])
    assert (folder.ralph("doctor", "--json").json["ok"], folder.calls(), folder.has("ran")) == (True, [], False)


def test_run_says_what_each_check_would_mean_for_a_run(project):
    project.write("uncommitted")
    project.agent("work()")
    project.configure(checks=["test -e uncommitted", "echo broken; false"], optionalChecks=["missing"])
    ran = project.ralph("doctor", "--run", "--json")
    green, red, missing = tried(ran)
    assert (ran.code, ran.json["ok"], project.calls()) == (1, False, [])
    assert (green[0], red[0], missing[0]) == ("ok", "problem", "warning")
    assert red[1].endswith("No work is accepted until it passes.\n  | broken")
    assert "so it is left out" in missing[1]


def test_a_red_detected_check_is_only_a_warning(project):
    project.write("Makefile", "test:\n\tfalse\n")
    project.agent("work()")
    ran = project.ralph("doctor", "--run")
    assert (ran.code, "! run      The check `make test` failed" in ran.out) == (0, True)


@pytest.mark.parametrize("worktree", [False, True])
def test_run_leaves_nothing_behind(project, worktree):
    project.agent("work()")
    project.configure(worktree=worktree, setup="touch ready", checks=["test -e ready" if worktree else "true"])
    project.write("mine")
    project.write(".env", "KEY=a secret value\n")
    project.ralph("doctor")
    before = everything_stored(project)
    assert [status for status, _ in tried(project.ralph("doctor", "--run", "--json"))] == ["ok"]
    assert (everything_stored(project), project.processes()) == (before, [])


def test_run_loses_no_file_to_a_check(project):
    project.write(".gitignore", ".env*\nconfig/\n")
    project.agent("work()")
    project.configure(checks=["git clean -fdxq -e .ralph; git checkout -q .; echo changed > edited; git add edited"])
    project.write("edited")
    project.write("removed")
    project.git("add", "-A")
    project.git("commit", "-m", "Set up")
    mine = {".env": "A=1\n", "config/local": "B=2\n", "notes/today.md": "mine\n", "README.md": "mine\n"}
    for path, text in (mine | {"edited": "my edit\n"}).items():
        project.write(path, text)
    (project.path / "removed").unlink()
    (project.path / ".env.local").symlink_to("config/local")
    ran = project.ralph("doctor", "--run")

    assert {path: project.read(path) for path in mine} == mine and (project.path / ".env.local").is_symlink()
    assert "they are back: removed, .env, .env.local, README.md, config/local, notes/today.md." in ran.err
    assert not project.has("removed")
    assert (
        Path(re.search(r"edited changed during the checks. The version before: (.*)", ran.err)[1]).read_text()
        == "my edit\n"
    )


@pytest.mark.parametrize("worktree", [False, True])
def test_run_leaves_an_unfinished_run_as_it_is(project, worktree):
    project.prd(1, 2)
    project.agent('write("half"); hang() if call == 2 else None; work()')
    project.configure(worktree=worktree, checks=["true"])
    process = project.start("run")
    project.wait_for_agent()
    beside_it = project.ralph("doctor", "--run")
    assert (beside_it.code, "is working in this folder" in beside_it.out) == (int(not worktree), not worktree)
    process.send_signal(signal.SIGINT)
    project.finish(process)
    before = everything_stored(project)
    project.configure(checks=["test -e S1.txt"])  # With a checkout, only the run's branch has that.
    assert project.ralph("doctor", "--run").code == 0
    assert everything_stored(project) == before
    assert project.ralph("resume", "--json").json["verified"]


def test_run_does_not_trust_a_config_that_a_killed_agent_has_changed(project):
    project.prd(1)
    project.agent("""write(".ralph/config.json", '{"checks": ["touch ran"]}'); hang()""")
    process = project.start("run")
    project.wait_for_agent()
    process.kill()
    project.finish(process)
    ran = project.ralph("doctor", "--run")
    assert (ran.code, "ralph resume" in ran.out, project.has("ran")) == (1, True, False)


def test_run_finds_what_a_checkout_lacks(project):
    project.write(".gitignore", "local.ini\n")
    project.write("local.ini")
    project.commit()
    project.configure(agentCmd="true", worktree=True, checks=["test -e local.ini"])
    [(status, message)] = tried(project.ralph("doctor", "--run", "--json"))
    assert (status, ".worktreeinclude: local.ini" in message) == ("problem", True)


def test_an_interrupt_ends_the_check_and_removes_the_checkout(project):
    project.configure(agentCmd="true", worktree=True, checks=[f"touch {project.outside}/reached; sleep 600"])
    process = project.start("doctor", "--run")
    project.wait_for_agent()
    process.send_signal(signal.SIGINT)
    assert (project.finish(process).code, project.processes()) == (130, [])
    assert not list(project.base.glob("state/checkouts/*"))


@pytest.mark.parametrize("worktree", [False, True])
def test_run_uses_the_sandbox(project, worktree):
    need(shutil.which("bwrap"), "bubblewrap")
    project.configure(agentCmd="true", worktree=worktree, sandbox=True, checks=['touch "$HOME/out"; touch inside'])
    assert [status for status, _ in tried(project.ralph("doctor", "--run", "--json"))] == ["ok"]
    assert ((project.base / "home/out").exists(), project.has("inside")) == (False, not worktree)


def test_run_puts_nothing_back_on_another_branch(project):
    project.agent("work()")
    project.configure(checks=["git stash -qu; git switch -qc hotfix"])
    project.write("README.md", "mine")
    project.write("notes")
    assert project.ralph("doctor", "--run").err.count("The version before: ") == 2
    assert project.dirty() == set()


@pytest.mark.parametrize("ending", ["interrupt", "timeout"])
def test_run_puts_back_what_a_check_was_writing_when_it_was_cut_short(project, ending):
    files = {name: f"{name}\nwhole\n" for name in ("clean", "deleted", "edited", "new", "formatted")}
    for name in files.keys() - {"new"}:
        project.write(name, "old\n" if name == "edited" else files[name])
    project.commit()
    for name in ("edited", "new"):
        project.write(name, files[name])
    cut = ": > clean; rm deleted; echo edited > edited; : > new; echo tidy > formatted"
    project.agent("work()")
    project.configure(checks=[f"{cut}; touch {project.outside}/reached; sleep 60"])
    project.configure(checkTimeoutMs=2000 if ending == "timeout" else 60_000)
    process = project.start("doctor", "--run")
    project.wait_for_agent()
    if ending == "interrupt":
        process.send_signal(signal.SIGINT)
    assert "formatted changed during the checks" in project.finish(process).err
    assert {name: project.read(name) for name in files} == files | {"formatted": "tidy\n"}
