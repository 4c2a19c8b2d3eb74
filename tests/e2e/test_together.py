"""The features in combination, in awkward repositories, and over a long night of faults."""

import os
import shutil

import psutil
import pytest

from tests.jobs.support import Jobs
from tests.support.needs import need
from tests.support.project import story, wait_until

pytestmark = pytest.mark.slow

BIG_FILES = int(os.environ.get("BIG_FILES", 2000))
SOAK_ROUNDS = int(os.environ.get("SOAK_ROUNDS", 60))

INTERRUPTED_ONCE = """
    if phase == "review":
        emit({"criteria": [{"number": 1, "met": True}]})
    elif phase != "implement":
        print("medium\\nREADY_FOR_NEXT_TASK")
    elif not (outside / "once").exists():
        write("half"); signal_test("once"); hang()
    else:
        work()
"""


def add_backlog(project, kind, folder):
    if kind == "prd":
        project.prd(1, 2, 3, name=f"{folder}/prd.json", commit=False, branchName="ralph/all")
    elif kind == "checklist":
        project.write(f"{folder}/fix_plan.md", "- [ ] One\n- [ ] Two\n- [ ] Three\n")
    else:
        project.write(f"{folder}/.keep")
        for title in ("One", "Two", "Three"):
            project.ralph("ticket", "create", title, cwd=project.path / folder)


def shape_repository(project, shape):
    project.git("init", "-q", "-b", "trunk")
    if shape == "no commits":
        return
    for number in range(BIG_FILES if shape == "big" else 1):
        project.write(f"src/{number % 100}/{number}.txt", str(number))
    project.git("add", "--all")
    project.git("-c", "gc.auto=0", "commit", "-qm", "fixture")  # A gc in the background would pass for Ralph's process.
    if shape == "submodule":
        project.git("clone", "-q", ".", str(project.outside / "library"))
        project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(project.outside / "library"))
        project.commit()


@pytest.mark.parametrize(
    ("kind", "shape", "where"),
    [
        ("prd", "big", "."),
        ("tickets", "submodule", "app"),
        ("checklist", "no commits", "app"),
        ("tickets", "no commits", "."),
    ],
)
def test_parallel_review_sandbox_background_and_a_crash(folder, kind, shape, where):
    need(shutil.which("bwrap"), "bubblewrap")
    shape_repository(folder, shape)
    add_backlog(folder, kind, where)
    folder.write("mine.txt")
    folder.hook("pre-commit", "git diff --cached --check")
    folder.agent(INTERRUPTED_ONCE)
    folder.configure(sandbox={"writable": [str(folder.outside)]})
    here, before = folder.path / where, folder.dirty()
    arguments = ("run", "--parallel", "2", "--review", "--check", "true", "--background")

    assert folder.ralph(*arguments, cwd=here).code == 0
    folder.wait_for_agent()
    Jobs(folder).supervisor("loop-1").kill()
    folder.wait_until_nothing_runs(5)
    folder.ralph(*arguments, cwd=here)

    assert "Ralph completed all tasks!" in folder.ralph("job", "output", "loop-2", "--wait", cwd=here).out
    assert (len(folder.subjects()), folder.has(f"{where}/half")) == (3, True)
    assert "?? mine.txt" in folder.dirty() <= before
    assert len(folder.git("worktree", "list").splitlines()) == 1


ERRATIC = """
    import random
    roll = random.Random(f"{task} {round} {attempt} {call}").randrange(20)
    write(f"work/{task}", task)
    faults = [
        lambda: sys.exit("boom"),
        lambda: os.kill(os.getpid(), 9),
        lambda: (print("Shall I go on?"), sys.exit()),
        lambda: (write(f"work/{task}", f"{task} {call}"), carry_on(), sys.exit()),
        lambda: write("prd.json", "["),
        lambda: write("bad"),
        lambda: os.remove("tests/test_kept.py"),
        lambda: sh("git add -A && git commit -m wip"),
        lambda: sh("git reset -q --hard && git clean -fdq -e work"),
        lambda: subprocess.Popen(["sleep", "600"], start_new_session=True),
        lambda: print("noise " * 100_000),
    ]
    sh("rm -f bad")
    faults[roll]() if roll < len(faults) else None
    complete(learnings=[f"Lesson {call}"])
"""


@pytest.mark.timeout(SOAK_ROUNDS * 3)
def test_a_long_run_with_random_faults_stays_flat_and_loses_nothing(project):
    project.write("tests/test_kept.py")
    project.prd(*(story(number) for number in range(SOAK_ROUNDS)))
    project.write("README.md", "my edit")
    project.write("mine.txt")
    project.agent(ERRATIC)
    with (project.outside / "progress").open("w") as progress:
        process = project.start(
            "run", SOAK_ROUNDS * 2, "--check", "test ! -e bad", "--max-retries", "30", stderr=progress
        )
    watched, samples = psutil.Process(process.pid), []

    def sampled_to_the_end():
        try:
            samples.append((watched.memory_info().rss, watched.num_fds(), len(watched.children(recursive=True))))
        except psutil.Error:
            return True
        return process.poll() is not None

    wait_until(sampled_to_the_end, SOAK_ROUNDS * 3)
    assert project.finish(process).code == 0
    third = len(samples) // 3
    early, late = ([max(column) for column in zip(*part, strict=True)] for part in (samples[:third], samples[-third:]))
    print(f"Peak bytes, open files and processes: {early} in the first third, {late} in the last.")
    assert (late[0] < early[0] * 1.25, late[1] < 30, late[2] < 10) == (True, True, True)
    assert (
        len(set(project.subjects()))
        == len(project.subjects())
        == len(project.git("ls-files", "work").split())
        == SOAK_ROUNDS
    )
    assert (project.dirty(), project.read("README.md")) == ({" M README.md", "?? mine.txt"}, "my edit")
    assert (project.has("tests/test_kept.py"), project.processes()) == (True, [])
