"""Finding out whether checks fail for a reason outside the task, so that no retries are spent on that."""

from collections.abc import Collection

from ralph.changes import ABSENT, Changes, Entries, new_entries, old_entries
from ralph.engine.context import RunContext
from ralph.engine.worker import Worker
from ralph.errors import Halt
from ralph.events import TaskUnparked
from ralph.log import Log
from ralph.outcomes import Failed, RoundOutcome
from ralph.task import Task
from ralph.util.files import remove
from ralph.util.text import listed
from ralph.verify.check_files import is_test_file
from ralph.verify.clean_checkout_runner import TreeVariant, users_changes
from ralph.work.source import Assignment
from ralph.workspace.saved_work import reapply_as_finished


def halt_if_user_broke_checks(
    run: RunContext, worker: Worker, assignment: Assignment, failure: Failed, log: Log
) -> None:
    """Stops the run if the user has made the checks fail since they last passed. The finished work is kept.

    It compares two versions in the clean checkout, so that nothing which the work has left in the tree can mislead it.
    """
    tree, checks, runner = worker.tree, run.checks, worker.context.clean_checkout_runner
    commands = [command for command in failure.failing_checks if command in checks.passing]
    may_start_failing = assignment.commits_progress or assignment.task.resolves_a_merge
    if (
        not (commands and tree.makes_commits and worker.is_on_this_machine and checks.last_passing_commit)
        or may_start_failing
    ):
        return
    base, work, _ = tree.candidate
    fingerprint = tree.fingerprint_of(base, tree.checkpoint.user_changes)
    if fingerprint in checks.passing_fingerprints or tree.candidate_with_kept_agent_commits.changes != work:
        return
    by_checks = tree.edits_by_checks
    user = {path: change for path, change in users_changes(tree).items() if path not in by_checks}
    built = runner.build_output.built_paths()

    def failing(name: str, entries: Entries) -> list[str]:
        results = runner.run(
            TreeVariant(name, entries, tree.files.private.tracked_but_unseen, built), checks.passing, log
        )
        return [command for command in commands if not results[command].passed]

    fail_without_work = failing("without this work", new_entries(user) | old_entries(work))
    undone = old_entries(tree.snapshots.compare(checks.last_passing_commit, base))
    failed_before = failing("on the last commit that passed", undone) if fail_without_work else []
    if not (broken := [command for command in fail_without_work if command not in failed_before]):
        checks.passing_fingerprints.add(fingerprint)
        return
    tree.set_done_report(failure.report)
    yours = f" with your changes to {listed(list(user), 5)}" if user else ""
    cause = f"`{broken[0]}` fails on the commit {base[:7]}{yours}, without this work."
    raise Halt("failed", f"{cause} Once that is mended, finished work lands with no further call.")


def halt_if_still_failing(
    run: RunContext, worker: Worker, parked: Task, outcome: RoundOutcome, suspects: Collection[str]
) -> None:
    """Stops the run if a check fails although a parked task's work has been taken out, as every later task would.

    Its agent may have pushed, or written where git does not look, or a service that the check needs may be down.
    """
    tree, runner, log = worker.tree, worker.context.clean_checkout_runner, run.log
    ignored = tree.files.ignored_writes.files
    if tree.git.is_ralphs_checkout:
        leftovers = sorted(str(tree.root / path) for path, about in ignored.items() if about.task_key == parked.key)
    else:
        kept = tree.kept_agent_commits.still_in(tree.head.position().commit)
        leftovers = sorted({*kept, *ignored})
        if isinstance(outcome, Failed) and outcome.failing_checks:
            _halt_if_tests_were_deleted_for_good(kept, outcome.failing_checks[0])
    # They all run, since one may build what the next needs.
    commands = list(dict.fromkeys((*run.checks.passing, *run.checks.passed_on_last_landing)))
    if not (failing := [command for command in commands if leftovers or command in suspects]):
        return
    with worker.context.check_runner.without_caches(), worker.between_tasks(log):
        for _ in range(2):  # A check that fails only now and then must not end the run.
            results = worker.failing_checks(commands, log) if failing else []
            failing = [result.command for result in results if result.command in failing]
        built = runner.build_output.built_paths() if failing and not leftovers and worker.is_on_this_machine else []
        if built and _pass_without(worker, built, commands * 2, failing, log):
            for path in built if tree.git.is_ralphs_checkout else ():  # In the user's folder, an agent must see to it.
                remove(tree.root / path)
            return
        passes_once = built and _pass_without(worker, built, commands, failing, log)
    if failing and leftovers:
        cause = f"`{failing[0]}` fails now, and Ralph cannot take out an agent's changes to {listed(leftovers, 5)}."
        raise Halt("failed", f"{cause} Mend or revert those, and resume.")
    if failing:
        if isinstance(outcome, Failed) and outcome.report and set(failing) & set(outcome.failing_checks):
            reapply_as_finished(worker.main_worker.tree.store, parked.key, outcome.report)
            log.within(task=parked.id)(TaskUnparked(parked.key))  # It needs no answer.
        cause = f"`{failing[0]}` fails now even without this work, so no task could pass it."
        hint = f" It passes once, and then fails on what it has left in {listed(built, 5)}." if passes_once else ""
        raise Halt("failed", f"{cause}{hint} Mend that, and resume.")


def _halt_if_tests_were_deleted_for_good(kept: Changes, command: str) -> None:
    """Without them the check may pass, but every later task has them put back, and would fail as this one did."""
    if tests := [path for path, change in kept.items() if is_test_file(path) and change.new == ABSENT]:
        cause = f"An agent deleted {listed(tests, 5)} in a commit that Ralph cannot take out."
        raise Halt("failed", f"{cause} With that put back, `{command}` fails. Mend or revert the commit, and resume.")


def _pass_without(worker: Worker, built: list[str], commands: list[str], failing: list[str], log: Log) -> bool:
    """Whether the `failing` ones pass the last time, when the commands run in turn without that build output."""
    fresh = TreeVariant("without earlier build output", new_entries(users_changes(worker.tree)), without=built)
    results = worker.context.clean_checkout_runner.run(fresh, commands, log)
    return all(results[command].passed for command in failing)
