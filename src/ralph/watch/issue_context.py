"""What the steps of one issue's work share."""

from msgspec import Struct

from ralph.publish.pull_request_text import PublicText
from ralph.store.projects import checkout_path
from ralph.store.tree_store import TreeStore
from ralph.store.watched import IssueRecord, WatchedIssue
from ralph.util.text import one_line
from ralph.watch.context import WatchContext
from ralph.watch.issue_branch import IssueBranch


class IssueContext(Struct, frozen=True):
    watch: WatchContext
    watched: WatchedIssue

    @property
    def record(self) -> IssueRecord:
        return self.watched.record

    @property
    def checkout(self) -> TreeStore:
        return TreeStore(self.watch.store.database, checkout_path(self.watch.git.root, self.watched.branch))

    @property
    def branch(self) -> IssueBranch:
        return IssueBranch(self.watch.git, self.watch.remote, self.watched.branch, self.checkout)

    @property
    def public_text(self) -> PublicText:
        return PublicText({self.watch.git.root, self.checkout.root})

    def public_line(self, text: str, limit: int = 1500) -> str:
        """The text as the tracker may have it: without secrets, and without what concerns only this machine."""
        return one_line(self.public_text.sentences(text), limit) if text else ""
