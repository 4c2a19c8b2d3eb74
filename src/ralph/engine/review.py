"""Having a second agent review work that has passed the checks."""

from ralph.calls.client import AgentRequest
from ralph.engine.context import AttemptContext, AttemptSpec
from ralph.engine.guards import Guards
from ralph.events import Reviewed
from ralph.log import Log
from ralph.outcomes import Failed
from ralph.verify.checks import MAX_DETAILS_CHARS
from ralph.verify.review import VERDICT_SCHEMA, NoVerdict, criteria_of, unmet_criteria


def review(spec: AttemptSpec, context: AttemptContext, log: Log) -> str:
    """Gives the reviewer's findings, if any. If the reviewer itself fails, a retry calls only the reviewer."""
    task, diff = spec.assignment.task, context.tree.snapshots.patch(context.tree.candidate)
    prompt = context.prompts.render("review", task=task, criteria=criteria_of(task), diff=diff)
    request = AgentRequest(prompt, "review", task, VERDICT_SCHEMA, spec.env | context.env)
    answer = context.calls.ask(request, Guards(spec, context, log, read_only=True), log)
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
