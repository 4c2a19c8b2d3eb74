"""Running the checks before any agent does, to learn which of them fail already."""

from collections.abc import Collection, Iterable, Sequence

from ralph.engine.context import RunContext
from ralph.engine.worker import Worker
from ralph.errors import Halt
from ralph.events import CheckEnded
from ralph.log import Log
from ralph.task import Task
from ralph.util.text import gist, keep_end, listed, one_line
from ralph.verify.check_files import is_linter
from ralph.verify.check_set import CheckSet
from ralph.verify.checks import describe, tests_passed, tests_skipped
from ralph.verify.sandbox_advice import sandbox_access_advice
from ralph.workspace.included_files import with_users_ignored_files

_CHECKOUT = "Ralph's checkout, which has only committed files"
_REMEDIES = 'Commit what it needs, name ignored files in .worktreeinclude, or give a "setup" command in the config.'
_SET_UP_REMEDY = 'Mend that, or give a "setup" command in the config. An empty one installs nothing.'


def establish_baseline(run: RunContext, worker: Worker, tasks: Sequence[Task] = ()) -> None:
    """Runs the checks, unless the tree has unfinished work or half a merge in it, which may be what makes them fail."""
    tree = worker.tree
    if in_own_checkout := tree.git.is_ralphs_checkout and worker is worker.main_worker:
        worker.context.set_up_if_needed(run.log)
    if tree.task_key:  # Resuming works out what is left of its work.
        tree.resume_task(run.log)
        tree.suspend_task()
    if tree.task_key and (tree.candidate.changes or tree.candidate.done_report):
        run.log.info(f"Carrying on with the unfinished work on {tree.checkpoint.label}.")
        _use_stored_baseline(run)
    elif any(task.resolves_a_merge and task.mark == "open" for task in tasks):
        run.checks.detect()
        _use_stored_baseline(run)
    else:
        if in_own_checkout:
            run.checks.detect()
        failing = measure_baseline(run, worker, run.checks.commands)
        if any(task.is_from_a_tracker for task in tasks):
            _require_checks_can_start(failing, run.checks)
        if tree.git.is_ralphs_checkout and worker.is_on_this_machine:
            _require_programs_of_tasks_checks(tasks, run, worker)
        if run.client.sandbox and worker.is_on_this_machine:
            _try_tasks_checks_in_the_sandbox(tasks, run, worker)


def _use_stored_baseline(run: RunContext) -> None:
    run.checks.load_baseline()
    _announce(run, run.checks.commands)


def measure_baseline(run: RunContext, worker: Worker, commands: Sequence[str]) -> list[CheckEnded]:
    """Runs the commands with no task's work in the tree, and gives those that fail."""
    _announce(run, commands)
    results: list[CheckEnded] = []
    if commands:
        with worker.between_tasks(run.log):
            results = worker.check_commands(commands, run.log)
            if worker.tree.task_key:  # `ralph doctor` begins none.
                run.verification_history.record_counts(
                    worker.tree.candidate.base, tests_passed(results), tests_skipped(results)
                )
                run.checks.record_passing_commit(worker.tree.candidate.base, worker.tree.fingerprint())
    failing = {result.command: result for result in results if not result.passed}
    needed = {command: result for command, result in failing.items() if not run.checks.is_optional(command)}
    if needed and worker.is_on_this_machine:
        _require_not_the_sandboxs_fault(needed, run, worker)
        _require_backlog_and_config_pass(needed, run, worker)
        if worker.tree.git.is_ralphs_checkout:
            some_tests_pass = any(result.passed and result.tests_passed for result in results)
            _require_not_the_checkouts_fault(needed, worker, run.log, some_tests_pass=some_tests_pass)
    for result in failing.values():
        run.log.warn(explain_early_failure(result, run.checks, in_mid_run=run.budget.calls > 0))
    run.checks.set_baseline(commands, failing)
    return list(failing.values())


def explain_early_failure(result: CheckEnded, checks: CheckSet, *, in_mid_run: bool = False) -> str:
    """Says that a check fails from the start, what follows from that, and the line of its output that tells why."""
    if checks.is_optional(result.command):
        rule = "It is optional, so it is left out"
    elif checks.auto_detects or checks.tolerates_early_failures:
        rule = "Tasks must pass it once it has passed"
    else:
        rule = "No work is accepted until it passes"
    cause = one_line(gist(result.output))
    when = "when Ralph found it" if in_mid_run else "before any agent ran"
    return f"{describe(result)} It was red {when}. {rule}." + (cause and f"\n  | {cause}")


def _failing(commands: Sequence[str], worker: Worker, log: Log) -> set[str]:
    return {result.command for result in worker.failing_between_tasks(commands, log)}


def _require_checks_can_start(failing: Iterable[CheckEnded], checks: CheckSet) -> None:
    """For a watcher, in which every issue would spend its retries on a program that this machine lacks."""
    for result in failing:
        if result.exit_code in (126, 127) and result.command in checks.required_but_failing:
            raise Halt("failed", f"The check `{result.command}` cannot start: {one_line(gist(result.output))}")


def _require_not_the_sandboxs_fault(failing: dict[str, CheckEnded], run: RunContext, worker: Worker) -> None:
    """Stops the run if a check cannot write what it needs. It is not tried outside, as it may run an agent's code."""
    if not run.client.sandbox:
        return
    _halt_if_denied(failing.values(), worker)
    run.log.warn('If a failing check passes outside the sandbox, give it what it lacks under "sandbox" in the config.')


