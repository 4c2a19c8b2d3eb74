"""Starting the run for an issue's task: its branch, its file and its request."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import structs

from ralph.backlog.artifacts import Artifacts
from ralph.backlog.format import read_listing
from ralph.backlog.issue_file import FILE_NAME, FiledTask, IssueFile
from ralph.events import Event, Reported, TaskAnswered
from ralph.options import Request
from ralph.report import Report
from ralph.store.runs import runs_on_own_branch
from ralph.trackers.base import Comment, Issue
from ralph.util.commit_lock import CommitLock
from ralph.util.files import write_atomically
from ralph.util.masking import Secrets
from ralph.util.paths import issues_folder, make_private
from ralph.util.text import TRUNCATED, dollars, slug
from ralph.views.lines import line_for
from ralph.watch import task_text
from ralph.watch.feedback import Conflict, Feedback
from ralph.watch.issue_branch import marker_check
from ralph.watch.issue_context import IssueContext
from ralph.watch.next_task import Situation


def task_file(context: IssueContext) -> Path:
    return issues_folder(context.watch.git.root) / slug(context.watched.id) / FILE_NAME


def spent_budget(context: IssueContext) -> str:
    """Says which limit keeps a run from starting, if one does."""
    options, usage, left_today = context.watch.each_run.options, context.record.usage, context.watch.runs.left_today
    if options.max_cost and (usage.cost_usd or 0) >= options.max_cost:
        return f"This issue has spent its {dollars(options.max_cost)}. A higher --max-cost lets it go on."
    if options.max_tokens and usage.tokens >= options.max_tokens:
        return f"This issue has used its {options.max_tokens:,} tokens. A higher --max-tokens lets it go on."
    return "The budget for the last 24 hours is spent." if left_today is not None and left_today <= 0 else ""


def last_report(context: IssueContext) -> Report | None:
    """The agent's, on the current task."""
    watch, key = context.watch, context.record.tasks[-1].key
    runs = reversed(runs_on_own_branch(watch.store.database, watch.git.root, context.watched.branch))
    reported = (run.last(Reported) for run in runs if run.request().issue_task == key)
    return next((event.report for event in reported if event), None)


def prepare_run(
    context: IssueContext, issue: Issue, situation: Situation, due: Sequence[Feedback], *, plan_again: bool
) -> Request:
    """Puts the branch and the file of the current task in place. Feedback is acted on without research or a plan."""
    file, each_run, record = task_file(context), context.watch.each_run, context.record
    filed = _prepared_task(context, issue, situation, due)
    make_private(file.parent)
    write_atomically(file, msgspec.json.encode(filed))
    _prepare_plan(context, IssueFile(file), again=plan_again)
    options = structs.replace(
        each_run.options,
        branch=context.watched.branch,
        max_cost=each_run.options.max_cost and each_run.options.max_cost - (record.usage.cost_usd or 0),
        max_tokens=each_run.options.max_tokens and each_run.options.max_tokens - record.usage.tokens,
        **{"mode": "fast", "approve": False} if record.has_pushed else {},
    )
    return structs.replace(each_run, tasks=str(file), options=options, issue_task=filed.key)


def start_run(context: IssueContext, request: Request) -> None:
    def narrate(event: Event) -> None:
        if (line := line_for(event)) and line.persistent:
            context.watch.say("\n".join(f"{context.watched.label}  {part}" for part in line.text.splitlines()))

    context.watch.runs.start(context.watched.id, request, narrate)


def _prepared_task(context: IssueContext, issue: Issue, situation: Situation, due: Sequence[Feedback]) -> FiledTask:
    watched, task, branch, checks = context.watched, context.record.tasks[-1], situation.branch, []
    comments = [item for item in due if isinstance(item, Comment)]
    if conflict := next((item for item in due if isinstance(item, Conflict)), None):
        branch.prepare_merge(task.key, conflict)
        paths = branch.conflicting_files(conflict)
        text, checks = task_text.about_a_conflict(issue, conflict, paths, comments), [marker_check(paths)]
    else:
        branch.prepare(task.key, context.watch.base, last_report(context))
        if watched.record.has_pushed:
            text = task_text.about_feedback(issue, due, situation.comments, situation.statuses)
            text += task_text.about_answers(_earlier_answers(context))
        else:
            text = task_text.about_the_issue(issue, comments)
    text = Secrets().mask_unless_a_word(f"{text}\n\n{task_text.about_a_question(task.asked)}".strip())
    is_done = bool(branch.local_commit_of(task.key))
    return FiledTask(watched.label, task.key, task.title, text, watched.title, checks, bool(conflict), is_done)


def _earlier_answers(context: IssueContext) -> list[str]:
    """Those that were given on this machine for the issue's earlier tasks, and so are in no comment."""
    watch, key = context.watch, context.record.tasks[-1].key
    runs = runs_on_own_branch(watch.store.database, watch.git.root, context.watched.branch)
    return [answer.text for run in runs if run.request().issue_task != key for answer in run.events(TaskAnswered)]


def _prepare_plan(context: IssueContext, file: IssueFile, *, again: bool) -> None:
    """Makes a plan that was turned down a draft, and puts the approved one in place if another machine wrote it.

    One that was too long for the comment is then only a draft, and is approved again.
    """
    artifacts = Artifacts(file.artifacts(read_listing(file).tasks[0]), CommitLock())
    approved, here = context.record.tasks[-1].approved_plan, context.public_text.words(artifacts.text("plan"))
    is_cut = approved.endswith(TRUNCATED)
    is_here = here.startswith(approved.removesuffix(TRUNCATED)) if is_cut else here == approved
    if approved and not (is_here and artifacts.is_finished("plan")):
        artifacts.save("research", artifacts.text("research") or "The plan has all that was found.", finished=True)
        artifacts.save("plan", approved, finished=True)
    if again or (is_cut and not is_here):
        artifacts.reopen("plan")
