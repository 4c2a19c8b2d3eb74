"""Gitea, and Forgejo, which has the same API."""

import contextlib
import re
from dataclasses import replace
from datetime import datetime
from typing import Literal

from msgspec import Struct

from ralph.trackers import payloads
from ralph.trackers.base import Connection, Issue, Labelling, PullRequest, Status
from ralph.trackers.client import Client, Rejected
from ralph.trackers.forge import Forge, ForgeIssues, ForgePullRequests, ForgeReviews, ForgeStatuses, person

_DRAFT = re.compile(r"^(WIP:|\[WIP\])\s*", re.I)  # The prefixes that a server has unless it is told otherwise.
_ACTIONS_JOB = re.compile(r"/actions/runs/\d+/jobs/\d+$")
_WRITING = ("write", "admin", "owner")
_NOT_RUN = ("Has been cancelled", "Has been skipped")  # Actions reports these as a failure and as a success.
_STATES: dict[str, Literal["pending", "success", "failure"]] = {
    "pending": "pending",
    "success": "success",
    "warning": "success",
    "failure": "failure",
    "error": "failure",
}


class _Version(Struct):
    version: str


class _Event(Struct):
    id: int
    type: str
    created_at: datetime
    body: str = ""  # For a label: "1" if it was applied, and empty if it was removed.
    user: payloads.User | None = None
    label: payloads.Label | None = None
    review_id: int = 0


class _Status(Struct):
    context: str
    status: str
    description: str = ""
    target_url: str = ""


class _Team(Struct):
    id: int
    permission: str
    units_map: dict[str, str] | None = None

    @property
    def can_write(self) -> bool:
        return self.permission in ("admin", "owner") or (self.units_map or {}).get("repo.code") in _WRITING


class _Run(Struct):
    id: int
    html_url: str = ""


def is_gitea(url: str) -> bool:
    """Asks the site, without a token. One that shows nothing to visitors says so in words of its own."""
    with contextlib.closing(Client(f"{url}/api/v1")) as api:
        try:
            return bool(api.get("/version", _Version).version)
        except Rejected as rejected:
            return rejected.reason.startswith("Only signed in user is allowed to call APIs")


class Gitea(Forge):
    token_variables = ("GITEA_TOKEN",)

    def __init__(self, connection: Connection) -> None:
        remedy = f"Set GITEA_TOKEN to a token from {connection.url}/user/settings/applications."
        url = f"{connection.url}/api/v1"
        api = Client(url, connection.token, token_remedy=remedy, page_size=("limit", 50), has_page_links=False)
        super().__init__(connection, api)
        self.issues = _Issues(self)
        self.pull_requests = pull_requests = _PullRequests(self)
        self.reviews = _Reviews(self, pull_requests)
        self.statuses = _Statuses(self)

    def sign_in(self) -> str:
        login = self.api.get("/user", payloads.User).login
        self.require_access(login)
        return login

    def is_the_label(self, name: str) -> bool:
        return name == self.connection.label

    def require_label(self) -> None:
        for path in (self.path, f"/orgs/{self.connection.repo.partition('/')[0]}"):
            if any(self.is_the_label(label.name) for label in self.optional_list(f"{path}/labels", payloads.Label)):
                return
        raise self.missing_label()

    def can_write(self, login: str) -> bool:
        """Only an admin may ask that. Anyone may list the assignees: the writers, and members of teams that only read.

        Where there is such a team, an assignee counts only if something else shows that they can write.
        """
        assignees = self.api.get(f"{self.path}/assignees", list[payloads.User])
        if not any(user.login.lower() == login.lower() for user in assignees):
            return False
        teams = self.optional_list(f"{self.path}/teams", _Team)
        if len(writing := [team for team in teams if team.can_write]) == len(teams):
            return True
        for team in writing:
            with contextlib.suppress(Rejected):  # Only a team's members and the owners may see who is in it.
                return bool(self.api.get(f"/teams/{team.id}/members/{login}", payloads.User))
        with contextlib.suppress(Rejected):
            found = self.api.get(f"{self.path}/collaborators/{login}/permission", payloads.Permission)
            return found.permission in _WRITING
        return False


class _Issues(ForgeIssues):
    def labelled(self) -> list[Issue]:
        return self._labelled(type="issues")

    def labelling(self, issue: Issue) -> Labelling | None:
        for event in reversed(self._api.get_all(f"{self._path}/issues/{issue.id}/timeline", _Event)):
            if event.type == "label" and event.body and event.label and self._forge.is_the_label(event.label.name):
                return Labelling(person(event.user), event.created_at.timestamp())
        return None

    def blockers(self, issue: Issue) -> list[str]:
        path = f"{self._path}/issues/{issue.id}/dependencies"
        return self._open_among(self._forge.optional_list(path, payloads.Issue))


