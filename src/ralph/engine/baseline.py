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
_CANNOT_RUN = (126, 127)  # The shell's exit codes for a program that is missing.


def establish_baseline(run: RunContext, worker: Worker) -> None:
    """Runs the checks, unless the tree has unfinished work in it, which may be what makes them fail."""
    tree = worker.tree
    if in_own_checkout := tree.git.is_checkout and worker is worker.main:
        worker.context.prepare(run.log)
    if tree.task_key:
        tree.resume_task(run.log)
        tree.pause_task()
    if tree.task_key and (tree.candidate.changes or tree.candidate.completion):
        run.log.info(f"Carrying on with the unfinished work on {tree.checkpoint.label}.")
        run.checks.load_baseline()
        _announce(run, run.checks.commands)
    else:
        if in_own_checkout:
            run.checks.detect_again()
        measure_baseline(run, worker, run.checks.commands)


def measure_baseline(run: RunContext, worker: Worker, commands: Sequence[str]) -> None:
    _announce(run, commands)
    failing = _failing(commands, worker, run.log)
    if failing and worker.runs_here and worker.tree.git.is_checkout:
        _require_not_the_checkouts_fault(failing, worker, run.log)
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


def _require_not_the_checkouts_fault(failing: dict[str, CheckEnded], worker: Worker, log: Log) -> None:
    """Stops the run if a check fails because the checkout lacks something, since every agent would be blamed.

    Under `--worktree` nothing may run in the user's folder, so only a failed set-up or a missing program shows that.
    """
    if (main := worker.main).tree.git.is_checkout:
        set_up_failed = worker.context.set_up and worker.context.set_up.failure
        suspects = [result for result in failing.values() if set_up_failed or result.exit_code in _CANNOT_RUN]
        problem = "fails in Ralph's checkout"
    else:
        with main.tree.lock:
            main.tree.pause_task()
            in_main = _failing(list(failing), main, log)
        suspects = [result for command, result in failing.items() if command not in in_main]
        problem = "passes in your folder, but not in a checkout"
    if suspects:
        raise Halt(
            "failed",
            f"`{suspects[0].command}` {problem}, which has only committed files.\n"
            f"{keep_end(suspects[0].output.strip(), 2600)}\n"
            'Commit what it needs, name ignored files in .worktreeinclude, or give a "setup" command in the config.',
        )


def _announce(run: RunContext, commands: Sequence[str]) -> None:
    if commands:
        origin = "Detected checks" if run.checks.detected else "Checks"
        run.log.info(f"{origin}: {listed([f'`{command}`' for command in commands])}.")
    elif run.checks.detected:
        run.log.warn(
            "Ralph found no checks, so work will be unverified until the project has some. Give one with --check."
        )
