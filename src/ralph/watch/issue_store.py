"""One issue's record, in its two places: Ralph's history, and Ralph's comment on the issue.

The record is written before each run and each push. If the comment is deleted and the history is gone too, comments
that are older than Ralph's last commit count as done.
"""

import time

import msgspec

from ralph.store.keys import WATCHED_ISSUE
from ralph.store.watched import WatchedIssue
from ralph.trackers.base import Comment, Issue
from ralph.watch.comment import comment_for, record_in
from ralph.watch.context import WatchContext


class IssueStore:
    def __init__(self, context: WatchContext, watched: WatchedIssue) -> None:
        self._context, self._watched = context, watched
        self._saved_record, self._saved = msgspec.json.encode(watched.record), msgspec.json.encode(watched)
        self._comment_id: str | None = None
        self._comment_text = ""

    def take_in(self, comment: Comment | None) -> None:
        """Goes by the comment's record, unless the one here is newer.

        A comment that seems to be gone is edited and not added again, since reads can lag.
        """
        self._comment_id, self._comment_text = (comment.id, comment.body) if comment else (self._comment_id, "")
        if comment and (record := record_in(comment.body)) and record.version >= self._watched.record.version:
            self._watched.record, self._saved_record = record, msgspec.json.encode(record)

    def save_here(self) -> None:
        watched = self._watched
        if self._context.dry_run or msgspec.json.encode(watched) == self._saved:
            return
        watched.record.version += msgspec.json.encode(watched.record) != self._saved_record
        watched.changed = time.time()
        self._context.store.set(WATCHED_ISSUE.of(watched.url), watched)
        self._saved_record, self._saved = msgspec.json.encode(watched.record), msgspec.json.encode(watched)

    def save(self, issue: Issue) -> None:
        """In both places. An issue gets no comment before Ralph has work or a question for it."""
        self.save_here()
        watched = self._watched
        if self._context.dry_run or not (self._comment_id or watched.record.tasks or watched.state == "asking"):
            return
        if (text := comment_for(watched)).split() == self._comment_text.split():
            return
        self._context.reader.forget_thread(issue)  # A write that fails may still have been made.
        self._comment_id = self._context.tracker.issues.write_comment(issue, text, self._comment_id)
        self._comment_text = text

    def forget(self) -> None:
        if not self._context.dry_run:
            self._context.store.remove(WATCHED_ISSUE.of(self._watched.url))
