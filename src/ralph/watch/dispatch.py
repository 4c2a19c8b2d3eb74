"""Starting the run for an issue's task: its branch, its file and its request."""

from pathlib import Path

import msgspec
from msgspec import structs

from ralph.backlog.issue_file import FILE_NAME, FiledTask
from ralph.events import Event, Reported
from ralph.report import Report
from ralph.store.runs import runs_on_own_branch
from ralph.store.watched import IssueRecord, WatchedIssue
from ralph.trackers.base import Comment, Issue
from ralph.util.files import write_atomically
from ralph.util.masking import Secrets
from ralph.util.paths import issues_folder, make_private
from ralph.util.text import dollars, slug
from ralph.views.lines import line_for
from ralph.watch import task_text
from ralph.watch.context import WatchContext
from ralph.watch.feedback import Conflict
from ralph.watch.issue_branch import marker_check
from ralph.watch.next_task import Due, Situation


def task_file(context: WatchContext, watched: WatchedIssue) -> Path:
    return issues_folder(context.git.root) / slug(watched.id) / FILE_NAME


def spent_budget(context: WatchContext, record: IssueRecord) -> str:
    """Says which limit keeps a run from starting, if one does."""
    options, usage, left_today = context.each_run.options, record.usage, context.runs.left_today
    if options.max_cost and (usage.cost_usd or 0) >= options.max_cost:
        return f"This issue has spent its {dollars(options.max_cost)}. A higher --max-cost lets it go on."
    if options.max_tokens and usage.tokens >= options.max_tokens:
        return f"This issue has used its {options.max_tokens:,} tokens. A higher --max-tokens lets it go on."
    return "The budget for the last 24 hours is spent." if left_today is not None and left_today <= 0 else ""


def last_report(context: WatchContext, branch: str, key: str) -> Report | None:
    runs = reversed(runs_on_own_branch(context.store.database, context.git.root, branch))
    reported = (run.last(Reported) for run in runs if run.request().issue_task == key)
    return next((event.report for event in reported if event), None)


def start_run(context: WatchContext, issue: Issue, watched: WatchedIssue, situation: Situation, due: Due) -> None:
    """For the record's current task."""
    file, options, usage = task_file(context, watched), context.each_run.options, watched.record.usage
    filed = _prepared_task(context, issue, watched, situation, due)
    make_private(file.parent)
    write_atomically(file, msgspec.json.encode(filed))
    options = structs.replace(
        options,
        branch=situation.branch.name,
        max_cost=options.max_cost and options.max_cost - (usage.cost_usd or 0),
        max_tokens=options.max_tokens and options.max_tokens - usage.tokens,
    )

    def narrate(event: Event) -> None:
        if (line := line_for(event)) and line.persistent:
            context.say("\n".join(f"{watched.label}  {part}" for part in line.text.splitlines()))

    request = structs.replace(context.each_run, tasks=str(file), options=options, issue_task=filed.key)
    context.runs.start(issue.id, request, narrate)


def _prepared_task(
    context: WatchContext, issue: Issue, watched: WatchedIssue, situation: Situation, due: Due
) -> FiledTask:
    """Puts the branch in place, and words the task."""
    task, branch, checks = watched.record.tasks[-1], situation.branch, []
    replies = due.replies
    if conflict := next((item for item in due.feedback if isinstance(item, Conflict)), None):
        branch.prepare_merge(task.key, conflict)
        paths = branch.conflicting_files(conflict)
        text, checks = task_text.about_a_conflict(issue, conflict, paths), [marker_check(paths)]
        replies = [*replies, *(item for item in due.feedback if isinstance(item, Comment))]
    else:
        branch.prepare(task.key, context.base, last_report(context, branch.name, task.key))
        if watched.record.has_pushed:
            text = task_text.about_feedback(issue, due.feedback, situation.statuses)
        else:
            text = task_text.about_the_issue(issue, [one for one in situation.on_the_issue if one not in replies])
    description = "\n\n".join(filter(None, [text, task_text.about_a_question(task.asked, replies)]))
    is_done = bool(branch.local_commit_of(task.key))
    return FiledTask(
        watched.label,
        task.key,
        task.title,
        Secrets().mask_unless_a_word(description),
        watched.title,
        checks,
        bool(conflict),
        is_done,
    )
