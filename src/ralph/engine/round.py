"""One round: attempts at one assignment, until one succeeds or the retries are spent."""

import functools
import itertools
from collections.abc import Callable

from msgspec import Struct, field, structs

from ralph.calls.control import TaskSkipped
from ralph.engine.context import AttemptSpec, RunContext
from ralph.engine.landing import SHORT_WAIT_SECONDS, Landing
from ralph.engine.outside_failures import halt_if_user_broke_checks
from ralph.engine.worker import Worker
from ralph.errors import Refusal
from ralph.events import AttemptFailed, Notice
from ralph.log import Log
from ralph.outcomes import (
    ORIGINAL_TESTS_FAIL,
    AttemptOutcome,
    Continued,
    Drafted,
    Failed,
    Passed,
    RoundOutcome,
    Skipped,
    Stalled,
)
from ralph.process.slots import Slots
from ralph.prompts import retry_block
from ralph.report import Report
from ralph.store.keys import ABOUT_TESTS, CONCERNS, CONFLICT, AboutTests
from ralph.util.text import one_line
from ralph.verify.diagnosis import category_of, suggestion_for
from ralph.verify.history import ChecksBeforeTask
from ralph.work.source import Assignment, Prompt
from ralph.workspace.conflict import why_unresolved

_CONCERNS_IN_PROMPTS = 10


class RetryState(Struct):
    """How one task has fared over its rounds in this run."""

    retries: int = 0
    failures: list[Failed] = field(default_factory=list)
    stalled_rounds: int = 0  # Those in a row in which an agent changed nothing, and left the task for the next.
    unchanged_rounds: int = 0  # Those in a row that changed nothing, however they ended.
    has_begun: bool = False


class Round(Struct, frozen=True):
    assignment: Assignment
    prompt: Prompt
    retry: RetryState
    log: Log
    notes: Callable[[], list[str]] = list  # The user's, as they are when it is called.
    earlier_work: str | None = None  # The ref of the task's earlier work, if that is not in the tree.
    # An attempt needs one of these, and work that waits to land does not.
    slots: Slots = field(default_factory=lambda: Slots(1))


def run_round(run: RunContext, round_: Round, worker: Worker, landing: Landing) -> RoundOutcome:
    """Begins the task in the worker's tree and makes the attempts. Rounds that change nothing count toward a stall."""
    try:
        with run.notes.for_round() as notes:
            round_ = structs.replace(
                round_, notes=notes, earlier_work=worker.begin_task(round_.assignment.task, round_.log)
            )
            if round_.assignment.task_has_changed:
                worker.tree.clear_done_report()
            retry, files_before = round_.retry, worker.tree.fingerprint()
            if not (retry.has_begun or worker.tree.candidate.changes):  # The work of any earlier run is gone.
                run.store.remove(ABOUT_TESTS.of(round_.assignment.task.key))
            retry.has_begun = True
            outcome = _attempt_with_retries(run, round_, worker, landing)
    except TaskSkipped:
        return Skipped()
    may_change = worker.tree.in_git and not round_.assignment.read_only and isinstance(outcome, Continued | Failed)
    unchanged = may_change and worker.tree.fingerprint() == files_before
    retry.unchanged_rounds = retry.unchanged_rounds + 1 if unchanged else 0
    if unchanged and (stalled := _as_stalled(outcome, round_.assignment, retry.stalled_rounds + 1)):
        retry.stalled_rounds = stalled.rounds
        if 0 < run.policy.stall_rounds <= retry.stalled_rounds:
            return stalled
    else:
        retry.stalled_rounds = 0
    if retry.unchanged_rounds == 5:
        round_.log(Notice("Five rounds in a row changed nothing.", "warning", notify=True))
    return outcome


def _as_stalled(outcome: RoundOutcome, assignment: Assignment, rounds: int) -> Stalled | None:
    """For an outcome after which the task would simply get another round."""
    match outcome:
        case Continued(report, denied_commands) if not (report.subtasks and assignment.may_split):
            return Stalled(rounds, report, denied_commands)
        case Failed(kind, report=Report() as report) if kind in assignment.no_retry_for:
            return Stalled(rounds, report, ())
    return None


def _attempt_with_retries(run: RunContext, round_: Round, worker: Worker, landing: Landing) -> RoundOutcome:
    assignment, retry, control = round_.assignment, round_.retry, run.control
    last_failure = ""
    for number in itertools.count(1):
        log = round_.log.within(attempt=number)
        round_.slots.take(log)
        with landing.around_attempt(worker, assignment.task, log):
            only_verifies = worker.tree.candidate.done_report and not assignment.read_only
            round_for_prompt = structs.replace(round_, notes=list) if only_verifies else round_
            prompt = functools.partial(write_prompt, run, round_for_prompt, log, last_failure)
            spec = make_spec(run, round_, log, prompt())
            spec = structs.replace(spec, checks_before=_checks_before(run, round_, worker))
            attempted = worker.attempt(spec, log, prompt)
            _record_concerns(run, attempted, log)
            _record_about_tests(run, assignment.task.key, attempted)
            outcome = _validate_draft_or_land_work(run, round_, attempted, worker, landing, log)
        if not isinstance(outcome, Failed):
            break
        suggestion = suggestion_for(outcome, retry.failures)
        retry.failures = [*retry.failures[-9:], outcome]
        is_free_retry = outcome.type == "conflict"  # It is nobody's fault, and waiting would not help.
        may_retry = assignment.counts_as_a_round and outcome.type not in assignment.no_retry_for
        reviewer_failed = outcome.type == "review" and outcome.not_caused_by_work  # It has had its own retries.
        retrying = may_retry and not reviewer_failed and (is_free_retry or retry.retries < run.policy.max_retries)
        halt_if_user_broke_checks(run, worker, assignment, outcome, log)
        log(AttemptFailed(outcome.type, category_of(outcome), outcome.details, suggestion, retrying))
        if not retrying:
            break
        if not is_free_retry:
            retry.retries += 1
            run.budget.require_room_for_call()
            control.sleep(run.config.retry_delay_ms / 1000, log)
        last_failure = retry_block(outcome.type, outcome.details, suggestion)
    return outcome