def _require_programs_of_tasks_checks(tasks: Sequence[Task], run: RunContext, worker: Worker) -> None:
    """Looks only at each task's first check, since that may build what its next one runs."""
    first = (command for task in tasks if task.mark == "open" for command in task.checks[:1] if command.strip())
    commands = [] if run.checks.skips_task_checks else list({command.split()[0]: command for command in first}.values())
    if not (missing := [command for command in commands if _program_is_only_the_users(command, worker)]):
        return
    with worker.between_tasks(run.log):  # Without checks of the project's, the checkout may not have been made yet.
        for command in (command for command in missing if _program_is_only_the_users(command, worker)):
            raise Halt("failed", f"A task's check `{command}` cannot run in {_CHECKOUT}. {_REMEDIES}")


def _try_tasks_checks_in_the_sandbox(tasks: Sequence[Task], run: RunContext, worker: Worker) -> None:
    """Runs one of the open tasks' own checks for each program. They may fail yet, but not for want of a folder."""
    own = (check.command for task in tasks if task.mark == "open" for check in run.checks.for_task(task))
    by_program = {command.partition(" ")[0]: command for command in own if command not in run.checks.commands}
    if by_program:
        run.log.info("Trying the tasks' own checks in the sandbox. They need not pass yet.")
        _halt_if_denied(worker.failing_between_tasks(list(by_program.values()), run.log), worker)


def _halt_if_denied(failures: Iterable[CheckEnded], worker: Worker) -> None:
    for result in failures:
        if advice := sandbox_access_advice(result.output, worker.tree.root):
            output = keep_end(result.output.strip(), 2000)
            raise Halt("failed", f"`{result.command}` fails inside the sandbox.\n{output}\n{advice}")


def _require_backlog_and_config_pass(failing: dict[str, CheckEnded], run: RunContext, worker: Worker) -> None:
    """Stops the run if a check that every task must pass fails on Ralph's own files."""
    with worker.between_tasks(run.log):
        faults = [worker.context.complaint_about_backlog_or_config(result, run.log) for result in failing.values()]
    for fault in filter(None, faults):
        if not run.checks.auto_detects:
            raise Halt("failed", fault)
        run.log.needs_user(fault, recurs=True)


def _require_not_the_checkouts_fault(
    failing: dict[str, CheckEnded], worker: Worker, log: Log, *, some_tests_pass: bool
) -> None:
    """Stops the run if a check fails because the checkout lacks something, since every agent would be blamed."""
    main_worker, set_up = worker.main_worker, worker.context.set_up
    if not main_worker.tree.git.is_ralphs_checkout:
        with main_worker.tree.lock:
            main_worker.tree.suspend_task()
            in_main = _failing(list(failing), main_worker, log)
        _halt_for(failing.keys() - in_main, failing, f"passes in your folder, but not in {_CHECKOUT}", _REMEDIES)
        return
    # Under --worktree nothing may run in the user's folder, so it takes other evidence.
    if set_up and set_up.failure:
        # Where tests pass, the packages are there, and a linter that has started is no sign of a missing one.
        excused = {one for one in failing if some_tests_pass and is_linter(one) and failing[one].exit_code == 1}
        problem = "fails, perhaps because Ralph could not prepare its checkout"
        _halt_for(failing.keys() - excused, failing, problem, _SET_UP_REMEDY)
    lacking = [command for command in failing if _program_is_only_the_users(command, worker)]
    _halt_for(lacking, failing, f"cannot run in {_CHECKOUT}", _REMEDIES)
    worker.tree.suspend_task()
    with with_users_ignored_files(worker.tree.git) as lent:
        if lent:
            log.info("Trying the failing checks once more, with a copy of your ignored files.")
        still_failing = _failing(list(failing), worker, log) if lent else failing
    remedy = f"It passes with your ignored files. Name those that it needs in .worktreeinclude: {listed(lent, 15)}."
    _halt_for(failing.keys() - still_failing, failing, f"fails in {_CHECKOUT}", remedy)
    log.warn(f"If a failing check passes in your folder, the checkout lacks something. {_REMEDIES}")


def _program_is_only_the_users(command: str, worker: Worker) -> bool:
    """Whether the command names a script, such as `.venv/bin/pytest`, that the user has and the checkout lacks."""
    tree, program = worker.tree, command.split()[0]
    return "/" in program and (tree.users_project / program).exists() and not (tree.project / program).exists()


def _halt_for(commands: Collection[str], failing: dict[str, CheckEnded], problem: str, remedy: str) -> None:
    for command in (command for command in failing if command in commands):
        output = keep_end(failing[command].output.strip(), 2000)
        raise Halt("failed", f"`{command}` {problem}.\n{output}\n{remedy}")


def _announce(run: RunContext, commands: Sequence[str]) -> None:
    if commands:
        origin = "Detected checks" if run.checks.auto_detects else "Checks"
        run.log.info(f"{origin}: {listed([f'`{command}`' for command in commands])}.")
    elif run.checks.auto_detects:
        run.log.warn(
            "Ralph found no checks, so work will be unverified until the project has some. Give one with --check."
        )
