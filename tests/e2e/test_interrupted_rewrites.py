"""A formatter that is cut short, as a hook or a check, costs no file. A stop or a kill costs no call either."""

import itertools
import os
import random
import re
import subprocess

import pytest

from tests.support.combinations import each_value_once
from tests.support.kills import end_at_signal, wait_until_the_run_is_past, waits_once

BEFORE = {"lib/clean": "clean\n", "lib/edited": "old\n", "lib/users": "old\n"}
TASKS = {"lib/edited": "old\nthe task's line\n", "new/added": "the task's file\n"}
USERS = {"lib/users": "old\nthe user's line\n", "notes/draft": "the user's file\n"}
FILES = [*BEFORE | TASKS | USERS, "prd.json"]

# How programs replace the file $f with the text in $copy. The run ends between the two steps.
WAYS = {
    "empties it": (": > $f", "cat $copy > $f"),
    "writes in pieces": ("head -c 3 $copy > $f", "tail -c +4 $copy >> $f"),
    "deletes it": ("rm $f", "cp $copy $f"),
    "renames it": ("mv $f $f.bak", "cp $copy $f; rm $f.bak"),
    "writes beside it": ("cp $copy $f.tmp", "mv $f.tmp $f"),
}
ENDINGS = ["terminate", "kill", "timeout"]
CASES = list(itertools.product(WAYS, ["hook", "check"], ENDINGS, ["", "--worktree", "--parallel=2"]))


def formatter(project, way):
    """A script that rewrites every file as it is. The first time that it sees the task's work, it waits halfway."""
    first, second = WAYS[way]
    each = f"for f in $files; do copy={project.outside}/$(echo $f | tr / -);"
    return f"""
        test -e new/added || exit 0
        files=$(ls {" ".join(FILES)} 2>/dev/null)
        {each} cp $f $copy; {first}; done
        {waits_once(project)}
        {each} {second}; done
    """


@pytest.mark.parametrize(
    ("way", "by", "how", "place"), CASES if os.environ.get("ALL_COMBINATIONS") else random.Random(0).sample(CASES, 10)
)
def test_the_next_run_ends_as_if_nothing_had_happened(project, way, by, how, place):
    for name, text in BEFORE.items():
        project.write(name, text)
    project.prd(1)
    for name, text in USERS.items():
        project.write(name, text)
    project.agent(f"[write(name, text) for name, text in {TASKS}.items() if call == 1]; complete()")
    project.program("formatter", formatter(project, way))
    if by == "hook":
        project.hook("pre-commit", "formatter")
    check = f"grep -q clean lib/clean && {'formatter' if by == 'check' else 'true'}"
    arguments = "run", "--json", "--check", check, *place.split()

    if how == "timeout":
        project.configure(checkTimeoutMs=3000)
    else:
        end_at_signal(project, how, *arguments)
    result = project.ralph(*arguments).json

    branch = result["branch"]
    assert (result["status"], len(project.calls())) == ("complete", 2 if how == "timeout" else 1)
    assert project.committed(branch) - {"prd.json", "progress.txt", ".last-branch"} == TASKS.keys()
    assert {name: project.git("show", f"{branch}:{name}") + "\n" for name in BEFORE | TASKS} == BEFORE | TASKS
    assert {name: project.read(name) for name in USERS} == USERS
    left = {line for line in project.dirty() if by == "hook" or not line.endswith((".bak", ".tmp"))}
    assert left == {" M lib/users", "?? notes/draft"}


def test_a_folder_that_has_taken_a_files_name_during_a_stopped_check_stays(project):
    project.write("notes")
    project.prd(1)
    project.agent("write('added'); complete()")
    wait = f"touch {project.outside}/reached; sleep 60"
    process = project.start("run", "--check", f"test ! -e added || {{ {wait}; }}")
    project.wait_for_agent()
    (project.path / "notes").unlink()
    project.write("notes/first", "mine\n")
    process.terminate()
    assert (project.finish(process).code, project.read("notes/first")) == (130, "mine\n")


