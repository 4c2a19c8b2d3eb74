"""Putting in order what an earlier run left behind, however it ended."""

import math

from ralph.backlog.files import last_ledger, recover_ledger
from ralph.log import Log
from ralph.process.lock import TreeLock
from ralph.process.reap import end_tagged
from ralph.store.database import Database
from ralph.store.runs import last_run
from ralph.store.state import State
from ralph.util.paths import is_repository, run_folder
from ralph.verify.settings_guard import restore_settings
from ralph.workspace.git import Git
from ralph.workspace.recovery import recover_claim
from ralph.workspace.saved_work import SavedWork
from ralph.workspace.task_tree import TaskTree
from ralph.workspace.worktrees import existing_worktrees, remove_worktrees


def recover(database: Database, git: Git, hold: TreeLock, run_id: str, log: Log) -> None:
    previous = last_run(database, git.root)
    if hold.previous_run and not (previous and previous.id == hold.previous_run and previous.result):
        end_tagged(f"{hold.previous_run}/")  # In case its keepers were killed with it.
    state, copies = State(database, git.root), run_folder(run_id)
    if restored := restore_settings(state, copies, hold.quiet_since):
        log.warn(restored)
    repository = _claimed(database, git, run_id)
    if repository:
        recover_claim(repository, hold.quiet_since, log)
    committed = not (repository and repository.claim)
    recover_ledger(state, copies, hold.quiet_since, log, committed=committed)
    if existing_worktrees(git.root) and is_repository(git.root):
        retire_worktrees(database, git, run_id, log)


def retire_worktrees(database: Database, git: Git, run_id: str, log: Log) -> None:
    """Shelves the unfinished work in them, for whichever bench takes its task next, and removes them."""
    shelf = SavedWork(State(database, git.root))
    if main := _claimed(database, git, run_id):  # First, since a worktree that has the same task has more of it.
        shelf.put(main, log, comes_back=True)
    for path in existing_worktrees(git.root):
        if worktree := _claimed(database, Git(path, git.lease), run_id):
            recover_claim(worktree, math.inf, log)
            shelf.put(worktree, log, comes_back=True)
        State(database, path).clear_all()
    remove_worktrees(git)


def _claimed(database: Database, git: Git, run_id: str) -> TaskTree | None:
    state = State(database, git.root)
    if not (state.keys("claim") and is_repository(git.root)):
        return None
    repository = TaskTree(git, git.root, state, run_id)
    if ledger := last_ledger(state, run_folder(run_id)):
        ledger.keep_books_in(repository)
    return repository
