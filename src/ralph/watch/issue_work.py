"""One issue on its way to a merged pull request.

Each step is recorded on the tracker before it is taken, and can be repeated. So a kill at any instant loses nothing.
"""

import time
from typing import NamedTuple

from msgspec import structs

from ralph.backlog.format import task_key
from ralph.launch.cleanup import remove_unused_checkout
from ralph.store.watched import IssueRecord, IssueState, IssueTask, WatchedIssue
from ralph.trackers.base import Comment, Issue, PullRequest
from ralph.util.files import remove
from ralph.util.text import listed
from ralph.watch.comment import record_in
from ralph.watch.context import WatchContext
from ralph.watch.dispatch import prepare_run, spent_budget, start_run, task_file
from ralph.watch.feedback import MOST_FRUITLESS, Feedback, fruitless_in_a_row
from ralph.watch.issue_context import IssueContext
from ralph.watch.issue_store import IssueStore
from ralph.watch.next_task import Situation
from ralph.watch.publishing import earlier_work, publish
from ralph.watch.reader import Thread
from ralph.watch.task_runs import TaskRuns
from ralph.watch.task_text import issue_title, title_for
from ralph.watch.wording import approves

RETRY_SECONDS = 600
_TASKS_WITH_TEXTS = 10  # A comment has a limit on its size.
_EDITED = (
    "Its author cannot write to this repository, and it may have changed since it was labelled. "
    "Read it again, then remove the label and apply it anew."
)
_FRUITLESS = f"The last {MOST_FRUITLESS} rounds of feedback each changed nothing, or left a conflict or CI failing."


class Standing(NamedTuple):
    state: IssueState
    detail: str


