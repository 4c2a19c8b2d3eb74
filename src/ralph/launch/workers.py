"""The benches of a run: the user's own work tree, or worktrees here, or worktrees served by a cluster."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from ralph.calls.client import Caller
from ralph.calls.cooldowns import Availability
from ralph.cluster.remote import remote_url, require_cluster
from ralph.engine.attempt_context import Outfit
from ralph.engine.context import Session
from ralph.engine.merge_queue import MergeQueue, WorktreeBench
from ralph.engine.worker import Bench
from ralph.launch.recovery import retire_worktrees
from ralph.process.runner import Runner
from ralph.process.sandbox import refuse_links_leading_out
from ralph.verify.checks import Verdicts
from ralph.work.backlog_tasks import Backlog
from ralph.workspace.base import Workspace
from ralph.workspace.task_tree import Repository


def require_staff(session: Session, workspace: Workspace) -> None:
    if session.sandbox and isinstance(session.source, Backlog):
        workspace.bookkeeping_places = session.source.ledger.places
    if session.sandbox:
        refuse_links_leading_out(workspace.cell())
    if session.options.temporal is not None:
        require_cluster(session.options.temporal)
        assert isinstance(workspace, Repository)
        remote_url(workspace.git, session.options.remote)


@contextlib.contextmanager
def staffed(session: Session, workspace: Workspace, runner: Runner, logs: Path) -> Iterator[Sequence[Bench]]:
    options, config, control, budget = session.options, session.config, session.control, session.budget
    availability = Availability(config.retry_delay_ms / 1000, control, budget)
    caller = Caller(session.casting, session.policy, budget, control, availability, runner, logs, session.sandbox)
    # One at a time, a second run is what shows a flaky check.
    verdicts: Verdicts | None = {} if options.uses_worktrees else None
    outfit = Outfit(session.id, workspace.root, caller, session.prompts, config.check_timeout_ms, verdicts)
    home = Bench(session, outfit.site(workspace, session.source.watching))
    if not options.uses_worktrees:
        yield [home]
        return
    assert isinstance(workspace, Repository)
    assert isinstance(session.source, Backlog)
    home.set_aside(session.log, comes_back=True)
    queue = MergeQueue(home, workspace, session.source.ledger)
    try:
        if options.temporal:
            from ralph.cluster.coordinator import remote_benches

            with remote_benches(session, queue, outfit) as benches:
                yield benches
        else:
            yield [WorktreeBench(session, queue, outfit, number + 1) for number in range(options.parallel)]
    finally:
        home.leave()
        retire_worktrees(session.state.database, workspace.git, session.id, session.log)
