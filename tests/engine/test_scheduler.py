"""The scheduler, with real workers and agents, and a source of work that only records what it is told."""

import contextlib

import pytest

from ralph.calls.control import Control
from ralph.engine.scheduler import Scheduler
from ralph.events import TaskParked
from ralph.launch.prepare import prepare_run
from ralph.launch.workers import open_workers
from ralph.log import Log
from ralph.options import Options, Request
from ralph.outcomes import Blocked, Continued
from ralph.process.runner import Runner
from ralph.util.paths import make_private
from ralph.work.source import Park, WorkSource
from ralph.workspace.git import Git
from ralph.workspace.task_tree import TaskTree


class Recorder(WorkSource):
    """Offers the open tasks in order, parks the blocked ones, and lists each round's outcome."""

    def __init__(self, real):
        self.real, self.rounds, self.parked = real, [], set()

    def refresh(self, log):
        self.real.refresh(log)

    def next(self, *, current, busy):
        return self.real.next(current=current, busy={*busy, *self.parked})

    def prompt(self, assignment):
        return self.real.prompt(assignment)

    def record_outcome(self, assignment, outcome, spent, log):
        self.rounds.append((assignment.task.id, type(outcome).__name__))
        if isinstance(outcome, Blocked):
            self.parked.add(assignment.task.key)
            return Park("blocked", outcome.report.blocker)
        if isinstance(outcome, Continued) and outcome.report.summary == "Trip the source.":
            raise KeyError("a bug in the source")
        return None

    def conclude(self, totals):
        raise AssertionError("only the launcher concludes")


@pytest.fixture
def schedule(project, state):
    def run(**options):
        request = Request(kind="run", folder=str(project.path), options=Options(**options))
        events = []
        with contextlib.closing(Runner("run")) as runner:
            git = Git(project.path, "run", runner)
            prepared = prepare_run(request, git, state, Control(), runner, Log(events.append))
            make_private(prepared.run.client.logs)
            tree = TaskTree(git, project.path, state, prepared.backlog.paths)
            scheduler = Scheduler(prepared.run, source := Recorder(prepared.source))
            with open_workers(prepared, tree) as (workers, landing):
                halt = scheduler.run(workers, landing)
        return (
            halt and (halt.status, halt.reason),
            source.rounds,
            [event.saved_as for event in events if isinstance(event, TaskParked)],
        )

    return run


def test_a_task_keeps_its_worker_until_it_lands(project, schedule):
    project.prd(1, 2)
    project.agent("(write('half'), carry_on()) if call == 1 else work()")
    assert schedule() == (None, [("S1", "Continued"), ("S1", "Landed"), ("S2", "Landed")], [])


def test_a_parked_tasks_work_is_saved_and_taken_out_before_the_next_begins(project, schedule):
    project.prd(1, 2)
    project.agent("(write('half'), blocked()) if task == 'S1' else work()")
    halt, rounds, saved = schedule()
    assert (halt, rounds, project.has("half")) == (None, [("S1", "Blocked"), ("S2", "Landed")], False)
    assert [project.committed(ref) for ref in saved] == [{"half"}]


def test_a_limit_ends_the_run_between_rounds(project, schedule):
    project.prd(1, 2)
    project.agent("work()")
    assert schedule(max_rounds=1)[:2] == (("limit", "1 round limit"), [("S1", "Landed")])


def test_workers_take_different_tasks_and_wait_for_one_that_depends_on_both(project, schedule):
    project.prd(1, 2, {"id": "S3", "title": "Last", "dependsOn": ["S1", "S2"], "passes": False})
    project.agent("signal_test(task); wait_for_test('S1'); wait_for_test('S2'); work()")
    halt, rounds, _ = schedule(parallel=3)
    assert (halt, sorted(rounds[:2]), rounds[2:]) == (None, [("S1", "Landed"), ("S2", "Landed")], [("S3", "Landed")])


def test_a_bug_fails_the_run_but_a_call_that_is_under_way_still_lands(project, schedule):
    project.prd(1, 2, 3)
    project.agent("""
        signal_test(task); wait_for_test("S1"); wait_for_test("S2")
        carry_on(summary="Trip the source.") if task == "S1" else work()
    """)
    (status, reason), rounds, _ = schedule(parallel=2)
    assert (status, "Ralph has a bug: KeyError" in reason, ("S2", "Landed") in rounds) == ("failed", True, True)
