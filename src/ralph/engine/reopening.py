"""Making the commit that opens a finished task again, and takes its code out unless later work needs that."""

from collections.abc import Sequence
from typing import NamedTuple

from ralph.backlog import ordering
from ralph.backlog.files import BacklogFiles
from ralph.changes import Change, Changes, between, combined, is_submodule
from ralph.engine.commit_messages import reopening_messages
from ralph.engine.context import RunContext
from ralph.engine.worker import Worker
from ralph.errors import Refusal
from ralph.task import Task
from ralph.util.text import keep_end, listed
from ralph.workspace.branch import Branch
from ralph.workspace.commit import Committer, NotCommitted
from ralph.workspace.line_merge import take_out
from ralph.workspace.merging import merge
from ralph.workspace.moving_work import uncommitted_in_the_way

_HOOK_TRIES = 3


class Commit(NamedTuple):
    id: str
    work: Changes  # What it changed, besides the backlog.


class Reopening:
    def __init__(self, run: RunContext, worker: Worker, backlog: BacklogFiles, task: Task) -> None:
        """The worker's tree must have begun a task of its own for this, which ends with the commit."""
        self._run, self._worker, self._backlog, self._task = run, worker, backlog, task
        self._tree = worker.tree

    def take_out(self, commits: Sequence[Commit]) -> str:
        """Undoes the commits in the tree. If that cannot be done, it leaves the tree as it was, and says why."""
        tasks = self._backlog.list().tasks
        finished = [task for task in tasks if task.mark == "done" and task.key != self._task.key and not task.is_epic]
        if dependents := [task.id for task in ordering.depending_on(self._task.id, tasks) if task in finished]:
            return f"finished work depends on it ({listed(dependents)})"
        if not commits:
            return "Ralph cannot find its commit"
        if (changes := self._undoing(commits)) is None:
            return "later commits have changed the same lines"
        if any(is_submodule(entry) for change in changes.values() for entry in change):
            return "it changed a submodule"
        if in_the_way := uncommitted_in_the_way(self._tree, changes):
            raise Refusal(f"You have not committed your changes to {listed(in_the_way)}. Commit or stash them first.")
        self._tree.apply(changes, None)
        is_newest = self._tree.candidate.base == commits[-1].id
        broken = [] if is_newest or not changes else self._checks_that_need(changes, finished)
        return f"`{broken[0]}` fails without it" if broken else ""

    def commit(self, why: str, taken_out: Sequence[str], trailer: str, branch: Branch | None) -> str:
        """Commits with the user's hooks. The second message is for a hook that refuses the first."""
        messages, log = reopening_messages(self._task, why, taken_out, trailer), self._run.log
        for _ in range(_HOOK_TRIES):
            committer = Committer(
                self._tree, self._worker.context.commands, messages[0], log, hooks=True, branch=branch
            )
            with self._backlog.reopening(self._task, why, log, taken_out=bool(taken_out)) as backlog_files:
                result = committer.commit(backlog_files, self._backlog.confirm_commit)
            if not isinstance(result, NotCommitted):
                return result.commit
            if result.branch_changed:
                raise Refusal("The branch was moved or checked out meanwhile. Nothing was changed, so try again.")
            if result.message_refused and messages[1:]:
                del messages[0]
            elif not result.rewritten:
                break
        assert isinstance(result, NotCommitted)
        raise Refusal(
            f"A git hook rejected the commit, so nothing was changed.\n{keep_end(result.output.strip(), 2000)}"
        )

    def _undoing(self, commits: Sequence[Commit]) -> Changes | None:
        """The changes to the present tree that undo the commits, newest first. None if later ones conflict."""
        snapshots, base, undone = self._tree.snapshots, self._tree.candidate.base, Changes()
        for commit, work in reversed(commits):
            since = combined(snapshots.compare(commit, base), undone)
            step = merge(self._tree.git, {path: Change(new, old) for path, (old, new) in work.items()}, since, take_out)
            if step.conflicts:
                return None
            undone = combined(undone, step.changes)
        return undone

    def _checks_that_need(self, changes: Changes, finished: Sequence[Task]) -> list[str]:
        """The checks that fail with the changes and pass without. If there are any, the changes are undone."""
        checks = self._run.checks
        checks.load_baseline()  # An optional check that the last run left out stays out.
        own = [] if checks.skips_task_checks else [command for task in finished for command in task.checks]
        if not (failing := self._failing([*checks.commands, *own])):
            return []
        self._tree.apply(between(self._tree.candidate.changes, {}), None)
        failing_anyway = self._failing(failing)
        if not (broken := [command for command in failing if command not in failing_anyway]):
            self._tree.apply(changes, None)
        return broken

    def _failing(self, commands: Sequence[str]) -> list[str]:
        return [result.command for result in self._worker.failing_checks(list(dict.fromkeys(commands)), self._run.log)]
