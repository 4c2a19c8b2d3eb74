"""The issues that watchers know of, by repository, with those that need a person first."""

import itertools
from pathlib import Path
from typing import NamedTuple

from ralph.process.lock import is_holding
from ralph.store.database import Database
from ralph.store.keys import WATCHED_ISSUE
from ralph.store.runs import runs_on_own_branch
from ralph.store.stored_run import StoredRun
from ralph.store.tree_store import TreeStore, trees_with
from ralph.store.watched import WATCHER, WatchedIssue
from ralph.util.paths import issues_folder

_ORDER = ("asking", "working", "in review", "due", "waiting", "ignored", "merged", "closed", "unlabelled")


class WatchedRepository(NamedTuple):
    name: str
    is_watched: bool  # A watcher is running now.
    issues: list[tuple[WatchedIssue, StoredRun | None]]  # Each with its latest run.


def watched_repositories(database: Database) -> list[WatchedRepository]:
    repositories = []
    for tree in trees_with(database, WATCHED_ISSUE):
        issues = sorted(TreeStore(database, tree).get_all(WATCHED_ISSUE).values(), key=_place)
        for address, group in itertools.groupby(issues, lambda issue: issue.repository):
            rows = [(issue, _latest_run(database, tree, issue)) for issue in group]
            name, is_watched = address.partition("://")[2], is_holding(issues_folder(tree), WATCHER)
            repositories.append(WatchedRepository(name, is_watched, rows))
    return repositories


def _place(issue: WatchedIssue) -> tuple[str, int, int, str]:
    return issue.repository, _ORDER.index(issue.state), len(issue.id), issue.id


def _latest_run(database: Database, tree: Path, issue: WatchedIssue) -> StoredRun | None:
    return next(reversed(runs_on_own_branch(database, tree, issue.branch) if issue.record.tasks else []), None)
