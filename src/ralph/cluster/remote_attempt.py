"""Serving one request on a cluster's machine: fetch the code, make the attempt or run the checks, and push the work."""

import contextlib
import hashlib
import itertools
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec import structs

from ralph.backlog.files import BacklogFiles
from ralph.backlog.find import open_format
from ralph.backlog.guard import no_guard
from ralph.calls.client import AgentClient
from ralph.calls.control import Control
from ralph.calls.selector import AgentSelector
from ralph.changes import after
from ralph.cluster.messages import RemoteRequest, RemoteResult
from ralph.cluster.remote import transfer
from ralph.config import Settings
from ralph.engine.attempt import attempt
from ralph.engine.context import AttemptContext, Slot
from ralph.errors import Halt, Refusal
from ralph.log import Log
from ralph.process.commands import CommandRunner
from ralph.process.lock import lock_work_tree
from ralph.process.runner import Runner
from ralph.prompts import Prompts
from ralph.store.database import Database
from ralph.store.keys import CHECKPOINT, PREPARED_WITH, SET_UP_FOR_RUN
from ralph.store.state import State
from ralph.util.paths import make_private, run_folder, state_folder
from ralph.workspace.git import Git
from ralph.workspace.saved_work import discard_work
from ralph.workspace.task_tree import TaskTree
from ralph.workspace.work_filter import NO_BACKLOG


def perform(
    request: RemoteRequest, settings: Settings, control: Control, log: Log, still_wanted: Callable[[], bool]
) -> RemoteResult:
    """Raises if the request should go to another machine, as when this one cannot reach the remote."""
    rules, (folder, options, config) = request.rules, settings
    options = structs.replace(options, max_cost=rules.dollars_left, max_tokens=rules.tokens_left)
    limits = {"check_timeout_ms": rules.check_timeout_ms, "retry_delay_ms": rules.retry_delay_ms}
    config = structs.replace(config, setup=rules.setup, **limits)
    settings = Settings(folder, options, config)
    with Database() as database, _free_clone(request) as (root, lease), contextlib.ExitStack() as stack:
        runner = stack.enter_context(contextlib.closing(Runner(f"{request.run_id}-{os.getpid()}-{root.name}", lease)))
        git = Git(root, request.run_id, runner)
        logs = make_private(run_folder(request.run_id) / request.code.refs.rpartition("/")[2])
        try:
            calls = AgentClient(settings, rules.policy, control, runner, logs, AgentSelector(settings))
        except Refusal as refusal:
            return RemoteResult(halt=("failed", f"A worker cannot take this run: {refusal}"))
        context = None
        try:
            context = _set_up(request, git, State(database, git.root), calls, log)
            if request.spec:
                result = RemoteResult(outcome=attempt(request.spec, context, log))
            else:
                result = RemoteResult(checked=tuple(context.check(request.checks, log)))
        except (Halt, Refusal) as error:
            result = RemoteResult(halt=(error.status if isinstance(error, Halt) else "failed", str(error)))
        if context:
            if request.spec and still_wanted():
                ref = _push(request, context, log)
                result = structs.replace(result, ref=ref, completion=context.tree.candidate.completion)
            discard_work(context.tree)
        return result


@contextlib.contextmanager
def _free_clone(request: RemoteRequest) -> Iterator[tuple[Path, int]]:
    """Locks a clone that no other request is using. Clones are kept, for their objects and dependencies."""
    name = hashlib.sha256(request.code.url.encode()).hexdigest()[:12]
    with contextlib.ExitStack() as stack:
        for number in itertools.count(1):
            root = make_private(state_folder() / "clones" / f"{name}-{number}")
            with contextlib.suppress(Refusal):
                lock = stack.enter_context(lock_work_tree(root, request.run_id))
                break
        yield root, lock.lease


def _set_up(request: RemoteRequest, git: Git, state: State, calls: AgentClient, log: Log) -> AttemptContext:
    code, project = request.code, git.root / request.code.project
    # A checkpoint that is still stored means that the last request here was cut short, and left its files.
    stale = state.get(CHECKPOINT) or state.get(SET_UP_FOR_RUN) != request.run_id
    state.set(SET_UP_FOR_RUN, None)
    state.set(CHECKPOINT, None)
    git("init", "--quiet", *(["--object-format=sha256"] if len(code.base) == 64 else []))
    commands = CommandRunner(
        calls.runner, request.rules.check_timeout_ms / 1000, {}, None, calls.control.raise_if_stopped
    )
    transfer(git, commands, log, "fetch", "--", code.url, f"+{code.refs}/in:refs/ralph/in")
    git("checkout", "--quiet", "--force", "--detach", code.base)
    if stale:
        git("clean", "-ffdq")
        state.set(PREPARED_WITH, None)
    project.mkdir(parents=True, exist_ok=True)
    backlog = BacklogFiles(open_format(git.root / code.backlog), state, calls.logs) if code.backlog else None
    tree = TaskTree(git, project, state, backlog.paths if backlog else NO_BACKLOG)
    guard, number = backlog.guard.guard_edits if backlog else no_guard, int(git.root.name.rpartition("-")[2])
    context = AttemptContext(tree, calls, Prompts(project), guard, Slot(number))
    context.prepare(log)
    tree.begin_task(request.task, log)
    state.set(SET_UP_FOR_RUN, request.run_id)
    tree.apply(tree.snapshots.compare(code.base, code.work), request.completion)
    return context


def _push(request: RemoteRequest, context: AttemptContext, log: Log) -> str:
    """Pushes the work to a ref of its own, so that a machine that was given up for lost overwrites nobody."""
    tree = context.tree
    backlog = {path: change for path, change in tree.uncommitted.items() if tree.filter.is_backlog_file(path)}
    entries = after(tree.candidate.changes | backlog)
    commit = tree.snapshots.commit(request.code.base, entries, f"Work on {request.task.label}")
    ref = f"{request.code.refs}/out-{commit}"
    transfer(tree.git, context.commands.unstoppable(), log, "push", "--", request.code.url, f"{commit}:{ref}")
    return ref
