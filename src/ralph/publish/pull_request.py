"""A run's pull request, for `ralph pr`, `--pr` and the dashboard."""

import contextlib
import shutil
from collections.abc import Callable
from pathlib import Path

import msgspec

from ralph.config import PROJECT_CONFIG, load_config
from ralph.errors import GitError, Refusal
from ralph.events import PullRequestSubmitted, RoundEnded
from ralph.publish.programs import Programs
from ralph.publish.remote import remote_name
from ralph.publish.submission import Submission
from ralph.result import Result
from ralph.store.keys import SETTINGS_BACKUP
from ralph.store.stored_run import StoredRun
from ralph.store.tree_store import TreeStore
from ralph.trackers.base import Tracker, TrackerUnavailable
from ralph.trackers.settings import TrackerSettings
from ralph.util.files import content_of
from ralph.util.masking import Secrets
from ralph.util.paths import is_repository
from ralph.util.text import one_line
from ralph.workspace.git import Git
from ralph.workspace.private_file_search import mask_users_keys


def has_branch_to_offer(run: StoredRun) -> bool:
    """Whether the run is over, and its branch still exists in a repository with a remote. It uses no network."""
    if not run.branch or run.is_watched or run.status == "running" or not is_repository(Path(run.tree)):
        return False
    git = Git(Path(run.tree))
    try:
        return bool(git.resolve(f"refs/heads/{run.branch}") and remote_name(git))
    except (Refusal, GitError):
        return False


def submit_pull_request(
    run: StoredRun, *, base: str | None = None, draft: bool = False, stopped: Callable[[], bool] = lambda: False
) -> str:
    """Pushes the run's branch, opens or updates the pull request for all of it, and says so. Refuses if it cannot."""
    if run.is_watched:
        raise Refusal(f"Run {run.id} is for a watched issue, so `ralph watch` opens its pull request.")
    if not run.branch:
        raise Refusal(f"Run {run.id} did not work on a branch, so it has nothing for a pull request.")
    if not is_repository(Path(run.tree)):
        raise Refusal(f"Run {run.id} worked in {run.tree}, which is no longer a git repository.")
    git, tracker = Git(Path(run.tree), run.id), None
    mask_users_keys(git.root)
    try:
        if settings := _tracker_settings(_project_of(run)):
            _require_users_config(TreeStore(run.database, git.root))
            tracker = _open_tracker(git, settings)
            tracker.sign_in()
        programs = Programs(git, stopped, tracker.connection if tracker else None)
        submission = Submission(programs, remote_name(git), run, run.branch, tracker.pull_requests if tracker else None)
        message, url = submission.submit(base, draft=draft)
    except (Refusal, GitError, OSError) as error:
        stored_login = {"TRACKER_TOKEN": tracker.connection.token} if tracker else {}
        raise Refusal(Secrets(stored_login).mask(Secrets().mask(str(error)))) from error
    finally:
        if tracker:
            tracker.close()
    run.add_event(PullRequestSubmitted(url, message))
    return f"{message}\nPull request: {url}"


def require_pull_request(git: Git, *, commits: bool, project: Path | None = None) -> None:
    """`project` is the folder with the config, if that is not the top of the work tree."""
    if not commits:
        raise Refusal("--pr needs commits to push: add --commit.")
    if settings := _tracker_settings(project or git.user_git.root):
        with contextlib.suppress(TrackerUnavailable):  # It may be back by the time that the run ends.
            _open_tracker(git, settings).close()
    remote_name(git)


def open_pull_request(run: StoredRun, result: Result, stopped: Callable[[], bool]) -> Result:
    """Carries out `--pr`, if there is work for it. Returns the result with how that went added to its message."""
    if result.status == "cancelled":
        outcome = "Nothing was pushed, since the run was stopped."
    elif result.status != "complete" and not any(ended.commit for ended in run.events(RoundEnded)):
        outcome = "Nothing was pushed, since the run made no commit."
    else:
        with_result = msgspec.structs.replace(run, encoded_result=msgspec.json.encode(result).decode())
        try:
            outcome = submit_pull_request(with_result, stopped=stopped)
        except Refusal as refusal:
            outcome = f"No pull request was opened: {refusal}\nThe commits are safe, and `ralph pr` tries again."
    lines = [one_line(line, 600) for line in outcome.splitlines() if line.strip()]
    return msgspec.structs.replace(result, message="\n".join([result.message, "", *lines]))


def _tracker_settings(project: Path) -> TrackerSettings | None:
    """Without a tracker in the config, there must be `gh`."""
    settings = load_config(project).tracker
    if settings is None and not shutil.which("gh"):
        raise Refusal(
            'A pull request needs `gh`, or "tracker" in the config. For GitHub, install `gh` and run `gh auth login`. '
            'For Gitea, Forgejo or a token, set "tracker".'
        )
    return settings


def _open_tracker(git: Git, settings: TrackerSettings) -> Tracker:
    from ralph.trackers.registry import open_tracker

    return open_tracker(settings, git("remote", "get-url", "--push", "--", remote_name(git)))


def _require_users_config(store: TreeStore) -> None:
    """The config says where the token is sent, so an agent's change that has not been put back must not count."""
    backup = store.get(SETTINGS_BACKUP)
    if backup and backup.files.get(str(PROJECT_CONFIG)) != content_of(Path(backup.project) / PROJECT_CONFIG):
        raise Refusal(
            f"An unfinished run's agent may have changed {PROJECT_CONFIG}. `ralph resume` puts that in order."
        )


def _project_of(run: StoredRun) -> Path:
    """The repository may have been moved since the run."""
    project = run.request().project
    return project if project.is_dir() else Path(run.tree)