class _PullRequests(ForgePullRequests):
    """A draft is a pull request whose title has a prefix."""

    def from_branch(self, head: str) -> list[PullRequest]:
        return [pull for pull in self.listed(state="all") if pull.head == head]  # The list has no filter for this.

    def create(self, head: str, base: str, title: str, body: str, *, draft: bool) -> str:
        return self._create(head=head, base=base, title=_titled(title, draft=draft), body=body)

    def edit(self, pull: PullRequest, changes: dict[str, str]) -> None:
        if "title" in changes:
            changes = changes | {"title": _titled(changes["title"], draft=self._current(pull).is_draft)}
        self._edit(pull, changes)

    def set_draft(self, pull: PullRequest, *, draft: bool) -> None:
        if (current := self._current(pull)).is_draft != draft:
            self._edit(pull, {"title": _titled(current.title, draft=draft)})

    def _current(self, pull: PullRequest) -> PullRequest:
        """The title and the draft are set together, and the caller may have changed one since it read them."""
        return self._pull_request(self._api.get(f"{self._path}/pulls/{pull.number}", payloads.PullRequest))

    def _is_own(self, found: payloads.PullRequest) -> bool:
        """One without a label was pushed to `refs/for/`, which any reader may do."""
        return super()._is_own(found) and bool(found.head.label)

    def _pull_request(self, found: payloads.PullRequest) -> PullRequest:
        """The label is the branch's name, which `ref` stops being when the branch is deleted."""
        title, is_draft = _DRAFT.sub("", found.title), found.draft or bool(_DRAFT.match(found.title))
        return replace(super()._pull_request(found), title=title, is_draft=is_draft, head=found.head.label or "")


class _Reviews(ForgeReviews):
    def _standing(self, pull: PullRequest, reviews: list[payloads.Review]) -> list[payloads.Review]:
        """A person's next review also marks the last one as dismissed, so the timeline must say which really were."""
        dismissed = {review.id for review in reviews if review.dismissed}
        if dismissed:
            events = self._api.get_all(f"{self._path}/issues/{pull.number}/timeline", _Event)
            dismissed &= {event.review_id for event in events if event.type == "dismiss_review"}
        submitted = (review for review in reviews if review.state in ("APPROVED", "COMMENT", "REQUEST_CHANGES"))
        return [review for review in submitted if review.id not in dismissed]

    def _inline(self, path: str, reviews: list[payloads.Review]) -> list[tuple[payloads.InlineComment, int | None]]:
        paths = (f"{path}/reviews/{review.id}/comments" for review in reviews if review.comments_count)
        found = (inline for each in paths for inline in self._api.get(each, list[payloads.InlineComment]))
        return [(inline, inline.position or inline.original_position) for inline in found]


class _Statuses(ForgeStatuses):
    def of(self, commit: str) -> list[Status]:
        found = self._api.get_all(f"{self._path}/commits/{commit}/status", _Status, within="statuses")
        return [
            Status(each.context, _STATES[each.status], each.description, each.target_url, _log_id(commit, each))
            for each in found
            if each.status in _STATES and each.description not in _NOT_RUN
        ]

    def log(self, status: Status) -> str:
        """Finds the job whose page the status links to. That link is never fetched, since anyone's CI may set it."""
        if not status.log_id:
            return ""
        commit, _, page = status.log_id.partition(" ")
        try:
            listed = self._api.get_all(f"{self._path}/actions/runs", _Run, within="workflow_runs", head_sha=commit)
            runs = [str(run.id) for run in listed]
        except Rejected:  # Gitea 1.25 lists them only for an owner. The number in the link may be the run's id.
            runs = [page.split("/")[3]]
        for run in runs:
            with contextlib.suppress(Rejected):
                for job in self._api.get_all(f"{self._path}/actions/runs/{run}/jobs", _Run, within="jobs"):
                    if job.html_url.endswith(page):
                        return self._job_log(job.id)
        return ""


def _titled(title: str, *, draft: bool) -> str:
    return f"WIP: {title}" if draft else title


def _log_id(commit: str, status: _Status) -> str:
    page = _ACTIONS_JOB.search(status.target_url)
    return f"{commit} {page[0]}" if page else ""
