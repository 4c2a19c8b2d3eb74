"""One attempt: a fresh agent works and reports, and Ralph verifies what it says it has finished."""

import contextlib
import functools
from collections.abc import Iterator

from msgspec import Struct, structs

from ralph.calls.client import AgentRequest, CallHooks
from ralph.engine.answers import read_draft, read_report
from ralph.engine.context import AttemptContext
from ralph.events import Changed, Reported, Reviewed
from ralph.log import Log
from ralph.outcomes import AttemptOutcome, Blocked, Continued, Failed, Verified
from ralph.process.sandbox import SandboxMounts
from ralph.report import Report
from ralph.verify.check_set import Check
from ralph.verify.checks import MAX_DETAILS_CHARS, judge
from ralph.verify.review import VERDICT_SCHEMA, NoVerdict, criteria_of, unmet_criteria
from ralph.verify.settings_guard import back_up_settings, restore_settings
from ralph.verify.tamper_guard import TamperGuard, newly_skipped, why_not_committable
from ralph.work.source import Assignment
from ralph.workspace.side_effects import agent_running, written_by_git
from ralph.workspace.task_tree import TaskTree


class AttemptSpec(Struct, frozen=True):
    """All that an attempt is told. It is plain data, so the attempt can run on another machine."""

    assignment: Assignment
    prompt: str
    env: dict[str, str | None]
    checks: tuple[Check, ...]
    protect: tuple[str, ...]
    review: bool
    max_report_chars: int


def attempt(spec: AttemptSpec, context: AttemptContext, log: Log) -> AttemptOutcome:
    """Calls the agent, undoes its forbidden edits, and verifies its work if it reports that complete."""
    assignment, tree = spec.assignment, context.tree
    for put_back in TamperGuard(spec.protect).enforce(tree, assignment.task):
        log.warn(put_back)  # An agent of a run that was killed did this, so it does not fail this attempt.
    if not assignment.read_only and (completion := tree.candidate.completion):
        log.info("The agent has already finished this work, so Ralph only verifies it.")
        return verify(spec, context, completion, _log_changes(tree, log), log)

    guards = _Guards(spec, context, log, read_only=assignment.read_only)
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
    if spec.review and (objection := _review(spec, context, patch, log)):
        return Failed("review", objection, report, reported=True)
    skips = [f"{spec.assignment.task.label} newly skips tests in {path}." for path in newly_skipped(patch)]
    return structs.replace(outcome, flags=(*outcome.flags, *skips))


def _review(spec: AttemptSpec, context: AttemptContext, patch: str, log: Log) -> str:
    """Gives the reviewer's findings, if any. If the reviewer itself fails, a retry calls only the reviewer."""
    task = spec.assignment.task
    prompt = context.prompts.render("review", task=task, criteria=criteria_of(task), diff=patch)
    request = AgentRequest(prompt, "review", task, VERDICT_SCHEMA, spec.env | context.env)
    answer = context.calls.ask(request, _Guards(spec, context, log, read_only=True), log)
    if isinstance(answer, Failed):
        return f"The reviewer failed. {answer.details}"
    try:
        findings = unmet_criteria(answer.json_object(), task)
    except NoVerdict as error:
        return str(error)
    log(Reviewed(not findings, tuple(findings)))
    if findings:
        context.tree.record_completion(None)
    return "\n".join(findings)[:MAX_DETAILS_CHARS]


def _log_changes(tree: TaskTree, log: Log) -> str:
    if patch := tree.snapshots.patch(tree.candidate):
        log(Changed(tuple(tree.candidate.changes), patch))
    return patch


class _Guards(CallHooks):
    """Puts back what an agent may not change, as soon as its call ends and however it ends."""

    def __init__(self, spec: AttemptSpec, context: AttemptContext, log: Log, *, read_only: bool) -> None:
        super().__init__(context.tree.project, context.tree.git_dirs)
        self._task = spec.assignment.task
        self._tamper_guard = TamperGuard(spec.protect)
        self._context = context
        self._log = log
        self._read_only = read_only
        self.marked_done = False
        self.violations: list[str] = []

    def mounts(self) -> SandboxMounts:
        return self._context.tree.mounts()

    @contextlib.contextmanager
    def during_call(self) -> Iterator[None]:
        tree, log = self._context.tree, self._log
        back_up_settings(tree.project, tree.store)
        try:
            with agent_running(tree, self.violations, log, read_only=self._read_only):
                by_git = functools.cache(lambda: written_by_git(tree))  # Known only once the call has ended.
                try:
                    with self._context.guard_edits(self._task, log, lambda path: by_git()(path)) as edits:
                        yield
                    self.marked_done |= edits.marked_done
                finally:
                    self.violations += restore_settings(tree.store, self._context.calls.logs, by_git())
        finally:
            if not tree.is_paused:
                self.violations += self._tamper_guard.enforce(tree, self._task)

    @contextlib.contextmanager
    def while_waiting(self) -> Iterator[None]:
        self._context.tree.pause_task()  # It may be hours, and the user may edit files meanwhile.
        try:
            yield
        finally:
            self._context.tree.begin_task(self._task, self._log)
