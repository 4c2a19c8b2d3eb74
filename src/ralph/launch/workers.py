"""A run's workers, and how their work lands: straight in the user's folder, or through the merge queue."""

import contextlib
from collections.abc import Callable, Iterable, Iterator

from ralph.backlog.files import BacklogFiles
from ralph.backlog.guard import no_guard
from ralph.backlog.worker_copy import WorkerCopy
from ralph.changes import new_entries
from ralph.engine.attempt_context import AttemptContext, SharedChecks
from ralph.engine.branch_reviewer import BranchReviewer
from ralph.engine.context import RunContext
from ralph.engine.landing import InPlaceLanding, Landing
from ralph.engine.main_tree_committer import MainTreeCommitter
from ralph.engine.merge_queue import MergeQueue
from ralph.engine.read_only_worker import ReadOnlyWorker
from ralph.engine.worker import CheckoutWorker, Worker
from ralph.launch.prepare import PreparedRun
from ralph.launch.recovery import save_and_remove_workers
from ralph.log import Log
from ralph.process.slots import Slots
from ralph.store.keys import FURTHER_PRIVATE_PATHS, FurtherPrivatePaths
from ralph.store.tree_store import TreeStore
from ralph.work.branch_review import BranchReview
from ralph.work.read_only_source import ReadOnlySource
from ralph.workspace.checkouts import worker_path
from ralph.workspace.generated_files import WrittenByChecks
from ralph.workspace.saved_work import save_and_clear_checkout_stash
from ralph.workspace.task_tree import TaskTree
from ralph.workspace.users_private_files import users_private_files_backed_up
from ralph.workspace.work_filter import NO_BACKLOG


@contextlib.contextmanager
def open_workers(prepared: PreparedRun, tree: TaskTree) -> Iterator[tuple[Iterable[Worker], Landing]]:
    """Gives the run's workers and their way to land. On leaving, it saves and removes their checkouts."""
    run, backlog = prepared.run, prepared.backlog
    guard = backlog.guard.guard_edits if backlog else no_guard
    main_worker = Worker(AttemptContext(tree, run.client, run.prompts, guard, int(tree.git.is_ralphs_checkout)))
    branch = prepared.branch if tree.git.is_ralphs_checkout else None
    has_checkouts = run.options.is_parallel or isinstance(prepared.source, ReadOnlySource) or bool(branch)
    with contextlib.ExitStack() as stack:
        stack.enter_context(users_private_files_backed_up(tree, run.log, has_checkouts=has_checkouts))
        stack.callback(_save_stash_if_no_task_needs_it, tree, run.log)
        if backlog and run.options.is_parallel:
            main_worker.set_aside(run.log, reapply_later=True)
            stack.callback(save_and_remove_workers, tree.git, run.store, run.log)
            stack.callback(tree.suspend_task)
            committer = MainTreeCommitter(run, main_worker, backlog, branch)
            workers = _parallel_workers(run, main_worker, backlog, committer.newest_commit, stack)
            yield workers, MergeQueue(run, committer)
        elif isinstance(prepared.source, ReadOnlySource) and tree.in_git:
            stack.callback(save_and_remove_workers, tree.git, run.store, run.log, keep_main=True)
            yield [_read_only_worker(run, main_worker, prepared.source)], InPlaceLanding(run, main_worker, None)
        elif tree.git.is_ralphs_checkout:
            yield [main_worker], MergeQueue(run, MainTreeCommitter(run, main_worker, backlog, branch))
        else:
            yield [main_worker], InPlaceLanding(run, main_worker, backlog)


def _save_stash_if_no_task_needs_it(tree: TaskTree, log: Log) -> None:
    """`ralph gc` may remove the checkout before another task begins there."""
    if not tree.task_key:
        save_and_clear_checkout_stash(tree, log)


def _parallel_workers(
    run: RunContext,
    main_worker: Worker,
    backlog: BacklogFiles,
    newest_commit: Callable[[], str],
    stack: contextlib.ExitStack,
) -> Iterable[Worker]:
    """Makes each worker when it is asked for. A second set can go on while the first one's work is in the queue."""
    shared = SharedChecks({}, Slots(run.options.parallel, run.control.raise_if_stopped), WrittenByChecks(set(), {}))
    numbers = range(1, 2 * run.options.parallel + 1)
    contexts = (_context(run, main_worker.tree, backlog, number, shared) for number in numbers)
    if not run.options.temporal:
        return (CheckoutWorker(context, main_worker, newest_commit) for context, _ in contexts)
    from ralph.cluster.coordinator import RemoteWorker, connect  # Slow to import, and an extra.

    cluster = stack.enter_context(connect(run, main_worker))
    return (RemoteWorker(context, newest_commit, copy, cluster) for context, copy in contexts)


def _read_only_worker(run: RunContext, main_worker: Worker, source: ReadOnlySource) -> Worker:
    """A worker in a copy of the reviewed branch, or of the user's files as they are now. They may go on editing."""
    tree = main_worker.tree
    context, _ = _context(run, tree, None, 1)
    if isinstance(source, BranchReview):
        return BranchReviewer(context, main_worker, source.subject.tip)
    position = tree.head.position()
    uncommitted = tree.files.scan_after_user(position)
    commit = tree.snapshots.commit(position.commit, new_entries(uncommitted), "Uncommitted files")
    return ReadOnlyWorker(context, main_worker, commit)


def _context(
    run: RunContext, main_tree: TaskTree, backlog: BacklogFiles | None, number: int, shared: SharedChecks | None = None
) -> tuple[AttemptContext, WorkerCopy | None]:
    store = TreeStore(run.store.database, worker_path(main_tree.root, number))
    if (places := main_tree.store.get(FURTHER_PRIVATE_PATHS)) and places.hidden:
        store.set(FURTHER_PRIVATE_PATHS, FurtherPrivatePaths(places.hidden, []))
    copy = None
    if backlog and backlog.path.is_relative_to(main_tree.root):
        copy = WorkerCopy(backlog, main_tree.root, store, run.client.logs)
    project = store.root / main_tree.project.relative_to(main_tree.root)
    tree = TaskTree(main_tree.git.in_checkout(store.root), project, store, copy.files.paths if copy else NO_BACKLOG)
    return AttemptContext(tree, run.client, run.prompts, copy.guard_edits if copy else no_guard, number, shared), copy
