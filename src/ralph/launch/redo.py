"""`ralph redo`: rejecting a finished task, in the user's folder or on the branch that has it."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from msgspec import structs

from ralph.backlog.files import BacklogFiles
from ralph.backlog.of_run import backlog_of
from ralph.backlog.on_branch import REOPENED_TRAILER, done_at, files_at
from ralph.calls.control import Control
from ralph.engine.reopening import Commit, Reopening
from ralph.engine.worker import Worker
from ralph.errors import EXPECTED_ERRORS, Refusal, as_halt
from ralph.events import RunStarted, TaskRejected
from ralph.launch.locate import locate
from ralph.launch.opening import open_tree, task_tree
from ralph.launch.prepare import PreparedRun, prepare_run
from ralph.launch.recovery import lock_and_recover
from ralph.launch.steering import checked_text
from ralph.launch.task_history import (
    FoundTask,
    backlog_paths,
    commits_of,
    completions_of,
    earlier_advice,
    find_task,
    sharing_a_commit,
    work_in,
)
from ralph.launch.work_diff import patch_of_commits
from ralph.launch.workers import open_workers
from ralph.log import NO_LOG, Log
from ralph.options import Options, Request
from ralph.process.lock import refuse_nested_run
from ralph.process.runner import Runner
from ralph.store.database import Database
from ralph.store.keys import CONCERNS, Advice
from ralph.store.runs import live_runs, runs_before
from ralph.store.stored_run import StoredRun
from ralph.store.tree_store import TreeStore
from ralph.store.user_instructions import user_instructions_for
from ralph.task import Task
from ralph.util.masking import Secrets
from ralph.util.paths import run_folder
from ralph.util.text import listed, one_line
from ralph.views.held_up import HeldUp
from ralph.workspace.branch import Branch
from ralph.workspace.checkpoint import load_checkpoint
from ralph.workspace.git import Git, short_name
from ralph.workspace.saved_work import discard_work
from ralph.workspace.squashes import has_all_of

_SHOWN_BYTES = 12_000  # Of the rejected work, in the next prompt.
_TAKING_OUT = Task("", "redo", "Taking a rejected task's code out")


def redo_task(
    database: Database, tree: Path, name: str, why: str, wanted: str | None, control: Control, log: Log
) -> str:
    """Reopens the task with this id or key in a new commit, and says what it did."""
    why = Secrets().mask(checked_text(why, "A reason")) if why.strip() else ""
    try:
        found = find_task(database, tree, name, wanted)
        if _recover_from_killed_redo(found.run, log):
            found = find_task(database, tree, name, wanted)
        if (task := found.task).mark != "done" or task.is_epic:
            state = "an epic, which has no work of its own" if task.is_epic else f"not finished, but {task.mark}"
            raise Refusal(f"{task.id} is {state}, so there is nothing to reject.")
        refuse_nested_run(Path(found.run.tree))
        return _Redo(found, why, control, log).perform()
    except EXPECTED_ERRORS as error:
        raise Refusal(as_halt(error).reason) from error


def _recover_from_killed_redo(run: StoredRun, log: Log) -> bool:
    """Says whether there was one. It leaves the task open in the user's list, with no commit."""
    store, runner = TreeStore(run.database, Path(run.tree)), Runner(run.id)
    if not (checkpoint := load_checkpoint(store)) or checkpoint.key != _TAKING_OUT.key:
        return False
    with contextlib.ExitStack() as stack:
        lock_and_recover(Git(Path(run.tree), run.id, runner), store, runner, log, stack)
    return True


