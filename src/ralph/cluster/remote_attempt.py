"""Serving one request on a cluster's machine: fetch the code, make the attempt or run the checks, and push the work."""

import contextlib
import hashlib
import itertools
import os
import socket
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec import structs

from ralph.backlog.files import BacklogFiles
from ralph.backlog.guard import no_guard
from ralph.backlog.registry import open_format
from ralph.calls.client import AgentClient
from ralph.calls.control import Control
from ralph.calls.selector import AgentSelector
from ralph.cluster import lfs
from ralph.cluster.messages import RemoteRequest, RemoteResult
from ralph.cluster.remote import Remote
from ralph.cluster.returned_work import push_commit, send_work
from ralph.config import Settings
from ralph.engine.attempt import attempt
from ralph.engine.attempt_context import AttemptContext
from ralph.errors import EXPECTED_ERRORS, GitError, Halt, Refusal, as_halt
from ralph.log import Log
from ralph.process.commands import CommandRunner
from ralph.process.lock import lock_work_tree
from ralph.process.runner import Runner
from ralph.prompts import Prompts
from ralph.store.database import Database
from ralph.store.keys import CHECKPOINT, PREPARED_WITH, SET_UP_FOR_RUN
from ralph.store.tree_store import TreeStore
from ralph.util.paths import make_private, run_folder, state_folder
from ralph.workspace.git import Git
from ralph.workspace.saved_work import discard_work
from ralph.workspace.task_tree import TaskTree
from ralph.workspace.work_filter import NO_BACKLOG

_REMOTE = "origin"  # Git LFS needs a named remote, to fill in a file when git writes it.


class NotBegun(Exception):
    """This machine could not get the code ready, and another may. No agent was called."""


def perform(
    request: RemoteRequest, settings: Settings, control: Control, log: Log, still_wanted: Callable[[], bool]
) -> RemoteResult:
    rules, (folder, options, config) = request.rules, settings
    options = structs.replace(options, max_cost=rules.dollars_left, max_tokens=rules.tokens_left)
    limits = {"check_timeout_ms": rules.check_timeout_ms, "retry_delay_ms": rules.retry_delay_ms}
    config = structs.replace(config, setup=rules.setup, **limits)
    settings = Settings(folder, options, config)
    with Database() as database, _free_clone(request) as (root, lease), contextlib.ExitStack() as stack:
        runner = stack.enter_context(contextlib.closing(Runner(f"{request.run_id}-{os.getpid()}-{root.name}", lease)))
        git = Git(root, request.run_id, runner)
        git.time_limit.seconds = max(rules.check_timeout_ms / 1000, 10)
        logs = make_private(run_folder(request.run_id) / request.code.refs.rpartition("/")[2])
        try:
            client = AgentClient(settings, rules.policy, control, runner, logs, AgentSelector(settings))
            context = _set_up(request, git, TreeStore(database, git.root), client, log)
        except Halt as halt:
            return RemoteResult(halt=(halt.status, halt.reason))
        except Refusal as refusal:
            return RemoteResult(
                halt=("failed", f"The worker on {socket.gethostname()} cannot take this run: {refusal}")
            )
        except EXPECTED_ERRORS as error:
            raise NotBegun(error) from error
        result = _attempt_or_check(request, context, log)
        if still_wanted():
            result = send_work(request, result, context.tree, Remote(git, _REMOTE, context.commands.unstoppable(), log))
        with contextlib.suppress(*EXPECTED_ERRORS):  # The result must not be lost. The next request cleans the clone.
            discard_work(context.tree)
        return result


def _attempt_or_check(request: RemoteRequest, context: AttemptContext, log: Log) -> RemoteResult:
    """An error ends the run with the work kept, as it would on the coordinator. Another try would cost a call."""
    try:
        if request.spec:
            return RemoteResult(outcome=attempt(request.spec, context, log))
        return RemoteResult(checked=tuple(context.check(request.checks, log)))
    except Exception as error:
        halt = as_halt(error)
        return RemoteResult(halt=(halt.status, halt.reason))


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


def _set_up(request: RemoteRequest, git: Git, store: TreeStore, client: AgentClient, log: Log) -> AttemptContext:
    code, project = request.code, git.root / request.code.project
    # A checkpoint that is still stored means that the last request here was cut short, and left its files.
    stale = store.get(CHECKPOINT) or store.get(SET_UP_FOR_RUN) != request.run_id
    store.remove(SET_UP_FOR_RUN)
    store.remove(CHECKPOINT)
    commands = CommandRunner(client.runner, git.time_limit.seconds, {}, None, client.control.raise_if_stopped)
    _check_out(request, Remote(git, _REMOTE, commands, log), first=bool(stale))
    if stale:
        git("clean", "-ffdq")
        store.remove(PREPARED_WITH)
    project.mkdir(parents=True, exist_ok=True)
    backlog = BacklogFiles(open_format(git.root / code.backlog), store, client.logs) if code.backlog else None
    tree = TaskTree(git, project, store, backlog.paths if backlog else NO_BACKLOG)
    guard, number = backlog.guard.guard_edits if backlog else no_guard, int(git.root.name.rpartition("-")[2])
    context = AttemptContext(tree, client, Prompts(project), guard, number)
    context.set_up_if_needed(log)
    tree.begin_task(request.task, log)
    store.set(SET_UP_FOR_RUN, request.run_id)
    tree.apply(tree.snapshots.compare(code.base, code.work), request.done_report)
    return context


def _check_out(request: RemoteRequest, remote: Remote, *, first: bool) -> None:
    """Gets the code. A clone's `first` request of a run also tries a push, so that no call is made in vain."""
    code, git = request.code, remote.git
    git("init", "--quiet", *(["--object-format=sha256"] if len(code.base) == 64 else []))
    if first:
        git("config", f"remote.{_REMOTE}.url", code.url)
    structs.replace(remote, pauses=()).fetch(f"+{code.refs}/in:refs/ralph/in")  # The coordinator tries again.
    git("checkout", "--quiet", "--force", "--detach", code.base)
    if code.lfs:
        lfs.fill_in_files(remote)
    if first:
        try:
            push_commit(request, code.work, remote)
        except GitError as error:
            raise Refusal(f"It cannot push to the remote. {error}") from error
