"""Running the checks before any agent does, to learn which are red already."""

from ralph.loop.bench import Bench
from ralph.loop.session import Session
from ralph.task import Task
from ralph.text import listed
from ralph.verify.checks import describe
from ralph.verify.gates import Baseline, Check
from ralph.workspace.repository import Repository

_NOBODY = Task("", "baseline", "The first run of the checks")


def establish_baseline(session: Session, bench: Bench) -> None:
    workspace, gates = bench.workspace, session.gates
    if isinstance(workspace, Repository) and workspace.claim and _holds_unfinished_work(workspace):
        session.log.info(f"Carrying on with the unfinished work on {workspace.claim.label}.")
        if baseline := session.state.get("baseline", Baseline):
            gates.adopt(baseline)
        _announce(session)
    else:
        measure_baseline(session, bench)


def measure_baseline(session: Session, bench: Bench) -> None:
    gates, log, workspace = session.gates, session.log, bench.workspace
    _announce(session)
    if gates.commands:
        bench.take(_NOBODY, log)
        results = bench.check([Check(command, gates=False) for command in gates.commands], log)
        if isinstance(workspace, Repository):
            workspace.release()
        gates.red = [result.command for result in results if not result.passed]
        lenient = gates.detected or gates.ratchet
        for result in (result for result in results if not result.passed):
            rule = "It gates tasks once it has passed" if lenient else "No work is accepted until it passes"
            log.warn(f"{describe(result)} It was red before any agent ran. {rule}.")
    session.state.set("baseline", gates.baseline)


def _holds_unfinished_work(repository: Repository) -> bool:
    repository.reopen()
    repository.leave()
    return bool(repository.work or repository.completion)


def _announce(session: Session) -> None:
    gates = session.gates
    if gates.commands:
        origin = "Detected checks" if gates.detected else "Checks"
        session.log.info(f"{origin}: {listed([f'`{command}`' for command in gates.commands])}.")
    elif gates.detected:
        session.log.warn(
            "Ralph found no checks, so work will be unverified until the project has some. Give one with --check."
        )
