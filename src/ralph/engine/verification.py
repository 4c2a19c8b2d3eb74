"""The steps by which Ralph verifies work that an agent has reported complete, cheapest first."""

from collections.abc import Sequence

from msgspec import structs

from ralph.changes import Candidate
from ralph.engine.attempt_context import AttemptContext
from ralph.engine.context import AttemptSpec
from ralph.engine.task_review import review
from ralph.events import CheckEnded
from ralph.log import Log
from ralph.outcomes import Failed, Passed
from ralph.report import Report
from ralph.verify.changed_checks import ChangedCheckFiles
from ralph.verify.check_set import Check
from ralph.verify.checks import judge_work
from ralph.verify.commit_check import CommitVerifier, why_not_committable
from ralph.verify.done_task_checks import possibly_weakened
from ralph.verify.proof import prove
from ralph.verify.weakening import WeakeningVerifier
from ralph.workspace.conflict import why_unresolved


def verify(spec: AttemptSpec, context: AttemptContext, report: Report, log: Log) -> Passed | Failed:
    """Runs the checks, then the further runs that the work's changes call for, and the review.

    With `--prove`, it then notes whether the new tests fail without the new code. Work that passes may land, but the
    user is told that it is verified only if checks ran and none was weakened.
    """
    spec = _with_other_tasks_checks(spec, context)
    tree, runner, passing = context.tree, context.clean_checkout_runner, spec.checks_before.passing
    if reason := why_not_committable(tree) or why_unresolved(tree):
        tree.clear_done_report()
        return Failed("error", reason, report)
    tree.set_done_report(report)

    changed, checked = _changed_check_files(spec, context), tree.candidate
    results = context.check(spec.checks, log, report_each_test=bool(changed.files))
    outcome = judge_in_tree_and_clean_checkout(Passed(report), checked, results, context, passing, log)
    if isinstance(outcome, Passed):
        changed = _changed_check_files(spec, context, changed)  # A check may have rewritten files.
        weakening = WeakeningVerifier(tree, runner, spec.checks_before, outcome, log)
        outcome = weakening.verify(changed, context.check_runner.results)
    if isinstance(outcome, Failed):
        tree.clear_done_report()
        return outcome

    task = spec.assignment.task
    has_work = tree.candidate_with_kept_agent_commits.changes or task.resolves_a_merge
    is_only_a_reply = task.is_from_a_tracker and not has_work
    if spec.review and not is_only_a_reply and (objection := review(spec, context, report, log)):
        return objection
    return structs.replace(outcome, proof=prove(outcome, changed, runner, passing, log)) if spec.prove else outcome


def judge_in_tree_and_clean_checkout(
    so_far: Passed,
    checked: Candidate,
    results: Sequence[CheckEnded],
    context: AttemptContext,
    passing: Sequence[str],
    log: Log,
) -> Passed | Failed:
    """The first two steps: judges the results of checks that began on `checked`, and then the commit alone."""
    outcome = judge_work(so_far, checked, results, context.tree)
    if isinstance(outcome, Failed) or not context.tree.makes_commits:
        return outcome
    return CommitVerifier(context.tree, context.clean_checkout_runner, passing, log).verify(outcome)


def _with_other_tasks_checks(spec: AttemptSpec, context: AttemptContext) -> AttemptSpec:
    """Adds each finished task's check whose tests or settings have been edited, so that the old ones judge too."""
    own = [check.command for check in spec.checks]
    others = [command for command in spec.assignment.done_task_checks if command not in own]
    added = tuple(possibly_weakened(others, context.tree, spec.checks_before))
    checks = (*spec.checks, *(Check.advisory(command) for command in added))
    passing = (*spec.checks_before.passing, *added)
    have_checks = not set(spec.assignment.open_task_checks).issubset(own)
    checks_before = structs.replace(
        spec.checks_before, passing=passing, of_done_tasks=added, later_tasks_have_checks=have_checks
    )
    return structs.replace(spec, checks=checks, checks_before=checks_before)


def _changed_check_files(
    spec: AttemptSpec, context: AttemptContext, known: ChangedCheckFiles | None = None
) -> ChangedCheckFiles:
    changes = spec.checks_before.all_changes_of_task(context.tree)
    if known and known.changes == changes:
        return known
    commands = (*(check.command for check in spec.checks), *spec.assignment.open_task_checks)
    return ChangedCheckFiles(context.tree, changes, commands)
