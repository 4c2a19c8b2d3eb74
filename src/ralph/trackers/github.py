"""GitHub, and GitHub Enterprise."""

import subprocess
from datetime import datetime
from typing import Any, Literal
from urllib.parse import quote, urlsplit

from msgspec import Struct
from msgspec.structs import replace

from ralph.errors import Refusal
from ralph.trackers import payloads
from ralph.trackers.base import Connection, Issue, Labelling, PullRequest, Status, TrackerUnavailable
from ralph.trackers.client import Client, Rejected
from ralph.trackers.forge import Forge, ForgeIssues, ForgePullRequests, ForgeReviews, ForgeStatuses, person

_HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
_ACTIONS = "github-actions"
_STATES: dict[str | None, Literal["pending", "success", "failure"]] = {
    None: "pending",
    "pending": "pending",
    "action_required": "pending",  # It waits for a person, and no commit would mend it.
    "success": "success",
    "neutral": "success",
    "failure": "failure",
    "error": "failure",
    "timed_out": "failure",
    "startup_failure": "failure",
}


class _Event(Struct):
    id: int
    event: str
    created_at: datetime
    actor: payloads.User | None = None
    label: payloads.Label | None = None


class _Status(Struct):
    context: str
    state: str
    description: str | None = None
    target_url: str | None = None


class _Output(Struct):
    title: str | None = None
    summary: str | None = None


class _App(Struct):
    slug: str = ""


class _CheckRun(Struct):
    id: int
    name: str
    conclusion: str | None
    output: _Output | None = None
    html_url: str | None = None
    app: _App | None = None


class _WorkflowRun(Struct):
    id: int


class _GraphError(Struct):
    message: str
    type: str = ""


class _GraphReply(Struct):
    data: dict[str, Any] | None = None
    errors: tuple[_GraphError, ...] = ()


def api_urls(site: str) -> tuple[str, str]:
    """Those of the REST API and of GraphQL."""
    host = urlsplit(site).netloc
    if host == "github.com" or host.endswith(".ghe.com"):
        return f"https://api.{host}", f"https://api.{host}/graphql"
    return f"{site}/api/v3", f"{site}/api/graphql"


class GitHub(Forge):
    token_variables = ("GH_TOKEN", "GITHUB_TOKEN")

    def __init__(self, connection: Connection) -> None:
        url, self._graph_url = api_urls(connection.url)
        remedy = "Set GH_TOKEN to a valid one, or unset it and GITHUB_TOKEN, and run `gh auth login`."
        super().__init__(connection, Client(url, connection.token, token_remedy=remedy, headers=_HEADERS))
        self.issues = _Issues(self)
        self.pull_requests = pull_requests = _PullRequests(self)
        self.reviews = _Reviews(self, pull_requests)
        self.statuses = _Statuses(self)

    @classmethod
    def stored_token(cls, url: str) -> str:
        command = ["gh", "auth", "token", f"--hostname={urlsplit(url).netloc}"]
        try:
            done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=30, check=True)
        except (OSError, subprocess.SubprocessError):
            return ""
        return done.stdout.decode(errors="replace").strip()

    def sign_in(self) -> str:
        """The token of Actions, or of another app, is no user's. GitHub does not say whether it may write."""
        try:
            login, is_user = self.api.get("/user", payloads.User).login, True
        except Rejected as rejected:
            if rejected.status != 403 or "by integration" not in rejected.reason:
                raise
            login, is_user = self._app_login(), False
        self.require_access(login, is_told=is_user)
        return login

    def is_the_label(self, name: str) -> bool:
        return name.lower() == self.connection.label.lower()

    def require_label(self) -> None:
        if not any(self.is_the_label(label.name) for label in self.api.get_all(f"{self.path}/labels", payloads.Label)):
            raise self.missing_label()

    def can_write(self, login: str) -> bool:
        """The answer counts the role `maintain` as `write`, and `triage` as `read`."""
        path = f"{self.path}/collaborators/{quote(login, safe='')}/permission"
        try:
            return bool(login) and self.api.get(path, payloads.Permission).permission in ("admin", "write")
        except Rejected as rejected:
            if rejected.status != 404:
                raise
            self.repository()  # A repository that the token can no longer see gives the same answer.
            return False

    def graphql(self, query: str, **variables: str) -> dict[str, Any]:
        reply = self.api.write("POST", self._graph_url, _GraphReply, {"query": query, "variables": variables})
        if any(error.type.startswith("RATE_LIMIT") for error in reply.errors):
            raise TrackerUnavailable(f"The rate limit of {self.connection.url} is reached.", 60)
        if reply.errors:
            raise Refusal(f"{self.connection.url} refused a request: {self.api.shown(reply.errors[0].message)}.")
        return reply.data or {}

    def _app_login(self) -> str:
        try:
            viewer = self.graphql("query { viewer { login } }").get("viewer")
        except TrackerUnavailable:
            raise
        except Refusal:
            viewer = None
        return f"{viewer['login'].removesuffix('[bot]') if viewer else _ACTIONS}[bot]"


