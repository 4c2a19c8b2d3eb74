"""Trying the checks as a run would before its first round, with no agent, and without storing anything."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from ralph.backlog.find import NoBacklog, find_backlog, plans_checks
from ralph.backlog.guard import no_guard
from ralph.calls.client import AgentClient
from ralph.calls.control import Control
from ralph.calls.policy import Policy
from ralph.calls.selector import NoAgentSelector
from ralph.config import PROJECT_CONFIG, load_settings
from ralph.engine.attempt_context import AttemptContext
from ralph.engine.baseline import establish_baseline, explain_early_failure
from ralph.engine.context import RunContext
from ralph.engine.notes import RoundNotes
from ralph.engine.worker import Worker
from ralph.errors import Refusal
from ralph.events import CheckEnded, Event
from ralph.launch.locate import branch_for, branch_named_after
from ralph.log import Log
from ralph.options import Request
from ralph.process.lock import lock_work_tree
from ralph.process.runner import Runner
from ralph.prompts import Prompts
from ralph.store.database import Database, storable
from ralph.store.keys import CHECKPOINT, SETTINGS_BACKUP
from ralph.store.memory import Memory
from ralph.store.projects import checkout_path
from ralph.store.runs import live_runs
from ralph.store.tree_store import TreeStore
from ralph.store.user_instructions import UserInstructions
from ralph.task import Task
from ralph.util.files import content_of, remove
from ralph.util.paths import CHECKOUT_GIT_FOLDERS, run_folder, tree_folder, work_tree_of
from ralph.util.text import duration
from ralph.verify.check_set import Check, CheckSet
from ralph.verify.history import VerificationHistory
from ralph.workspace.branch import Branch
from ralph.workspace.checkouts import create_checkout, remove_checkout
from ralph.workspace.git import Git
from ralph.workspace.private_file_search import mask_users_keys
from ralph.workspace.switching import require_repository
from ralph.workspace.task_tree import TaskTree
from ralph.workspace.temporary_backup import uncommitted_files_backed_up

_CHECKOUT_NAME = "trial of the checks"  # No branch has such a name, so no run has this checkout.


class TriedCheck(NamedTuple):
    status: Literal["ok", "warning", "problem"]
    message: str


class _FolderWorker(Worker):
    """Runs checks in the user's folder without beginning a task, which would save their files and store its state."""

    def begin_task(self, task: Task, log: Log) -> None:
        pass

    def check(self, checks: Sequence[Check], log: Log) -> list[CheckEnded]:
        return [self.context.check_runner.run_one(check, "", log) for check in checks]


def try_checks(project: Path, control: Control, log: Log) -> list[TriedCheck]:
    """Says how each check ended. Raises `Halt` where a run would stop before its first round."""
    settings, run_id = load_settings(project), f"trial-{os.urandom(4).hex()}"
    config, results = settings.config, dict[str, CheckEnded]()

    mask_users_keys(project)

    def record(event: Event) -> None:
        if isinstance(event, CheckEnded):
            results.setdefault(event.command, event)  # A second try, with more files, is not what a run would see.
        log.record(event)

    with Database(create=False) as database, contextlib.closing(Runner(run_id)) as runner:
        git = Git(work_tree_of(project), run_id, runner)
        client = AgentClient(settings, Policy(max_rounds=0), control, runner, run_folder(run_id), NoAgentSelector())
        with (_checkout if config.worktree else _folder)(project, git, database, log) as tree:
            checks = CheckSet(
                tree.project, config.checks, None, optional=config.optional_checks, from_plan=plans_checks(project)
            )
            prompts, memory = Prompts(project), Memory(database, git.root)
            user_instructions = UserInstructions(tree.store, Request(kind="run", folder=str(project)))
            stored = VerificationHistory(None), tree.store, memory, user_instructions, RoundNotes(user_instructions)
            run = RunContext(settings.options, config, client, prompts, checks, *stored, Log(record))
            context = AttemptContext(tree, client, prompts, no_guard, int(config.worktree))
            establish_baseline(run, Worker(context) if config.worktree else _FolderWorker(context))
    return [_tried_check(result, checks) for result in results.values()]


def _tried_check(result: CheckEnded, checks: CheckSet) -> TriedCheck:
    if result.passed:
        return TriedCheck("ok", f"The check `{result.command}` passed in {duration(result.seconds)}.")
    is_required = result.command in checks.required_but_failing
    return TriedCheck("problem" if is_required else "warning", explain_early_failure(result, checks))


@contextlib.contextmanager
def _folder(project: Path, git: Git, database: Database, log: Log) -> Iterator[TaskTree]:
    """The user's folder. It is not locked, since the lock's file tells the next run what to recover."""
    store, own_files = TreeStore(database, git.root), tree_folder(git.root)
    for run in live_runs(database):
        if run.tree == storable(git.root) and not run.worktree_branch:
            raise Refusal(f"Run {run.id} is working in this folder, and would take the checks' files for its own.")
    backup = store.get(SETTINGS_BACKUP)
    if backup and backup.files.get(str(PROJECT_CONFIG)) != content_of(Path(backup.project) / PROJECT_CONFIG):
        raise Refusal(f"A killed run's agent may have changed {PROJECT_CONFIG}. `ralph resume` puts that in order.")
    if unfinished := store.get(CHECKPOINT):
        log.warn(f"The checks also see the unfinished work on {unfinished.label}.")
    is_new = not own_files.exists()
    try:
        tree = TaskTree(git, project.resolve(), store, makes_commits=False)
        with uncommitted_files_backed_up(git, log) if tree.in_git else contextlib.nullcontext():
            yield tree
    finally:
        if is_new and not (own_files / "lock").exists():
            remove(own_files)


@contextlib.contextmanager
def _checkout(project: Path, user_git: Git, database: Database, log: Log) -> Iterator[TaskTree]:
    """A new checkout, so that one with unfinished work stays as it is. `ralph gc` removes one that a crash leaves."""
    require_repository(user_git)
    if not (commit := _first_commit(project, user_git)):
        raise Refusal('"worktree" needs a commit to start from, and this repository has none. Make one first.')
    git = user_git.in_checkout(checkout_path(user_git.root, _CHECKOUT_NAME))
    store, git_folders = TreeStore(database, git.root), user_git.common_directory / CHECKOUT_GIT_FOLDERS
    with lock_work_tree(git.root, git.run_id):
        try:
            store.clear()
            create_checkout(git, commit)
            log.info(f"Trying the checks in a new checkout of the commit {commit[:7]}.")
            (inside := git.root / project.resolve().relative_to(user_git.root)).mkdir(parents=True, exist_ok=True)
            yield TaskTree(git, inside, store, makes_commits=False)
        finally:
            store.clear()
            remove_checkout(git.root)
            for folder in (git.root.parents[1], git_folders, git_folders.parent):
                with contextlib.suppress(OSError):  # It holds something else.
                    folder.rmdir()


def _first_commit(project: Path, git: Git) -> str | None:
    """Where a run of the project's backlog would start."""
    try:
        backlog = find_backlog(project)
    except NoBacklog:
        return git.resolve("HEAD")
    branch = Branch(git, branch_for(backlog))
    if branch.name == branch_named_after(backlog.name):
        branch.start_afresh_if_merged()
    return branch.commit
