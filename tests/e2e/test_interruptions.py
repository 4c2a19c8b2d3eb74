"""Seeded mixes of where a run is ended, what had been done to git by then, and what the user does before resuming."""

import os
import random

import pytest

from tests.e2e.test_users_files import sh
from tests.support.kills import wait_until_the_run_is_past
from tests.support.project import wait_until

SEQUENCES = int(os.environ.get("SEQUENCES", 2))
HARD_SEEDS = (54, 61, 177)  # Rare mixes, which always run.
PLACES = ([[]], [[]], [[], ["--parallel", 2]], [["--parallel", 2]], [["--worktree"], ["--worktree", "--parallel", 2]])
STEPS = ("agent", "check", "check", "reviewer", "pre-commit", "pre-commit", "commit-msg", "post-commit")
HOOKS = ("pre-commit", "commit-msg", "post-commit")
HABITS = ("true", "git add -A", "git reset -q")
STASHING_HABITS = ("git stash -qu", "git stash -qa", "git stash -qu --keep-index", "git stash -q; git stash pop -q")
USERS_ACTIONS = (
    "git status",
    "git add -A",
    "git add -u",
    "git add -N .",
    "git reset -q",
    "echo more >> other; git commit -qnm Mine other",
    "echo more >> other",
    "git stash -q | true; git stash pop -q",
    "git stash pop -q",
    "git switch -qc elsewhere; git switch -q trunk",
    "git commit -qn --amend --only -m Reworded",
    "git gc -q",
    "git merge -q --ff-only side",
    "git rebase -q --autostash side",
)
USERS_FILES = {"edited": "Edited.\n", "staged": "Staged.\n", "notes": "Notes.\n", ".env": "A=1\n"}
WORK = {"README.md": "New.", "new": "New too."}
VERDICT = {"criteria": [{"number": 1, "met": True, "finding": "Seen."}]}


def prepare(project, seed):
    """Every step runs `outside/STEP`, once, if it is there."""
    for name in ("edited", "staged", "other", "old"):
        project.write(name)
    project.write(".gitignore", ".env\n")
    project.prd(1)
    sh(project, "git switch -qc side; echo theirs > theirs; git add theirs; git commit -qm Theirs; git switch -q trunk")
    for name, text in USERS_FILES.items():
        project.write(name, text)
    project.git("add", "staged")
    project.program("step", f"if mv {project.outside}/$1 {project.outside}/now; then . {project.outside}/now; fi 2>&-")
    project.configure(checks=["git ls-files; " * (seed % 2) + "test ! -e new || step check"])
    for hook in HOOKS:
        project.hook(hook, f'test -z "$RALPH_RUN_ID" || step {hook}')
    project.agent(f"""
        if phase == "review":
            sh("step reviewer"); emit({VERDICT})
        else:
            [write(name, text) for name, text in {WORK}.items()]; sh("rm -f old; step agent"); complete()
    """)


def interrupt(project, chance, flags, step):
    ending, actions = chance.choice(["terminate", "kill", "kill"]), chance.sample(USERS_ACTIONS, chance.randint(1, 2))
    habit = chance.choice(HABITS + STASHING_HABITS * (step in ("check", "pre-commit")))
    if (step, ending) == ("agent", "kill"):  # Ralph has not seen that work, so files written anew are the user's.
        actions = [action for action in actions if "stash" not in action]
    print(f"# {flags}: {ending} in the {step}, after `{habit}`. Then {actions}.")
    (project.outside / step).write_text(f"{habit}; touch {project.outside}/reached; sleep 600")
    process = project.start("run", "--review", *flags)
    wait_until(lambda: (project.outside / "reached").exists() or process.poll() is not None)
    getattr(process, ending)()
    project.finish(process)
    for name in ("reached", step):
        (project.outside / name).unlink(missing_ok=True)
    wait_until_the_run_is_past(project)
    for action in actions:
        sh(project, action)


@pytest.mark.parametrize("seed", sorted({*range(SEQUENCES), *HARD_SEEDS}))
def test_the_work_lands_once_and_the_users_files_stay(project, seed):
    chance = random.Random(seed)
    prepare(project, seed)
    places, steps = chance.choice(PLACES), sorted(chance.choices(STEPS, k=chance.randint(1, 2)), key=STEPS.index)
    for step in steps:
        interrupt(project, chance, chance.choice(places), step)
    result = project.ralph("run", "--review", "--json", *chance.choice(places)).json
    assert_it_landed_once(project, result, 1 + steps.count("agent"))


@pytest.mark.parametrize("seed", range(SEQUENCES))
def test_so_it_does_if_the_user_acts_while_the_run_goes_on(project, seed):
    chance = random.Random(seed)
    prepare(project, seed)
    flags, actions = chance.choice(chance.choice(PLACES)), chance.sample(USERS_ACTIONS, chance.randint(1, 2))
    step = chance.choice(
        [step for step in STEPS if flags or step not in ("agent", "reviewer")]
    )  # Those are the agent's.
    print(f"# {flags}: in the {step}, {actions}.")
    waiting = f"touch {project.outside}/reached; until test -e {project.outside}/go; do sleep 0.01; done"
    (project.outside / step).write_text(waiting)
    process = project.start("run", "--review", "--json", *flags)
    project.wait_for_agent()
    for action in actions:
        sh(project, action)
    project.release_agent()
    result = project.finish(process).json
    assert_it_landed_once(
        project, project.ralph("resume", "--json").json if result["status"] == "blocked" else result, 1
    )


def assert_it_landed_once(project, result, expected_calls):
    branch, calls = result["branch"] or "trunk", [call for call in project.calls() if call["phase"] != "review"]
    assert (result["status"], len(calls)) == ("complete", expected_calls)
    assert {name: project.git("show", f"{branch}:{name}") for name in WORK} == WORK
    assert project.git("ls-tree", branch, "old") == ""
    assert '"passes": true' in project.git("show", f"{branch}:prd.json")
    assert len(project.git("log", "--format=%s", branch, "--", "new").splitlines()) == 1
    assert {name: project.read(name) for name in USERS_FILES} == USERS_FILES
    assert {line[3:] for line in project.dirty()} - {"other"} == {"edited", "staged", "notes"}
