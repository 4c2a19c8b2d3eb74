"""One attempt: a fresh agent works and reports, and Ralph decides whether to believe it."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct, structs

from ralph.backlog.files import Watch
from ralph.calls.client import AgentClient, AgentRequest, CallHooks
from ralph.engine.answers import read_draft, read_report
from ralph.events import Changed, CheckEnded, Reported, Reviewed
from ralph.log import Log
from ralph.outcomes import AttemptOutcome, Blocked, Continued, Failed, Verified
from ralph.process.sandbox import SandboxMounts
from ralph.prompts import Prompts
from ralph.report import Report
from ralph.task import Task
from ralph.verify.check_set import Check
from ralph.verify.checks import Shell, failure_of, ran_no_test
from ralph.verify.review import VERDICT_SCHEMA, NoVerdict, criteria_of, unmet_criteria
from ralph.verify.settings_guard import restore_settings, seal_settings
from ralph.verify.tamper_guard import TamperGuard, newly_skipped, uncommittable
from ralph.work.source import Assignment
from ralph.workspace.base import Workspace

Watching = Callable[[Task, Log], AbstractContextManager[Watch]]


class AttemptSpec(Struct, frozen=True):
    """All that an attempt is told. It is plain data, so the attempt can run anywhere."""

    assignment: Assignment
    prompt: str
    env: dict[str, str | None]
    checks: tuple[Check, ...]
    protect: tuple[str, ...]
    review: bool
    max_report_chars: int


@dataclass(frozen=True)
class AttemptContext:
    """Where attempts happen, and the means at hand there."""

    workspace: Workspace
    caller: AgentClient
    shell: Shell
    prompts: Prompts
    watching: Watching
    copies: Path  # The folder for changed files that Ralph had to put back.


def attempt(brief: AttemptSpec, site: AttemptContext, log: Log) -> AttemptOutcome:
    assignment, workspace = brief.assignment, site.workspace
    if workspace.work and (put_back := TamperGuard(brief.protect).enforce(workspace, assignment.task)):
        log.warn(put_back)  # By an agent of a run that was killed: not this one's fault.
    if not assignment.read_only and (claimed := workspace.completion):
        log.info("The agent has already finished this work, so Ralph only verifies it.")
        return verify(brief, site, claimed, _show_work(workspace, log), log)

    stage = _Supervised(brief, site, log, read_only=assignment.read_only)
    env = brief.env | site.shell.env
    answer = site.caller.ask(
        AgentRequest(brief.prompt, assignment.phase, assignment.task, assignment.answer_schema, env), stage, log
    )
    if assignment.read_only:
        return answer if isinstance(answer, Failed) else read_draft(answer, assignment)
    patch = _show_work(workspace, log)
    if stage.offences:
        return Failed("tampered", " ".join(stage.offences))
    if isinstance(answer, Failed):
        return answer

    report = read_report(
        answer, assignment, brief.max_report_chars, marked_done=stage.marked_done, changed=bool(workspace.work)
    )
    if isinstance(report, Failed):
        return report
    log(Reported(report))
    if report.status == "complete":
        return verify(brief, site, report, patch, log)
    return Continued(report, answer.denied) if report.status == "continue" else Blocked(report)


def verify(brief: AttemptSpec, site: AttemptContext, report: Report, patch: str, log: Log) -> Verified | Failed:
    if reason := uncommittable(site.workspace):
        site.workspace.note_completion(None)
        return Failed("error", reason, report, reported=True)
    site.workspace.note_completion(report)
    verdict = judge(site.shell.check(brief.checks, site.workspace, log), Verified(report), site.workspace)
    if isinstance(verdict, Failed):
        return verdict
    if brief.review and (failure := _review(brief, site, patch, log)):
        return structs.replace(failure, report=report, reported=True)
    label = brief.assignment.task.label
    skips = [f"{label} newly skips tests in {path}." for path in newly_skipped(patch)]
    return structs.replace(verdict, flags=(*verdict.flags, *skips))


def judge(results: Sequence[CheckEnded], work: Verified, workspace: Workspace) -> Verified | Failed:
    if failure := failure_of(results):
        workspace.note_completion(None)
        return structs.replace(failure, report=work.report, reported=True)
    green = tuple(result.command for result in results if result.passed)
    red = tuple(result.command for result in results if not result.passed)
    idle = [f"The check `{result.command}` ran no test." for result in results if ran_no_test(result)]
    return Verified(work.report, green, red, tuple(dict.fromkeys((*work.flags, *idle))))


def _review(brief: AttemptSpec, site: AttemptContext, patch: str, log: Log) -> Failed | None:
    """Where the reviewer itself fails, the claim of completion stands, and the retry only asks it again."""
    task = brief.assignment.task
    prompt = site.prompts.render("review", task=task, criteria=criteria_of(task), diff=patch)
    question = AgentRequest(prompt, "review", task, VERDICT_SCHEMA, brief.env | site.shell.env)
    answer = site.caller.ask(question, _Supervised(brief, site, log, read_only=True), log)
    if isinstance(answer, Failed):
        return Failed("review", f"The reviewer failed. {answer.details}")
    try:
        findings = unmet_criteria(answer.json_object(), task)
    except NoVerdict as error:
        return Failed("review", str(error))
    log(Reviewed(not findings, tuple(findings)))
    if findings:
        site.workspace.note_completion(None)
    return Failed("review", "\n".join(findings)[:6000]) if findings else None


def _show_work(workspace: Workspace, log: Log) -> str:
    if patch := workspace.patch():
        log(Changed(tuple(workspace.work), patch))
    return patch


class _Supervised(CallHooks):
    """However a call ends, what the agent may not change is put back before anything else happens."""

    def __init__(self, brief: AttemptSpec, site: AttemptContext, log: Log, *, read_only: bool) -> None:
        super().__init__(site.workspace.project, site.workspace.git_dirs)
        self._task = brief.assignment.task
        self._guard = TamperGuard(brief.protect)
        self._site = site
        self._log = log
        self._read_only = read_only
        self.marked_done = False
        self.offences: list[str] = []

    def mounts(self) -> SandboxMounts:
        return self._site.workspace.mounts()

    @contextlib.contextmanager
    def during_call(self) -> Iterator[None]:
        workspace, log = self._site.workspace, self._log
        seal_settings(workspace.project, workspace.state)
        watch = Watch()
        with workspace.read_only(log) if self._read_only else contextlib.nullcontext():
            try:
                with self._site.watching(self._task, log) as watch:
                    yield
            finally:
                offences = [restore_settings(workspace.state, self._site.copies), workspace.collect(log)]
                if not self._read_only:
                    self.offences += filter(None, [*offences, self._guard.enforce(workspace, self._task)])
                    self.marked_done |= watch.marked_done

    @contextlib.contextmanager
    def while_waiting(self) -> Iterator[None]:
        self._site.workspace.leave()  # It may be hours, and a person may edit files meanwhile.
        try:
            yield
        finally:
            self._site.workspace.take(self._task, self._log)
