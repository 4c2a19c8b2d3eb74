"""From an id that the user gives to the task that has it today, and to what the project's runs did with that task."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ralph.backlog.base import Listing
from ralph.backlog.files import BacklogFiles
from ralph.backlog.of_run import backlog_of, listing_of
from ralph.backlog.task_filter import TaskFilter
from ralph.changes import Changes, without
from ralph.errors import Refusal
from ralph.events import TaskAnswered, TaskDone, TaskParked, TaskRejected
from ralph.store.database import Database
from ralph.store.keys import Advice
from ralph.store.runs import find_run, project_events, project_runs
from ralph.store.stored_run import StoredRun
from ralph.store.tree_store import TreeStore
from ralph.task import Task
from ralph.util.paths import run_folder
from ralph.util.text import one_line
from ralph.workspace.git import Git
from ralph.workspace.snapshots import Snapshots


class FoundTask(NamedTuple):
    task: Task
    listing: Listing
    run: StoredRun  # The latest run that would work on it, unless the user chose another.


def find_task(database: Database, tree: Path, name: str, wanted: str | None) -> FoundTask:
    """Looks for the id, or the key, in the backlog of the run `wanted`, or else in those of the latest runs."""
    unchosen: list[FoundTask] = []
    for run in _runs_to_search(database, tree, wanted):
        listing = listing_of(run)
        exact = (task for task in listing.tasks if name in (task.id, task.key))
        task = next(exact, None) or next((task for task in listing.tasks if task.id.lower() == name.lower()), None)
        if task and (not unchosen or task.key == unchosen[0].task.key):
            if any(one.key == task.key for one in TaskFilter.of(run.request().options).tasks_of(listing, {})):
                return FoundTask(task, listing, run)
            unchosen.append(FoundTask(task, listing, run))
    if unchosen:
        return unchosen[0]
    raise Refusal(f'No backlog that Ralph has worked on here has a task "{one_line(name)}". `ralph tasks` lists them.')


def completions_of(found: FoundTask) -> list[tuple[StoredRun, TaskDone]]:
    """Each time that the task was finished since its code was last taken out, oldest first."""
    task, finished = found.task, list[tuple[StoredRun, TaskDone]]()
    for run, event in project_events(found.run.database, found.run.tree, TaskDone, TaskRejected):
        if isinstance(event, TaskDone) and run.key_of(event) == task.key:
            finished.append((run, event))
        elif isinstance(event, TaskRejected) and event.key == task.key and event.taken_out:
            finished.clear()
    return [pair for pair in finished if pair[0].branch == found.run.branch] or finished


def earlier_advice(found: FoundTask) -> list[Advice]:
    """The user's answers to the task's questions, and their reasons for rejecting its work, oldest first."""
    question, advice = "", list[Advice]()
    for run, event in project_events(found.run.database, found.run.tree, TaskParked, TaskAnswered, TaskRejected):
        match event:
            case TaskParked() if (event.key or run.key_of(event)) == found.task.key:
                question = event.reason
            case TaskAnswered(found.task.key, text):
                advice.append(Advice("answer", text, question))
            case TaskRejected(found.task.key, why=why) if why:
                advice.append(Advice("note", f"An earlier version of this work was rejected: {why}"))
    return list(dict.fromkeys(advice))  # A rejection is recorded in up to two runs.


def sharing_a_commit(found: FoundTask) -> list[str]:
    """The ids of the other finished tasks that were committed together with this one."""
    commits = {done.commit for _, done in completions_of(found) if done.commit}
    events = project_events(found.run.database, found.run.tree, TaskDone)
    keys = {run.key_of(done) for run, done in events if done.commit in commits} - {found.task.key}
    return [task.id for task in found.listing.tasks if task.key in keys]


def commits_of(found: FoundTask, git: Git) -> list[str]:
    """The commits that hold the finished task's code, oldest first. Without a record, they go by their subject."""
    recorded = [done.commit for _, done in completions_of(found) if done.commit]
    if recorded and not git.missing_objects(recorded):
        return recorded
    tip = git.resolve(f"refs/heads/{found.run.branch}") or "HEAD"
    subject = f"--grep=feat: {found.task.id} - {found.task.title}"
    return git("rev-list", "-1", "--no-merges", "--fixed-strings", subject, tip, "--").split()


def backlog_paths(run: StoredRun, changes: Changes) -> set[str]:
    """Those of the changed files that belong to the run's backlog, and so are no task's work."""
    if run.kind not in ("run", "do"):
        return set()
    root = Path(run.tree)
    backlog = BacklogFiles(backlog_of(run), TreeStore(run.database, root), run_folder(run.id))
    return {path for path in changes if backlog.paths.owns(root / path)}


def work_in(commit: str, run: StoredRun, snapshots: Snapshots) -> Changes:
    """What a task's commit changed, besides the backlog."""
    changes = snapshots.compare(snapshots.parent(commit), commit)
    left_out = backlog_paths(run, changes)
    return without(changes, left_out)


def _runs_to_search(database: Database, tree: Path, wanted: str | None) -> Iterator[StoredRun]:
    first, seen = find_run(database, tree, wanted), set()
    for run in [first] if wanted else project_runs(database, tree):
        if run.kind in ("run", "do") and (backlog := (*run.series_key, run.branch)) not in seen:
            seen.add(backlog)
            yield run
