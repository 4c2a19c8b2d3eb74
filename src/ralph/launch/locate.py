"""Deciding where a run works: in the user's folder, or in a checkout of Ralph's own, and on which branch."""

import re
from pathlib import Path

from msgspec import structs

from ralph.backlog.find import NoBacklog, single_ticket
from ralph.backlog.format import BacklogFormat, read_listing
from ralph.backlog.registry import open_format
from ralph.config import load_settings
from ralph.errors import Refusal
from ralph.launch.request_defaults import backlog_for, with_config_filled_in
from ralph.options import Request
from ralph.store.keys import CHECKPOINT_BACKLOG
from ralph.store.projects import checkout_path
from ralph.store.tree_store import TreeStore
from ralph.util.masking import Secrets
from ralph.util.text import slug
from ralph.work.objective import require_objective
from ralph.workspace.git import Git
from ralph.workspace.switching import require_repository


def locate(request: Request, git: Git) -> tuple[Request, Git]:
    """Gives the request with the config's `worktree` and the default branch filled in, and git where it will work.

    That request is what is stored, so a resumed run goes to the same place whatever the config says by then.
    """
    options = request.options
    try:
        config = load_settings(request.project, options, request.kind).config
    except Refusal:
        if options.worktree:
            raise
        return request, git  # A killed run's agent may have damaged the config. Recovery puts it back.
    git.time_limit.seconds = max(config.check_timeout_ms / 1000, 10)
    by_config = config.worktree and request.makes_commits and not request.resuming
    if not (by_config if options.worktree is None else options.worktree):
        return structs.replace(request, options=structs.replace(options, worktree=False)), git
    require_repository(git)
    branch = _default_branch(request) if options.branch is None else options.branch
    located = structs.replace(request, options=structs.replace(options, worktree=True, branch=branch))
    return located, git.in_checkout(checkout_path(git.root, branch))


def project_in(git: Git, request: Request) -> Path:
    """The project's folder where the run works."""
    return git.root / request.project.resolve().relative_to(git.user_git.root)


def users_backlog(request: Request, git: Git, store: TreeStore) -> BacklogFormat:
    """The backlog in the user's folder. A checkout's run goes on with its own, if the user's is gone for now."""
    stored = store.get(CHECKPOINT_BACKLOG) if git.is_ralphs_checkout else None
    own = open_format(Path(stored)) if stored and Path(stored).is_relative_to(git.root) else None
    path = own and git.user_git.root / own.path.relative_to(git.root)
    earlier = own and path and (open_format(path) if path.exists() else own.at(path)).with_tags(request.options.tags)
    if earlier and request.resuming:
        return earlier
    try:
        return backlog_for(request)
    except NoBacklog:
        if earlier:
            return earlier
        raise


def branch_for(backlog: BacklogFormat) -> str:
    """The branch of a `--worktree` run that was given none."""
    return read_listing(backlog).branch or branch_named_after(backlog.name)


def branch_named_after(name: str) -> str:
    name = Secrets().mask_unless_a_word(name).lstrip(".")
    return f"ralph/{name if re.fullmatch(r'[A-Za-z0-9_-]{1,40}', name) else slug(name, 40).lower()}"


def _default_branch(request: Request) -> str:
    if request.kind == "loop":
        require_objective(request.text)
        return branch_named_after(request.text)
    if request.kind == "do":
        return branch_named_after(single_ticket(request.project, request.text).path.stem)
    return branch_for(backlog_for(with_config_filled_in(request)))
