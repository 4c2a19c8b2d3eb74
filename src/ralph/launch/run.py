"""A run from start to finish: lock the work tree, recover, plan, work, and record the result."""

import contextlib
import os
import sqlite3
from collections.abc import Sequence
from datetime import datetime

from msgspec import structs

from ralph.backlog.archive import remember_prd
from ralph.backlog.branch import enter_branch
from ralph.backlog.find import NoBacklog
from ralph.calls.control import Control
from ralph.cluster.remote import remote_url, require_cluster
from ralph.engine.scheduler import Scheduler
from ralph.errors import EXPECTED_ERRORS, GitError, Refusal, as_halt
from ralph.events import Result, RunEnded, RunStarted
from ralph.launch.prepare import PreparedRun, prepare_run
from ralph.launch.preview import first_attempt
from ralph.launch.recovery import drop_obsolete_task, recover
from ralph.launch.workers import open_workers
from ralph.log import Listener, Log
from ralph.options import Request
from ralph.process.lock import lock_work_tree
from ralph.process.runner import Runner
from ralph.process.sandbox import refuse_links_leading_out
from ralph.publish.notify import notifier
from ralph.publish.pull_request import open_pull_request, require_pull_request
from ralph.store.database import Database
from ralph.store.journal import Journal
from ralph.store.keys import LAST_BRANCH
from ralph.store.runs import run_by_id, take_orders
from ralph.store.state import State
from ralph.util.masking import Secrets
from ralph.util.paths import make_private, work_tree_of
from ralph.util.text import keep_start, listed, printable
from ralph.work.source import RunTotals
from ralph.workspace.git import Git, short_name
from ralph.workspace.task_tree import TaskTree
from ralph.workspace.work_filter import NO_BACKLOG


def launch(request: Request, control: Control, listeners: Sequence[Listener] = ()) -> Result:
    """Carries a request out. Raises `Refusal` if no round could start; every other ending is a result."""
    if not request.project.is_dir():
        raise Refusal(f"{request.project} is not a folder.")
    run_id, root = f"{datetime.now():%Y%m%d-%H%M%S}-{os.urandom(2).hex()}", work_tree_of(request.project)
    journal = None
    with contextlib.ExitStack() as stack:
        try:
            database = stack.enter_context(Database())
            lock = stack.enter_context(lock_work_tree(root, run_id))
            journal = Journal(database, run_id, root, request, listeners)
            runner = stack.enter_context(contextlib.closing(Runner(run_id, lock.lease)))
            git, state, log = Git(root, run_id, runner), State(database, root), Log(journal.record)
            recover(git, state, lock, log)
            runner.start_keepers(1)  # Only now, since a keeper overwrites the time that recovery goes by.
            try:
                prepared = prepare_run(request, git, state, control, runner, log)
            except NoBacklog:
                _require_last_branch(request, git, state)  # The backlog may be committed on that branch alone.
                raise
            runner.start_keepers(min(request.options.parallel, 8))
            journal.listeners.append(stack.enter_context(notifier(prepared.run.config.notify, request.project, log)))
            tree = _open_tree(request, prepared, git)
            _announce(request, prepared, run_id)
        except (Refusal, GitError, OSError, sqlite3.Error) as error:
            warnings = journal.early_warnings() if journal else []  # What recovery put back must still be said.
            raise Refusal("\n".join([*warnings, as_halt(error).reason])) from error
        control.listen(lambda: take_orders(database, run_id), log)
        result = _run_scheduler(prepared, tree, journal.flags)
        if request.options.pr:
            result = open_pull_request(git, run_by_id(database, run_id), result, lambda: control.interrupts(log))
        result = structs.replace(result, message=keep_start(result.message, prepared.run.config.max_result_chars))
        with contextlib.suppress(*EXPECTED_ERRORS):  # With a full disk, the user must still hear how it ended.
            log(RunEnded(result))
        return result


def _open_tree(request: Request, prepared: PreparedRun, git: Git) -> TaskTree:
    """Makes the last refusals, and then the first changes: the new ticket, and the switch to the backlog's branch."""
    run, backlog, options = prepared.run, prepared.backlog, request.options

    def task_tree() -> TaskTree:
        return TaskTree(
            git, request.project, run.state, backlog.paths if backlog else NO_BACKLOG, commits=request.commits
        )

    if run.prompts.are_overridden:
        first_attempt(prepared)  # Refuses a template that cannot be filled in.
    if options.pr:
        require_pull_request(git, commits=request.commits)
    if run.calls.sandbox:
        refuse_links_leading_out(task_tree().mounts())
    if options.temporal is not None:
        require_cluster(options.temporal)
        remote_url(git, options.remote)
    if prepared.create_ticket:
        prepared.create_ticket()
    if backlog:
        drop_obsolete_task(git, run.state, backlog, run.log)
        enter_branch(backlog, git, run.state, run.log)
    tree = task_tree()
    if request.commits:
        _require_last_branch(request, git, run.state)
        run.state.set(LAST_BRANCH, tree.head.pin())
    make_private(run.calls.logs)
    return tree


def _require_last_branch(request: Request, git: Git, state: State) -> None:
    if request.resuming and (last := state.get(LAST_BRANCH)) and last != git.branch() and git.resolve(last):
        name = short_name(last)
        raise Refusal(f"The last run worked on the branch {name}. Run `git switch {name}`, and resume it there.")


def _announce(request: Request, prepared: PreparedRun, run_id: str) -> None:
    calls, log = prepared.run.calls, prepared.run.log
    agent, rights = calls.selector.describe()
    rights += ", inside a sandbox" if calls.sandbox else ""
    log(RunStarted(run_id, request.kind, prepared.source.label, agent, calls.policy.max_rounds, rights))
    if calls.sandbox and (names := calls.sandbox.withheld(from_agent=True)):
        log.info(f'The sandbox withholds {listed(names)}. "sandbox.env" in the config passes a variable in.')


def _run_scheduler(prepared: PreparedRun, tree: TaskTree, flags: Sequence[str]) -> Result:
    run, budget, scheduler = prepared.run, prepared.run.calls.budget, Scheduler(prepared.run, prepared.source)
    try:
        with open_workers(run, tree, prepared.backlog) as (workers, landing):
            halt = scheduler.run(workers, landing)
    except Exception as error:
        halt = as_halt(error)
    if prepared.backlog and prepared.backlog.progress_file:
        with contextlib.suppress(*EXPECTED_ERRORS):  # Git has it too, and the result must still be given.
            prepared.backlog.list()  # A damaged one must not replace the last good copy.
            remember_prd(prepared.backlog.path, run.state)
    totals = RunTotals(halt, budget.rounds, run.checks, budget.spent, budget.seconds, flags, scheduler.saved_work)
    status, message, report, verified, tasks, stopped_early = prepared.source.conclude(totals)
    message = printable(Secrets().mask(message))
    return Result(
        tree.git.run_id,
        status,
        message,
        budget.rounds,
        budget.calls,
        verified,
        report,
        budget.spent,
        tasks,
        stopped_early,
    )
