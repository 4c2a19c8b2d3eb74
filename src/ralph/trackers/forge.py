"""What the trackers for GitHub and Gitea share."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from datetime import datetime
from typing import TypeVar

from ralph.errors import Refusal
from ralph.trackers import payloads
from ralph.trackers.base import Comment, Connection, Issue, Person, PullRequest, Status, Tracker
from ralph.trackers.client import Client, Rejected

T = TypeVar("T")

_REPO = re.compile(r"(?!\.+/)[\w.-]+/(?!\.+$)[\w.-]+", re.A)
_LOG_TIME = re.compile(r"^\d{4}-\d\d-\d\dT[\d:.]+Z ", re.M)
_MOST_DESCRIPTION_CHARS = 140  # GitHub's limit for a status.


class Forge(Tracker):
    def __init__(self, connection: Connection, api: Client) -> None:
        if not _REPO.fullmatch(connection.repo):
            raise Refusal('"tracker.repo" must be an owner and a name, such as "acme/shop".')
        super().__init__(connection)
        self.api, self.path = api, f"/repos/{connection.repo}"

    @abstractmethod
    def is_the_label(self, name: str) -> bool: ...

    def repository(self) -> payloads.Repository:
        try:
            return self.api.get(self.path, payloads.Repository)
        except Rejected as rejected:
            if rejected.status != 404:
                raise
            raise Refusal(
                f"{self.connection.url} has no repository {self.connection.repo} that the token can see. "
                'Check "tracker.repo", and give the token access to it.'
            ) from rejected

    def require_access(self, login: str, *, is_told: bool = True) -> None:
        """Refuses a repository that cannot be written to. Without `is_told`, the tracker does not say who may."""
        repository = self.repository()
        if repository.archived:
            raise Refusal(f"{self.connection.repo} is archived, so nothing can be written to it. Unarchive it first.")
        if is_told and repository.permissions and not repository.permissions.push:
            raise Refusal(f"The token's user {login} cannot write to {self.connection.repo}. Give it write access.")

    def missing_label(self) -> Refusal:
        repo, label = self.connection.repo, self.connection.label
        return Refusal(f'{repo} has no label "{label}". Create it, or name another in "tracker.label".')

    def optional_list(self, path: str, shape: type[T]) -> list[T]:
        """Empty where the feature is turned off, or the server is too old to have it."""
        try:
            return self.api.get_all(path, shape)
        except Rejected as rejected:
            if rejected.status not in (404, 405, 410):
                raise
            return []

    def close(self) -> None:
        self.api.close()


class _Part:
    def __init__(self, forge: Forge) -> None:
        self._forge, self._api, self._path = forge, forge.api, forge.path

    def _comments(self, number: str | int) -> list[Comment]:
        found = self._api.get_all(f"{self._path}/issues/{number}/comments", payloads.Comment)
        return _oldest_first(Comment(str(c.id), author(c), c.body or "", c.created_at.timestamp()) for c in found)

    def _add_comment(self, number: str | int, body: str) -> str:
        path = f"{self._path}/issues/{number}/comments"
        return str(self._api.write("POST", path, payloads.Created, {"body": body}).id)


class ForgeIssues(_Part):
    def _labelled(self, **query: str) -> list[Issue]:
        """The label is checked here too: Gitea ignores a filter on one it does not have, and a comma splits a name."""
        label = self._forge.connection.label
        query |= {} if "," in label else {"labels": label}
        listed = self._api.get_all(f"{self._path}/issues", payloads.Issue, state="open", **query)
        issues = {found.number: self._issue(found) for found in listed if found.pull_request is None}
        return [issue for _, issue in sorted(issues.items()) if issue.has_label and issue.is_open]

    def find(self, issue_id: str) -> Issue | None:
        if not issue_id.isdecimal():
            return None
        try:
            found = self._api.get(f"{self._path}/issues/{issue_id}", payloads.Issue)
        except Rejected as rejected:
            if rejected.status not in (404, 410):
                raise
            self._forge.repository()  # A repository that the token can no longer see gives the same answer.
            return None
        return self._issue(found) if found.pull_request is None and self._is_here(found) else None

    def comments(self, issue: Issue) -> list[Comment]:
        return self._comments(issue.id)

    def write_comment(self, issue: Issue, body: str, replacing: str | None) -> str:
        """Adds a new comment if the one to edit has been deleted."""
        if replacing is not None:
            try:
                self._api.write("PATCH", f"{self._path}/issues/comments/{replacing}", payloads.Created, {"body": body})
                return replacing
            except Rejected as rejected:
                if rejected.status != 404:
                    raise
        return self._add_comment(issue.id, body)

    def _open_among(self, issues: Iterable[payloads.Issue]) -> list[str]:
        still_open = (found for found in issues if found.state == "open")
        names = (f"{'' if self._is_here(found) else _repo_of(found)}#{found.number}" for found in still_open)
        return list(dict.fromkeys(names))

    def _is_here(self, found: payloads.Issue) -> bool:
        """The repository may have been renamed since the config or the remote was written."""
        repo = _repo_of(found).lower()
        return repo == self._forge.connection.repo.lower() or repo == self._forge.repository().full_name.lower()

    def _issue(self, found: payloads.Issue) -> Issue:
        labels = (label if isinstance(label, str) else label.name for label in found.labels or ())
        blockers, parts = found.issue_dependencies_summary, found.sub_issues_summary
        return Issue(
            *(str(found.number), found.title, found.body or "", author(found), found.html_url),
            is_open=found.state == "open",
            has_label=any(map(self._forge.is_the_label, labels)),
            updated=found.updated_at.timestamp(),
            may_be_blocked=not (blockers and parts) or blockers.blocked_by > 0 or parts.completed < parts.total,
        )


class ForgePullRequests(_Part, ABC):
    def comment(self, pull: PullRequest, body: str) -> None:
        self._add_comment(pull.number, body)

    def listed(self, **query: str) -> list[PullRequest]:
        """Newest first, without those from forks."""
        listed = self._api.get_all(f"{self._path}/pulls", payloads.PullRequest, **query)
        own = {pull.number: pull for pull in listed if self._is_own(pull)}
        return [self._pull_request(own[number]) for number in sorted(own, reverse=True)]

    def _create(self, **fields: object) -> str:
        return self._api.write("POST", f"{self._path}/pulls", payloads.PullRequest, fields).html_url

    def _edit(self, pull: PullRequest, changes: dict[str, str]) -> None:
        self._api.write("PATCH", f"{self._path}/pulls/{pull.number}", payloads.Created, changes)

    def _is_own(self, found: payloads.PullRequest) -> bool:
        return bool(found.head.repo and found.base.repo and found.head.repo.id == found.base.repo.id)

    def _pull_request(self, found: payloads.PullRequest) -> PullRequest:
        return PullRequest(
            number=found.number,
            url=found.html_url,
            state="merged" if found.merged_at else "open" if found.state == "open" else "closed",
            is_draft=found.draft,
            title=found.title,
            body=found.body or "",
            base=found.base.ref,
            head=found.head.ref,
            head_commit=found.head.sha,
            updated=found.updated_at.timestamp(),
            closed=0 if found.state == "open" else _seconds(found.merged_at or found.closed_at),
        )


class ForgeReviews(_Part, ABC):
    def __init__(self, forge: Forge, pull_requests: ForgePullRequests) -> None:
        super().__init__(forge)
        self._pull_requests = pull_requests

    def open_pull_requests(self) -> list[PullRequest]:
        return self._pull_requests.listed(state="open")

    def comments(self, pull: PullRequest) -> list[Comment]:
        """An inline comment counts from when its review was submitted, since nobody could read it before."""
        path = f"{self._path}/pulls/{pull.number}"
        reviews = self._standing(pull, self._api.get_all(f"{path}/reviews", payloads.Review))
        submitted = {review.id: _seconds(review.submitted_at) for review in reviews}
        found = self._comments(pull.number)
        for review in reviews:
            if review.state != "APPROVED" and review.body and review.body.strip():
                found.append(Comment(f"review-{review.id}", author(review), review.body, submitted[review.id]))
        for inline, line in self._inline(path, reviews):
            if (review_id := inline.pull_request_review_id) is None or review_id in submitted:
                created = max(inline.created_at.timestamp(), submitted.get(review_id or 0, 0))
                place = f"{inline.path}:{line}" if line else inline.path
                body = inline.body or ""
                found.append(Comment(f"inline-{inline.id}", author(inline), body, created, place, inline.diff_hunk))
        return _oldest_first(found)

    @abstractmethod
    def _standing(self, pull: PullRequest, reviews: list[payloads.Review]) -> list[payloads.Review]:
        """Those that have been submitted, and not dismissed."""

    @abstractmethod
    def _inline(self, path: str, reviews: list[payloads.Review]) -> list[tuple[payloads.InlineComment, int | None]]:
        """The inline comments, each with its line."""


class ForgeStatuses(_Part):
    def add(self, commit: str, status: Status) -> None:
        text = "".join(character for character in status.description if character <= "\uffff")  # GitHub refuses emoji.
        if len(text) > _MOST_DESCRIPTION_CHARS:
            text = f"{text[: _MOST_DESCRIPTION_CHARS - 1]}…"
        fields = {"context": status.name, "state": status.state, "description": text}
        link = {"target_url": status.url} if status.url else {}
        self._api.write("POST", f"{self._path}/statuses/{commit}", payloads.Created, fields | link)

    def _job_log(self, job: str | int) -> str:
        try:
            return _LOG_TIME.sub("", self._api.end_of_text(f"{self._path}/actions/jobs/{job}/logs"))
        except Rejected:  # It has expired, or the token may not read it. The status is still worth acting on.
            return ""


def person(user: payloads.User | None) -> Person:
    """A deleted account has an empty login. Gitea gives it the id -1, and its Actions the id -2."""
    if user is None or user.id == -1:
        return Person("")
    return Person(user.login, is_bot=user.type == "Bot" or user.id < 0)


def author(text: payloads.Authored) -> Person:
    return person(None if text.original_author else text.user)


def _repo_of(issue: payloads.Issue) -> str:
    return "/".join(issue.html_url.split("/")[-4:-2])


def _seconds(moment: datetime | None) -> float:
    return moment.timestamp() if moment else 0


def _oldest_first(comments: Iterable[Comment]) -> list[Comment]:
    """Each once, though one may have moved to the next page while the list was read."""
    return sorted({comment.id: comment for comment in comments}.values(), key=lambda comment: comment.created)
