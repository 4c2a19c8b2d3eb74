"""Running the checks before any agent does, to learn which are red already."""

from collections.abc import Sequence

from ralph.engine.context import RunContext
from ralph.engine.worker import Worker
from ralph.errors import Halt
from ralph.events import CheckEnded
from ralph.log import Log
from ralph.task import Task
from ralph.util.text import keep_end, listed
from ralph.verify.check_set import Baseline, Check
from ralph.verify.checks import describe
from ralph.workspace.task_tree import TaskTree

_NOBODY = Task("", "baseline", "The first run of the checks")


def establish_baseline(session: RunContext, worker: Worker) -> None:
    workspace, gates = worker.workspace, session.gates
    if isinstance(workspace, TaskTree) and workspace.claim and _holds_unfinished_work(workspace):
        session.log.info(f"Carrying on with the unfinished work on {workspace.claim.label}.")
        if baseline := session.state.get("baseline", Baseline):
            gates.adopt(baseline)
        _announce(session)
    else:
        measure_baseline(session, worker)


def measure_baseline(session: RunContext, worker: Worker) -> None:
    gates, log = session.gates, session.log
    _announce(session)
    red = _red_among(gates.commands, worker, log)
    gates.red = [result.command for result in red]
    if red and worker.original:
        _require_red_at_home_too(red, worker.original, log)
    lenient = gates.detected or gates.ratchet
    for result in red:
        rule = "It gates tasks once it has passed" if lenient else "No work is accepted until it passes"
        log.warn(f"{describe(result)} It was red before any agent ran. {rule}.")
    session.state.set("baseline", gates.baseline)


def _red_among(commands: Sequence[str], worker: Worker, log: Log) -> list[CheckEnded]:
    if not commands:
        return []
    worker.take(_NOBODY, log)
    try:
        results = worker.check([Check(command, gates=False) for command in commands], log)
    finally:
        if isinstance(worker.workspace, TaskTree):
            worker.workspace.release()
    return [result for result in results if not result.passed]


def _require_red_at_home_too(red: list[CheckEnded], home: Worker, log: Log) -> None:
    """Or it is the worktree that lacks something, and every agent would be blamed for that."""
    home.leave()
    at_home = {result.command for result in _red_among([result.command for result in red], home, log)}
    for result in (result for result in red if result.command not in at_home):
        raise Halt(
            "failed",
            f"`{result.command}` passes in your folder, but not in a worktree, which has only committed files.\n"
            f"{keep_end(result.output.strip(), 600)}\n"
            'Commit what it needs, or configure a set-up, such as "setup": "ln -s $RALPH_WORK_TREE/.venv .venv".',
        )


def _holds_unfinished_work(repository: TaskTree) -> bool:
    repository.reopen()
    repository.leave()
    return bool(repository.work or repository.completion)


def _announce(session: RunContext) -> None:
    gates = session.gates
    if gates.commands:
        origin = "Detected checks" if gates.detected else "Checks"
        session.log.info(f"{origin}: {listed([f'`{command}`' for command in gates.commands])}.")
    elif gates.detected:
        session.log.warn(
            "Ralph found no checks, so work will be unverified until the project has some. Give one with --check."
        )
