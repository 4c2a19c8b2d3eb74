"""`ralph diff`: a task's work or a branch's, wherever that is kept, and without the backlog's own files."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ralph.errors import Refusal
from ralph.events import Changed, TaskRejected
from ralph.launch.review_target import where_branch_began
from ralph.launch.task_history import FoundTask, backlog_paths, commits_of, find_task
from ralph.store.database import Database
from ralph.store.keys import ADVICE, CHECKPOINT, SAVED_TASK
from ralph.store.runs import find_run, project_runs, runs_before
from ralph.store.stored_run import StoredRun
from ralph.store.tree_store import TreeStore
from ralph.util.masking import Secrets
from ralph.util.text import listed
from ralph.views.task_records import last_changes
from ralph.workspace.git import Git
from ralph.workspace.patches import read_patch
from ralph.workspace.private_file_search import mask_users_keys
from ralph.workspace.snapshots import Snapshots

_MOST_BYTES = 50 << 20


class WorkDiff(NamedTuple):
    heading: str  # What it is the diff of.
    text: str


def task_diff(database: Database, tree: Path, task_id: str, wanted: str | None) -> WorkDiff:
    found = find_task(database, tree, task_id, wanted)
    task, run, git = found.task, found.run, Git(Path(found.run.tree))
    name = f"{task.id} - {task.title}"
    if task.mark == "done":
        if not (commits := commits_of(found, git)):
            raise Refusal(f"{task.id} is done, but Ralph did not commit it, or its commit is gone.")
        return WorkDiff(f"{name}: done in {_short(commits)}.", patch_of_commits(commits, run))
    store = TreeStore(database, run.work_tree)
    is_in_tree = (checkpoint := store.get(CHECKPOINT)) and checkpoint.key == task.key
    if not is_in_tree and (saved := store.get(SAVED_TASK.of(task.key))) and (commit := git.resolve(saved.ref)):
        return WorkDiff(f"{name}: not finished, and saved as {saved.ref}.", patch_of_commits([commit], run))
    if changed := _last_changes(found):
        return WorkDiff(f"{name}: not finished. This is its work as the last attempt left it.", changed.diff)
    advice = TreeStore(database, git.root).get(ADVICE.of(task.key)) or ()
    if rejected := next((list(item.commits) for item in reversed(advice) if item.commits), None):
        return WorkDiff(f"{name}: you rejected this work, from {_short(rejected)}.", patch_of_commits(rejected, run))
    where = f" Any files that its agent has written are in {run.work_tree}." if is_in_tree else ""
    raise Refusal(f"No attempt at {task.id} has ended with a change.{where}")


def branch_diff(database: Database, tree: Path, wanted: str | None) -> WorkDiff:
    """All the work on the branch of a run. For an objective that makes no commits, it is that run's work."""
    chosen = find_run(database, tree, wanted)
    runs = [chosen] if wanted else project_runs(database, tree)
    run = next((run for run in runs if not run.only_answers), chosen)
    if not run.branch:
        if not (changed := run.last(Changed)):
            raise Refusal(f"Run {run.id} has recorded no change.")
        return WorkDiff(f"Run {run.id} makes no commits. This is its work as the last attempt left it.", changed.diff)
    git = Git(Path(run.tree))
    if not (tip := git.resolve(f"refs/heads/{run.branch}")):
        raise Refusal(f"The branch {run.branch} is gone. `ralph diff ID` still shows a task's work.")
    on_branch = [other for other in project_runs(database, git.root) if other.branch == run.branch]
    if not (start := where_branch_began(git, run.branch, tip, on_branch)):
        raise Refusal(f"{run.branch} has no commits of its own yet. `ralph diff ID` shows an unfinished task's work.")
    mask_users_keys(git.root)
    return WorkDiff(f"{run.branch}, from {start[:7]} to {tip[:7]}.", _patch(git, start, tip, run, _MOST_BYTES))


def patch_of_commits(commits: Sequence[str], run: StoredRun, limit: int = _MOST_BYTES) -> str:
    git = Git(Path(run.tree))
    parent = Snapshots(git).parent
    mask_users_keys(git.root)
    return "".join(_patch(git, parent(commit), commit, run, limit // len(commits)) for commit in commits)


def _patch(git: Git, older: str, newer: str, run: StoredRun, limit: int) -> str:
    left_out = backlog_paths(run, Snapshots(git).compare(older, newer))
    command = ("diff-tree", "-r", older, newer, "--", *(f":(exclude,literal){path}" for path in left_out))
    return Secrets().mask_unless_a_word(read_patch(git, command, limit).text)


def _last_changes(found: FoundTask) -> Changed | None:
    """From the latest run that changed anything for the task, unless the user has rejected that work."""
    for run in (found.run, *runs_before(found.run)):
        if any(rejected.key == found.task.key for rejected in run.events(TaskRejected)):
            return None
        if changed := last_changes(run, found.task.key):
            return changed
    return None


def _short(commits: Sequence[str]) -> str:
    return listed([commit[:7] for commit in commits])
