"""The backlog that a stored run worked on, as it is today."""

import os
from pathlib import Path

from ralph.backlog.base import Listing
from ralph.backlog.format import BacklogFormat, read_listing
from ralph.backlog.registry import open_format
from ralph.store.stored_run import StoredRun
from ralph.util.files import content_of
from ralph.util.paths import git_folder, is_repository


def backlog_of(run: StoredRun) -> BacklogFormat:
    """The user's copy, which may be gone."""
    request = run.request()
    if run.kind == "do":
        from ralph.backlog.find import tickets_folder

        return open_format(tickets_folder(request.project))
    return open_format(request.project / (request.tasks or run.label)).with_tags(request.options.tags)


def listing_of(run: StoredRun) -> Listing:
    """The tasks as a run that carried on would find them. It is empty if the backlog is gone."""
    backlog, root = backlog_of(run), Path(run.tree)
    if run.branch and backlog.path.is_relative_to(root) and is_repository(root) and not _is_on(root, run.branch):
        from ralph.backlog.of_run_on_branch import listing_on_branch  # Slow to import, and `status` must be quick.

        if listing := listing_on_branch(run, run.branch, backlog):
            return listing
    return read_listing(backlog, files) if (files := backlog.load()) else Listing([])


def _is_on(root: Path, branch: str) -> bool:
    """Whether HEAD's own file names the branch, which spares asking git."""
    return content_of(git_folder(root) / "HEAD") == os.fsencode(f"ref: refs/heads/{branch}\n")
