"""One round: attempts at one assignment, until one holds or the retries are spent."""

import itertools
from dataclasses import dataclass, field

from ralph.calls.control import TaskSkipped
from ralph.engine.attempt import AttemptSpec
from ralph.engine.context import RunContext
from ralph.engine.worker import Worker
from ralph.events import AttemptFailed
from ralph.log import Log
from ralph.outcomes import Continued, Drafted, Failed, RoundOutcome, Skipped, Stalled, Verified
from ralph.prompts import retry_block
from ralph.verify.diagnosis import category_of, suggestion_for
from ralph.work.source import Assignment


@dataclass
class RetryState:
    """How one task has fared in this run."""

    retries: int = 0
    failures: list[Failed] = field(default_factory=list)
    idle_rounds: int = 0


def run_round(
    session: RunContext, worker: Worker, assignment: Assignment, effort: RetryState, log: Log
) -> RoundOutcome:
    earlier_work = worker.take(assignment.task, log)
    tree_before = worker.workspace.fingerprint()
    try:
        outcome = _attempts(session, worker, assignment, effort, earlier_work, log)
    except TaskSkipped:
        return Skipped()
    idle = isinstance(outcome, Continued) and not outcome.report.subtasks and worker.workspace.sees_changes
    idle = idle and worker.workspace.fingerprint() == tree_before
    effort.idle_rounds = effort.idle_rounds + 1 if idle else 0
    if isinstance(outcome, Continued) and 0 < session.policy.stall_rounds <= effort.idle_rounds:
        return Stalled(effort.idle_rounds, outcome.report, outcome.denied)
    return outcome


def _attempts(
    session: RunContext, worker: Worker, assignment: Assignment, effort: RetryState, earlier_work: str | None, log: Log
) -> RoundOutcome:
    notes: list[str] = []
    setback = ""
    for number in itertools.count(1):
        log = log.within(attempt=number)
        notes += session.control.take_notes() if assignment.costs_a_round else []
        brief = make_brief(session, assignment, log, notes=notes, earlier_work=earlier_work, setback=setback)
        with worker.right_of_way(assignment.task, log):
            outcome = _attempt_and_land(session, worker, brief, log)
        if not isinstance(outcome, Failed):
            return outcome
        suggestion = suggestion_for(outcome, effort.failures)
        effort.failures = [*effort.failures[-9:], outcome]
        retrying = _may_retry(session, assignment, effort, outcome)
        log(AttemptFailed(outcome.type, category_of(outcome), outcome.details, suggestion, retrying))
        if not retrying:
            break
        if outcome.type != "conflict":  # That is nobody's fault, and waiting would not help.
            effort.retries += 1
            session.budget.require_call()
            session.control.sleep(session.config.retry_delay_ms / 1000, log)
        setback = retry_block(outcome.type, outcome.details, suggestion)
    return outcome


def _attempt_and_land(session: RunContext, worker: Worker, brief: AttemptSpec, log: Log) -> RoundOutcome:
    outcome = worker.attempt(brief, log)
    if isinstance(outcome, Drafted):
        return session.source.objection(brief.assignment, outcome) or outcome
    if isinstance(outcome, Verified):
        return worker.land(brief, outcome, log)
    if isinstance(outcome, Continued) and brief.assignment.commits_progress and worker.workspace.work:
        return worker.land(brief, outcome, log)
    return outcome


def _may_retry(session: RunContext, assignment: Assignment, effort: RetryState, failure: Failed) -> bool:
    if failure.type in assignment.next_round_mends or not assignment.costs_a_round:
        return False
    return failure.type == "conflict" or effort.retries < session.policy.max_retries


def make_brief(
    session: RunContext, assignment: Assignment, log: Log, *, notes: list[str], earlier_work: str | None, setback: str
) -> AttemptSpec:
    task, config = assignment.task, session.config
    checks = session.gates.for_task(task)
    round_number = log.round or session.budget.rounds + 1
    with session.turn:
        prompt = session.source.prompt(
            assignment,
            session.selector.loop_prompt_for(task),
            task=task,
            round=round_number,
            max_rounds=session.policy.max_rounds,
            checks=checks,
            red=session.gates.red,
            protect=config.protect,
            max_report_chars=config.max_handoff_chars,
            notes=notes,
            earlier_work=earlier_work,
        )
    env = {"RALPH_ROUND": str(round_number), "RALPH_ATTEMPT": str(log.attempt), "RALPH_TASK_ID": task.id or None}
    review = bool(session.options.review)
    return AttemptSpec(
        assignment, prompt + setback, env, checks, tuple(config.protect), review, config.max_handoff_chars
    )
