"""Having a second agent review work that has passed the checks."""

from ralph.calls.client import AgentRequest
from ralph.changes import after, before
from ralph.engine.context import AttemptContext, AttemptSpec
from ralph.engine.guards import Guards
from ralph.log import Log
from ralph.outcomes import Failed
from ralph.util.text import keep_start
from ralph.verify.checks import MAX_DETAILS_CHARS
from ralph.verify.review import VERDICT_SCHEMA, NoVerdict, criteria_of, read_verdict
from ralph.verify.review_diff import review_diff


def review(spec: AttemptSpec, context: AttemptContext, log: Log) -> str:
    """Gives the reviewer's findings, if any. If the reviewer itself fails, a retry calls only the reviewer."""
    task, tree = spec.assignment.task, context.tree
    base, changes, _ = tree.candidate
    diff = review_diff(tree.git, *(tree.snapshots.tree_id(base, side(changes)) for side in (before, after)))
    prompt = context.prompts.render("review", task=task, criteria=criteria_of(task), diff=diff)
    request = AgentRequest(prompt, "review", task, VERDICT_SCHEMA, spec.env | context.env)
    answer = context.calls.ask(request, Guards(spec, context, log, read_only=True), log)
    if isinstance(answer, Failed):
        return f"The reviewer failed. {answer.details}"
    try:
        verdict = read_verdict(answer.json_object(), task)
    except NoVerdict as error:
        return str(error)
    log(verdict)
    if verdict.approved:
        for remark in verdict.remarks:
            log.flag(remark, "review")
        return ""
    tree.record_completion(None)
    share = MAX_DETAILS_CHARS // len(verdict.findings) - 1
    return "\n".join(keep_start(finding, share) for finding in verdict.findings)
