"""What GitHub and Gitea send, as far as Ralph reads it. Gitea's API follows GitHub's, so most of it is the same."""

from datetime import datetime

from msgspec import Struct


class User(Struct):
    login: str
    id: int = 0
    type: str = ""


class Label(Struct):
    name: str


class Permissions(Struct):
    push: bool = False


class Repository(Struct):
    id: int
    full_name: str
    archived: bool = False
    permissions: Permissions | None = None


class Permission(Struct):
    permission: str


class Authored(Struct, kw_only=True):
    user: User | None = None  # None for a deleted account.
    original_author: str = ""  # On Gitea, for imported text, whose `user` is the one who imported it.
    body: str | None = None


class Dependencies(Struct):
    blocked_by: int


class SubIssues(Struct):
    total: int
    completed: int


class Issue(Authored):
    number: int
    title: str
    state: str
    html_url: str
    updated_at: datetime
    labels: list[Label | str] | None = None
    pull_request: dict[str, object] | None = None
    issue_dependencies_summary: Dependencies | None = None
    sub_issues_summary: SubIssues | None = None


class Comment(Authored):
    id: int
    created_at: datetime


class InlineComment(Comment):
    path: str
    diff_hunk: str = ""
    pull_request_review_id: int | None = None
    line: int | None = None
    original_line: int | None = None
    position: int | None = None  # On Gitea, the line. On GitHub, an offset in the diff.
    original_position: int | None = None


class Review(Authored):
    id: int
    state: str
    submitted_at: datetime | None = None
    dismissed: bool = False
    comments_count: int = 0


class Branch(Struct):
    ref: str
    sha: str
    label: str | None = None
    repo: Repository | None = None  # None for a deleted fork.


class PullRequest(Struct):
    number: int
    html_url: str
    state: str
    title: str
    head: Branch
    base: Branch
    updated_at: datetime
    body: str | None = None
    draft: bool = False
    closed_at: datetime | None = None
    merged_at: datetime | None = None
    node_id: str = ""


class Created(Struct):
    id: int
