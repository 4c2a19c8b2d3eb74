"""Noticing and undoing an agent's return to a version without earlier tasks' work.

`git revert`, `git restore --source` and the like keep HEAD on the task's base. Their mark is an older backlog.
"""

from collections.abc import Mapping
from pathlib import Path

from ralph.changes import Changes, between, object_id, old_entries
from ralph.log import Log
from ralph.store.runs import has_landed
from ralph.workspace.merging import builds_on
from ralph.workspace.saved_work import save_work
from ralph.workspace.task_tree import TaskTree

# The backlog's files that a guard has put back, each with a copy of the agent's version. None is for a deleted one.
AgentsBacklog = Mapping[Path, Path | None]


def lost_with_staged_backlog(tree: TaskTree) -> Changes:
    """All that has been committed since the backlog was as the agent has staged it."""
    _, base, staged_by_user = tree.checkpoint.position
    staged = {path: change for path, change in tree.snapshots.staged(base).items() if path not in staged_by_user}
    return _committed_since(tree, {path: object_id(change.new) for path, change in staged.items() if all(change)})


def lost_with_restored_backlog(tree: TaskTree, agents_backlog: AgentsBacklog) -> Changes:
    """All that has been committed since the backlog was as the agent left it in the tree."""
    versions: dict[str, str | None] = {}
    for file, copy in agents_backlog.items():
        if tree.root in file.parents:
            path = str(file.relative_to(tree.root))
            versions[path] = tree.git("hash-object", "--path", path, str(copy)) if copy else None
    at_base = tree.snapshots.entries_in(tree.candidate.base, versions) if versions else {}
    older = {path: blob for path, blob in versions.items() if path in at_base and blob != object_id(at_base[path])}
    return _committed_since(tree, older)


def lost_with_backlog_in_tree(tree: TaskTree) -> Changes:
    """The same after a crash, when no guard has put the backlog back yet."""
    written = between(tree.checkpoint.user_changes, tree.files.scan(tree.candidate.base))
    versions = {path: object_id(change.new) or None for path, change in written.items()}
    return lost_with_staged_backlog(tree) or _committed_since(tree, versions)


def _committed_since(tree: TaskTree, versions: Mapping[str, str | None]) -> Changes:
    """The changes from the first task's commit that replaced one of these blobs. None stands for no file."""
    base, git, found = tree.candidate.base, tree.git, [Changes()]
    for path in filter(tree.work_filter.is_backlog_file, versions):
        which = f"--find-object={versions[path]}" if versions[path] else "--diff-filter=A"
        search = ("log", "-1", "--no-show-signature", "--format=%H", which)
        replaced_in = git("--literal-pathspecs", *search, base, "--", path)
        if replaced_in and has_landed(tree.store.database, git.user_git.root, replaced_in):
            found.append(tree.snapshots.compare(tree.snapshots.parent(replaced_in), base))
    return max(found, key=len)


def undo_move_to_older_commit(tree: TaskTree, written: Changes, lost: Changes, log: Log) -> str | None:
    """Undoes what an agent has `written`, if it moved to a commit without the `lost` changes, and says so.

    Keeping those files would delete earlier tasks' work. If only the backlog's are older, just they are put back.
    """

    def lacks_lost_change(path: str) -> bool:
        if tree.work_filter.is_backlog_file(path):
            return written[path].new == lost[path].old
        return not builds_on(tree.git, written[path].new, lost[path])  # The agent may have edited the older version.

    if not (undone := {path: written[path] for path in lost.keys() & written if lacks_lost_change(path)}):
        return None
    harmless = all(map(tree.work_filter.is_backlog_file, undone))
    ref = save_work(tree)
    tree.write(old_entries(undone if harmless else undone | tree.work_filter.select(written, tree.uncommitted)))
    tree.restore_user_changes(log)
    violation = f"The attempt went back to a version without earlier tasks' work. That is undone, and saved as {ref}."
    return None if harmless else f"{violation} If the task is to take something back, edit the files instead."
