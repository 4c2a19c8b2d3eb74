"""Seeded mixes of untidy checks, hooks and agents. Honest work takes one call, is verified, and lands with no litter."""

import os
import random

import pytest

from tests.e2e.test_git import BOOKKEEPING
from tests.e2e.test_users_files import sh

SEQUENCES = int(os.environ.get("SEQUENCES", 2))
PLACES = ([], [], ["--worktree"], ["--parallel", 2], ["--worktree", "--parallel", 3])
TESTS = 'n=0; for t in tests/test_*; do sh $t || exit 1; n=$((n + 1)); done; echo "# pass $n"\n'
FORMAT = 'for f in src/*; do grep -q formatted $f || echo "# formatted" >> $f; done'
CHECKS = (
    "echo $$ > run.log",
    "mkdir -p coverage; echo $$ > coverage/index",
    "mkdir -p dist; cp src/* dist",
    "rm -rf tmp; mkdir tmp; touch tmp/$$",
    "mkdir -p __pycache__; touch __pycache__/a.pyc",
    FORMAT,
    "touch README.md src/*",
    "git diff --quiet HEAD -- README.md",
    "! git stash | grep Saved || git stash pop",
    "git add -N .",
    "test -e node_modules/tool",
)
HOOKS = (
    ("pre-commit", "sh run-tests"),
    ("pre-commit", f"{FORMAT}; git add src"),
    ("pre-commit", f"grep -L formatted src/* | grep . || exit 0; {FORMAT}; exit 1"),
    ("pre-commit", "if git stash --keep-index | grep -q Saved; then git reset -q --hard; git stash pop -q --index; fi"),
    ("pre-commit", "echo $$ > hook.log"),
    ("commit-msg", 'echo "Change-Id: $$" >> "$1"'),
    ("post-commit", "mkdir -p tmp; git log -1 > tmp/last"),
)
HABITS = (
    "sh all-checks || true",
    "git add -A",
    "git add src tests CHANGES.md; git commit -qnm wip",
    "git switch -qc work-$$",
    "git stash -q; git stash pop -q",
    "mkdir -p tmp; echo $$ > tmp/scratch",
    "git add src tests; git clean -fdq",
    "sed -i.bak s/false/true/ prd.json; rm prd.json.bak",
    "echo Learned. >> progress.txt",
)
WORK = 'echo true > src/$T; echo sh src/$T > tests/test_$T.sh; grep -q $T CHANGES.md || echo \\"- $T\\" >> CHANGES.md'
USERS_FILES = {"edited": "Edited.\n", "staged": "Staged.\n", "notes": "Notes.\n", ".env": "A=1\n"}
TASKS = ("S1", "S2", "S3")


@pytest.mark.parametrize("seed", range(SEQUENCES))
def test_sequence(project, seed):
    chance = random.Random(seed)
    flags, checks = chance.choice(PLACES), [*chance.sample(CHECKS, chance.randint(0, 3)), "sh run-tests"]
    chance.shuffle(checks)
    hooks, habits = dict(chance.sample(HOOKS, chance.randint(0, 2))), chance.sample(HABITS, chance.randint(0, 3))
    detour, users = chance.choice(["", "", "blocked", "continue", "redo"]), chance.choice([{}, USERS_FILES])
    print(f"# {flags}, checks {checks}, hooks {hooks}, habits {habits}, {detour or 'straight'}, {list(users)}")

    files = {
        "run-tests": TESTS,
        "all-checks": "\n".join(checks),
        "CHANGES.md": "# Changes\n",
        "edited": "",
        "staged": "",
    }
    files |= {"src/main": "true\n# formatted\n", "tests/test_main.sh": "sh src/main\n", "node_modules/tool": ""}
    for name, text in (files | {".gitignore": "dist/\ntmp/\ncoverage/\nnode_modules/\n.env\n"}).items():
        project.write(name, text)
    project.prd(1, 2, 3)
    for name, text in users.items():
        project.write(name, text)
    project.git("add", "staged")
    for name, script in hooks.items():
        project.hook(name, script)
    project.configure(checks=checks, prove=True)
    project.agent(f"""
        sh(f"T={{task}}; {WORK}; " + {"; ".join([*habits, "true"])!r})
        is_first = task == "S2" and not (outside / "seen").exists() and not write(str(outside / "seen"))
        {{"blocked": blocked, "continue": carry_on}}.get({detour!r} if is_first else "", complete)()
    """)
    result = project.ralph("run", "--json", *flags).json
    if detour in ("blocked", "redo"):
        assert project.ralph("answer" if detour == "blocked" else "redo", "S2", "Go on.").code == 0
        result = project.ralph("run", "--json", *flags).json

    assert (result["status"], result["verified"], len(project.calls())) == ("complete", True, 3 + bool(detour))
    branch = result["branch"]
    added = set(
        project.git("diff", "--name-only", project.git("rev-list", "-1", "--grep=Prepare", branch), branch).split()
    )
    assert added - BOOKKEEPING == {
        "CHANGES.md",
        *(name for task in TASKS for name in (f"src/{task}", f"tests/test_{task}.sh")),
    }
    assert sorted(project.git("show", f"{branch}:CHANGES.md").splitlines()[1:]) == [f"- {task}" for task in TASKS]
    if "--worktree" in flags:
        assert project.ralph("merge").code == 0
    assert {name: project.read(name) for name in users} == users
    assert sh(project, "git diff --cached --name-only").stdout.split() == ["staged"] * bool(users)
    assert {line[3:] for line in project.dirty()} <= {*users, "run.log", "hook.log", "__pycache__/a.pyc"}
