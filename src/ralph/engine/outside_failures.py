"""Finding out whether checks fail for a reason outside the task, so that no retries are spent on that."""

from ralph.engine.context import RunContext
from ralph.engine.worker import Worker
from ralph.errors import Halt
from ralph.log import Log
from ralph.outcomes import Failed
from ralph.util.text import listed
from ralph.verify.clean_checks import users_changes
from ralph.work.source import Assignment
from ralph.workspace.task_tree import TaskTree


def halt_if_red_without_task(
    run: RunContext, worker: Worker, assignment: Assignment, failure: Failed, log: Log, *, is_last_try: bool
) -> None:
    """Stops the run if the checks that failed the work fail without it too. The work is kept.

    Ralph looks if the user has changed something since they passed, and before it gives the task up, since a
    service that they need may have gone down.
    """
    tree, task, checks = worker.tree, assignment.task, run.checks
    commands = [command for command in failure.red if command in checks.passing]
    may_start_red = assignment.commits_progress or task.resolves_a_merge
    if not (commands and tree.makes_commits) or may_start_red or _has_work_that_stays(tree):
        return
    if not is_last_try and tree.fingerprint_of(tree.candidate.base, tree.checkpoint.user_changes) in checks.passed_on:
        return
    log.info("Ralph runs the failing checks without this work, to see whether it is the cause.")
    tree.record_completion(failure.report)
    worker.set_aside(log, reapply=True)
    worker.context.check_runner.forget_passes()
    with worker.between_tasks(log):
        failing = worker.failing_checks(commands, log)
        commit, uncommitted = tree.candidate.base, list(users_changes(tree))
        checks.passed_on |= set() if failing else {tree.fingerprint()}
    if failing:
        yours = f" with your changes to {listed(uncommitted, 5)}" if uncommitted else ""
        cause = f"`{failing[0].command}` fails on the commit {commit[:7]}{yours}, without this work."
        raise Halt("failed", f"{cause} Once that is mended, finished work lands with no further call.")
    worker.begin_task(task, log)
    tree.record_completion(None)


def halt_if_leftovers_fail(run: RunContext, worker: Worker, log: Log) -> None:
    """Stops the run if a check fails on what could not be taken out with a parked task, as every later task would.

    That is what its agent has pushed, or has written where git does not look.
    """
    tree = worker.tree
    if tree.git.is_ralphs_checkout:
        return
    left = sorted({*tree.pushed.still_in(tree.head.position().commit), *tree.files.ignored_writes.files})
    if failures := worker.failing_between_tasks(run.checks.passing if left else (), log):
        cause = f"`{failures[0].command}` fails now, and Ralph cannot take out an agent's changes to {listed(left, 5)}."
        raise Halt("failed", f"{cause} Mend or revert those, and resume.")


def _has_work_that_stays(tree: TaskTree) -> bool:
    """Whether some of the work cannot be taken out of the tree, and so may be what fails."""
    unseen = any(file.task_key == tree.task_key for file in tree.files.ignored_writes.files.values())
    return unseen or tree.candidate_with_pushed != tree.candidate
