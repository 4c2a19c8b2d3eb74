"""A stored run's backlog, where the run's branch is not the one that the user has checked out."""

from pathlib import Path

from ralph.backlog.base import Listing
from ralph.backlog.checkout_backlog import CheckoutBacklog
from ralph.backlog.format import BacklogFormat, read_listing
from ralph.backlog.on_branch import files_at
from ralph.store.projects import checkout_path
from ralph.store.stored_run import StoredRun
from ralph.store.tree_store import TreeStore
from ralph.workspace.branch import Branch
from ralph.workspace.git import Git


def listing_on_branch(run: StoredRun, name: str, backlog: BacklogFormat) -> Listing | None:
    """None if the user's copy has it all, as when the branch is gone or merged."""
    git = Git(Path(run.tree))
    if git.branch() == f"refs/heads/{name}" or not (branch := Branch(git, name)).exists:
        return None
    if run.worktree_branch:
        store = TreeStore(run.database, checkout_path(git.root, name))
        joined = CheckoutBacklog(backlog, git, branch, store, store.root)
        return joined.list() if joined.current() else Listing([])
    files = None if git.is_ancestor(branch.ref, "HEAD") else files_at(git, branch.commit, backlog)
    return read_listing(backlog, files) if files else None
