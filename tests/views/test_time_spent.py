"""Where a run's time went, and what more workers would have saved."""

import pytest
from msgspec import structs

from ralph import events
from ralph.options import Options, Request
from ralph.store.database import Database
from ralph.store.journal import Journal
from ralph.store.runs import run_by_id
from ralph.usage import UsageTotal
from ralph.views.more_workers import run_time
from ralph.views.time_spent import time_spent

CALL, CALLED = (
    events.CallStarted("claude", None, "implement", "", ""),
    events.CallEnded("answered", "", UsageTotal(), 0),
)
CHECK, CHECKED = events.CheckStarted("make"), events.CheckEnded("make", True, True, 0, 0, "", "")
REPORTED = events.Reported(events.Report("complete", "Done."))


@pytest.fixture
def recorded(tmp_path, monkeypatch):
    """Records events, each with its second and its round, and gives the run."""
    monkeypatch.setenv("RALPH_HOME", str(tmp_path))
    with Database() as database:

        def record(*story, workers=1):
            request = Request(kind="run", folder=str(tmp_path), options=Options(parallel=workers))
            journal = Journal(database, "run", tmp_path, request, [])
            for moment, number, event in [(0, None, events.RunStarted("run", "run", "prd.json", "", 9, "")), *story]:
                journal.record(structs.replace(event, at=moment, round=number))
            return run_by_id(database, "run")

        yield record


def a_round(number, start):
    """90 seconds of an agent, and 10 of checks."""
    steps = [(0, events.RoundStarted("", f"S{number}", "implement")), (0, CALL), (90, CALLED), (90, REPORTED)]
    steps += [(90, CHECK), (100, CHECKED), (100, events.RoundEnded("landed"))]
    return [(start + moment, number, event) for moment, event in steps]


def listed(**needs):
    return 0, None, events.TasksListed(tuple(events.TaskRow(key, "", "ready", needs[key], key) for key in needs))


def test_each_second_is_counted_once_and_shared_among_open_rounds(recorded):
    run = recorded(
        *[(1, None, CHECK), (3, None, CHECKED)],
        *[(4, n, event) for n in (1, 2) for event in (events.RoundStarted("", str(n), "implement"), CALL)],
        *[(10, 1, CALLED), (10, 1, CHECK), (14, 1, CHECKED), (14, 2, CALLED)],
        (14, 2, events.Waiting("limit", "claude", "", 99)),
        *[(18, 1, events.CleanCheckEnded("make", "", True, 2, "")), (20, 1, events.RoundEnded("landed"))],
    )
    assert time_spent(run, until=30) == {"agents": 8, "checks": 5, "queue": 2, "waits": 13, "other": 2}


def test_independent_tasks_would_gain_from_more_workers_less_the_queues_check(recorded):
    rounds = [step for n in range(4) for step in a_round(n + 1, 100 * n)]
    found = run_time(recorded(listed(S1=(), S2=(), S3=(), S4=()), *rounds))
    assert [(saving.workers, saving.seconds) for saving in found.savings] == [(2, 190), (4, 290)]
    assert found.advice == "With --parallel 2 it would have saved at most 3m 10s, and 4 at most 4m 50s."


def test_a_chain_would_not_even_where_it_runs_through_an_epic(recorded):
    rounds = [step for n in range(3) for step in a_round(n + 1, 100 * n)]
    found = run_time(recorded(listed(S1=(), E=("S1",), S2=("E",), S3=("S2",)), *rounds))
    assert (found.savings, found.advice.partition("since ")[2]) == (
        [],
        "its longest chain of tasks that need each other took 5m.",
    )


def test_nor_would_a_run_with_a_worker_for_each_task(recorded):
    found = run_time(
        recorded(listed(S1=(), S2=()), *sorted([*a_round(1, 0), *a_round(2, 0)], key=lambda step: step[0]), workers=2)
    )
    assert found.advice == "More workers would have saved little, since it worked on only 2 tasks."


def test_the_report_and_the_analysis_of_a_real_run_give_the_split(project):
    project.prd(1, 2)
    project.agent("time.sleep(0.2); work()")
    project.ralph("run", "--check", "true")
    last = project.ralph("analyze", "export").json["lastRun"]
    assert (last["workers"], last["seconds"]["agents"] >= 0.4, last["seconds"]["waits"]) == (1, True, 0)
    assert last["advice"] in project.ralph("analyze").out
    assert "The time went to agents " in project.ralph("report").out


def test_a_later_decision_does_not_lengthen_a_run_that_was_killed(recorded):
    run = recorded(*a_round(1, 0)[:3], (5000, None, events.TaskRejected("S1", "", "", "", True)))
    assert sum(run_time(run).seconds.values()) == 90
