"""A run from start to finish: hold the work tree, recover, plan, work, and record the result."""

import contextlib
import os
import sqlite3
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from msgspec import structs

from ralph.backlog.find import NoBacklog
from ralph.calls.control import Control
from ralph.engine.context import RunContext
from ralph.engine.scheduler import EXPECTED_ERRORS, Scheduler, as_halt
from ralph.errors import Halt, Refusal
from ralph.events import Result, RunEnded, RunStarted
from ralph.launch.plan import plan_session
from ralph.launch.preview import first_brief
from ralph.launch.recovery import recover
from ralph.launch.workers import require_staff, staffed
from ralph.log import Listener, Log
from ralph.options import Request
from ralph.process.lock import lock_work_tree
from ralph.process.runner import Runner
from ralph.publish.notify import notifier
from ralph.publish.pull_request import open_pull_request, require_pull_request
from ralph.store.database import Database
from ralph.store.journal import Journal
from ralph.store.runs import find_run, take_orders
from ralph.store.state import State
from ralph.util.masking import Secrets
from ralph.util.paths import is_repository, make_private, run_folder, work_tree_of
from ralph.util.text import keep_start, listed, printable
from ralph.work.source import RunTotals
from ralph.workspace.base import Workspace
from ralph.workspace.git import Git, GitError
from ralph.workspace.task_tree import TaskTree


def new_run_id() -> str:
    return f"{datetime.now():%Y%m%d-%H%M%S}-{os.urandom(2).hex()}"


def launch(request: Request, control: Control, listeners: Sequence[Listener] = ()) -> Result:
    """Raises `Refusal` if no round could start. Every other ending is a result."""
    if not request.project.is_dir():
        raise Refusal(f"{request.project} is not a folder.")
    run_id, tree = new_run_id(), work_tree_of(request.project)
    with contextlib.ExitStack() as stack:
        try:
            database = stack.enter_context(Database())
            hold = stack.enter_context(lock_work_tree(tree, run_id))
            journal = Journal(database, run_id, tree, request, listeners)
            log = Log(journal.record)
            git = Git(tree, hold.lease)
            recover(database, git, hold, run_id, log)
            runner = stack.enter_context(contextlib.closing(Runner(run_id, hold.lease)))
            session = _plan(request, run_id, database, git, control, log)
            runner.expect(min(request.options.parallel, 8))
            if session.prompts.are_overridden:
                first_brief(session)
            if request.options.pr:
                require_pull_request(git, commits=session.commits)
            journal.listeners.append(stack.enter_context(notifier(session.config.notify, request.project, log)))
            workspace = _workspace(session, git, request.project)
            require_staff(session, workspace)
            session.source.open(workspace, log)
            _settle_on_branch(request, session, workspace)
            logs = make_private(run_folder(run_id))
            _announce(request, session)
        except (GitError, OSError, sqlite3.Error) as error:
            raise Refusal(as_halt(error).reason) from error
        control.listen(lambda: take_orders(database, run_id), log)
        halt = _work(session, workspace, runner, logs)
        result = _result(session, halt, journal)
        if request.options.pr:
            result = open_pull_request(git, find_run(database, tree, run_id), result, lambda: control.interrupts(log))
        result = structs.replace(result, message=keep_start(result.message, session.config.max_result_chars))
        with contextlib.suppress(*EXPECTED_ERRORS):  # With a full disk, the user must still hear how it ended.
            log(RunEnded(result))
        return result


def _work(session: RunContext, workspace: Workspace, runner: Runner, logs: Path) -> Halt | None:
    try:
        with staffed(session, workspace, runner, logs) as workers:
            return Scheduler(session, workers).run()
    except EXPECTED_ERRORS as error:
        return as_halt(error)


def _plan(request: Request, run_id: str, database: Database, git: Git, control: Control, log: Log) -> RunContext:
    try:
        return plan_session(request, run_id, database, control, log)
    except NoBacklog:
        if request.resuming:  # It may be committed on that branch alone.
            _require_last_branch(State(database, git.root), git)
        raise


def _settle_on_branch(request: Request, session: RunContext, workspace: Workspace) -> None:
    if isinstance(workspace, TaskTree) and session.commits:
        if request.resuming:
            _require_last_branch(session.state, workspace.git)
        workspace.run_branch = workspace.position()[0]
        session.state.set("branch", workspace.run_branch)


def _require_last_branch(state: State, git: Git) -> None:
    if (last := state.get("branch", str)) and last != git.branch() and git.resolve(last):
        name = last.removeprefix("refs/heads/")
        raise Refusal(f"The last run worked on the branch {name}. Run `git switch {name}`, and resume it there.")


def _workspace(session: RunContext, git: Git, project: Path) -> Workspace:
    if not is_repository(git.root):
        return Workspace(git.root, project, session.state)
    return TaskTree(git, project, session.state, session.id, commits=session.commits)


def _announce(request: Request, session: RunContext) -> None:
    agent, rights = session.selector.describe()
    rights += ", inside a sandbox" if session.sandbox else ""
    session.log(RunStarted(session.id, request.kind, session.source.label, agent, session.policy.max_rounds, rights))
    for warning in session.source.warnings(session.policy.max_rounds):
        session.log.warn(warning)
    if session.sandbox and (names := session.sandbox.withheld(from_agent=True)):
        session.log.info(f'The sandbox withholds {listed(names)}. "sandbox.env" in the config passes a variable in.')


def _result(session: RunContext, halt: Halt | None, journal: Journal) -> Result:
    budget = session.budget
    conclusion = session.source.conclude(
        RunTotals(halt, budget.rounds, session.gates, budget.spent, budget.seconds, journal.flags)
    )
    message = printable(Secrets().mask(conclusion.message))
    return Result(
        session.id,
        conclusion.status,
        message,
        budget.rounds,
        budget.calls,
        conclusion.verified,
        conclusion.report,
        budget.spent,
        conclusion.tasks,
    )
