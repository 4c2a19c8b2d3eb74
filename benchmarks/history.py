"""10,000 rounds of a project's past, written through Ralph's own journal and memory."""

import os
from pathlib import Path
from unittest import mock

from benchmarks.scratch import CHECK, Scratch, topic
from ralph import events
from ralph.backlog import progress_log
from ralph.log import Log
from ralph.options import Request
from ralph.report import Report
from ralph.result import Result, TaskCounts
from ralph.store.database import Database
from ralph.store.journal import Journal
from ralph.store.memory import Memory
from ralph.task import Task
from ralph.usage import UsageTotal

RUNS, ROUNDS_EACH = 100, 100
ROUNDS = RUNS * ROUNDS_EACH

_USAGE = UsageTotal(12_000, 3_000, 200_000, 0.42)
_COMMIT = "0" * 40
_FILES = ("src/module_1.py",)


def write(scratch: Scratch) -> None:
    with (
        mock.patch.dict(os.environ, scratch.env, clear=True),
        Database() as database,
        database.transaction(),
    ):
        for number in range(RUNS):
            _write_run(database, scratch.path, number)


def long_progress_log() -> bytes:
    """The progress.txt of those rounds, had it never been archived."""
    entries = (
        progress_log.with_entry(
            b"\n", Task(id=f"P{number}", key=f"P{number}", title=_title(number)), _report(number), _FILES
        )
        for number in range(ROUNDS)
    )
    return progress_log.FRESH + b"".join(entry[1:] for entry in entries)


def _write_run(database: Database, tree: Path, run_number: int) -> None:
    run_id = f"past-{run_number:04}"
    log = Log(Journal(database, run_id, tree, Request(kind="run", folder=str(tree)), []).record)
    memory = Memory(database, tree)
    log(events.RunStarted(run_id, "run", "prd.json", "claude", ROUNDS_EACH, ""))
    for round_number in range(1, ROUNDS_EACH + 1):
        number = run_number * ROUNDS_EACH + round_number
        _write_round(log.within(round=round_number, attempt=1, task=f"P{number}"), number)
        memory.add("lesson", _report(number).learnings[0], _title(number))
    counts = TaskCounts(ROUNDS_EACH, 0, 0)
    result = Result(run_id, "complete", "Done.", ROUNDS_EACH, ROUNDS_EACH, True, None, _USAGE, counts)
    log(events.RunEnded(result))


def _write_round(log: Log, number: int) -> None:
    report = _report(number)
    log(events.RoundStarted(_title(number), f"P{number}", "implement"))
    log(events.CallStarted("claude", None, "implement", "A line of the prompt.\n" * 150, "call.log"))
    log(events.CallEnded("answered", report.compact(), _USAGE, 60))
    log(events.Changed(_FILES, "+a line of the diff\n" * 50))
    log(events.Reported(report))
    log(events.CheckEnded(CHECK, True, True, 0, 2, "a line of output\n" * 10, ""))
    log(events.TaskDone(_title(number), _COMMIT, True, _FILES, report))
    log(events.RoundEnded("landed", _COMMIT))


def _title(number: int) -> str:
    return f"Handle old case {number} on the {topic(number)}"


def _report(number: int) -> Report:
    # It shares words with every story, which is the most work for the search of memory.
    lesson = f"The {topic(number)} keeps case {number} in its own module, and a test covers it."
    return Report("complete", "The case is handled.", ("The checks pass",), learnings=(lesson,))
