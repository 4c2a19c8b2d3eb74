"""Running the checks before any agent does, to learn which of them fail already."""

from collections.abc import Sequence

from ralph.engine.context import RunContext
from ralph.engine.worker import Worker
from ralph.errors import Halt
from ralph.events import CheckEnded
from ralph.log import Log
from ralph.task import Task
from ralph.util.text import keep_end, listed
from ralph.verify.check_set import Check
from ralph.verify.checks import describe

_NO_TASK = Task("", "baseline", "The first run of the checks")


def establish_baseline(run: RunContext, worker: Worker) -> None:
    """Runs the checks, unless the tree has unfinished work in it, which may be what makes them fail."""
    tree = worker.tree
    if tree.task_key:
        tree.resume_task()
        tree.pause_task()
    if tree.task_key and (tree.candidate.changes or tree.candidate.completion):
        run.log.info(f"Carrying on with the unfinished work on {tree.checkpoint.label}.")
        run.checks.load_baseline()
        _announce(run, run.checks.commands)
    else:
        measure_baseline(run, worker, run.checks.commands)


def measure_baseline(run: RunContext, worker: Worker, commands: Sequence[str]) -> None:
    _announce(run, commands)
    failing = _failing(commands, worker, run.log)
    if failing and worker.main_worker:
        _require_failing_in_main(failing, worker.main_worker, run.log)
    advisory = run.checks.detected or run.checks.ratchet
    rule = "It gates tasks once it has passed" if advisory else "No work is accepted until it passes"
    for result in failing.values():
        run.log.warn(f"{describe(result)} It was red before any agent ran. {rule}.")
    run.checks.set_baseline(commands, failing)


def _failing(commands: Sequence[str], worker: Worker, log: Log) -> dict[str, CheckEnded]:
    if not commands:
        return {}
    worker.begin_task(_NO_TASK, log)
    try:
        results = worker.check([Check(command, gates=False) for command in commands], log)
    finally:
        worker.tree.end_task()
    return {result.command: result for result in results if not result.passed}


def _require_failing_in_main(failing: dict[str, CheckEnded], main: Worker, log: Log) -> None:
    """Stops the run if a check fails only because worktrees lack something, since every agent would be blamed."""
    with main.tree.lock:
        main.tree.pause_task()
        in_main = _failing(list(failing), main, log)
    if only_here := next((result for command, result in failing.items() if command not in in_main), None):
        raise Halt(
            "failed",
            f"`{only_here.command}` passes in your folder, but not in a worktree, which has only committed files.\n"
            f"{keep_end(only_here.output.strip(), 600)}\n"
            'Commit what it needs, or configure a set-up, such as "setup": "ln -s $RALPH_WORK_TREE/.venv .venv".',
        )


def _announce(run: RunContext, commands: Sequence[str]) -> None:
    if commands:
        origin = "Detected checks" if run.checks.detected else "Checks"
        run.log.info(f"{origin}: {listed([f'`{command}`' for command in commands])}.")
    elif run.checks.detected:
        run.log.warn(
            "Ralph found no checks, so work will be unverified until the project has some. Give one with --check."
        )
