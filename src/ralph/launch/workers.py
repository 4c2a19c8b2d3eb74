"""The benches of a run: the user's own work tree, or worktrees here, or worktrees served by a cluster."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from ralph.calls.client import AgentClient
from ralph.calls.cooldowns import Cooldowns
from ralph.cluster.remote import remote_url, require_cluster
from ralph.engine.attempt_context import Outfit
from ralph.engine.context import RunContext
from ralph.engine.merge_queue import MergeQueue, WorktreeWorker
from ralph.engine.worker import Worker
from ralph.launch.recovery import retire_worktrees
from ralph.process.runner import Runner
from ralph.process.sandbox import refuse_links_leading_out
from ralph.verify.checks import Verdicts
from ralph.work.backlog_tasks import BacklogTasks
from ralph.workspace.base import Workspace
from ralph.workspace.task_tree import TaskTree


def require_staff(session: RunContext, workspace: Workspace) -> None:
    if session.sandbox and isinstance(session.source, BacklogTasks):
        workspace.bookkeeping_places = session.source.ledger.places
    if session.sandbox:
        refuse_links_leading_out(workspace.mounts())
    if session.options.temporal is not None:
        require_cluster(session.options.temporal)
        assert isinstance(workspace, TaskTree)
        remote_url(workspace.git, session.options.remote)


@contextlib.contextmanager
def staffed(session: RunContext, workspace: Workspace, runner: Runner, logs: Path) -> Iterator[Sequence[Worker]]:
    options, config, control, budget = session.options, session.config, session.control, session.budget
    cooldowns = Cooldowns(config.retry_delay_ms / 1000, control, budget)
    caller = AgentClient(session.selector, session.policy, budget, control, cooldowns, runner, logs, session.sandbox)
    # One at a time, a second run is what shows a flaky check.
    verdicts: Verdicts | None = {} if options.uses_worktrees else None
    outfit = Outfit(session.id, workspace.root, caller, session.prompts, config.check_timeout_ms, verdicts)
    home = Worker(session, outfit.site(workspace, session.source.watching))
    if not options.uses_worktrees:
        yield [home]
        return
    assert isinstance(workspace, TaskTree)
    assert isinstance(session.source, BacklogTasks)
    home.set_aside(session.log, comes_back=True)
    queue = MergeQueue(home, workspace, session.source.ledger)
    try:
        if options.temporal:
            from ralph.cluster.coordinator import remote_workers

            with remote_workers(session, queue, outfit) as workers:
                yield workers
        else:
            yield [WorktreeWorker(session, queue, outfit, number + 1) for number in range(options.parallel)]
    finally:
        home.leave()
        retire_worktrees(session.state.database, workspace.git, session.id, session.log)
