"""From a request to all that a run needs, refusing whatever cannot work before anything is changed."""

import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from ralph.backlog.checkout_backlog import CheckoutBacklog
from ralph.backlog.files import BacklogFiles
from ralph.backlog.find import find_prd, find_ralph_sh_prompts, single_ticket
from ralph.backlog.format import BacklogFormat, read_listing
from ralph.backlog.task_filter import TaskFilter
from ralph.calls.client import AgentClient
from ralph.calls.control import Control
from ralph.calls.policy import OBJECTIVE_POLICY, Policy
from ralph.calls.selector import AgentSelector, NoAgentSelector
from ralph.config import Config, Settings, load_settings
from ralph.engine.commit_messages import CommitMessages
from ralph.engine.context import RunContext
from ralph.engine.notes import RoundNotes
from ralph.errors import Refusal
from ralph.events import Reported, TasksListed
from ralph.launch.locate import branch_named_after, project_in, users_backlog
from ralph.launch.request_defaults import other_plans_warning
from ralph.launch.review_target import review_target_of
from ralph.log import Log
from ralph.options import Options, Request
from ralph.process.runner import Runner
from ralph.prompts import Prompts
from ralph.report import Report
from ralph.store.memory import Memory
from ralph.store.runs import recent_runs
from ralph.store.tree_store import TreeStore
from ralph.store.user_instructions import UserInstructions
from ralph.task import Task
from ralph.util.files import content_of
from ralph.util.paths import is_repository, run_folder
from ralph.verify.check_set import CheckSet
from ralph.verify.detect import detect_checks
from ralph.verify.history import VerificationHistory
from ralph.verify.tamper_guard import TamperGuard
from ralph.work.backlog_tasks import BacklogTasks
from ralph.work.branch_review import BranchReview
from ralph.work.objective import Objective, require_objective
from ralph.work.phases import Phases
from ralph.work.plan_documents import PlanDocuments
from ralph.work.prd_writer import PrdWriter
from ralph.work.prompt_builder import PromptBuilder
from ralph.work.scope import Scope
from ralph.work.source import WorkSource
from ralph.workspace.branch import Branch
from ralph.workspace.git import Git
from ralph.workspace.switching import require_branch_to_commit_on, require_identity, require_repository

_MAX_ROUNDS_PER_TASK = 10


class PreparedRun(NamedTuple):
    run: RunContext
    source: WorkSource
    branch: Branch | None = None  # None means whichever is checked out.
    backlog: BacklogFiles | None = None
    create_ticket: Callable[[], None] | None = None  # For `ralph do`, once nothing can refuse the run.


