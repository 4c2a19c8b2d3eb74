"""Pull requests."""

from ralph.errors import Refusal
from ralph.events import Result
from ralph.history.runs import StoredRun
from ralph.workspace.git import Git


def require_pull_request(git: Git, *, commits: bool) -> None:
    raise Refusal("--pr is not available yet.")


def open_pull_request(git: Git, run: StoredRun, result: Result) -> Result:
    raise NotImplementedError
