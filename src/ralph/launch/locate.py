"""Deciding where a run works: in the user's folder, or in a checkout of Ralph's own, and on which branch."""

import contextlib
import re
import shutil
from pathlib import Path

from msgspec import structs

from ralph.backlog.base import Listing
from ralph.backlog.checkout_backlog import CheckoutBacklog
from ralph.backlog.find import NoBacklog, find_backlog, open_format, single_ticket
from ralph.backlog.format import BacklogFormat, read_listing
from ralph.config import load_settings
from ralph.errors import GitError, Refusal
from ralph.events import RoundStarted
from ralph.options import Request
from ralph.store.database import Database
from ralph.store.keys import CHECKPOINT_BACKLOG
from ralph.store.projects import checkout_path
from ralph.store.runs import project_runs
from ralph.store.state import State
from ralph.util.paths import CHECKOUT_GIT_FOLDERS, checkouts_home, is_repository, work_tree_of
from ralph.util.text import listed, slug
from ralph.work.objective import require_objective
from ralph.workspace.branch import Branch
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
    git.limit.seconds = max(config.check_timeout_ms / 1000, 10)
    by_config = config.worktree and request.commits and not request.resuming
    if not (by_config if options.worktree is None else options.worktree):
        return structs.replace(request, options=structs.replace(options, worktree=False)), git
    require_repository(git)
    branch = _default_branch(request) if options.branch is None else options.branch
    located = structs.replace(request, options=structs.replace(options, worktree=True, branch=branch))
    return located, git.in_checkout(checkout_path(git.root, branch))


def refuse_to_repeat_a_branch(request: Request, git: Git, database: Database) -> None:
    """Refuses a run in the user's folder that would pay again for what a `--worktree` run has done."""
    options = request.options
    if (
        request.kind != "run"
        or request.resuming
        or options.branch
        or not (git.directory / CHECKOUT_GIT_FOLDERS).is_dir()
    ):
        return
    with contextlib.suppress(NoBacklog):
        own = read_listing(backlog := find_backlog(request.project, request.tasks))
        with_progress, branch = with_branchs_progress(database, backlog, None)
        done = [t.id for t in with_progress.tasks if t.mark == "done" and (o := own.find(t.key)) and o.mark == "open"]
        if done and branch != own.branch:
            raise Refusal(
                f"The branch {branch} has already done {listed(done)}. Add --worktree to carry on there, or take its "
                "work with `ralph merge`. --no-worktree does those tasks again here."
            )


def project_in(git: Git, request: Request) -> Path:
    """The project's folder where the run works."""
    return git.root / request.project.resolve().relative_to(git.users.root)


def users_backlog(request: Request, git: Git, state: State) -> BacklogFormat:
    """The backlog in the user's folder. A checkout's run goes on with its own, if the user's is gone for now."""
    stored = state.get(CHECKPOINT_BACKLOG) if git.is_checkout else None
    own = open_format(Path(stored)) if stored and Path(stored).is_relative_to(git.root) else None
    earlier = own and open_format(git.users.root / own.path.relative_to(git.root), like=own)
    if earlier and request.resuming:
        return earlier
    try:
        return find_backlog(request.project, request.tasks)
    except NoBacklog:
        if earlier:
            return earlier
        raise


def with_branchs_progress(database: Database, backlog: BacklogFormat, name: str | None) -> tuple[Listing, str | None]:
    """The user's backlog, with what its branch has done and added, and that branch if it is not the current one."""
    listing, git = read_listing(backlog), Git(work_tree_of(backlog.path.parent))
    if not is_repository(git.root) or not shutil.which("git") or git.root.is_relative_to(checkouts_home()):
        return listing, None
    chosen = name or _last_branch_of(database, backlog, git.root, listing) or branch_for(backlog)
    try:
        branch = Branch(git, chosen)
        if name and not branch.exists:
            raise Refusal(f"There is no branch {name}.")
    except (Refusal, GitError):
        if name:
            raise
        return listing, None  # A run says what is wrong with the name.
    if not branch.exists or git.branch() == branch.ref:
        return listing, None
    state = State(database, checkout_path(git.root, chosen))
    return CheckoutBacklog(backlog, git, branch, state, state.root).list(), chosen


def backlog_of_last_checkout(database: Database, tree: Path) -> BacklogFormat | None:
    """The last `--worktree` run's own copy, for when the user has switched to a commit without theirs."""
    branches = (run.own_branch for run in project_runs(database, tree, 20) if run.own_branch)
    paths = (State(database, checkout_path(tree, branch)).get(CHECKPOINT_BACKLOG) for branch in branches)
    return next((open_format(Path(path)) for path in paths if path and Path(path).exists()), None)


def _last_branch_of(database: Database, backlog: BacklogFormat, root: Path, listing: Listing) -> str | None:
    """The branch that the last `--worktree` run on these tasks was given."""
    keys, name = {task.key for task in listing.tasks}, backlog.path.name
    for run in (run for run in project_runs(database, root, 20) if run.own_branch):
        if run.label.endswith(name) and any(started.key in keys for started in run.events(RoundStarted)):
            return run.own_branch
    return None


def branch_for(backlog: BacklogFormat) -> str:
    """The branch of a `--worktree` run that was given none."""
    return read_listing(backlog).branch or branch_named_after(backlog.path.stem)


def branch_named_after(name: str) -> str:
    name = name.lstrip(".")
    return f"ralph/{name if re.fullmatch(r'[A-Za-z0-9_-]{1,40}', name) else slug(name, 40).lower()}"


def _default_branch(request: Request) -> str:
    if request.kind == "loop":
        require_objective(request.text)
        return branch_named_after(request.text)
    if request.kind == "do":
        return branch_named_after(single_ticket(request.project, request.text).path.stem)
    return branch_for(find_backlog(request.project, request.tasks))
