"""A run's workers, and how their work lands: in the user's folder, or from worktrees through a merge queue."""

import contextlib
from collections.abc import Iterator, Sequence

from ralph.backlog.files import BacklogFiles
from ralph.backlog.guard import no_guard
from ralph.backlog.worktree_copy import WorktreeCopy
from ralph.engine.context import AttemptContext, RunContext, Slot
from ralph.engine.landing import FolderLanding, Landing
from ralph.engine.merge_queue import MergeQueue
from ralph.engine.worker import Worker, WorktreeWorker
from ralph.launch.recovery import save_and_remove_worktrees
from ralph.store.state import State
from ralph.verify.checks import PassedChecks
from ralph.workspace.task_tree import TaskTree
from ralph.workspace.work_filter import NO_BACKLOG
from ralph.workspace.worktrees import worktree_path


@contextlib.contextmanager
def open_workers(
    run: RunContext, tree: TaskTree, backlog: BacklogFiles | None
) -> Iterator[tuple[Sequence[Worker], Landing]]:
    guard = backlog.guard.guard_edits if backlog else no_guard
    main = Worker(AttemptContext(tree, run.calls, run.prompts, guard))
    if not (backlog and run.options.uses_worktrees):
        yield [main], FolderLanding(run, main, backlog)
        return
    main.set_aside(run.log, reapply=True)
    queue = MergeQueue(run, main, backlog)
    passed: PassedChecks = {}  # With one worker there is none, since a second run is what shows a flaky check.
    worktrees = [_worktree(run, tree, backlog, number + 1, passed) for number in range(run.options.parallel)]
    try:
        if run.options.temporal:
            from ralph.cluster.coordinator import RemoteWorker, connect  # Slow to import, and an extra.

            with connect(run, main) as cluster:
                yield [RemoteWorker(context, queue.newest_commit, copy, cluster) for context, copy in worktrees], queue
        else:
            yield [WorktreeWorker(context, main, queue.newest_commit) for context, _ in worktrees], queue
    finally:
        tree.pause_task()
        save_and_remove_worktrees(tree.git, run.state, run.log)


def _worktree(
    run: RunContext, main: TaskTree, backlog: BacklogFiles, number: int, passed: PassedChecks
) -> tuple[AttemptContext, WorktreeCopy | None]:
    state = State(run.state.database, worktree_path(main.root, number))
    copy = WorktreeCopy(backlog, main.root, state, run.calls.logs) if backlog.path.is_relative_to(main.root) else None
    project = state.root / main.project.relative_to(main.root)
    tree = TaskTree(main.git.at(state.root), project, state, copy.files.paths if copy else NO_BACKLOG)
    guard = copy.guard_edits if copy else no_guard
    return AttemptContext(tree, run.calls, run.prompts, guard, Slot(number, main.root, passed)), copy
