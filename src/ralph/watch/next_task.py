"""What an issue is due next, from its record and from what people and CI have done. It only reads."""

from collections.abc import Sequence
from typing import NamedTuple

from ralph.store.watched import IssueRecord, Question
from ralph.trackers.base import Comment, PullRequest, Statuses
from ralph.watch.feedback import Feedback, conflict_among, failed_statuses
from ralph.watch.issue_branch import IssueBranch
from ralph.watch.task_text import MOST_ITEMS
from ralph.watch.wording import asks_for_nothing, only_thanks


class Situation(NamedTuple):
    record: IssueRecord
    branch: IssueBranch
    pull: PullRequest | None  # If it is open.
    on_the_issue: Sequence[Comment]  # These and the next are writers' comments.
    on_the_pull_request: Sequence[Comment]
    statuses: Statuses

    @property
    def comments(self) -> list[Comment]:
        return sorted([*self.on_the_issue, *self.on_the_pull_request], key=lambda comment: comment.created)

    def question(self, text: str, plan: str = "", *, by_an_agent: bool = False) -> Question:
        """A comment that came while an agent worked may already be the answer to its question."""
        known = {name for task in self.record.tasks for name in task.about}
        heard = [one.id for one in self.comments if not by_an_agent or one.id in known or asks_for_nothing(one.body)]
        return Question(text, heard, self.branch.pushed if self.pull else "", plan)

    def new_replies(self) -> list[Comment]:
        question = self.record.question
        return [one for one in self.comments if question and one.id not in question.heard and not only_thanks(one.body)]

    def someone_has_stepped_in(self) -> bool:
        head = self.record.question.head if self.record.question else ""
        return bool(self.new_replies() or (head and head != self.branch.pushed))

    def due(self) -> list[Feedback] | None:
        """What the next run is about. For the issue itself, that is its comments.

        None if there is nothing to do. That may mean that the current task has nothing left to be about.
        """
        task, replies = self.record.current, self.new_replies()
        if not (self.record.has_pushed and self.pull):
            return list(self.on_the_issue)
        if not task:
            return self._new_feedback(self.pull) or None
        taken_up = {*task.about, *(reply.id for reply in replies)}
        comments = [comment for comment in self.comments if comment.id in taken_up]
        if conflict := conflict_among(task.about, self.pull.base):
            return [conflict, *comments] if conflict.head == self.branch.pushed else None
        feedback: list[Feedback] = [*comments, *(failed for failed in self._failed_statuses() if failed.id in taken_up)]
        return feedback if feedback or self.branch.local_commit_of(task.key) else None

    def _new_feedback(self, pull: PullRequest) -> list[Feedback]:
        """A conflict comes first and alone, since CI must run again after it anyway."""
        handled = {name for task in self.record.tasks for name in task.about}
        if (conflict := self.branch.conflict_with(pull.base)) and conflict.id not in handled:
            return [conflict, *self.new_replies()]
        found = [
            *(comment for comment in self.comments if not asks_for_nothing(comment.body)),
            *self._failed_statuses(),
        ]
        return [item for item in found if item.id not in handled][:MOST_ITEMS]

    def _failed_statuses(self) -> Sequence[Feedback]:
        head = self.branch.pushed
        return failed_statuses(head, self.statuses.of(head)) if head else ()
