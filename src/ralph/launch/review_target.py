"""Deciding what `ralph review` reviews: which branch, from which commit on, and for which backlog."""

import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from ralph.backlog.checkout_backlog import CheckoutBacklog
from ralph.backlog.files import BacklogFiles
from ralph.backlog.find import backlog_to_add_to
from ralph.backlog.format import BacklogFormat, read_listing
from ralph.errors import Refusal
from ralph.events import RoundEnded, RunStarted, TaskRejected
from ralph.launch.locate import branch_named_after
from ralph.options import Request
from ralph.store.projects import checkout_path
from ralph.store.runs import project_runs
from ralph.store.stored_run import StoredRun
from ralph.store.tree_store import TreeStore
from ralph.task import Task
from ralph.util.paths import is_repository, run_folder
from ralph.work.branch_review import ReviewTarget
from ralph.workspace.branch import Branch
from ralph.workspace.git import Git, short_name

_MAIN_NAMES = ("main", "master", "trunk")


def review_target_of(request: Request, git: Git, store: TreeStore) -> ReviewTarget:
    """Refuses, before any agent is paid, if there is nothing to review or the backlog cannot be read."""
    if not (is_repository(git.root) and (head := git.resolve("HEAD"))):
        raise Refusal(f"There is nothing to review: {git.root} is not a git repository with a commit.")
    runs = [run for run in project_runs(store.database, git.root) if run.branch]
    current = short_name(git.branch()) or "HEAD"
    name = request.options.branch or _unmerged_worktree_branch(git, runs) or current
    other = None if name == current else Branch(git, name)
    if other and not other.exists:
        raise Refusal(f"There is no branch {name}.")
    tip = (other and other.commit) or head
    base = _base(git, name, tip, request.options.base, [run for run in runs if run.branch == name])
    if git.resolve(f"{base}^{{tree}}") == git.resolve(f"{tip}^{{tree}}"):
        raise Refusal(f"There is nothing to review: the commits of {name} change no file since {base[:7]}.")
    user_backlog = backlog_to_add_to(request.project, request.tasks)
    named = read_listing(user_backlog).branch if user_backlog.load() else None
    backlog, shown = (
        BacklogFiles(user_backlog, store, run_folder(git.run_id)),
        os.path.relpath(user_backlog.path, request.project),
    )
    command = _next_command(request, name, named, user_backlog.path, is_current=not other)
    return ReviewTarget(name, base, tip, backlog, shown, lambda: _not_done(user_backlog, git, other, store), command)


def _unmerged_worktree_branch(git: Git, runs: Sequence[StoredRun]) -> str | None:
    name = runs[0].worktree_branch if runs else None
    return name if name and git.resolve(ref := f"refs/heads/{name}") and not git.is_ancestor(ref, "HEAD") else None


def _base(git: Git, name: str, tip: str, given: str | None, runs: Sequence[StoredRun]) -> str:
    if given is not None:
        if not (fork := git.merge_base(tip, git.require_base(given))):
            raise Refusal(f"{name} and {given} have no commit in common.")
        return fork
    if start := where_branch_began(git, name, tip, runs):
        return start
    is_known = _fork(git, name, tip, runs)
    problem = f"There is nothing to review: {name} has no commits of its own."
    raise Refusal(
        f"{problem if is_known else f'Ralph cannot tell where {name} began.'} "
        "Name the commit to start from with --base, or another branch with --branch."
    )


def where_branch_began(git: Git, name: str, tip: str, runs: Sequence[StoredRun]) -> str | None:
    """Where the branch left what it grew from, or else where Ralph's latest work on it began."""
    if (fork := _fork(git, name, tip, runs)) and fork != tip:
        return fork
    own = [commit for commit in _latest_commits(runs) if git.is_ancestor(commit, tip)]
    return (git.resolve(f"{own[-1]}^") or git.empty_tree) if own else None


def _fork(git: Git, name: str, tip: str, runs: Sequence[StoredRun]) -> str:
    """The newest commit that the branch shares with any that it may have grown from. Empty if there is none."""
    bases = (
        run.request().options.base or (started.base if (started := run.last(RunStarted)) else None) for run in runs
    )
    origins = [ref for ref in (*_main_branches(git), *filter(None, bases)) if ref not in (name, f"refs/heads/{name}")]
    origins += ["HEAD"] if git.resolve("HEAD") != tip else []
    commits = filter(None, (git.resolve(f"{ref}^{{commit}}") for ref in origins))
    return git.run("merge-base", tip, *commits)[1].decode().strip()


def _main_branches(git: Git) -> list[str]:
    """The refs of the repository's main branch, here and on `origin`."""
    remote = "refs/remotes/origin/"
    default = git("symbolic-ref", "--quiet", f"{remote}HEAD", ok=(0, 1)).removeprefix(remote)
    for name in filter(None, (default, *_MAIN_NAMES)):
        if refs := list(filter(git.resolve, (f"refs/heads/{name}", remote + name))):
            return refs
    return []


def _latest_commits(runs: Sequence[StoredRun]) -> Iterator[str]:
    """The first commit of the last run that made any, and of the unfinished runs that it carried on from."""
    found = False
    for run in runs:
        if found and run.status == "complete" and not run.last(TaskRejected):
            return
        if commit := next((ended.commit for ended in run.events(RoundEnded) if ended.commit), None):
            found = True
            yield commit


def _not_done(user_backlog: BacklogFormat, git: Git, other: Branch | None, store: TreeStore) -> list[Task]:
    """The open and the cancelled tasks. For a branch that is not checked out, the branch says which are done."""
    if not user_backlog.load():
        return []
    listing = read_listing(user_backlog)
    if other and user_backlog.path.is_relative_to(git.root):
        checkout = TreeStore(store.database, checkout_path(git.root, other.name))
        listing = CheckoutBacklog(user_backlog, git, other, checkout, checkout.root).list()
    return [task for task in listing.tasks if task.mark != "done"]


def _next_command(request: Request, name: str, named: str | None, backlog: Path, *, is_current: bool) -> str:
    """The run that works this backlog on the reviewed branch. `named` is the branch that the backlog names."""
    default = named or (name if is_current else branch_named_after(backlog.stem))
    words = [
        "ralph",
        "run",
        *([] if is_current else ["--worktree"]),
        *([] if name in (default, "HEAD") else ["--branch", name]),
    ]
    return shlex.join(words + (["--tasks", request.tasks] if request.tasks else []))
