"""The last refusals of a run, and then its first changes: the branch, the checkout, and the task's tree."""

from pathlib import Path

from ralph.backlog.checkout_backlog import CheckoutBacklog
from ralph.backlog.entering_branch import archive_last_prd, enter_branch
from ralph.cluster.remote import remote_url, require_cluster
from ralph.errors import Refusal
from ralph.launch.locate import project_in
from ralph.launch.prepare import PreparedRun
from ralph.launch.preview import preview_first_attempt
from ralph.launch.recovery import drop_obsolete_task, open_unfinished_tree
from ralph.log import Log
from ralph.options import Request
from ralph.process.log_files import output_files
from ralph.process.sandbox import SandboxSettings, refuse_links_leading_out
from ralph.store.keys import (
    CHECKPOINT,
    FURTHER_PRIVATE_PATHS,
    LAST_BRANCH,
    PREPARED_WITH,
    REPLACED_BACKLOG,
    USERS_BACKLOG,
    FurtherPrivatePaths,
)
from ralph.store.projects import write_repository_identity
from ralph.store.tree_store import TreeStore
from ralph.util.paths import is_repository, make_private
from ralph.workspace.branch import Branch
from ralph.workspace.checkouts import copy_refs, create_checkout, keep_damaged_checkout
from ralph.workspace.git import Git, short_name
from ralph.workspace.hand_edits import save_hand_edits
from ralph.workspace.moving_work import follow_branch
from ralph.workspace.private_file_search import mask_users_keys
from ralph.workspace.saved_work import adopt_restored_work
from ralph.workspace.signing import require_signing
from ralph.workspace.task_tree import TaskTree
from ralph.workspace.work_filter import NO_BACKLOG


def open_tree(request: Request, prepared: PreparedRun, git: Git) -> TaskTree:
    _refuse_what_cannot_work(request, prepared, git.user_git)
    _store_hidden_and_log_paths(prepared, git)
    tree = (_open_checkout if git.is_ralphs_checkout else _open_folder)(request, prepared, git)
    make_private(prepared.run.client.logs)
    return tree


def require_last_branch(request: Request, git: Git, store: TreeStore) -> None:
    last = store.get(LAST_BRANCH) if request.resuming and not git.is_ralphs_checkout else None
    if last and last != git.branch() and git.resolve(last):
        name = short_name(last)
        raise Refusal(f"The last run worked on the branch {name}. Run `git switch {name}`, and resume it there.")


def _refuse_what_cannot_work(request: Request, prepared: PreparedRun, git: Git) -> None:
    options = request.options
    if prepared.run.prompts.are_overridden and request.kind != "redo":
        preview_first_attempt(prepared)  # Refuses a template that cannot be filled in.
    if request.makes_commits:
        require_signing(git)
    if options.pr:
        from ralph.publish.pull_request import require_pull_request  # Slow to import, and seldom needed.

        require_pull_request(git, commits=request.makes_commits, project=request.project)
    if options.temporal is not None:
        require_cluster(options.temporal)
        remote_url(git, options.remote)


def _open_folder(request: Request, prepared: PreparedRun, git: Git) -> TaskTree:
    run, backlog = prepared.run, prepared.backlog
    if run.client.sandbox:
        refuse_links_leading_out(task_tree(request, prepared, git).mounts())
    write_repository_identity(git.root)
    if not is_repository(git.root):
        mask_users_keys(request.project)
    if not request.makes_commits:
        return task_tree(request, prepared, git)
    if prepared.create_ticket:
        prepared.create_ticket()
    if backlog:
        drop_obsolete_task(git, run.store, backlog, run.log)
    enter_branch(prepared.branch, backlog, git, run.store, run.log)
    require_last_branch(request, git, run.store)
    tree = task_tree(request, prepared, git)
    run.store.set(LAST_BRANCH, tree.head.pin_current_branch())
    adopt_restored_work(tree, backlog.list().tasks if backlog else (), run.log)
    return tree


def _open_checkout(request: Request, prepared: PreparedRun, git: Git) -> TaskTree:
    run, backlog, branch, log = prepared.run, prepared.backlog, prepared.branch, prepared.run.log
    assert branch
    write_repository_identity(git.user_git.root)
    branch.fetch(log)
    branch.create(log)
    _check_out(branch, git, run.store, log)
    log.info(f"Working on the branch {branch.name}, in a checkout of Ralph's own: {git.root}")
    if left := TreeStore(run.store.database, git.user_git.root).get(CHECKPOINT):
        log.warn(f"A run without --worktree left unfinished work on {left.label} in your folder. It stays there.")
    (project := project_in(git, request)).mkdir(parents=True, exist_ok=True)
    run.checks.detect_in(project)
    if run.client.sandbox:
        refuse_links_leading_out(task_tree(request, prepared, git).mounts())
    if isinstance(backlog, CheckoutBacklog):
        backlog.begin_run(log)
        archive_last_prd(backlog, git, run.store, log)
    elif prepared.create_ticket:
        prepared.create_ticket()
    if backlog:
        drop_obsolete_task(git, run.store, backlog, log)
    return task_tree(request, prepared, git)


def _check_out(branch: Branch, git: Git, store: TreeStore, log: Log) -> None:
    """Makes the branch's checkout, or brings the one that an earlier run left up to date."""
    is_known = store.get(LAST_BRANCH) is not None  # It is not if the history was lost.
    store.set(LAST_BRANCH, branch.ref)
    if is_known and (tree := open_unfinished_tree(git, store, even_without_a_task=True)):
        save_hand_edits(tree, log)
        follow_branch(tree, branch, log)
        tree.suspend_task()
        copy_refs(git)
        return
    if git.root.exists() and (store.get(CHECKPOINT) is not None or not is_known):
        keep_damaged_checkout(git, "damaged-checkout", log)
    store.remove(CHECKPOINT, PREPARED_WITH, REPLACED_BACKLOG, USERS_BACKLOG)
    create_checkout(git, branch.refresh())


def task_tree(request: Request, prepared: PreparedRun, git: Git) -> TaskTree:
    paths = prepared.backlog.paths if prepared.backlog else NO_BACKLOG
    return TaskTree(git, project_in(git, request), prepared.run.store, paths, makes_commits=request.makes_commits)


def _store_hidden_and_log_paths(prepared: PreparedRun, git: Git) -> None:
    run, root = prepared.run, git.user_git.root
    named = run.config.sandbox.hidden if isinstance(run.config.sandbox, SandboxSettings) else []
    hidden = [(run.client.settings.project / Path(name).expanduser()).resolve() for name in named]

    def inside(paths: list[Path]) -> list[str]:
        return sorted(str(path.relative_to(root)) for path in paths if root in path.parents)

    places = FurtherPrivatePaths(inside(hidden), inside(list(output_files())))
    run.store.set(FURTHER_PRIVATE_PATHS, places if any(places) else None)