def _checks_before(run: RunContext, round_: Round, worker: Worker) -> ChecksBeforeTask:
    assignment, retry = round_.assignment, round_.retry
    has_another_try = ORIGINAL_TESTS_FAIL in assignment.no_retry_for or retry.retries < run.policy.max_retries
    earlier = run.store.get(ABOUT_TESTS.of(assignment.task.key)) or AboutTests()
    return structs.replace(
        run.verification_history.for_attempt(worker.tree, assignment.task),
        passing=run.checks.passing,
        declared_test_changes=earlier.reasons,
        may_retry_for_original_tests=has_another_try and not earlier.was_sent_back,
    )


def _record_about_tests(run: RunContext, task_key: str, outcome: AttemptOutcome) -> None:
    reasons = outcome.report.test_changes if not isinstance(outcome, Drafted) and outcome.report else ()
    is_sent_back = isinstance(outcome, Failed) and outcome.type == ORIGINAL_TESTS_FAIL
    if reasons or is_sent_back:
        earlier = run.store.get(key := ABOUT_TESTS.of(task_key)) or AboutTests()
        reasons = tuple(dict.fromkeys((*reasons, *earlier.reasons)))
        run.store.set(key, AboutTests(reasons, is_sent_back or earlier.was_sent_back))


def _record_concerns(run: RunContext, outcome: AttemptOutcome, log: Log) -> None:
    """Keeps what any report says to the user, since the next agent's may not say it again."""
    if isinstance(outcome, Drafted) or not (report := outcome.report):
        return
    for concern in report.concerns:
        log.needs_user(concern, "concern")
    if new := [one_line(f"{log.task}: {concern}" if log.task else concern, 500) for concern in report.concerns]:
        run.store.set(CONCERNS, list(dict.fromkeys([*(run.store.get(CONCERNS) or ()), *new]))[-_CONCERNS_IN_PROMPTS:])


def _validate_draft_or_land_work(
    run: RunContext, round_: Round, outcome: AttemptOutcome, worker: Worker, landing: Landing, log: Log
) -> RoundOutcome:
    assignment, candidate = round_.assignment, worker.tree.candidate
    match outcome:
        case Drafted(text):
            try:
                round_.prompt.validate(text)
            except Refusal as refusal:
                return Failed("report", str(refusal))
            return outcome
        case Continued() if not (assignment.commits_progress and candidate.changes):
            return outcome
        case Continued() if why_unresolved(worker.tree):
            return outcome
        case Passed() | Continued():
            run.store.remove(CONFLICT.of(assignment.task.key))
            round_.slots.release(SHORT_WAIT_SECONDS)
            return landing.land(worker, assignment, outcome, log)
    return outcome


def write_prompt(run: RunContext, round_: Round, log: Log, last_failure: str) -> str:
    """The prompt for one call, with all that the user has said up to now."""
    prompt, task, config = round_.prompt, round_.assignment.task, run.config
    advice = [item for member in task.tasks_in_round for item in run.user_instructions.advice(member.key)]
    aimed_notes = [item.text for item in advice if item.kind == "note"]
    notes = [*aimed_notes, *round_.notes()] if round_.assignment.counts_as_a_round else []
    run.control.read_user_orders()  # So that the journal has each of those notes before it has the call.
    text = run.prompts.render(
        prompt.template,
        **prompt.values,
        task=task,
        round=_number(run, log),
        max_rounds=run.budget.max_rounds,
        checks=run.checks.for_task(task),
        red=list(run.checks.failing_since_baseline),
        protect=config.protect,
        max_report_chars=config.max_handoff_chars,
        notes=notes,
        concerns=run.store.get(CONCERNS) or [],
        earlier_work=round_.earlier_work,
    )
    # These are added here, so that a project's own template need not know of them.
    decisions = f"\n{run.prompts.render('_advice', advice=advice)}" if len(advice) > len(aimed_notes) else ""
    conflict = None if round_.assignment.read_only else run.store.get(CONFLICT.of(task.key))
    to_resolve = f"\n{run.prompts.render('_conflict', conflict=conflict)}" if conflict else ""
    return text + decisions + to_resolve + last_failure


def make_spec(run: RunContext, round_: Round, log: Log, prompt: str) -> AttemptSpec:
    assignment, task, config = round_.assignment, round_.assignment.task, run.config
    env = {"RALPH_ROUND": str(_number(run, log)), "RALPH_ATTEMPT": str(log.attempt), "RALPH_TASK_ID": task.id or None}
    checks, protect, review = run.checks.for_task(task), tuple(config.protect), bool(run.options.review)
    prove = config.prove if run.options.prove is None else run.options.prove
    if run.checks.skips_task_checks:
        assignment = structs.replace(assignment, done_task_checks=(), open_task_checks=())
    return AttemptSpec(assignment, prompt, env, checks, protect, review, config.max_handoff_chars, prove=prove)


def _number(run: RunContext, log: Log) -> int:
    """The round's number. Classifying is no round, and is given that of the next."""
    return log.round or run.budget.rounds + 1
