"""A formatter that is stopped or killed halfway, as a hook or a check, costs no file and no call."""

import itertools
import os
import random
import signal

import pytest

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
CASES = list(
    itertools.product(WAYS, ["hook", "check"], [signal.SIGTERM, signal.SIGKILL], ["", "--worktree", "--parallel=2"])
)


def formatter(project, way):
    """A script that rewrites every file as it is. The first time that it sees the task's work, it waits halfway."""
    first, second = WAYS[way]
    each = f"for f in $files; do copy={project.outside}/$(echo $f | tr / -);"
    return f"""
        test -e new/added || exit 0
        files=$(ls {" ".join(FILES)} 2>/dev/null)
        {each} cp $f $copy; {first}; done
        mkdir {project.outside}/once 2>/dev/null && touch {project.outside}/reached && sleep 60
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
    project.agent(f"[write(name, text) for name, text in {TASKS}.items()]; complete()")
    project.program("formatter", formatter(project, way))
    if by == "hook":
        project.hook("pre-commit", "formatter")
    check = f"grep -q clean lib/clean && {'formatter' if by == 'check' else 'true'}"
    arguments = "run", "--json", "--check", check, *place.split()

    process = project.start(*arguments)
    project.wait_for_agent()
    process.send_signal(how)
    process.communicate()
    result = project.ralph(*arguments).json

    branch = result["branch"]
    assert (result["status"], len(project.calls())) == ("complete", 1)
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
