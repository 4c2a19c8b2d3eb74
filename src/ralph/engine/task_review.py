"""Having a second agent review work that has passed the checks."""

import hashlib
import re

from ralph.calls.client import AgentRequest
from ralph.changes import combined
from ralph.engine.attempt_context import AttemptContext
from ralph.engine.context import AttemptSpec
from ralph.engine.guards import Guards
from ralph.events import Reviewed
from ralph.log import Log
from ralph.outcomes import Failed
from ralph.prompts import retry_block
from ralph.report import Report
from ralph.store.keys import APPROVAL, Approval
from ralph.util.masking import Secrets, map_strings
from ralph.util.text import gist, keep_start, one_line
from ralph.verify.checks import MAX_DETAILS_CHARS
from ralph.verify.review_diff import review_diff
from ralph.verify.verdict import VERDICT_SCHEMA, NoVerdict, criteria_of, read_verdict

_TRIES = 3


def review(spec: AttemptSpec, context: AttemptContext, report: Report, log: Log) -> Failed | None:
    """Gives the reviewer's findings, if any. A reviewer that fails is asked again, at no cost to the task."""
    task, tree = spec.assignment.task, context.tree
    base, changes = tree.candidate.base, combined(spec.before_task.committed, tree.candidate_with_pushed.changes)
    diff = review_diff(tree.git, *tree.snapshots.trees_around(base, changes))
    # The lines around a change differ once other work has landed beside it, which is no reason for a second review.
    changed_lines = re.sub(r"\n( |@@ |index |To read what is cut).*", "", diff)
    prompt, judged = (
        context.prompts.render("review", task=task, criteria=criteria_of(task), diff=text)
        for text in (diff, changed_lines)
    )
    store, digest = tree.users_store, hashlib.sha256(ascii(judged).encode()).hexdigest()
    if (approval := store.get(APPROVAL.of(task.key))) and approval.prompt_digest == digest:
        log.info("A reviewer has already approved these same changes.")
        verdict = Reviewed(True, (), approval.remarks)
    elif isinstance(answer := _get_verdict(prompt, spec, context, log), str):
        return Failed("review", answer, report, not_caused_by_work=True)
    else:
        verdict = answer
    log(verdict)
    if verdict.approved:
        store.set(APPROVAL.of(task.key), Approval(digest, verdict.remarks))
        for remark in verdict.remarks:
            log.needs_user(remark, "review")
        return None
    tree.record_completion(None)
    share = MAX_DETAILS_CHARS // len(verdict.findings) - 1
    findings = "\n".join(keep_start(finding, share) for finding in verdict.findings)
    return Failed("review", findings, report)


def _get_verdict(prompt: str, spec: AttemptSpec, context: AttemptContext, log: Log) -> Reviewed | str:
    """The verdict, or why there is none."""
    problem = ""
    for _ in range(_TRIES):
        reminder = problem and retry_block("report", problem, "End your answer with the verdict, as specified.")
        try:
            return _ask(prompt + reminder, spec, context, log)
        except NoVerdict as error:
            log.warn(one_line(gist(problem := str(error)), 500))
    return f"{problem}\nIt was asked {_TRIES} times. Choose another with --review AGENT, or do without."


def _ask(prompt: str, spec: AttemptSpec, context: AttemptContext, log: Log) -> Reviewed:
    request = AgentRequest(prompt, "review", spec.assignment.task, VERDICT_SCHEMA, spec.env | context.env)
    answer = context.calls.ask(request, Guards(spec, context, log, read_only=True), log)
    if isinstance(answer, Failed):
        raise NoVerdict(f"The reviewer failed. {answer.details}")
    return read_verdict(map_strings(Secrets().mask, answer.json_object()), spec.assignment.task)
