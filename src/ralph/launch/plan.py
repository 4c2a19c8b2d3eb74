"""From a request to a session, refusing whatever cannot work before anything is changed."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from ralph.backlog.files import BacklogFiles
from ralph.backlog.find import find_list, find_prd, queue_with
from ralph.calls.budget import Budget
from ralph.calls.control import Control
from ralph.calls.policy import OBJECTIVE_POLICY, Policy
from ralph.calls.selector import AgentSelector, RemoteSelector
from ralph.config import Config, load_config
from ralph.engine.attempt_context import sandbox_for
from ralph.engine.context import RunContext
from ralph.errors import Refusal
from ralph.events import Reported
from ralph.log import Log
from ralph.options import Request
from ralph.prompts import Prompts
from ralph.report import Report
from ralph.store.database import Database
from ralph.store.memory import Memory
from ralph.store.runs import recent_runs
from ralph.store.state import State
from ralph.task import Task
from ralph.util.paths import is_repository, run_folder, work_tree_of
from ralph.verify.check_set import CheckSet
from ralph.verify.tamper_guard import TamperGuard
from ralph.work.backlog_tasks import BacklogTasks
from ralph.work.objective import Objective, require_objective
from ralph.work.phases import Phases
from ralph.work.prd_writer import PrdWriter
from ralph.work.prompt_builder import PromptBuilder, loop_prompts
from ralph.work.source import WorkSource
from ralph.workspace.branch import require_branch_name, require_committable, require_repository
from ralph.workspace.git import Git


class _Work(NamedTuple):
    """What differs between the kinds of run."""

    source: WorkSource
    policy: Policy
    checks: Sequence[str] | None  # Where the user gives none. None means detect them.
    commits: bool
    loop_prompts: Collection[str] = ()
    tasks: Sequence[Task] = ()


def plan_session(request: Request, run_id: str, database: Database, control: Control, log: Log) -> RunContext:
    """Reads and checks everything, and writes nothing."""
    project, options = request.project, request.options
    tree = work_tree_of(project)
    config, prompts = load_config(project), Prompts(project)
    TamperGuard(config.protect)
    work = _KINDS[request.kind](request, run_id, database, prompts)
    policy = work.policy.adjusted(options, config)
    if options.uses_worktrees and request.kind != "run":
        raise Refusal("Only a backlog can be worked in parallel.")
    selector = (
        RemoteSelector(options) if options.temporal else AgentSelector(project, options, config, work.loop_prompts)
    )
    for task in (task for task in work.tasks if task.agent and task.mark == "open" and not options.temporal):
        selector.choose(task, "implement")
    _require_git(tree, config, request, log, commits=work.commits)
    checks = next((given for given in (options.checks, config.checks) if given is not None), work.checks)
    gates = CheckSet(project, checks, ratchet=options.ratchet, none_at_all=options.checks is not None and not checks)
    return RunContext(
        id=run_id,
        options=options,
        config=config,
        policy=policy,
        commits=work.commits,
        source=work.source,
        prompts=prompts,
        selector=selector,
        sandbox=sandbox_for(project, options, config),
        gates=gates,
        budget=Budget(policy.max_rounds, options),
        control=control,
        state=State(database, tree),
        memory=Memory(database, tree),
        log=log,
    )


def _objective(request: Request, run_id: str, database: Database, prompts: Prompts) -> _Work:
    require_objective(request.text)
    commits = request.options.commit
    handoff = _last_report(request, database, work_tree_of(request.project))
    return _Work(Objective(request.text, prompts, commits=commits, handoff=handoff), OBJECTIVE_POLICY, (), commits)


def _backlog(request: Request, run_id: str, database: Database, prompts: Prompts) -> _Work:
    project, options = request.project, request.options
    tree = work_tree_of(project)
    state, memory = State(database, tree), Memory(database, tree)
    task_list = queue_with(project, request.text) if request.kind == "do" else find_list(project, request.tasks)
    ledger = BacklogFiles(task_list, state, run_folder(run_id))
    if branch := ledger.read().branch:
        require_repository(Git(tree))
        require_branch_name(Git(tree), branch)
    briefing = PromptBuilder(project, ledger, prompts, memory, alone=not options.uses_worktrees)
    source = BacklogTasks(ledger, Phases(ledger, options.mode, approve=options.approve), briefing, state, memory)
    return _Work(source, Policy(task_list.default_rounds), None, True, loop_prompts(task_list), source.tasks)


def _authoring(request: Request, run_id: str, database: Database, prompts: Prompts) -> _Work:
    if not request.text.strip():
        raise Refusal('Say what the PRD is for: `ralph prd "IDEA"`, or `ralph prd -f FILE.md`.')
    require_objective(request.text)
    path = request.project / request.tasks if request.tasks else find_prd(request.project)
    return _Work(PrdWriter(request.text, path or request.project / "prd.json", prompts), Policy(1), (), False)


_KINDS = {"loop": _objective, "run": _backlog, "do": _backlog, "prd": _authoring}


def _require_git(tree: Path, config: Config, request: Request, log: Log, *, commits: bool) -> None:
    if commits:
        require_repository(Git(tree))
        require_committable(Git(tree))
    elif not is_repository(tree):
        if request.options.review:
            raise Refusal(f"--review needs a diff, and {tree} is not a git repository.")
        if config.protect or config.stall_rounds:
            log.warn('Outside git, Ralph cannot see changes: "protect" and "stallRounds" have no effect here.')


def _last_report(request: Request, database: Database, tree: Path) -> Report | None:
    """An objective goes on from its last report when it is resumed, or run again after a crash."""
    earlier = (
        run for run in recent_runs(database, tree, 50) if run.kind == "loop" and run.request().text == request.text
    )
    for run in earlier:
        if run.status == "complete" or not (request.resuming or run.status == "interrupted"):
            break
        if last := run.last(Reported):
            return last.report
    return None
