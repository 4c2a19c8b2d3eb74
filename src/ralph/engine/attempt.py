"""One attempt: a fresh agent works and reports, and Ralph verifies what it says it has finished."""

from msgspec import structs

from ralph.calls.client import AgentRequest
from ralph.engine.answers import read_draft, read_report
from ralph.engine.context import AttemptContext, AttemptSpec
from ralph.engine.guards import Guards
from ralph.engine.review import review
from ralph.events import Changed, Reported
from ralph.log import Log
from ralph.outcomes import AttemptOutcome, Blocked, Continued, Failed, Verified
from ralph.report import Report
from ralph.verify.checks import judge
from ralph.verify.tamper_guard import TamperGuard, newly_skipped, why_not_committable
from ralph.workspace.task_tree import TaskTree


def attempt(spec: AttemptSpec, context: AttemptContext, log: Log) -> AttemptOutcome:
    """Calls the agent, undoes its forbidden edits, and verifies its work if it reports that complete."""
    assignment, tree = spec.assignment, context.tree
    for put_back in TamperGuard(spec.protect).enforce(tree, assignment.task):
        log.warn(put_back)  # An agent of a run that was killed did this, so it does not fail this attempt.
    if not assignment.read_only and (completion := tree.candidate.completion):
        log.info("The agent has already finished this work, so Ralph only verifies it.")
        return verify(spec, context, completion, _log_changes(tree, log), log)

    guards = Guards(spec, context, log, read_only=assignment.read_only)
    env = spec.env | context.env
    request = AgentRequest(spec.prompt, assignment.phase, assignment.task, assignment.answer_schema, env)
    answer = context.calls.ask(request, guards, log)
    if assignment.read_only:
        return answer if isinstance(answer, Failed) else read_draft(answer, assignment)
    patch = _log_changes(tree, log)
    if guards.violations:
        return Failed("tampered", " ".join(guards.violations))
    if isinstance(answer, Failed):
        return answer

    changed = bool(tree.candidate.changes)
    report = read_report(answer, assignment, spec.max_report_chars, marked_done=guards.marked_done, changed=changed)
    if isinstance(report, Failed):
        return report
    log(Reported(report))
    if report.status == "complete":
        return verify(spec, context, report, patch, log)
    return Continued(report, answer.denied) if report.status == "continue" else Blocked(report)


def verify(spec: AttemptSpec, context: AttemptContext, report: Report, patch: str, log: Log) -> Verified | Failed:
    """Runs the checks and the review on work that the agent has reported complete."""
    tree = context.tree
    if reason := why_not_committable(tree):
        tree.record_completion(None)
        return Failed("error", reason, report, reported=True)
    tree.record_completion(report)
    outcome = judge(Verified(report), context.check(spec.checks, log), tree)
    if isinstance(outcome, Failed):
        return outcome
    if spec.review and (objection := review(spec, context, log)):
        return Failed("review", objection, report, reported=True)
    skips = [f"{spec.assignment.task.label} newly skips tests in {path}." for path in newly_skipped(patch)]
    return structs.replace(outcome, flags=(*outcome.flags, *skips))


def _log_changes(tree: TaskTree, log: Log) -> str:
    if patch := tree.snapshots.patch(tree.candidate):
        log(Changed(tuple(tree.candidate.changes), patch))
    return patch