def prepare_run(
    request: Request, git: Git, store: TreeStore, control: Control, runner: Runner, log: Log
) -> PreparedRun:
    """Reads and checks everything, and writes nothing. `git` is where the run will work, which may not exist yet."""
    settings = load_settings(request.project, request.options, request.kind)
    project, options, config = settings = _with_reviewer(settings) if request.kind == "review" else settings
    prompts, memory = Prompts(project), Memory(store.database, git.user_git.root)
    user_instructions = UserInstructions(TreeStore(store.database, git.user_git.root), request)
    TamperGuard(config.protect)  # Refuses a pattern that is not valid.
    CommitMessages(config.commit_message)  # Likewise a template.

    def context(
        policy: Policy,
        default_checks: Sequence[str] | None,
        prompt_files: Sequence[str] = (),
        from_plan: Sequence[str] = (),
    ) -> RunContext:
        selector = AgentSelector(settings, prompt_files) if request.calls_agents_here else NoAgentSelector()
        client = AgentClient(
            settings, policy.with_settings(settings), control, runner, run_folder(git.run_id), selector
        )
        chosen = next((given for given in (options.checks, config.checks) if given is not None), default_checks)
        no_checks = options.checks is not None and not chosen
        stored_in = store if request.makes_commits else None  # Another run's unfinished task still needs its baseline.
        optional = config.optional_checks if options.checks is None else ()
        checks = CheckSet(
            project,
            chosen,
            stored_in,
            optional=optional,
            ratchet=options.ratchet,
            skip_task_checks=no_checks,
            from_plan=from_plan,
        )
        history = VerificationHistory(stored_in)
        return RunContext(
            options,
            config,
            client,
            prompts,
            checks,
            history,
            store,
            memory,
            user_instructions,
            RoundNotes(user_instructions),
            log,
        )

    if request.kind == "loop":
        require_objective(request.text)
        objective = Objective(request.text, commits=options.commit, last_report=_last_report(request, git, store))
        branch = _branch(request, git, None, branch_named_after(request.text))
        prepared = PreparedRun(context(OBJECTIVE_POLICY, ()), objective, branch)
    elif request.kind == "prd":
        path = project / (request.tasks or _configured_prd(config) or find_prd(project) or "prd.json")
        writer = PrdWriter(request.text, path, _project_checks(settings))
        prepared = PreparedRun(context(Policy(max_rounds=1), ()), writer)
    elif request.kind == "review":
        review = BranchReview(git, review_target_of(request, git, store), _project_checks(settings))
        prepared = PreparedRun(context(Policy(max_rounds=1), ()), review)
    else:
        ticket = single_ticket(project, request.text) if request.kind == "do" else None
        file_format = ticket or users_backlog(request, git, store)
        ralph_sh_prompts = find_ralph_sh_prompts(file_format)
        run = context(
            Policy(_rounds_for(file_format, options)), None, list(ralph_sh_prompts), _checks_of_plan(file_format)
        )
        named = None if git.is_ralphs_checkout else read_listing(file_format).branch
        branch = _branch(request, git, named, branch_named_after(file_format.name))
        backlog = _open_backlog(request, file_format, git, branch, run)
        if ticket and request.resuming and (earlier_id := _earlier_ticket_id(request, git, store)):
            ticket.carry_on_with(earlier_id)
            if all(task.id != earlier_id for task in backlog.list().tasks):
                raise Refusal(f"The ticket {earlier_id} has been removed, so there is nothing to resume.")
        elif ticket and isinstance(backlog, CheckoutBacklog):
            ticket.reuse_from(backlog.left_by_earlier_runs())
        (task_filter := TaskFilter.of(options)).require_matches(backlog.list())
        remarks, max_rounds = other_plans_warning(request, file_format), run.policy.max_rounds
        scope = Scope(max_rounds, task_filter, options.batch, ticket.ticket_id if ticket else None, remarks)
        scope = scope._replace(max_rounds_per_task=_MAX_ROUNDS_PER_TASK) if options.all else scope
        documents = PlanDocuments(file_format, project, _agents_tree_predicate(options, git.user_git, branch))
        source = _backlog_tasks(request, run, backlog, git, ralph_sh_prompts, scope, documents)
        prepared = PreparedRun(run, source, branch, backlog, ticket.create if ticket else None)
    _require_git(request, prepared.run, git)
    return prepared


def _rounds_for(backlog: BacklogFormat, options: Options) -> int:
    """The default cap on rounds. With `--all` it allows for one task more than are open, as a run may add some."""
    if not options.all:
        return backlog.default_rounds
    to_do = sum(task.mark == "open" for task in read_listing(backlog).tasks)
    return max(backlog.default_rounds, _MAX_ROUNDS_PER_TASK * (to_do + 1))


def _checks_of_plan(backlog: BacklogFormat) -> Sequence[str]:
    """Only other tools' plans give checks for all their work."""
    return read_listing(backlog).checks if backlog.is_a_plan and backlog.path.exists() else ()


def _agents_tree_predicate(options: Options, git: Git, branch: Branch | None) -> Callable[[Path], bool]:
    """Is true of a user's file that the agents' trees have as it is. A checkout has only what is committed."""
    if not options.uses_worktrees:
        return lambda _: True
    commit = (branch and branch.commit) or "HEAD"
    return functools.cache(lambda file: git.file_at(commit, file) == content_of(file))


def _project_checks(settings: Settings) -> Sequence[str]:
    """The configured or detected checks, for the prompt of a run that does not run them itself."""
    return detect_checks(settings.project) if settings.config.checks is None else settings.config.checks


def _configured_prd(config: Config) -> str | None:
    return config.tasks if config.tasks and Path(config.tasks).name.endswith("prd.json") else None


def _with_reviewer(settings: Settings) -> Settings:
    """Makes the agent of `phases.review` the run's own, unless the flags name one."""
    project, options, config = settings
    own = config.phases.get("review")
    if own and (options.agent, options.agent_cmd, options.agent_acp) == (None, None, None):
        options = structs.replace(options, agent=own.agent, model=options.model or own.model)
    return Settings(project, options, structs.replace(config, phases={}))


