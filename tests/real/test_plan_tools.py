"""The real planning tools read back what Ralph wrote."""

import json

import pytest

from tests.real.programs import INSTALLED, TASK_MASTER_PROGRAM
from tests.real.script import Shell, complete, steps
from tests.support.plans import BACKLOG_MD, OPENSPEC, TASK_MASTER

pytestmark = pytest.mark.real


def run_ralph(bench, *flags):
    bench.model.script = steps(Shell("echo done > $RALPH_TASK_ID.txt"), complete("Did it"))
    assert bench.ralph("run", "--agent", "claude", "--check", "true", *flags).returncode == 0


def answer_of(bench, program, *arguments):
    ran = bench.run(str(program), *arguments, "--json")
    assert ran.returncode == 0
    return json.JSONDecoder().raw_decode(ran.stdout, ran.stdout.index("{"))[0]  # Task Master prints notices around it.


def test_openspec_counts_what_ralph_ticked(bench):
    def counted():
        [change] = answer_of(bench, INSTALLED / "openspec", "list")["changes"]
        return change["completedTasks"], change["totalTasks"]

    bench.commit(OPENSPEC.files)
    assert counted() == (1, 4)
    run_ralph(bench, "--only", "1.2")
    assert counted() == (3, 4)
    run_ralph(bench)
    assert counted() == (4, 4)


def test_task_master_reads_the_statuses_that_ralph_wrote(bench):
    def statuses(tag):
        tasks = answer_of(bench, TASK_MASTER_PROGRAM, "list", "--with-subtasks", "--tag", tag)["tasks"]
        return [[task["status"], *(subtask["status"] for subtask in task["subtasks"])] for task in tasks]

    bench.commit({**TASK_MASTER.files, ".taskmaster/config.json": {"global": {"anonymousTelemetry": False}}})
    run_ralph(bench)
    assert statuses("holds") == [["done"], ["done", "done", "done"], ["deferred"], ["review"], ["done"]]
    untouched = json.loads((bench.project / ".taskmaster/tasks/tasks.json").read_text())["master"]["tasks"]
    assert [task["status"] for task in untouched] == ["pending"]


def test_backlog_md_reads_the_status_and_criteria_that_ralph_wrote(bench):
    bench.commit(BACKLOG_MD.files)
    run_ralph(bench, "--only", "TASK-2")
    tasks = answer_of(bench, INSTALLED / "backlog", "task", "list")["tasks"]
    assert {task["id"]: task["status"] for task in tasks} == {
        "TASK-1": "Shipped",
        "TASK-2": "Shipped",
        "TASK-3": "To Do",
    }
    assert "- [x] #1 Oldest first" in bench.run(str(INSTALLED / "backlog"), "task", "2", "--plain").stdout
