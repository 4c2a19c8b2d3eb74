"""One job on a worker: fetch the code, call the one attempt function, and push what came of it."""

import contextlib
import hashlib
import itertools
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from ralph.backlog.files import BacklogFiles
from ralph.backlog.find import open_list
from ralph.calls.budget import Budget
from ralph.calls.client import AgentClient
from ralph.calls.control import Control
from ralph.calls.cooldowns import Cooldowns
from ralph.calls.selector import AgentSelector
from ralph.changes import after, before
from ralph.cluster.messages import RemoteRequest, RemoteResult
from ralph.cluster.remote import transfer
from ralph.config import Config
from ralph.engine.attempt import AttemptContext, attempt
from ralph.engine.attempt_context import Outfit, prepare_tree, sandbox_for, unwatched
from ralph.errors import Halt, Refusal
from ralph.log import Log
from ralph.options import Options
from ralph.process.lock import TreeLock, lock_work_tree
from ralph.process.runner import Runner
from ralph.prompts import Prompts
from ralph.store.database import Database
from ralph.store.state import State
from ralph.util.paths import make_private, run_folder, state_folder
from ralph.workspace.git import Git
from ralph.workspace.task_tree import TaskTree


@dataclass(frozen=True)
class WorkerSettings:
    folder: Path  # Where it was started: relative paths in its settings start there.
    options: Options
    config: Config


def perform(
    job: RemoteRequest, settings: WorkerSettings, control: Control, log: Log, still_wanted: Callable[[], bool]
) -> RemoteResult:
    """Raises if the job should go to another worker, as when this one cannot reach the remote."""
    with Database() as database, _free_clone(job) as (root, hold), contextlib.ExitStack() as stack:
        runner = stack.enter_context(contextlib.closing(Runner(f"{job.run_id}-{os.getpid()}-{root.name}", hold.lease)))
        git, state = Git(root, hold.lease), State(database, root)
        repository = TaskTree(git, root / job.code.project, state, job.run_id)
        try:
            site = _site(job, settings, repository, runner, control)
        except Refusal as refusal:
            return RemoteResult(halt=("failed", f"A worker cannot take this run: {refusal}"))
        done = RemoteResult()
        try:
            site = _set_up(job, site, repository, log)
            if job.brief:
                done = RemoteResult(outcome=attempt(job.brief, site, log))
            else:
                done = RemoteResult(checked=tuple(site.shell.check(job.checks, repository, log)))
        except Halt as halt:
            done = RemoteResult(halt=(halt.status, halt.reason))
        except Refusal as refusal:
            done = RemoteResult(halt=("failed", str(refusal)))
        if repository.claim:
            if job.brief and still_wanted():
                done = structs.replace(done, ref=_push(job, site, repository, log), completion=repository.completion)
            repository.snapshots.write(before(repository.work))
            repository.release()
        return done


@contextlib.contextmanager
def _free_clone(job: RemoteRequest) -> Iterator[tuple[Path, TreeLock]]:
    """Clones are kept between jobs, for their objects and installed dependencies, and shared by no two."""
    name = hashlib.sha256(job.code.url.encode()).hexdigest()[:12]
    with contextlib.ExitStack() as stack:
        for number in itertools.count(1):
            root = make_private(state_folder() / "clones" / f"{name}-{number}")
            with contextlib.suppress(Refusal):
                hold = stack.enter_context(lock_work_tree(root, job.run_id))
                break
        yield root, hold


def _site(
    job: RemoteRequest, settings: WorkerSettings, repository: TaskTree, runner: Runner, control: Control
) -> AttemptContext:
    rules, config = job.rules, settings.config
    options = structs.replace(settings.options, max_cost=rules.dollars_left, max_tokens=rules.tokens_left)
    budget = Budget(1, options)
    cooldowns = Cooldowns(rules.retry_delay_ms / 1000, control, budget)
    selector, sandbox = AgentSelector(settings.folder, options, config), sandbox_for(settings.folder, options, config)
    logs = make_private(run_folder(job.run_id) / job.code.refs.rpartition("/")[2])
    caller = AgentClient(selector, rules.policy, budget, control, cooldowns, runner, logs, sandbox)
    outfit = Outfit(job.run_id, repository.root, caller, Prompts(settings.folder), rules.check_timeout_ms)
    return outfit.site(repository, unwatched, worker=int(repository.root.name.rpartition("-")[2]))


def _set_up(job: RemoteRequest, site: AttemptContext, repository: TaskTree, log: Log) -> AttemptContext:
    git, code, state = repository.git, job.code, repository.state
    # A claim that is still open means that the last job here was cut short, and left its files.
    stale = repository.claim is not None or state.get("prepared-for", str) != job.run_id
    state.clear("prepared-for")
    repository.release()
    git("init", "--quiet", *(["--object-format=sha256"] if len(code.base) == 64 else []))
    transfer(git, site.shell, log, "fetch", "--", code.url, f"+{code.refs}/in:refs/ralph/in")
    git("checkout", "--quiet", "--force", "--detach", code.base)
    repository.project.mkdir(parents=True, exist_ok=True)
    if stale:
        git("clean", "-ffdq")
        prepare_tree(job.rules.setup, site, log)
    watching = site.watching
    if code.backlog:
        ledger = BacklogFiles(open_list(repository.root / code.backlog), state, site.copies)
        ledger.keep_books_in(repository)
        watching = ledger.watching
    repository.take(job.task, log)
    state.set("prepared-for", job.run_id)
    repository.snapshots.write(after(repository.snapshots.compare(code.base, code.work)))
    repository.look()
    repository.note_completion(job.completion)
    return replace(site, watching=watching, prompts=Prompts(repository.project))


def _push(job: RemoteRequest, site: AttemptContext, repository: TaskTree, log: Log) -> str:
    """To a ref of its own, so that a worker that was given up for lost overwrites nobody."""
    repository.look()
    books = {
        path: change for path, change in repository.seen.items() if repository.is_bookkeeping(repository.root / path)
    }
    commit = repository.snapshots.commit(job.code.base, after(repository.work | books), f"Work on {job.task.label}")
    ref = f"{job.code.refs}/out-{commit}"
    unstoppable = replace(site.shell, interrupt=lambda _: None)  # A stop must not lose the work so far.
    transfer(repository.git, unstoppable, log, "push", "--", job.code.url, f"{commit}:{ref}")
    return ref