class _Redo:
    def __init__(self, found: FoundTask, why: str, control: Control, log: Log) -> None:
        self._found, self._why, self._control, self._log = found, why, control, log
        self._task, self._run = found.task, found.run
        self._runner = Runner(self._run.id)
        self._git = Git(Path(self._run.tree), self._run.id, self._runner)
        self._commits = commits_of(found, self._git)
        self._other_branch = self._runs_branch_if_not_current()
        self._has_whole_branch = bool(self._other_branch and self._has_all_of("HEAD", self._other_branch.commit or ""))
        self._in_folder = not self._other_branch or self._has_whole_branch or self._is_merged()

    def perform(self) -> str:
        task, run = self._task, self._run
        if self._other_branch and (holder := self._other_branch.checked_out_in()):
            raise Refusal(
                f"The branch {run.branch} is checked out in {holder}, and Ralph never moves a branch under you. "
                "Run `git switch --detach` there, and try again."
            )
        remark = self._about_a_merged_base()
        took_edits = self._in_folder and self._has_uncommitted_backlog()
        commit, why_kept = self._reopen(in_folder=self._in_folder, advise=True)
        taken_out = not why_kept
        for one in {one.id: one for one in (self._finishing_run(), run)}.values():  # Each one's counts must show it.
            one.add_event(TaskRejected(task.key, task.title, self._why, commit, taken_out, task=task.id))
        if taken_out:
            self._forget_concerns()
        place = f"commit {commit[:7]}" + ("" if self._in_folder else f" on {run.branch}")
        fate = "is taken out" if taken_out else f"stays, since {why_kept}: the next agent works on top of it"
        lines = [
            f"{task.id} is open again, in {place}: {one_line(task.title, 80)}",
            f"Its code {fate}.",
            *(["The commit also has your edits to the backlog, as a task's commit would."] if took_edits else []),
            *self._update_the_other_copy(commit),
            *remark,
            HeldUp(run.database, run.tree).about_resuming(run, "does it again"),
        ]
        return "\n".join(lines)

    def _reopen(self, *, in_folder: bool, advise: bool) -> tuple[str, str]:
        """Makes the commit in the user's folder or on the branch. Gives it, and why the code stays, if it does."""
        task, user_instructions = self._task, user_instructions_for(self._run)
        with self._opened(in_folder=in_folder) as (prepared, worker):
            assert prepared.backlog
            reopening = Reopening(prepared.run, worker, prepared.backlog, task)
            commits = [Commit(commit, work_in(commit, self._run, worker.tree.snapshots)) for commit in self._commits]
            shared = sharing_a_commit(self._found)
            why_kept = f"its commit also holds {listed(shared)}" if shared else reopening.take_out(commits)
            taken_out = [] if why_kept else self._commits
            if advise:
                shown = patch_of_commits(self._commits, self._run, _SHOWN_BYTES)
                rejection = Advice("rejection", self._why, shown, tuple(self._commits), bool(taken_out))
                user_instructions.advise(task.key, *earlier_advice(self._found), rejection)
            trailer = f"{REOPENED_TRAILER}: {task.key}" if self._other_branch or self._run.worktree_branch else ""
            try:
                return reopening.commit(self._why, taken_out, trailer, None if in_folder else prepared.branch), why_kept
            except EXPECTED_ERRORS:
                if advise:
                    user_instructions.task_finished(task.key)
                raise

    def _has_uncommitted_backlog(self) -> bool:
        backlog = backlog_of(self._run)
        committed = files_at(self._git, self._git.resolve("HEAD"), backlog)
        return bool(committed) and committed != backlog.load()

    def _forget_concerns(self) -> None:
        """Later prompts need not warn of code that is gone."""
        store = TreeStore(self._run.database, self._run.work_tree)
        store.set(
            CONCERNS, [one for one in store.get(CONCERNS) or () if not one.startswith(f"{self._task.id}: ")] or None
        )

    def _runs_branch_if_not_current(self) -> Branch | None:
        name = self._run.branch
        if not name or name == short_name(self._git.branch()):
            return None
        return branch if (branch := Branch(self._git, name)).exists else None

    def _has_all_of(self, commit: str, tip: str) -> bool:
        return has_all_of(self._git, commit, tip, lambda changes: backlog_paths(self._run, changes))

    def _base_of_branch(self) -> str | None:
        """What a run started the branch from. It is None for one that the user made, such as their main branch."""
        runs = (run for run in (self._run, *runs_before(self._run)) if run.branch == self._run.branch)
        return next((started.base for run in runs if (started := run.last(RunStarted)) and started.base), None)

    def _about_a_merged_base(self) -> list[str]:
        """For a user who is on the run's branch, and has already merged that into the one that it came from."""
        base = self._base_of_branch()
        commit = self._git.resolve(f"refs/heads/{base}") if base and not self._other_branch else None
        if not (commit and self._commits and short_name(self._git.branch()) == self._run.branch):
            return []
        has_it = self._has_all_of(commit, self._commits[-1]) or self._has_all_of(commit, self._git("rev-parse", "HEAD"))
        return [f"{base} has this work too, and says that it is done. Do it again here, and then merge."] * has_it

    def _is_merged(self) -> bool:
        """Whether the user's branch has this task's work, also after a squash or a rebase."""
        git = self._git
        if self._commits and git.is_ancestor(self._commits[-1], "HEAD"):
            return True
        return self._task.key in done_at(git, "HEAD", backlog_of(self._run))

    @contextlib.contextmanager
    def _opened(self, *, in_folder: bool) -> Iterator[tuple[PreparedRun, Worker]]:
        """Has the tree as a run would, with the run's checks and sandbox. Whatever is not committed is undone."""
        log, database = self._log, self._run.database
        request, git = locate(self._request(in_folder=in_folder), self._git)
        if live := next((run for run in live_runs(database) if run.work_tree == git.root), None):
            raise Refusal(
                f"Run {live.id} is working there. Let it end, or use `ralph stop --after-round`, and try again."
            )
        with contextlib.ExitStack() as stack:
            lock_and_recover(git, store := TreeStore(database, git.root), self._runner, log, stack)
            prepared = prepare_run(request, git, store, self._control, self._runner, log)
            tree = (open_tree if git.is_ralphs_checkout else task_tree)(request, prepared, git)
            tree.head.pin_current_branch()
            [worker], _ = stack.enter_context(open_workers(prepared, tree))
            worker.set_aside(log, reapply_later=True)
            worker.prepare_for_task(log)
            tree.begin_task(_TAKING_OUT, NO_LOG)  # It would say that the user's files are backed up, which alarms.
            try:
                yield prepared, worker
            finally:
                if tree.task_key:
                    tree.resume_task(log)
                    discard_work(tree)

    def _request(self, *, in_folder: bool) -> Request:
        was, branch = self._run.request(), short_name(self._git.branch()) if in_folder else self._run.branch
        options = Options(checks=was.options.checks, sandbox=was.options.sandbox, remote=was.options.remote)
        options = structs.replace(options, worktree=not in_folder, branch=branch or None, tags=was.options.tags)
        tasks = os.path.relpath(backlog_of(self._run).path, was.project)
        return Request(kind="redo", folder=was.folder, tasks=tasks, options=options, resuming=not in_folder)

    def _finishing_run(self) -> StoredRun:
        return completions[-1][0] if (completions := completions_of(self._found)) else self._run

    def _update_the_other_copy(self, commit: str) -> list[str]:
        """Keeps the run's branch and the user's backlog in agreement, so that the next run finds the task open."""
        git, branch, run = self._git, self._other_branch, self._run
        if not branch:
            return []
        if self._in_folder:
            tip = branch.commit or ""
            was_squashed = not git.is_ancestor(tip, commit)
            # A list that is not in git is marked done only by the branch's own commits.
            may_move = not was_squashed or (self._has_whole_branch and files_at(git, commit, backlog_of(run)))
            if may_move and (run.worktree_branch or self._base_of_branch()) and git.resolve(branch.ref):
                saved = f" Its old commits are saved as {git.save_ref(tip, branch.name)}." if was_squashed else ""
                if branch.move(commit, tip):
                    return [f"{branch.name} was merged, so it has been moved here too.{saved}"]
            return [self._reopen_on_the_branch_too(branch)]
        users = BacklogFiles(backlog_of(run), TreeStore(run.database, git.root), run_folder(run.id))
        reopened = users.format.load() and users.reopen(self._task)
        return [f"Your own {users.path.name} said that it was done, and is changed too."] if reopened else []

    def _reopen_on_the_branch_too(self, branch: Branch) -> str:
        """For a branch that cannot be moved. A later merge would bring the work back."""
        try:
            commit, why_kept = self._reopen(in_folder=False, advise=False)
        except EXPECTED_ERRORS as error:
            return f"{branch.name} still has the work, and says that it is done: {as_halt(error).reason}"
        code = f"Its code stays there, since {why_kept}" if why_kept else "Its code is taken out there too"
        return f"It is also open on {branch.name}, in commit {commit[:7]}. {code}."
