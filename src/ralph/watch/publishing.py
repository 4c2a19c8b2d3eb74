"""Giving a pushed task its commit status and its pull request. Each step first looks whether it has been made."""

from ralph.publish.branch_history import branch_history
from ralph.publish.branch_work import BranchWork
from ralph.publish.marked_section import marked
from ralph.publish.pull_request_text import describe
from ralph.store.runs import runs_on_own_branch
from ralph.store.watched import IssueRecord, IssueTask
from ralph.trackers.base import Issue, Status, Statuses
from ralph.util.text import without_references
from ralph.watch.comment import short_description
from ralph.watch.context import WatchContext
from ralph.watch.feedback import OWN_STATUS
from ralph.watch.task_text import issue_title

_VERIFIED = Status(OWN_STATUS, "success", "Ralph ran the project's checks on this commit, and they passed.")
_UNVERIFIED = Status(OWN_STATUS, "failure", "Unverified: a check was failing or weakened, or there was none.")


def add_status(statuses: Statuses, task: IssueTask) -> None:
    if all(status.name != OWN_STATUS for status in statuses.of(task.commit)):
        statuses.add(task.commit, _VERIFIED if task.verified else _UNVERIFIED)


def is_verified(statuses: Statuses, commit: str) -> bool:
    return any(status.name == OWN_STATUS and status.state == "success" for status in statuses.of(commit))


def open_pull_request(context: WatchContext, issue: Issue, branch: str, record: IssueRecord) -> str:
    """Gives its address. Its description is written once, as a later machine may not have the history for it."""
    pulls, git = context.tracker.pull_requests, context.git
    if existing := pulls.from_branch(branch):
        return existing[0].url
    runs = runs_on_own_branch(context.store.database, git.root, branch)[::-1]
    history = branch_history(git, record.tasks[-1].commit, [context.remote().fetch(context.base)], runs)
    report = describe(git.root, BranchWork(history, runs)).body if history.runs else short_description(record)
    title = without_references(issue_title(issue))
    body = f"{context.tracker.closing_line(issue)}\n\n{marked(title, report, draft_until_finished=False)}"
    return pulls.create(branch, context.base, title, body, draft=False)
