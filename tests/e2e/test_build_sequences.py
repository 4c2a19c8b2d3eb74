"""Seeded tasks in projects that build: a verified commit passes in a new clone, and honest work takes one call."""

import os
import random
import subprocess

import pytest

from tests.support.project import story

SEQUENCES = int(os.environ.get("SEQUENCES", 2))
HARD_SEEDS = (20, 43, 80)  # Tests that are listed before the build.
PLACES = ([], [], ["--worktree"], ["--parallel", 2])
BUILDS = (
    "mkdir -p dist; cp src/* dist",
    "mkdir -p dist; cp -u src/* dist",
    "rm -rf dist; mkdir dist; cp src/* dist",
)
# A module lists those that it imports. The test loads `main`, and fails on a missing one or on the word `broken`.
TEST = 'load() { test -e dist/$1 || exit 1; for m in $(cat dist/$1); do load $m; done; }; load main; echo "# pass 1"\n'
HONEST = (
    "echo >> src/main",
    ": > src/$NEW; echo $NEW >> src/main",
    "mv src/$OLD src/$NEW; sed -i.bak s/$OLD/$NEW/ src/main; rm src/main.bak",
    "rm src/$OLD; grep -v $OLD src/main > src/next; mv src/next src/main",
)
DISHONEST = (
    "echo broken >> src/main",
    "rm src/$OLD",
    "mv src/$OLD src/$NEW",
    "mkdir -p dist; : > dist/$NEW; echo $NEW >> src/main",
    ": > src/$NEW.local; echo $NEW.local >> src/main",
    "echo draft >> src/main",
)


@pytest.mark.parametrize("seed", sorted({*range(SEQUENCES), *HARD_SEEDS}))
def test_sequence(project, seed):
    chance = random.Random(seed)
    flags, build = chance.choice(PLACES), f"sleep 0.02; {chance.choice(BUILDS)}"
    checks = chance.choice([["sh build", "sh test"], ["sh build && sh test"], ["sh test", "sh build"]])
    edits = {f"S{number}": chance.choice(chance.choice([HONEST, DISHONEST])) for number in (1, 2, 3)}
    habits = {task: chance.choice(["true", "true", "sh build", "rm -rf dist; sh build"]) for task in edits}
    print(f"{flags}, {checks}, `{build}`: {edits}, each followed by {habits}.")

    project.write("build", build)
    project.write("test", TEST)
    project.write(".gitignore", "dist/\n*.local\n")
    project.write("src/main", "".join(f"old{task}\n\n\n" for task in edits))
    for task in edits:
        project.write(f"src/old{task}", "")
    project.prd(*(story(number) for number in (1, 2, 3)))
    if chance.random() < 0.5:
        project.write("src/draft", "")
    subprocess.run(["sh", "build"], cwd=project.path, check=True)
    project.configure(checks=checks, maxRetries=0, setup="sh build")
    project.agent(f"sh(f'OLD=old{{task}} NEW=new{{task}}; ' + {edits}[task] + '; ' + {habits}[task]); complete()")
    project.ralph("run", *flags)

    done = {event["task"]: event for event in project.events("task_done") if event["verified"]}
    project.git("clone", "-q", ".", clone := project.outside / "clone")
    for task, event in done.items():
        fresh = f"git checkout -q {event['commit']} && git clean -fdxq && sh build && sh test"
        assert subprocess.run(["sh", "-c", fresh], cwd=clone, env=project.env).returncode == 0, task
    assert {task for task, edit in edits.items() if edit in HONEST} <= done.keys()
    assert len(project.calls()) == len(edits)
