"""What a `--worktree` run does about an earlier run in the user's folder. It may not put that folder in order."""

import math

from ralph.backlog.format import BacklogFormat
from ralph.backlog.guard import stored_backup
from ralph.backlog.on_branch import done_at, tasks_in
from ralph.errors import Refusal
from ralph.process.lock import is_holding, last_holder
from ralph.process.reap import end_tagged
from ralph.store.runs import has_ended
from ralph.store.tree_store import TreeStore
from ralph.util.text import listed
from ralph.workspace.branch import Branch
from ralph.workspace.checkpoint import ReadOnly, Working, load_checkpoint
from ralph.workspace.git import Git
from ralph.workspace.head import tip_at

_REMEDY = "If that run was killed, `ralph resume` puts this in order."


def end_processes_of_killed_run(folder: TreeStore) -> None:
    """In case its keepers were killed with it."""
    run_id, _ = last_holder(folder.root)
    if run_id and not has_ended(folder.database, run_id) and not is_holding(folder.root, run_id):
        end_tagged(f"{run_id}/")


def refuse_agents_commits(git: Git, folder: TreeStore, branch: Branch) -> None:
    """A new branch must not start from commits that an agent has made, since nothing has judged them."""
    checkpoint = load_checkpoint(folder)
    if branch.exists or not (checkpoint and isinstance(checkpoint.state, Working | ReadOnly)):
        return
    tip = tip_at(git, checkpoint.position.branch, math.ceil(last_holder(folder.root)[1]))
    if tip and tip != checkpoint.position.commit and git.is_ancestor(tip, branch.commit or "HEAD"):
        made = f"The commit {tip[:7]} was made while a run without --worktree was working on {checkpoint.label}"
        raise Refusal(f"{made}, and has not been checked. {_REMEDY}")


def refuse_uncommitted_marks(git: Git, folder: TreeStore, backlog: BacklogFormat) -> None:
    """A task must not pass for done because an agent has marked it, or because its commit was under way."""
    if not ((backup := stored_backup(folder)) and backup.list_path == backlog.path):
        return
    done = {task.key for task in tasks_in(backlog, backup.task_files) or () if task.mark == "done"}
    done |= done_at(git, "HEAD", backlog)
    marked = (task for task in tasks_in(backlog, backlog.load()) or () if task.mark == "done")
    if ids := [task.id for task in marked if task.key not in done]:
        left = f"A run without --worktree has left {listed(ids)} marked done in your folder, with no commit."
        raise Refusal(f"{left} {_REMEDY}")