class IssueWork:
    def __init__(self, context: WatchContext, watched: WatchedIssue) -> None:
        self.watched, self.store = watched, IssueStore(context, watched)
        self._context, self._own = context, IssueContext(context, watched)
        self._due: tuple[Situation, list[Feedback]] | None = None
        self._has_lost_its_record = False
        self._retry: tuple[float, str] = 0, ""  # When work that a fault has held up is tried again, and what to say.

    @property
    def waits_to_retry(self) -> bool:
        return time.monotonic() < self._retry[0]

    def wait_to_retry(self, why: str) -> None:
        self._retry = time.monotonic() + RETRY_SECONDS, f"It will try again after this fault: {why}"

    def stand(self, state: IssueState, detail: str) -> None:
        self.watched.state, self.watched.detail = state, self._own.public_line(detail)

    def reconcile(self, issue: Issue, open_pulls: dict[str, PullRequest]) -> None:
        """Takes in what runs and people have done, publishes finished work, and works out where the issue stands."""
        context, watched = self._context, self.watched
        watched.title, watched.is_retired, self._due = issue_title(issue), False, None
        self.store.take_in((thread := context.reader.thread(issue)).own_comment)
        pull = self._pull_request(issue, thread, open_pulls) if thread.labelled_by_a_writer else None
        hindrance = self._hindrance(thread, pull)
        if issue.id in context.runs:
            if hindrance:
                context.runs.stop(issue.id)
            return
        if hindrance:
            TaskRuns(self._own).count_cost()
        self.stand(*hindrance or self._carry_on(issue, thread, pull))

    def start(self, issue: Issue, no_slot: str) -> None:
        """Starts what it is due, unless it must wait. `no_slot` says why no run can start just now, if that is so."""
        assert self._due
        (situation, due), record, reader = self._due, self._own.record, self._context.reader
        if why := spent_budget(self._own):
            self.stand("waiting", why)
        elif blockers := [] if record.has_pushed else reader.blockers(issue, before_starting=not no_slot):
            self.stand("waiting", f"It is blocked by {listed(blockers)}.")
        elif no_slot:
            self.stand("waiting", no_slot)
        elif holder := self._own.branch.checked_out_in():
            self.stand("waiting", f"Its branch is checked out on Ralph's machine, in the folder {holder.name}.")
        elif not self._had_work and self._context.tracker.pull_requests.from_branch(self.watched.branch):
            self._has_lost_its_record = True
            self.reconcile(issue, {})
            if self._due:
                self.start(issue, no_slot)
        elif not self._context.dry_run:
            plan_again = self._take_up(issue, situation, due)
            request = prepare_run(self._own, issue, situation, due, plan_again=plan_again)
            self.stand("working", f"{record.tasks[-1].title}." if record.has_pushed else "")
            self.store.save(issue)
            start_run(self._own, request)

    def record_fault(self, fault: str) -> None:
        """A task that a fault holds up says so on the issue, and waits. Any other fault is only noted here."""
        self.watched.fault = fault
        if fault and self._own.record.current and self.watched.id not in self._context.runs:
            self.wait_to_retry(fault)
            self.stand("waiting", self._retry[1])

    def retire(self) -> None:
        """For an issue that is not in the list. It is asked for by itself, since paging can miss one that moves."""
        context, watched = self._context, self.watched
        if (issue := context.tracker.issues.find(watched.id)) and issue.is_open and issue.has_label:
            return
        if watched.id in context.runs:
            context.runs.stop(watched.id)
            return
        self.store.take_in(context.reader.thread(issue).own_comment if issue else None)
        TaskRuns(self._own).count_cost()
        pulls = context.tracker.pull_requests.from_branch(watched.branch)
        if is_merged := bool(pulls and pulls[0].state == "merged"):
            self.stand("merged", self._about_unfinished_task())
        elif issue and issue.is_open:
            self.stand("unlabelled", "The label was removed. Its work is kept, and goes on if it is labelled again.")
        else:
            self.stand("closed", "The issue is closed. Its work is kept.")
        if issue:
            self.store.save(issue)
        self._remove_task_file()
        if is_merged and not context.dry_run and self._own.checkout.root.exists():
            remove_unused_checkout(self._own.checkout, context.git.root, dry_run=False)
        watched.is_retired = True
        self.store.save_here()

    @property
    def _had_work(self) -> bool:
        """Otherwise an ended pull request is looked for only before it starts, since that can take many requests."""
        return bool(self._own.record.tasks) or self._has_lost_its_record

    def _pull_request(self, issue: Issue, thread: Thread, open_pulls: dict[str, PullRequest]) -> PullRequest | None:
        """The branch's, in any state. Labelling the issue again after that has ended starts a new branch."""
        record, name = self._own.record, self.watched.branch
        if not (pull := open_pulls.get(name)) and self._had_work:
            pull = self._context.reader.last_pull_request(name, (issue.updated, record.version))
        is_labelled_since = pull and pull.state != "open" and thread.labelling and thread.labelling.at > pull.closed
        if not is_labelled_since or issue.id in self._context.runs:
            return pull
        self.watched.record = IssueRecord(record.version, record.start + 1, spent=record.spent)
        return self._pull_request(issue, thread, open_pulls)

    def _hindrance(self, thread: Thread, pull: PullRequest | None) -> Standing | None:
        if not thread.labelled_by_a_writer:
            who = thread.labelling.by.login if thread.labelling else "Someone unknown"
            return Standing("ignored", f"{who} applied the label, and is no person who can write to this repository.")
        if pull and pull.state == "merged":
            remedy = "To have more work done, apply the label again."
            return Standing("merged", f"{self._about_unfinished_task()} {remedy}")
        if pull and pull.state == "closed":
            remedy = "To start afresh, apply the label again."
            return Standing("closed", f"The pull request was closed. {self._about_unfinished_task()} {remedy}")
        return None

    def _about_unfinished_task(self) -> str:
        """Says which task a merged or closed pull request lacks, if one was under way."""
        record, branch = self._own.record, self.watched.branch
        if record.has_pushed and (task := record.current) and not task.commit:
            return f"It lacks the last task, which was under way: {task.title}. Ralph's clone keeps that on {branch}."
        return ""

    def _carry_on(self, issue: Issue, thread: Thread, pull: PullRequest | None) -> Standing:
        context, record, branch = self._context, self._own.record, self._own.branch
        on_the_pull_request = context.reader.comments_on(pull) if pull else []
        situation = Situation(record, branch, pull, thread.comments, on_the_pull_request, context.tracker.statuses)
        if (runs := TaskRuns(self._own)).is_live:
            return Standing("working", "")
        runs.count_cost()
        if why := runs.apply_ending(situation):
            self.wait_to_retry(why)
        if self.waits_to_retry:
            return Standing("waiting", self._retry[1])
        if (task := record.current) and task.state == "committed":
            if context.dry_run:
                return Standing("waiting", "Its work is finished, and would be pushed.")
            publish(self._own, issue, pull, lambda: self._save_as_finished(issue))
            if not record.current:
                context.runs.look_again.set()  # Feedback may have come meanwhile.
                return Standing("in review", "")
        if pull:
            record.pull_request, record.tasks = pull.url, record.tasks or [earlier_work(situation)]
        self._ignore_early_approvals(thread, situation)
        if not self._text_is_approved(issue, thread):
            return Standing("asking", _EDITED)
        if record.question and not (situation.someone_has_stepped_in() or runs.answers):
            return Standing("asking", record.question.text)
        return self._next(situation)

    def _ignore_early_approvals(self, thread: Thread, situation: Situation) -> None:
        """An approval counts only if the issue showed the plan before Ralph first saw that approval."""
        record = self._own.record
        if (question := record.question) and question.plan:
            shown = record_in(thread.own_comment.body) if thread.own_comment else None
            if not (shown and shown.question and shown.question.plan == question.plan):
                early = (reply.id for reply in situation.new_replies() if approves(reply.body))
                record.question = structs.replace(question, heard=[*question.heard, *early])

    def _save_as_finished(self, issue: Issue) -> None:
        self.stand("working", "Its work is finished, and has yet to be published.")
        self.store.save(issue)

    def _next(self, situation: Situation) -> Standing:
        record = self._own.record
        if record.has_pushed and not situation.pull:
            return Standing("waiting", "Its pull request cannot be found.")
        if (due := situation.due()) is None and record.current:
            record.tasks.pop()
            self._remove_task_file()
            due = situation.due()
        pending = due or []
        if not (record.question or record.current) and fruitless_in_a_row(record, pending) >= MOST_FRUITLESS:
            record.question = situation.question(_FRUITLESS)
            return Standing("asking", _FRUITLESS)
        if due is None:
            self._close_question()
            return Standing("in review", "")
        self._due = situation, due
        task = record.current
        return Standing("due", f"{task.title if task else title_for(pending)}." if record.has_pushed else "")

    def _text_is_approved(self, issue: Issue, thread: Thread) -> bool:
        """An outsider's text counts as it was when a writer labelled it. Trackers say only when anything changed."""
        text = task_key(issue.title, issue.body)
        if thread.opened_by_a_writer or (thread.labelling and issue.updated <= thread.labelling.at + 1):
            self._own.record.approved_text = text
        return self._own.record.approved_text == text

    def _take_up(self, issue: Issue, situation: Situation, due: list[Feedback]) -> bool:
        """Makes it the current task. True if a reply has just turned that one's plan down."""
        record, question, ids = self._own.record, self._own.record.question, [item.id for item in due]
        replies = [*(reply.body for reply in situation.new_replies()), *TaskRuns(self._own).answers]
        if not record.current:
            key = task_key(issue.url, str(record.start), str(len(record.tasks)), *ids * record.has_pushed)
            record.tasks.append(IssueTask(key, title_for(due) if record.has_pushed else issue_title(issue), []))
            for old in record.tasks[:-_TASKS_WITH_TEXTS]:
                old.summary, old.concerns, old.asked = "", [], ""
        task = record.tasks[-1]
        task.unread += [item.id for item in due if isinstance(item, Comment) and item.id not in task.about]
        task.about = list(dict.fromkeys([*task.about, *ids]))
        if not question:
            return False
        task.asked, record.question, record.counted_from = question.text, None, len(record.tasks) - 1
        if question.plan:
            task.approved_plan = question.plan if any(map(approves, replies[-1:])) else ""
        return bool(question.plan and not task.approved_plan)

    def _remove_task_file(self) -> None:
        """Then nothing of the task stays under Needs you."""
        if not self._context.dry_run:
            remove(task_file(self._own).parent)

    def _close_question(self) -> None:
        if self._own.record.question:
            self._own.record.question, self._own.record.counted_from = None, len(self._own.record.tasks)
