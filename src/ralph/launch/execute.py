"""A run in its locked work tree: prepare, work, and record the result."""

import contextlib

from msgspec import structs

from ralph.backlog.archive import remember_prd
from ralph.backlog.find import NoBacklog
from ralph.calls.control import Control
from ralph.engine.scheduler import Scheduler
from ralph.errors import EXPECTED_ERRORS, Halt, as_halt, as_refusal
from ralph.events import RunEnded, RunStarted
from ralph.launch.opening import open_tree, require_last_branch
from ralph.launch.prepare import PreparedRun, prepare_run
from ralph.launch.workers import open_workers
from ralph.log import Log
from ralph.options import Request
from ralph.process.awake import kept_awake
from ralph.process.runner import Runner
from ralph.publish.notify import notifier
from ralph.result import Result
from ralph.store.database import Database
from ralph.store.journal import Journal
from ralph.store.keys import CONCERNS, LAST_BRANCH
from ralph.store.orders import take_orders
from ralph.store.runs import run_by_id
from ralph.store.stored_run import StoredRun
from ralph.store.tree_store import TreeStore
from ralph.util.masking import Secrets
from ralph.util.paths import is_repository, state_folder
from ralph.util.text import keep_start, listed, printable
from ralph.views.attention import needs_you, needs_you_at_end
from ralph.views.earlier_runs import done_in_earlier_runs, earlier_work_fails_the_originals
from ralph.work.source import RunTotals
from ralph.workspace.git import Git, short_name
from ralph.workspace.task_tree import TaskTree


def execute(git: Git, database: Database, journal: Journal, control: Control, runner: Runner) -> Result:
    """Carries out the journal's request. Raises `Refusal` if no round could start."""
    request, run_id = journal.request, git.run_id
    store, log = TreeStore(database, git.root), Log(journal.record)
    with contextlib.ExitStack() as stack:
        with as_refusal(journal.early_warnings):
            try:
                prepared = prepare_run(request, git, store, control, runner, log)
            except NoBacklog:
                require_last_branch(request, git, store)  # The backlog may be committed on that branch alone.
                raise
            journal.listeners.append(stack.enter_context(notifier(prepared.run.config.notify, request.project, log)))
            base = prepared.branch.base_name if prepared.branch else None
            tree = open_tree(request, prepared, git)
            branch = (short_name(store.get(LAST_BRANCH)) or None) if request.makes_commits else None
            _announce(request, prepared, run_id, branch, base)
            if tree.in_git and state_folder().is_relative_to(git.root):
                log.warn("RALPH_HOME is inside the project, so an agent's `git clean` can delete Ralph's backups.")
        control.listen(lambda: take_orders(database, run_id), log)
        stored = run_by_id(database, run_id)
        result = _run_scheduler(prepared, tree, stored, branch)
        if request.options.pr:
            from ralph.publish.pull_request import open_pull_request  # Slow to import, and seldom needed.

            result = open_pull_request(stored, result, lambda: control.should_stop(log))
        result = structs.replace(result, message=keep_start(result.message, prepared.run.config.max_result_chars))
        with contextlib.suppress(*EXPECTED_ERRORS):  # With a full disk, the user must still hear how it ended.
            log(RunEnded(result))
        return result


def _announce(request: Request, prepared: PreparedRun, run_id: str, branch: str | None, base: str | None) -> None:
    client, log = prepared.run.client, prepared.run.log
    agent, rights = client.selector.describe()
    rights += ", inside a sandbox" if client.sandbox else ""
    label, title = prepared.source.label, prepared.source.title
    log(RunStarted(run_id, request.kind, label, agent, client.policy.max_rounds, rights, branch, base, title))
    if client.sandbox and (names := client.sandbox.withheld(from_agent=True)):
        log.info(f'The sandbox withholds {listed(names)}. "sandbox.env" in the config passes a variable in.')
    if client.sandbox and (hosts := client.sandbox.allowed_hosts) is not None:
        reachable = listed(["the agent's provider", *hosts])
        log.info(f'The sandbox reaches only {reachable}. "sandbox.network" in the config allows a host.')


def _run_scheduler(prepared: PreparedRun, tree: TaskTree, stored: StoredRun, branch: str | None) -> Result:
    run, backlog, scheduler = prepared.run, prepared.backlog, Scheduler(prepared.run, prepared.source)
    try:
        with kept_awake(), open_workers(prepared, tree) as (workers, landing):
            halt = scheduler.run(workers, landing)
    except Exception as error:
        halt = as_halt(error)
    if tree.in_git and not is_repository(folder := tree.git.user_git.root):  # Whatever failed, that is why.
        gone = f"{folder} is no longer there, or is not a git repository any more."
        halt = Halt("blocked", f"{gone} If you have moved it, `ralph resume` in its new place carries on.")
    if backlog and backlog.progress_file:
        with contextlib.suppress(*EXPECTED_ERRORS):  # Git has it too, and the result must still be given.
            backlog.list()  # A damaged one must not replace the last good copy.
            remember_prd(backlog.path, run.store)
    with contextlib.suppress(*EXPECTED_ERRORS):
        run.control.read_user_orders()  # A note that came at the last moment must be listed as unread.
    budget = run.budget
    totals = RunTotals(
        halt=halt,
        rounds=budget.rounds,
        checks=run.checks,
        checks_were_weakened=run.verification_history.any_checks_were_weakened
        or earlier_work_fails_the_originals(stored),
        usage=budget.spent,
        seconds=budget.seconds,
        needs_you=needs_you_at_end(stored),
        done_earlier=done_in_earlier_runs(stored),
        branch=branch,
        own_checkout=tree.git.is_ralphs_checkout,
        is_watched=stored.is_watched,
    )
    status, message, report, verified, tasks, stopped_early = prepared.source.conclude(totals)
    if status == "complete" and (backlog or report):
        with contextlib.suppress(*EXPECTED_ERRORS):
            if not (backlog and any(task.mark == "open" for task in backlog.list().tasks)):
                run.verification_history.run_completed()  # Otherwise the originals must still judge those tasks.
            tree.files.ignored_writes.run_completed()
            run.store.remove(CONCERNS)  # The user now has the result, and other work comes next.
            run.user_instructions.remove_notes(run.user_instructions.notes())
    result = Result(
        run_id=tree.git.run_id,
        status=status,
        message=printable(Secrets().mask(message)),
        rounds=budget.rounds,
        agent_calls=budget.calls,
        verified=verified,
        report=report,
        usage=budget.spent,
        tasks=tasks,
        stopped_early=stopped_early,
        branch=branch,
    )
    return structs.replace(result, attention=tuple(item.as_attention() for item in needs_you(stored, result)))
