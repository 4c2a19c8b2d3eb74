"""The steps by which Ralph verifies work that an agent has reported complete, cheapest first."""

from msgspec import structs

from ralph.changes import combined
from ralph.engine.context import AttemptContext, AttemptSpec
from ralph.engine.review import review
from ralph.log import Log
from ralph.outcomes import Failed, Verified
from ralph.report import Report
from ralph.verify.changed_checks import ChangedChecks
from ralph.verify.checks import judge
from ralph.verify.commit_check import CommitCheck
from ralph.verify.proof import prove
from ralph.verify.tamper_guard import why_not_committable
from ralph.verify.weakening import WeakeningCheck


def verify(spec: AttemptSpec, context: AttemptContext, report: Report, log: Log) -> Verified | Failed:
    tree, clean, passing = context.tree, context.clean_checks, spec.originals.passing
    if reason := why_not_committable(tree):
        tree.record_completion(None)
        return Failed("error", reason, report, reported=True)
    tree.record_completion(report)

    changed = _changed_checks(spec, context)
    work = judge(Verified(report), context.check(spec.checks, log, list_tests=bool(changed.doubtful)), tree)
    if isinstance(work, Verified) and tree.commits:
        work = CommitCheck(tree, clean, passing, log).judge(work)
    if isinstance(work, Verified):
        changed = _changed_checks(spec, context, changed)  # A check may have rewritten files.
        work = WeakeningCheck(tree, clean, spec.originals, work, log).judge(changed, context.checks.results)
    if isinstance(work, Failed):
        tree.record_completion(None)
        return work

    if spec.review and (objection := review(spec, context, report, log)):
        return objection
    return structs.replace(work, proof=prove(work, changed, clean, passing, log)) if spec.prove else work


def _changed_checks(spec: AttemptSpec, context: AttemptContext, known: ChangedChecks | None = None) -> ChangedChecks:
    changes = combined(spec.originals.committed, context.tree.candidate.changes)
    if known and known.changes == changes:
        return known
    return ChangedChecks(context.tree, changes, (check.command for check in spec.checks))