def _branch(request: Request, git: Git, named_by_backlog: str | None, default: str) -> Branch | None:
    options = request.options
    if (name := named_by_backlog if options.branch is None else options.branch) is None:
        if options.base is not None:
            raise Refusal("--base says where a new branch starts. Name that branch with --branch, or use --worktree.")
        return None
    require_repository(git.user_git)
    branch = Branch(git.user_git, name, options.base, options.remote)
    if not git.is_ralphs_checkout:
        return branch
    if not branch.commit:
        raise Refusal("--worktree needs a commit to start from, and this repository has none. Make one first.")
    if holder := branch.checked_out_in():
        raise Refusal(
            f"The branch {name} is checked out in {holder}, and Ralph never moves a branch under you. "
            "Run `git switch -` or `git switch --detach` there, or name another branch with --branch."
        )
    if name == default and not request.resuming:
        branch.start_afresh_if_merged()
    return branch


def _open_backlog(
    request: Request, user_backlog: BacklogFormat, git: Git, branch: Branch | None, run: RunContext
) -> BacklogFiles:
    if git.is_ralphs_checkout and branch and user_backlog.path.is_relative_to(git.user_git.root):
        return CheckoutBacklog(
            user_backlog, git.user_git, branch, run.store, run.client.logs, resuming=request.resuming
        )
    return BacklogFiles(user_backlog, run.store, run.client.logs)


def _backlog_tasks(
    request: Request,
    run: RunContext,
    backlog: BacklogFiles,
    git: Git,
    ralph_sh_prompts: dict[str, str],
    scope: Scope,
    documents: PlanDocuments,
) -> BacklogTasks:
    options, selector = run.options, run.client.selector
    project = project_in(git, request)

    def ralph_sh_prompt_for(task: Task) -> str:
        name = selector.ralph_sh_prompt_name(task)  # An agent that ralph.sh never ran gets whichever prompt there is.
        return ralph_sh_prompts.get(name, "") if name else next(iter(ralph_sh_prompts.values()), "")

    progress_file = None if options.is_parallel else backlog.progress_file  # A parallel worker's copy is not kept.
    progress_name = os.path.relpath(progress_file, project) if progress_file else None
    backlog_name = backlog.format.name if request.issue_task else os.path.relpath(backlog.path, project)
    prompts = PromptBuilder(backlog, run.memory, backlog_name, progress_name, ralph_sh_prompt_for)
    phases = Phases(backlog, options.mode, approve=options.approve)
    source = BacklogTasks(backlog, phases, prompts, documents, run.store, scope)
    for task in source.tasks:
        if task.agent and task.mark == "open" and request.calls_agents_here:
            selector.choose(task, "implement")  # Refuses an agent that is unknown or missing.
    return source


def _require_git(request: Request, run: RunContext, git: Git) -> None:
    if request.makes_commits:
        require_repository(git.user_git)
        if not git.is_ralphs_checkout:
            require_branch_to_commit_on(git)
        require_identity(git.user_git)
    elif not is_repository(git.root):
        if run.options.review:
            raise Refusal(f"--review needs a diff, and {git.root} is not a git repository.")
        if run.config.protect or run.config.stall_rounds:
            run.log.warn('Outside git, Ralph cannot see changes: "protect" and "stallRounds" have no effect here.')


def _last_report(request: Request, git: Git, store: TreeStore) -> Report | None:
    """The report that an objective goes on from, when it is resumed or run again after a crash."""
    for run in recent_runs(store.database, [git.user_git.root], 50):
        if run.kind != "loop" or run.request().work_identity != request.work_identity:
            continue
        if run.status == "complete" or not (request.resuming or run.status == "interrupted"):
            break
        if last := run.last(Reported):
            return last.report
    return None


def _earlier_ticket_id(request: Request, git: Git, store: TreeStore) -> str | None:
    """The id of the ticket that the last `ralph do` with this text worked on."""
    runs = (run for run in recent_runs(store.database, [git.user_git.root]) if run.kind == "do")
    run = next((run for run in runs if run.request().work_identity == request.work_identity), None)
    listed = run and run.last(TasksListed)
    return next((row.id for row in listed.tasks if row.title == run.label), None) if run and listed else None
