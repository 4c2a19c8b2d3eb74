"""The steps by which Ralph verifies work that an agent has reported complete, cheapest first."""

from msgspec import structs

from ralph.changes import combined
from ralph.engine.attempt_context import AttemptContext
from ralph.engine.context import AttemptSpec
from ralph.engine.task_review import review
from ralph.log import Log
from ralph.outcomes import Failed, Verified
from ralph.report import Report
from ralph.verify.changed_checks import ChangedCheckFiles
from ralph.verify.check_set import Check
from ralph.verify.checks import judge_work
from ralph.verify.commit_check import CommitVerifier, why_not_committable
from ralph.verify.done_task_checks import possibly_weakened
from ralph.verify.proof import prove
from ralph.verify.weakening import WeakeningVerifier
from ralph.workspace.conflict import why_unresolved


def verify(spec: AttemptSpec, context: AttemptContext, report: Report, log: Log) -> Verified | Failed:
    """Runs the checks, then the further runs that the work's changes call for, the review, and the proof."""
    spec = _with_done_task_checks(spec, context)
    tree, clean_checks, passing = context.tree, context.clean_checks, spec.before_task.passing
    if reason := why_not_committable(tree) or (why_unresolved(tree) if spec.has_conflict else ""):
        tree.record_completion(None)
        return Failed("error", reason, report)
    tree.record_completion(report)

    changed, checked = _changed_check_files(spec, context), tree.candidate
    results = context.check(spec.checks, log, list_tests=bool(changed.may_alter_existing_tests))
    verified = judge_work(Verified(report), checked, results, tree)
    if isinstance(verified, Verified) and tree.makes_commits:
        verified = CommitVerifier(tree, clean_checks, passing, log).verify(verified)
    if isinstance(verified, Verified):
        changed = _changed_check_files(spec, context, changed)  # A check may have rewritten files.
        verified = WeakeningVerifier(tree, clean_checks, spec.before_task, verified, log).verify(
            changed, context.check_runner.results
        )
    if isinstance(verified, Failed):
        tree.record_completion(None)
        return verified

    task = spec.assignment.task
    is_only_a_reply = task.is_from_a_tracker and not (tree.candidate_with_pushed.changes or task.resolves_a_merge)
    if spec.review and not is_only_a_reply and (objection := review(spec, context, report, log)):
        return objection
    return (
        structs.replace(verified, proof=prove(verified, changed, clean_checks, passing, log))
        if spec.prove
        else verified
    )


def _with_done_task_checks(spec: AttemptSpec, context: AttemptContext) -> AttemptSpec:
    """Adds each finished task's check that may have been weakened, so that its original judges too."""
    own = [check.command for check in spec.checks]
    others = [command for command in spec.assignment.done_task_checks if command not in own]
    added = tuple(possibly_weakened(others, context.tree, spec.before_task))
    checks = (*spec.checks, *(Check(command, gates=False) for command in added))
    before_task = structs.replace(spec.before_task, passing=(*spec.before_task.passing, *added), of_done_tasks=added)
    return structs.replace(spec, checks=checks, before_task=before_task)


def _changed_check_files(
    spec: AttemptSpec, context: AttemptContext, known: ChangedCheckFiles | None = None
) -> ChangedCheckFiles:
    changes = combined(spec.before_task.committed, context.tree.candidate_with_pushed.changes)
    if known and known.changes == changes:
        return known
    return ChangedCheckFiles(context.tree, changes, (check.command for check in spec.checks))
