"""Leaves a task unfinished in each state that it can be in, one state a function.

The release ran these to make the recordings in `unfinished-2/`. The tests run them again, to compare the stored names.
"""

import json
from pathlib import Path

from tests.support.plans import KIRO, SPEC_KIT, one_file, task_master, task_master_task
from tests.support.project import wait_until

RECORDINGS = Path(__file__).with_name("unfinished-2")
USERS_FILES = {
    "README.md": "My edit.\n",
    "notes/todo.txt": "Mine, and untracked.\n",
    "staged.txt": "Edited after staging.\n",
    "private.env": "Mine, and ignored.\n",
}
STAGED = "As it was staged."
CONFIG = json.dumps({"agentCmd": "scripted", "checks": ["check"], "maxRetries": 0})
CHECK = "echo checked > check.log; test ! -e bad"
_HANG = "touch $TEST_PROJECT/outside/reached; sleep 600"
_TICKET = "---\nid: t-1\nstatus: open\ndeps: []\ntype: task\npriority: 2\n---\n# Export orders\n"

STATES = {}


def state(function):
    STATES[function.__name__.replace("_", "-")] = function
    return function


def install(project, agent, check=CHECK):
    """Puts the agent and the check on PATH, so that no stored command holds a path."""
    project.program("scripted", f"exec {project.agent_command(agent)}")
    project.program("check", check)


@state
def working(project):
    """Killed in the second round of S2, whose agent had made a commit and spoiled the list and the config."""
    agent = """
        if task == "S1":
            work()
        elif call == 2:
            write("first.txt", "first\\n"); carry_on(summary="The first part is there")
        else:
            write("half.txt", "half\\n"); sh("git add half.txt && git commit -qm wip half.txt"); os.remove("old.txt")
            write("prd.json", "{"); write(".ralph/config.json", "{}"); hang()
    """
    _prepare(project, agent, stories=2)
    _kill(project, "run")


@state
def working_on_a_ticket(project):
    project.write(".tickets/t-1.md", _TICKET)
    agent = "(write('half.txt', 'half\\n'), hang()) if phase == 'implement' else print('The map\\nREADY_FOR_NEXT_TASK')"
    _prepare(project, agent, stories=0)
    _kill(project, "run", "--research")


@state
def working_on_an_objective(project):
    agent = "(write('first.txt', 'first\\n'), carry_on()) if call == 1 else (write('half.txt', 'half\\n'), hang())"
    _prepare(project, agent, stories=0)
    _kill(project, "loop", "Export orders", "--commit")


@state
def working_in_parallel(project):
    agent = """
        write(f"half-{task}.txt", f"half-{task}\\n"); signal_test(task); wait_for_test("S1"); wait_for_test("S2"); hang()
    """
    _prepare(project, agent, stories=2)
    _kill(project, "run", "--parallel", "2")


@state
def paused(project):
    _prepare(project, "write('half.txt', 'half\\n'); hang()")
    _stop(project)


@state
def paused_before_verification(project):
    _prepare(project, "work()", check=f"if test -e S1.txt; then {_HANG}; fi; {CHECK}")
    _stop(project)


@state
def parked_blocked(project):
    _prepare(project, "write('half.txt', 'half\\n'); blocked('a password')")
    assert project.ralph("run").code == 3


@state
def parked_failed(project):
    _prepare(project, "write('bad', 'bad\\n'); complete()")
    assert project.ralph("run").code == 4
    assert project.ralph("analyze", "clear").code == 0


@state
def read_only_research(project):
    _prepare(project, "write('stray.txt', 'stray\\n'); write('README.md', 'stray\\n'); os.remove('old.txt'); hang()")
    _kill(project, "run", "--research")


@state
def read_only_review(project):
    agent = "work() if phase == 'implement' else (write('stray.txt', 'stray\\n'), write('S1.txt', 'stray\\n'), hang())"
    _prepare(project, agent)
    _kill(project, "run", "--review")


@state
def committing_before_the_commit(project):
    _prepare(project, "work()")
    project.hook("pre-commit", f"rm $0; {_HANG}")
    _kill(project, "run")


@state
def committing_after_the_commit(project):
    _prepare(project, "work()")
    project.hook("post-commit", f"rm $0; {_HANG}")
    _kill(project, "run")


@state
def awaiting_approval(project):
    _prepare(project, "print(f'The recorded {phase}\\nREADY_FOR_NEXT_TASK')")
    assert project.ralph("run", "--approve").code == 3


@state
def working_on_a_spec_kit_step(project):
    _kill_in_a_plan(project, SPEC_KIT)


@state
def working_on_a_kiro_parent(project):
    """The release took a parent with its children for one task."""
    _kill_in_a_plan(project, one_file(KIRO.path, "- [ ] 1. Lend\n  - [ ] 1.1 Add Loan\n  - [ ] 1.2 Add due dates\n"))


@state
def working_on_a_task_master_parent(project):
    parent = task_master_task(1, "Lend", subtasks=[task_master_task(1, "Add Loan"), task_master_task(2, "Add dates")])
    _kill_in_a_plan(project, task_master(master=[parent]))


def _kill_in_a_plan(project, plan):
    plan.write(project.path)
    _prepare(project, "write('half.txt', 'half\\n'); hang()", stories=0)
    _kill(project, "run", "--tasks", plan.path)


def _prepare(project, agent, *, stories=1, check=CHECK):
    project.git("init", "-q", "-b", "trunk")
    project.write("README.md", "A project.\n")
    project.write("old.txt", "old\n")
    project.write(".gitignore", "*.env\n")
    project.write(".ralph/config.json", CONFIG)
    if stories:
        project.prd(*range(1, stories + 1), commit=False)
    project.commit("Start")
    project.write("staged.txt", f"{STAGED}\n")
    project.git("add", "staged.txt")
    for name, text in USERS_FILES.items():
        project.write(name, text)
    install(project, agent, check)


def _kill(project, *arguments):
    process = project.start(*arguments)
    project.wait_for_agent()
    process.kill()
    process.communicate()
    wait_until(lambda: not project.processes())


def _stop(project):
    process = project.start("run")
    project.wait_for_agent()
    process.terminate()
    assert project.finish(process).code == 130
    wait_until(lambda: not project.processes())
