"""The start of every run: find its work tree, lock that, and put in order what a crash left there."""

import contextlib
import os
from collections.abc import Sequence
from datetime import datetime

from ralph.calls.control import Control
from ralph.errors import Refusal, as_refusal
from ralph.launch.branch_progress import refuse_to_repeat_a_branch
from ralph.launch.last_backlog import with_last_backlog
from ralph.launch.locate import locate
from ralph.launch.recovery import end_processes_of_killed_runs, lock_and_recover, recover_users_folder
from ralph.launch.request_defaults import with_config_filled_in
from ralph.log import NO_LOG, Listener, Log
from ralph.options import Request
from ralph.process.lock import refuse_nested_run
from ralph.process.runner import Runner
from ralph.result import Result
from ralph.store.database import Database
from ralph.store.journal import Journal
from ralph.store.projects import move_state_if_renamed
from ralph.store.tree_store import TreeStore
from ralph.util.paths import work_tree_of
from ralph.workspace.git import Git


def launch(request: Request, control: Control, listeners: Sequence[Listener] = ()) -> Result:
    """Carries a request out. Raises `Refusal` if no round could start; every other ending is a result."""
    if not request.project.is_dir():
        raise Refusal(f"{request.project} is not a folder.")
    run_id, folder = f"{datetime.now():%Y%m%d-%H%M%S}-{os.urandom(2).hex()}", work_tree_of(request.project)
    refuse_nested_run(folder)
    with contextlib.ExitStack() as stack:
        with as_refusal():
            database = stack.enter_context(Database())
            move_state_if_renamed(database, folder)
            end_processes_of_killed_runs(database, folder)
            runner = Runner(run_id)
            place_was_chosen = request.options.worktree is not None
            request, git = locate(with_last_backlog(request, database), Git(folder, run_id, runner))
            git.time_limit.stopped = lambda: control.should_stop(NO_LOG)
            journal = Journal(database, run_id, folder, request, listeners)
        with as_refusal(journal.early_warnings):
            lock_and_recover(git, TreeStore(database, git.root), runner, Log(journal.record), stack)
            if git.is_ralphs_checkout:
                recover_users_folder(git.user_git, TreeStore(database, folder), Log(journal.record))
            request = journal.request = with_config_filled_in(request)  # Only now is the config as the user left it.
            if not (place_was_chosen or git.is_ralphs_checkout):
                refuse_to_repeat_a_branch(request, folder, database)
            runner.start_keepers(min(request.options.parallel, 8))
        from ralph.launch.execute import execute  # Slow to import, and the keepers start meanwhile.

        return execute(git, database, journal, control, runner)
