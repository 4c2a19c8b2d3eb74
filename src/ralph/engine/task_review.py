"""Having a second agent review work that has passed the checks."""

import contextlib
import functools
import hashlib
from collections.abc import Iterator

from ralph.calls.client import AgentRequest
from ralph.changes import Change, Changes
from ralph.engine.attempt_context import AttemptContext
from ralph.engine.context import AttemptSpec
from ralph.engine.guards import GuardedEnvironment
from ralph.events import Reviewed
from ralph.log import Log
from ralph.outcomes import Failed
from ralph.prompts import retry_block
from ralph.report import Report
from ralph.store.keys import REVIEW_APPROVAL, ReviewApproval
from ralph.util.masking import Secrets, map_strings
from ralph.util.text import gist, keep_start, one_line
from ralph.verify.checks import MAX_DETAILS_CHARS
from ralph.verify.review_diff import review_diff
from ralph.verify.verdict import VERDICT_SCHEMA, NoVerdict, criteria_of, read_verdict
from ralph.workspace.git import Git
from ralph.workspace.merging import merge

_TRIES = 3


class CandidateChanged(Exception):
    """The user changed the task's files, or committed, while Ralph waited for the reviewer's provider."""


class _ReviewEnvironment(GuardedEnvironment):
    @contextlib.contextmanager
    def while_waiting(self) -> Iterator[None]:
        checked = self._context.tree.candidate
        with super().while_waiting():
            yield
        if self._context.tree.candidate != checked:
            raise CandidateChanged


def review(spec: AttemptSpec, context: AttemptContext, report: Report, log: Log) -> Failed | None:
    """Gives the reviewer's findings, if any. A reviewer that fails is asked again, at no cost to the task."""
    task, tree = spec.assignment.task, context.tree
    base, changes = tree.candidate.base, spec.checks_before.all_changes_of_task(tree)
    diff = review_diff(tree.git, *tree.snapshots.trees_around(base, changes))
    render = functools.partial(context.prompts.render, "review", task=task, criteria=criteria_of(task))
    prompt, question = render(diff=diff), render(diff="")
    store, digest = tree.user_folder_store, hashlib.sha256(ascii(question).encode()).hexdigest()
    approval = store.get(REVIEW_APPROVAL.of(task.key))
    if approval and approval.prompt_digest == digest and _is_same_work(tree.git, approval.changes, changes):
        log.info("A reviewer has already approved these same changes.")
        verdict = Reviewed(True, (), approval.remarks)
    elif isinstance(answer := _get_verdict(prompt, spec, context, log), str):
        return Failed("review", answer, report, not_caused_by_work=True)
    else:
        verdict = answer
    log(verdict)
    if verdict.approved:
        store.set(REVIEW_APPROVAL.of(task.key), ReviewApproval(digest, verdict.remarks, changes))
        for remark in verdict.remarks:
            log.needs_user(remark, "review")
        return None
    tree.clear_done_report()
    share = MAX_DETAILS_CHARS // len(verdict.findings) - 1
    findings = "\n".join(keep_start(finding, share) for finding in verdict.findings)
    return Failed("review", findings, report)


def _is_same_work(git: Git, approved: Changes | None, changes: Changes) -> bool:
    """Whether the changes are the approved ones, merged with whatever has landed in the same files since."""
    if approved is None or approved.keys() != changes.keys():
        return False
    landed = {path: Change(approved[path].old, old) for path, (old, _) in changes.items() if approved[path].old != old}
    return merge(git, approved, landed).changes == changes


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
    answer = context.client.ask(request, _ReviewEnvironment(spec, context, log, read_only=True), log)
    if isinstance(answer, Failed):
        raise NoVerdict(f"The reviewer failed. {answer.details}")
    return read_verdict(map_strings(Secrets().mask, answer.json_object()), spec.assignment.task)
