"""A run's pull request, for `ralph pr`, `--pr` and the dashboard."""

import dataclasses
import shutil
from collections.abc import Callable
from pathlib import Path

import msgspec

from ralph.errors import GitError, Refusal
from ralph.events import PullRequestSubmitted, Result, RoundEnded
from ralph.store.runs import StoredRun
from ralph.util.masking import Secrets
from ralph.util.paths import is_repository
from ralph.util.text import one_line
from ralph.workspace.git import Git


def has_branch_to_offer(run: StoredRun) -> bool:
    """Whether the run is over, and its branch still exists in a repository with a remote. It uses no network."""
    if not run.branch or run.status == "running" or not is_repository(Path(run.tree)):
        return False
    git = Git(Path(run.tree))
    try:
        return bool(git.resolve(f"refs/heads/{run.branch}") and _remote_name(git))
    except (Refusal, GitError):
        return False


def submit_pull_request(
    run: StoredRun, *, base: str | None = None, draft: bool = False, stopped: Callable[[], bool] = lambda: False
) -> str:
    """Pushes the run's branch, opens or updates the pull request for all of it, and says so. Refuses if it cannot."""
    # Every run imports this module, and few need these.
    from ralph.publish.programs import Programs
    from ralph.publish.submission import Submission

    if not run.branch:
        raise Refusal(f"Run {run.id} did not work on a branch, so it has nothing for a pull request.")
    if not is_repository(Path(run.tree)):
        raise Refusal(f"Run {run.id} worked in {run.tree}, which is no longer a git repository.")
    git = Git(Path(run.tree), run.id)
    try:
        require_pull_request(git, commits=True)
        submission = Submission(Programs(git, stopped), _remote_name(git), run, run.branch)
        message, url = submission.submit(base, draft=draft)
    except (Refusal, GitError, OSError) as error:
        raise Refusal(Secrets().mask(str(error))) from error
    run.add_event(PullRequestSubmitted(url, message))
    return f"{message}\nPull request: {url}"


def require_pull_request(git: Git, *, commits: bool) -> None:
    if not commits:
        raise Refusal("--pr needs commits to push: add --commit.")
    if not shutil.which("gh"):
        raise Refusal("A pull request needs `gh`, GitHub's command line. Install it, and run `gh auth login`.")
    _remote_name(git)


def open_pull_request(run: StoredRun, result: Result, stopped: Callable[[], bool]) -> Result:
    """Carries out `--pr`, if there is work for it. Returns the result with how that went added to its message."""
    if result.status == "cancelled":
        outcome = "Nothing was pushed, since the run was stopped."
    elif result.status != "complete" and not any(ended.commit for ended in run.events(RoundEnded)):
        outcome = "Nothing was pushed, since the run made no commit."
    else:
        with_result = dataclasses.replace(run, encoded_result=msgspec.json.encode(result).decode())
        try:
            outcome = submit_pull_request(with_result, stopped=stopped)
        except Refusal as refusal:
            outcome = f"No pull request was opened: {refusal}\nThe commits are safe, and `ralph pr` tries again."
    lines = [one_line(line, 600) for line in outcome.splitlines() if line.strip()]
    return msgspec.structs.replace(result, message="\n".join([result.message, "", *lines]))


def _remote_name(git: Git) -> str:
    remotes = git("remote").splitlines()
    if "origin" not in remotes and len(remotes) != 1:
        raise Refusal("A pull request needs a remote to push to: `git remote add origin URL`.")
    return "origin" if "origin" in remotes else remotes[0]
