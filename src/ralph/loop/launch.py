"""A run from start to finish: hold the work tree, recover, plan, work, and record the result."""

import contextlib
import os
import sqlite3
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from ralph import home
from ralph.errors import Halt, Refusal
from ralph.events import Result, RunEnded, RunStarted
from ralph.history.database import Database
from ralph.history.journal import Journal, Listener, Log
from ralph.history.lock import TREE_VARIABLE, Hold, hold_work_tree
from ralph.history.runs import find_run, last_run, take_orders
from ralph.history.state import State
from ralph.loop.attempt import Site
from ralph.loop.availability import Availability
from ralph.loop.bench import Bench
from ralph.loop.caller import Caller
from ralph.loop.control import Control
from ralph.loop.engine import MISHAPS, Engine, as_halt
from ralph.loop.plan import plan_session
from ralph.loop.session import Session
from ralph.masking import Secrets
from ralph.options import Request
from ralph.outreach.notify import notifier
from ralph.outreach.pull_request import open_pull_request, require_pull_request
from ralph.process.reap import end_tagged
from ralph.process.runner import Runner
from ralph.text import keep_start, printable
from ralph.verify.checks import Shell
from ralph.work.ledger import recover_ledger
from ralph.work.source import Tally
from ralph.workspace.base import Workspace
from ralph.workspace.git import Git, GitError
from ralph.workspace.recovery import recover_claim
from ralph.workspace.repository import Repository


def new_run_id() -> str:
    return f"{datetime.now():%Y%m%d-%H%M%S}-{os.urandom(2).hex()}"


def launch(request: Request, control: Control, listeners: Sequence[Listener] = ()) -> Result:
    """Raises `Refusal` if no round could start. Every other ending is a result."""
    if not request.project.is_dir():
        raise Refusal(f"{request.project} is not a folder.")
    run_id, tree = new_run_id(), home.work_tree_of(request.project)
    with contextlib.ExitStack() as stack:
        try:
            database = stack.enter_context(Database())
            hold = stack.enter_context(hold_work_tree(tree, run_id))
            journal = Journal(database, run_id, tree, request, listeners)
            log = Log(journal.record)
            git = Git(tree, hold.lease)
            _recover(database, git, hold, run_id, log)
            session = plan_session(request, run_id, database, control, log)
            if request.options.pr:
                require_pull_request(git, commits=session.commits)
            journal.listeners.append(stack.enter_context(notifier(session.config.notify, request.project, log)))
            runner = stack.enter_context(contextlib.closing(Runner(run_id, hold.lease)))
            workspace = _workspace(session, git, request.project)
            session.source.open(workspace, log)
            logs = home.make_private(home.run_folder(run_id))
            _announce(request, session)
        except (GitError, OSError, sqlite3.Error) as mishap:
            raise Refusal(as_halt(mishap).reason) from mishap
        control.listen(lambda: take_orders(database, run_id), log)
        bench = Bench(session, _site(session, workspace, runner, logs))
        halt = Engine(session, bench, [bench]).run()
        result = _result(session, halt, journal)
        if request.options.pr:
            result = open_pull_request(git, find_run(database, tree, run_id), result)
        with contextlib.suppress(*MISHAPS):  # With a full disk, the user must still hear how it ended.
            log(RunEnded(result))
        return result


def _recover(database: Database, git: Git, hold: Hold, run_id: str, log: Log) -> None:
    previous = last_run(database, git.root)
    if hold.previous_run and not (previous and previous.id == hold.previous_run and previous.result):
        end_tagged(f"{hold.previous_run}/")  # In case its keepers were killed with it.
    state = State(database, git.root)
    repository = (
        Repository(git, git.root, state, run_id) if state.keys("claim") and (git.root / ".git").exists() else None
    )
    if repository:
        recover_claim(repository, hold.quiet_since, log)
    committed = not (repository and repository.claim)
    recover_ledger(state, home.run_folder(run_id), hold.quiet_since, log, committed=committed)


def _workspace(session: Session, git: Git, project: Path) -> Workspace:
    if not (git.root / ".git").exists():
        return Workspace(git.root, project)
    return Repository(git, project, session.state, session.id, commits=session.commits)


def _announce(request: Request, session: Session) -> None:
    agent, model = session.casting.default
    custom = agent.settings.permissions is not None
    rights = "the permissions in your config" if custom else "the rights to edit files and run commands"
    name = f"{agent.name} ({model})" if model else agent.name
    session.log(RunStarted(session.id, request.kind, session.source.label, name, session.policy.max_rounds, rights))
    for warning in session.source.warnings(session.policy.max_rounds):
        session.log.warn(warning)


def _site(session: Session, workspace: Workspace, runner: Runner, logs: Path) -> Site:
    config, control = session.config, session.control
    availability = Availability(config.retry_delay_ms / 1000, control, session.budget)
    caller = Caller(session.casting, session.policy, session.budget, control, availability, runner, logs)
    env: dict[str, str | None] = {"RALPH_RUN_ID": session.id, TREE_VARIABLE: str(workspace.root)}
    shell = Shell(runner, config.check_timeout_ms / 1000, env, control.check, Secrets())
    return Site(workspace, caller, shell, session.prompts, session.source.watching, logs)


def _result(session: Session, halt: Halt | None, journal: Journal) -> Result:
    budget = session.budget
    conclusion = session.source.conclude(
        Tally(halt, budget.rounds, session.gates, budget.spent, budget.seconds, journal.flags)
    )
    message = keep_start(printable(Secrets().mask(conclusion.message)), session.config.max_result_chars)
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
