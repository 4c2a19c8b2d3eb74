"""One attempt: a fresh agent works and reports, and Ralph verifies what it says it has finished."""

import contextlib

from ralph.calls.client import AgentRequest, RewritePrompt
from ralph.calls.control import TaskSkipped
from ralph.engine.answers import read_draft, read_report
from ralph.engine.attempt_context import AttemptContext
from ralph.engine.context import AttemptSpec
from ralph.engine.guards import GuardedEnvironment
from ralph.engine.task_review import CandidateChanged
from ralph.engine.verification import verify
from ralph.errors import GitError, Halt
from ralph.events import Changed, Reported
from ralph.log import Log
from ralph.outcomes import AttemptOutcome, Blocked, Continued, Failed
from ralph.util.text import listed
from ralph.verify.tamper_guard import TamperGuard
from ralph.workspace.task_tree import TaskTree


def attempt(
    spec: AttemptSpec, context: AttemptContext, log: Log, rewrite_prompt: RewritePrompt = None
) -> AttemptOutcome:
    """Calls the agent, undoes its forbidden edits, and verifies its work if it reports that complete."""
    while True:
        try:
            return _call_and_verify(spec, context, log, rewrite_prompt)
        except CandidateChanged:
            log.info("The work is no longer what passed the checks, since you have changed or committed files.")


def _call_and_verify(
    spec: AttemptSpec, context: AttemptContext, log: Log, rewrite_prompt: RewritePrompt
) -> AttemptOutcome:
    assignment, tree = spec.assignment, context.tree
    _flag_commits_and_restore_protected_files(spec, tree, log)
    if not assignment.read_only and (done_report := tree.candidate.done_report):
        log.info("The agent has already finished this work, so Ralph only verifies it.")
        _log_changes(tree, log)
        return verify(spec, context, done_report, log)

    environment = GuardedEnvironment(spec, context, log, read_only=assignment.read_only)
    env = spec.env | context.env
    request = AgentRequest(spec.prompt, assignment.phase, assignment.task, assignment.answer_schema, env)
    try:
        answer = context.client.ask(request, environment, log, rewrite_prompt)
    except (Halt, TaskSkipped):
        for violation in environment.violations:
            log.warn(violation)
        if not assignment.read_only:
            with contextlib.suppress(GitError):  # The reason for the stop matters more.
                _log_changes(tree, log)
        raise
    if assignment.read_only:
        return answer if isinstance(answer, Failed) else read_draft(answer, assignment)
    _log_changes(tree, log)
    if environment.violations:
        return Failed("tampered", " ".join(environment.violations))
    if isinstance(answer, Failed):
        return answer

    changed = bool(tree.candidate.changes)
    report = read_report(
        answer, assignment, spec.max_report_chars, marked_done=environment.marked_done, changed=changed
    )
    if isinstance(report, Failed):
        return report
    log(Reported(report))
    if report.status == "complete":
        return verify(spec, context, report, log)
    return Continued(report, answer.denied_commands) if report.status == "continue" else Blocked(report)


def _flag_commits_and_restore_protected_files(spec: AttemptSpec, tree: TaskTree, log: Log) -> None:
    """Both were the doing of the task's earlier agents, so neither fails this attempt."""
    if committed := sorted(tree.candidate_with_kept_agent_commits.changes.keys() - tree.candidate.changes.keys()):
        log.needs_user(
            f"Changes to {listed(committed, 5)} were committed unverified, so the next work is judged with them."
        )
    for put_back in TamperGuard(spec.protect).enforce(tree, spec.assignment.task):
        log.warn(put_back)


def _log_changes(tree: TaskTree, log: Log) -> None:
    counts, patch, _ = tree.snapshots.patch(tree.candidate)
    if patch:
        log(Changed(tuple(tree.candidate.changes), patch, counts))
