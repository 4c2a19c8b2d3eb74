"""The backlog that a stored run worked on, as it is today."""

from pathlib import Path

from ralph.backlog.base import Listing
from ralph.backlog.checkout_backlog import CheckoutBacklog
from ralph.backlog.find import tickets_folder
from ralph.backlog.format import BacklogFormat, read_listing
from ralph.backlog.on_branch import files_at
from ralph.backlog.registry import open_format
from ralph.store.projects import checkout_path
from ralph.store.runs import StoredRun
from ralph.store.tree_store import TreeStore
from ralph.util.paths import is_repository
from ralph.workspace.branch import Branch
from ralph.workspace.git import Git


def backlog_of(run: StoredRun) -> BacklogFormat:
    """The user's copy, which may be gone."""
    request = run.request()
    if run.kind == "do":
        return open_format(tickets_folder(request.project))
    return open_format(request.project / (request.tasks or run.label)).with_tags(request.options.tags)


def listing_of(run: StoredRun) -> Listing:
    """The tasks as a run that carried on would find them. It is empty if the backlog is gone."""
    backlog, git = backlog_of(run), Git(Path(run.tree))
    files = backlog.load()
    if branch := _other_branch(run, git) if backlog.path.is_relative_to(git.root) else None:
        store = TreeStore(run.database, checkout_path(git.root, branch.name))
        if run.own_branch:
            joined = CheckoutBacklog(backlog, git, branch, store, store.root)
            return joined.list() if joined.current() else Listing([])
        if not git.is_ancestor(branch.ref, "HEAD"):
            files = files_at(git, branch.commit, backlog) or files
    return read_listing(backlog, files) if files else Listing([])


def _other_branch(run: StoredRun, git: Git) -> Branch | None:
    """The run's branch, if it still exists and is not the user's current one."""
    if not (run.branch and is_repository(git.root)) or git.branch() == f"refs/heads/{run.branch}":
        return None
    return branch if (branch := Branch(git, run.branch)).exists else None
