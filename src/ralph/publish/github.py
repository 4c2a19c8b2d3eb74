"""The pull requests of one GitHub repository, through `gh`."""

import json
import re
import tempfile
from typing import Literal, TypeVar
from urllib.parse import urlsplit

import msgspec

from ralph.errors import Refusal
from ralph.publish.programs import Programs
from ralph.publish.remote import Remote
from ralph.trackers.base import PullRequest, PullRequests

T = TypeVar("T")

# The first would choose another repository, and the others would put colours into JSON.
_UNSET = dict.fromkeys(("GH_REPO", "GH_FORCE_TTY", "CLICOLOR_FORCE"))
_STATES: dict[str, Literal["open", "closed", "merged"]] = {"OPEN": "open", "CLOSED": "closed", "MERGED": "merged"}


class _Listed(msgspec.Struct, frozen=True, rename="camel"):
    number: int
    url: str
    state: Literal["OPEN", "CLOSED", "MERGED"]
    is_draft: bool
    title: str
    body: str
    base_ref_name: str
    head_ref_oid: str
    is_cross_repository: bool


class _Repository(msgspec.Struct):
    url: str


class GhPullRequests(PullRequests):
    def __init__(self, programs: Programs, remote: Remote) -> None:
        """Finds the remote's repository, which also shows that `gh` is logged in.

        `gh` prefers a remote named `upstream`, or the default that the user has set. So it is asked in an empty
        repository that has only this remote, where it still applies its own rules for hosts and SSH aliases.
        """
        self._programs = programs
        with tempfile.TemporaryDirectory() as folder:
            only_this_remote = {"GIT_DIR": folder}
            programs.git("init", "--quiet", "--bare", "--template=", env=only_this_remote)
            without_password = re.sub(r"^(https?://)[^/]*@", r"\1", remote.url)
            programs.git("config", "remote.origin.url", without_password, env=only_this_remote)
            found = programs.run(
                *("gh", "repo", "view", "--json=url"),
                failure=f"`gh` cannot find the GitHub repository of the remote {remote.name}",
                env=_UNSET | only_this_remote,
            )
        self._url = _decoded(found, _Repository).url

    def from_branch(self, head: str) -> list[PullRequest]:
        """Those from this branch, newest first. A fork's branch of the same name does not count."""
        fields = ",".join(_Listed.__struct_encode_fields__)
        found = self._pr(
            *("list", f"--head={head}", "--state=all", "--limit=100", f"--json={fields}"),
            failure="`gh` cannot list the pull requests",
        )
        return [_pull_request(pull, head) for pull in _decoded(found, list[_Listed]) if not pull.is_cross_repository]

    def create(self, head: str, base: str, title: str, body: str, *, draft: bool) -> str:
        """Gives the new pull request's address."""
        options = (f"--head={head}", f"--base={base}", f"--title={title}", "--body-file=-", *["--draft"] * draft)
        failure = f"{head} is pushed, but `gh` cannot open its pull request"
        return self._pr("create", *options, failure=failure, stdin=body).rpartition("\n")[2]

    def edit(self, pull: PullRequest, changes: dict[str, str]) -> None:
        """Sets `title`, `body` or `base`. Older releases of `gh pr edit` ask for a field that GitHub has removed."""
        _, host, path, *_ = urlsplit(self._url)
        self._programs.run(
            *("gh", "api", f"--hostname={host}", "--method=PATCH", f"repos{path}/pulls/{pull.number}", "--input=-"),
            failure=_cannot_update(pull),
            stdin=json.dumps(changes),
            env=_UNSET,
        )

    def comment(self, pull: PullRequest, body: str) -> None:
        self._pr("comment", str(pull.number), "--body-file=-", failure=_cannot_update(pull), stdin=body)

    def set_draft(self, pull: PullRequest, *, draft: bool) -> None:
        self._pr("ready", str(pull.number), *["--undo"] * draft, failure=_cannot_update(pull))

    def _pr(self, *arguments: str, failure: str, stdin: str = "") -> str:
        argv = ("gh", "pr", *arguments, f"--repo={self._url}")
        return self._programs.run(*argv, failure=failure, stdin=stdin, env=_UNSET)


def _pull_request(pull: _Listed, head: str) -> PullRequest:
    state, base, commit = _STATES[pull.state], pull.base_ref_name, pull.head_ref_oid
    return PullRequest(pull.number, pull.url, state, pull.is_draft, pull.title, pull.body, base, head, commit)


def _cannot_update(pull: PullRequest) -> str:
    return f"The branch is pushed, but `gh` cannot update {pull.url}"


def _decoded(text: str, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(text, type=shape)
    except msgspec.DecodeError as error:
        raise Refusal(f"Ralph cannot read what `gh` answered: {error}") from error
