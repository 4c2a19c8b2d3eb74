"""Giving a finished task its push, its commit status and its pull request. Each step looks whether it has been made."""

from collections.abc import Callable

from ralph.events import PullRequestSubmitted
from ralph.publish.branch_history import branch_history
from ralph.publish.branch_work import BranchWork
from ralph.publish.marked_section import marked
from ralph.publish.pull_request_text import describe
from ralph.store.runs import runs_on_own_branch
from ralph.store.watched import IssueTask
from ralph.trackers.base import Issue, PullRequest, Status
from ralph.util.text import without_references
from ralph.watch.comment import reply_for, short_description
from ralph.watch.feedback import OWN_STATUS, conflict_among
from ralph.watch.issue_context import IssueContext
from ralph.watch.next_task import Situation

_VERIFIED = Status(OWN_STATUS, "success", "Ralph ran the project's checks on this commit, and they passed.")
_UNVERIFIED = Status(OWN_STATUS, "failure", "Unverified: a check was failing or weakened, or there was none.")


def publish(context: IssueContext, issue: Issue, pull: PullRequest | None, save_record: Callable[[], None]) -> None:
    """For the current task. If its commit is gone, or someone has pushed meanwhile, it is open again."""
    record, branch, statuses = context.record, context.branch, context.watch.tracker.statuses
    task = record.tasks[-1]
    if task.is_empty:
        save_record()
        _reply(context, pull, task)
        task.state, task.summary = "unchanged", context.public_line(task.summary, 300)
        return
    if pushed := branch.pushed_commit_of(task.key):
        task.commit = pushed
    elif (local := branch.local_commit_of(task.key)) and branch.can_push(local):
        conflict = conflict_among(task.about, "")
        task.commit = branch.as_merge(local, conflict) if conflict else local
        save_record()
        branch.push(task.commit)
        branch.replace(local, task.commit)
    else:
        task.state = "open"
        return
    if all(status.name != OWN_STATUS for status in statuses.of(task.commit)):
        statuses.add(task.commit, _VERIFIED if task.verified else _UNVERIFIED)
    record.pull_request = record.pull_request or _open_pull_request(context, issue)
    for run in runs_on_own_branch(context.watch.store.database, context.watch.git.root, branch.name)[-1:]:
        run.add_event(PullRequestSubmitted(record.pull_request, f"The watcher has pushed {task.commit[:7]}."))
    task.state = "pushed"


def earlier_work(situation: Situation) -> IssueTask:
    """Stands for the tasks of a pull request whose record is lost. It has the comments up to Ralph's last commit."""
    commit, at = situation.branch.last_commit_by_ralph()
    about = [comment.id for comment in situation.comments if comment.created <= at]
    statuses = situation.statuses.of(commit) if commit else ()
    verified = any(status.name == OWN_STATUS and status.state == "success" for status in statuses)
    return IssueTask("", "Earlier work", about, "pushed", commit=commit, verified=verified)


def _reply(context: IssueContext, pull: PullRequest | None, task: IssueTask) -> None:
    """Answers feedback that has led to no commit, which would otherwise look ignored."""
    tracker, (mark, text) = context.watch.tracker, reply_for(task)
    if pull and not any(comment.body.startswith(mark) for comment in tracker.reviews.comments(pull)):
        tracker.pull_requests.comment(pull, f"{mark}\n\n{text}")


def _open_pull_request(context: IssueContext, issue: Issue) -> str:
    """Gives its address. Its description is written once, as a later machine may not have the history for it."""
    watch, record, branch = context.watch, context.record, context.watched.branch
    pulls, git = watch.tracker.pull_requests, watch.git
    if existing := pulls.from_branch(branch):
        return existing[0].url
    runs = runs_on_own_branch(watch.store.database, git.root, branch)[::-1]
    history = branch_history(git, record.tasks[-1].commit, [watch.remote().fetch(watch.base)], runs)
    report = describe(git.root, BranchWork(history, runs)).body if history.runs else short_description(record)
    title = without_references(context.watched.title)
    body = f"{watch.tracker.closing_line(issue)}\n\n{marked(title, report, draft_until_finished=False)}"
    return pulls.create(branch, watch.base, title, body, draft=False)
