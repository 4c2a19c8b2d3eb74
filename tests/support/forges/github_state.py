"""What the stand-in for GitHub knows of its one repository."""

import itertools
import time
from dataclasses import dataclass, field

REPO = "owner/shop"
ACTIONS = "github-actions[bot]"
PERMISSIONS = {"owner": "admin", "ralph": "write", "writer": "write", "outsider": "read", ACTIONS: "none"}

_ids = itertools.count(1000)


def now():
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time()))


@dataclass(kw_only=True)
class Record:
    id: int = field(default_factory=lambda: next(_ids))
    by: str | None = None  # None for a deleted account.
    created: str = field(default_factory=now)


@dataclass
class Comment(Record):
    body: str


@dataclass
class LabelEvent(Record):
    event: str
    name: str


@dataclass
class Review(Record):
    body: str
    state: str
    inline: list  # Of a path, a line and a Comment.


@dataclass
class Status(Record):
    commit: str
    name: str
    state: str
    description: str
    url: str | None = None


@dataclass
class CheckResult(Record):
    commit: str
    name: str
    conclusion: str | None
    app: str
    summary: str | None


@dataclass
class Issue(Record):
    number: int
    title: str
    body: str
    updated: str = field(default_factory=now)
    closed: str | None = None
    gone: str = ""  # "deleted" or "moved".
    labels: list = field(default_factory=list)
    events: list = field(default_factory=list)
    comments: list = field(default_factory=list)
    blocked_by: list = field(default_factory=list)
    sub_issues: list = field(default_factory=list)

    @property
    def state(self):
        return "closed" if self.closed else "open"


@dataclass(kw_only=True)
class Pull(Issue):
    head: str
    base: str
    commit: str
    is_draft: bool = False
    is_fork: bool = False
    is_merged: bool = False
    reviews: list = field(default_factory=list)
