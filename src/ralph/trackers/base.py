"""What a tracker must provide. Plugins may use all of this module.

Every read gives a whole answer or raises, since an issue that was missing from a list would look closed. A fault that
may pass is a `TrackerUnavailable`. One that needs the user, such as a bad token, is a `Refusal`. Times are seconds
since the epoch, by the tracker's clock.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar, Literal, Protocol

from ralph.errors import Refusal


class TrackerUnavailable(Refusal):
    """An outage, a rate limit, or an answer that cannot be read. A write that raised this may have been made."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        """`retry_after` is in seconds from now, where the tracker has said."""
        super().__init__(message)
        self.retry_after = retry_after


@dataclass(frozen=True)
class Person:
    login: str
    is_bot: bool = False


@dataclass(frozen=True)
class Issue:
    id: str  # As people write it, without a `#`.
    title: str
    body: str
    author: Person
    url: str
    is_open: bool
    has_label: bool
    updated: float  # It changes with the text, the labels and the comments.
    may_be_blocked: bool = True  # False if the tracker has already said that nothing blocks it.


@dataclass(frozen=True)
class Labelling:
    by: Person
    at: float


@dataclass(frozen=True)
class Comment:
    id: str  # No other comment or review in the repository has it.
    author: Person
    body: str
    created: float
    place: str = ""  # For an inline comment: the file and the line, as `path:line`.
    excerpt: str = ""  # For an inline comment: the lines of the diff that it is about.


@dataclass(frozen=True)
class PullRequest:
    number: int
    url: str
    state: Literal["open", "closed", "merged"]
    is_draft: bool
    title: str
    body: str
    base: str
    head: str
    head_commit: str
    updated: float = 0  # It changes with each comment and review.
    closed: float = 0  # When it was closed or merged.


@dataclass(frozen=True)
class Status:
    name: str
    state: Literal["pending", "success", "failure"]
    description: str = ""
    url: str = ""
    log_id: str = ""  # For `Statuses.log`. Empty if the tracker has no log of it.


class Issues(Protocol):
    def labelled(self) -> list[Issue]:
        """The open issues that have the label, oldest first."""

    def find(self, issue_id: str) -> Issue | None:
        """None if it has been deleted, or moved to another repository."""

    def labelling(self, issue: Issue) -> Labelling | None:
        """The last time that the label was applied. None if the tracker does not say."""

    def blockers(self, issue: Issue) -> list[str]:
        """The open issues that must be closed first, as people would name them: `#7`."""

    def comments(self, issue: Issue) -> list[Comment]:
        """Oldest first."""

    def write_comment(self, issue: Issue, body: str, replacing: str | None) -> str:
        """Adds a comment, or edits the one with the id `replacing` if that still exists. Gives its id."""


class PullRequests(Protocol):
    """Those from a fork are left out everywhere."""

    def from_branch(self, head: str) -> list[PullRequest]:
        """In any state, newest first."""

    def create(self, head: str, base: str, title: str, body: str, *, draft: bool) -> str:
        """Gives its address."""

    def edit(self, pull: PullRequest, changes: dict[str, str]) -> None:
        """Sets `title`, `body` or `base`."""

    def comment(self, pull: PullRequest, body: str) -> None: ...

    def set_draft(self, pull: PullRequest, *, draft: bool) -> None: ...


class Reviews(Protocol):
    def open_pull_requests(self) -> list[PullRequest]:
        """Those from a fork are left out."""

    def comments(self, pull: PullRequest) -> list[Comment]:
        """Its comments, inline comments and review summaries, oldest first.

        The summary of an approval asks for nothing, so it is left out, as is all of a pending or dismissed review.
        """


class Statuses(Protocol):
    def of(self, commit: str) -> list[Status]:
        """The latest under each name, from any kind of CI. One that was cancelled or skipped is left out."""

    def log(self, status: Status) -> str:
        """The end of its log. Empty if it has none, or if that has expired."""

    def add(self, commit: str, status: Status) -> None: ...


@dataclass(frozen=True)
class Connection:
    url: str  # Of the site, with no slash at its end.
    repo: str
    label: str
    token: str = field(repr=False)


class Tracker(ABC):
    """One repository on one tracker. Making it uses no network."""

    token_variables: ClassVar[tuple[str, ...]]  # The token is that of the first which is set.

    issues: Issues
    pull_requests: PullRequests
    reviews: Reviews
    statuses: Statuses

    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    @classmethod
    def stored_token(cls, url: str) -> str:
        """The token of a login that is stored on this machine, for when no variable is set."""
        return ""

    @abstractmethod
    def sign_in(self) -> str:
        """Gives the token's login. Refuses a bad token, and a repository that it cannot see or write to."""

    @abstractmethod
    def require_label(self) -> None:
        """Refuses a label that the repository does not have."""

    @abstractmethod
    def can_write(self, login: str) -> bool: ...

    def closing_line(self, issue: Issue) -> str:
        """What a pull request's description must say to close the issue when it is merged."""
        return f"Closes #{issue.id}"

    def close(self) -> None: ...