class _Issues(ForgeIssues):
    def labelled(self) -> list[Issue]:
        return self._labelled(sort="created", direction="asc")  # A new issue then changes only the last page.

    def labelling(self, issue: Issue) -> Labelling | None:
        events = self._api.get_all(f"{self._path}/issues/{issue.id}/events", _Event)
        for event in sorted(events, key=lambda event: (event.created_at, event.id), reverse=True):
            if event.event == "labeled" and event.label and self._forge.is_the_label(event.label.name):
                return Labelling(person(event.actor), event.created_at.timestamp())
        return None

    def blockers(self, issue: Issue) -> list[str]:
        if not issue.may_be_blocked:
            return []
        paths = (f"{self._path}/issues/{issue.id}/{kind}" for kind in ("dependencies/blocked_by", "sub_issues"))
        return self._open_among(found for path in paths for found in self._forge.optional_list(path, payloads.Issue))


class _PullRequests(ForgePullRequests):
    _forge: GitHub

    def from_branch(self, head: str) -> list[PullRequest]:
        """The filter needs the owner's name as it is now, which a transfer of the repository changes."""
        owner = self._forge.repository().full_name.partition("/")[0]
        return [pull for pull in self.listed(state="all", head=f"{owner}:{head}") if pull.head == head]

    def create(self, head: str, base: str, title: str, body: str, *, draft: bool) -> str:
        return self._create(head=head, base=base, title=title, body=body, draft=draft)

    def edit(self, pull: PullRequest, changes: dict[str, str]) -> None:
        self._edit(pull, changes)

    def set_draft(self, pull: PullRequest, *, draft: bool) -> None:
        current = self._api.get(f"{self._path}/pulls/{pull.number}", payloads.PullRequest)
        if current.draft != draft:
            change = "convertPullRequestToDraft" if draft else "markPullRequestReadyForReview"
            query = f"mutation($id: ID!) {{ {change}(input: {{pullRequestId: $id}}) {{ pullRequest {{ isDraft }} }} }}"
            self._forge.graphql(query, id=current.node_id)


class _Reviews(ForgeReviews):
    def _standing(self, pull: PullRequest, reviews: list[payloads.Review]) -> list[payloads.Review]:
        return [review for review in reviews if review.state not in ("PENDING", "DISMISSED")]

    def _inline(self, path: str, reviews: list[payloads.Review]) -> list[tuple[payloads.InlineComment, int | None]]:
        found = self._api.get_all(f"{path}/comments", payloads.InlineComment)
        return [(inline, inline.line or inline.original_line) for inline in found]


class _Statuses(ForgeStatuses):
    _may_read_checks = True

    def of(self, commit: str) -> list[Status]:
        latest: dict[str, Status | None] = {}
        for each in self._api.get_all(f"{self._path}/commits/{commit}/status", _Status, within="statuses"):
            state = _STATES.get(each.state, "pending")
            latest[each.context] = Status(each.context, state, each.description or "", each.target_url or "")
        latest |= {run.name: _status_of(run) for run in sorted(self._check_runs(commit), key=lambda run: run.id)}
        return [status for status in latest.values() if status]

    def log(self, status: Status) -> str:
        return self._job_log(status.log_id) if status.log_id else ""

    def _check_runs(self, commit: str) -> list[_CheckRun]:
        """A fine-grained token cannot read those of a private repository, but can read the jobs of Actions."""
        if self._may_read_checks:
            try:
                return self._api.get_all(f"{self._path}/commits/{commit}/check-runs", _CheckRun, within="check_runs")
            except Rejected as rejected:
                if rejected.status != 403 or "not accessible by" not in rejected.reason:
                    raise
                self._may_read_checks = False  # Each refusal counts against the quota.
        path = f"{self._path}/actions/runs"
        runs = self._api.get_all(path, _WorkflowRun, within="workflow_runs", head_sha=commit)
        jobs = (job for run in runs for job in self._api.get_all(f"{path}/{run.id}/jobs", _CheckRun, within="jobs"))
        return [replace(job, app=_App(_ACTIONS)) for job in jobs]


def _status_of(run: _CheckRun) -> Status | None:
    """A job of Actions has the id of its check run."""
    if run.conclusion not in _STATES:
        return None
    description = "\n".join(filter(None, (run.output.title, run.output.summary))) if run.output else ""
    log_id = str(run.id) if run.app and run.app.slug == _ACTIONS else ""
    return Status(run.name, _STATES[run.conclusion], description, run.html_url or "", log_id)
