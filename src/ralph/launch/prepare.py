"""From a request to all that a run needs, refusing whatever cannot work before anything is changed."""

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ralph.backlog.files import BacklogFiles
from ralph.backlog.find import find_backlog, find_prd, find_ralph_sh_prompts, single_ticket
from ralph.backlog.format import BacklogFormat
from ralph.calls.client import AgentClient
from ralph.calls.control import Control
from ralph.calls.policy import OBJECTIVE_POLICY, Policy
from ralph.calls.selector import AgentSelector, RemoteSelector
from ralph.config import load_settings
from ralph.engine.context import RunContext
from ralph.errors import Refusal
from ralph.events import Reported
from ralph.log import Log
from ralph.options import Request
from ralph.process.runner import Runner
from ralph.prompts import Prompts
from ralph.report import Report
from ralph.store.memory import Memory
from ralph.store.runs import recent_runs
from ralph.store.state import State
from ralph.task import Task
from ralph.util.paths import is_repository, run_folder
from ralph.verify.check_set import CheckSet
from ralph.verify.tamper_guard import TamperGuard
from ralph.work.backlog_tasks import BacklogTasks
from ralph.work.objective import Objective, require_objective
from ralph.work.phases import Phases
from ralph.work.prd_writer import PrdWriter
from ralph.work.prompt_builder import PromptBuilder
from ralph.work.source import WorkSource
from ralph.workspace.branch import require_branch_name, require_committable, require_repository
from ralph.workspace.git import Git


class PreparedRun(NamedTuple):
    run: RunContext
    source: WorkSource
    backlog: BacklogFiles | None = None
    create_ticket: Callable[[], None] | None = None  # For `ralph do`, once nothing can refuse the run.


def prepare_run(request: Request, git: Git, state: State, control: Control, runner: Runner, log: Log) -> PreparedRun:
    """Reads and checks everything, and writes nothing."""
    project, options, config = settings = load_settings(request.project, request.options, request.kind)
    prompts = Prompts(project)
    TamperGuard(config.protect)  # Refuses a pattern that is not valid.

    def context(
        policy: Policy, default_checks: Sequence[str] | None, ralph_sh_prompts: Sequence[str] = ()
    ) -> RunContext:
        selector = RemoteSelector() if options.temporal else AgentSelector(settings, ralph_sh_prompts)
        calls = AgentClient(settings, policy.adjusted(settings), control, runner, run_folder(git.run_id), selector)
        chosen = next((given for given in (options.checks, config.checks) if given is not None), default_checks)
        skip_task_checks = options.checks is not None and not chosen
        stored_in = state if request.commits else None  # Another run's unfinished task still needs its baseline.
        checks = CheckSet(project, chosen, stored_in, ratchet=options.ratchet, skip_task_checks=skip_task_checks)
        return RunContext(options, config, calls, prompts, checks, state, log)

    if request.kind == "loop":
        require_objective(request.text)
        objective = Objective(request.text, commits=options.commit, handoff=_last_report(request, state))
        prepared = PreparedRun(context(OBJECTIVE_POLICY, ()), objective)
    elif request.kind == "prd":
        writer = PrdWriter(request.text, project / (request.tasks or find_prd(project) or "prd.json"))
        prepared = PreparedRun(context(Policy(max_rounds=1), ()), writer)
    else:
        ticket = single_ticket(project, request.text) if request.kind == "do" else None
        file_format = ticket or find_backlog(project, request.tasks)
        run = context(Policy(file_format.default_rounds), None, list(find_ralph_sh_prompts(file_format)))
        prepared = _prepare_backlog(request, run, git, file_format, ticket.ticket_id if ticket else None)
        prepared = prepared._replace(create_ticket=ticket.create if ticket else None)
    _require_git(request, prepared.run, git)
    return prepared


def _prepare_backlog(
    request: Request, run: RunContext, git: Git, file_format: BacklogFormat, only: str | None
) -> PreparedRun:
    options, selector, ralph_sh_prompts = run.options, run.calls.selector, find_ralph_sh_prompts(file_format)
    backlog = BacklogFiles(file_format, run.state, run.calls.logs)
    if branch := backlog.list().branch:
        require_repository(git)
        require_branch_name(git, branch)

    def loop_prompt_for(task: Task) -> str:
        name = selector.loop_prompt_for(task)  # An agent that ralph.sh never ran gets whichever prompt there is.
        return ralph_sh_prompts.get(name, "") if name else next(iter(ralph_sh_prompts.values()), "")

    progress_file = None if options.uses_worktrees else backlog.progress_file  # A worktree's copy is not kept.
    prompts = PromptBuilder(
        backlog,
        Memory(run.state.database, run.state.root),
        os.path.relpath(backlog.path, request.project),
        os.path.relpath(progress_file, request.project) if progress_file else None,
        loop_prompt_for,
    )
    phases = Phases(backlog, options.mode, approve=options.approve)
    source = BacklogTasks(backlog, phases, prompts, run.state, run.calls.policy.max_rounds, only)
    for task in source.tasks:
        if task.agent and task.mark == "open" and not options.temporal:
            selector.choose(task, "implement")  # Refuses an agent that is unknown or missing.
    return PreparedRun(run, source, backlog)


def _require_git(request: Request, run: RunContext, git: Git) -> None:
    if request.commits:
        require_repository(git)
        require_committable(git)
    elif not is_repository(git.root):
        if run.options.review:
            raise Refusal(f"--review needs a diff, and {git.root} is not a git repository.")
        if run.config.protect or run.config.stall_rounds:
            run.log.warn('Outside git, Ralph cannot see changes: "protect" and "stallRounds" have no effect here.')


def _last_report(request: Request, state: State) -> Report | None:
    """The report that an objective goes on from, when it is resumed or run again after a crash."""
    for run in recent_runs(state.database, state.root, 50):
        if run.kind != "loop" or run.request().text != request.text:
            continue
        if run.status == "complete" or not (request.resuming or run.status == "interrupted"):
            break
        if last := run.last(Reported):
            return last.report
    return None