@each_value_once(
    pytest.mark.parametrize("how", ["terminate", "kill"]),
    pytest.mark.parametrize("when", ["test -e added", "true"], ids=["after the call", "before the first round"]),
    pytest.mark.parametrize("act", ["rm .env", "echo MODE=test > .env", "git clean -fdXq"]),
)
def test_a_private_file_that_an_interrupted_check_changed_is_put_back_or_flagged(project, how, when, act):
    project.write(".gitignore", ".env\n")
    project.prd(1)
    project.write(".env", "MODE=mine\n")
    project.agent("write('added'); complete()")
    check = f"if {when} && test ! -e {project.outside}/once; then {act}; {waits_once(project)}; fi"
    results = end_at_signal(project, how, "run", "--check", check) + project.ralph("run", "--check", check).out
    assert ".env was changed" in results if "echo" in act else project.read(".env") == "MODE=mine\n"


@pytest.mark.parametrize("how", ["terminate", "kill"])
def test_the_tasks_file_is_put_back_whatever_an_interrupted_check_wrote_there(project, how):
    project.prd(1)
    project.agent("write('added', 'whole\\n'); complete()")
    check = f"if test -e added -a ! -e {project.outside}/once; then seq 50 > added; {waits_once(project)}; fi"
    end_at_signal(project, how, "run", "--check", check)
    assert (project.ralph("run", "--check", check).code, len(project.calls())) == (0, 1)
    assert project.git("show", "HEAD:added") == "whole"


@pytest.mark.parametrize("how", ["terminate", "kill"])
def test_a_redo_that_was_cut_short_in_a_hook_can_be_repeated(project, how):
    project.prd(1)
    project.agent("write('added'); complete()")
    project.ralph("run")
    project.hook("pre-commit", f"{waits_once(project)}; true")
    end_at_signal(project, how, "redo", "S1")
    assert project.ralph("redo", "S1").code == 0
    assert (project.passes(), project.has("added"), project.dirty()) == ({"S1": False}, False, set())
    assert (project.ralph("run").code, project.has("added"), project.dirty()) == (0, True, set())


@each_value_once(
    pytest.mark.parametrize("by", ["hook", "check"]),
    pytest.mark.parametrize(
        "afterwards",
        [
            "echo x > mine; git add mine; git commit -qnm Mine mine",
            "echo x > mine; git add mine; git commit -qnm Mine",
            "git switch -qc other; git switch -q -",
            "git switch -qc other",
        ],
    ),
)
def test_what_you_do_in_git_after_a_kill_lets_no_half_written_file_land(project, by, afterwards):
    project.write("draft", "mine\n")
    project.prd(1)
    project.write("draft", "mine\nand more\n")
    project.agent("write('added', 'one\\ntwo\\n' if call == 1 else 'again'); complete()")
    cut = (
        f"if test -e added -a ! -e {project.outside}/once; then echo one > added; : > draft; {waits_once(project)}; fi"
    )
    if by == "hook":
        project.hook("pre-commit", cut)
    arguments = "run", "--check", cut if by == "check" else "true"
    end_at_signal(project, "kill", *arguments)
    wait_until_the_run_is_past(project)
    subprocess.run(afterwards, shell=True, cwd=project.path, env=project.env, check=True)
    project.ralph(*arguments)
    assert (project.read("added"), project.read("draft"), len(project.calls())) == ("one\ntwo\n", "mine\nand more\n", 1)
    assert project.dirty() == {" M draft"}


def test_the_tasks_version_of_a_file_that_you_edit_is_saved_too(project):
    project.prd(1)
    project.agent("(write('added', 'a\\nb\\nc\\n'), carry_on()) if call == 1 else complete()")
    project.ralph("run", 1)
    project.write("added", "a\nb\n")
    ref = re.search(r"--source (\S+)", project.ralph("run").out)[1]
    assert (project.git("show", f"{ref}:added"), project.git("show", f"{ref}~:added")) == ("a\nb", "a\nb\nc")


@pytest.mark.parametrize("how", ["terminate", "timeout"])
def test_a_loop_without_commits_also_undoes_what_an_interrupted_check_wrote(project, how):
    project.agent("call == 1 and write('added', 'whole'); complete()")
    readme = project.read("README.md")
    cut = f"if test -e added -a ! -e {project.outside}/once; then : > added; : > README.md; {waits_once(project)}; fi"
    if how == "timeout":
        project.configure(checkTimeoutMs=2000)
        project.ralph("loop", "x", "--check", cut)
    else:
        end_at_signal(project, how, "loop", "x", "--check", cut)
    assert (project.read("added"), project.read("README.md"), project.dirty()) == ("whole", readme, {"?? added"})
