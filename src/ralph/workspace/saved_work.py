"""Saving a task's work under a ref, taking it out of the tree so that another task can begin, and putting it back."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from ralph.changes import after, before, nested_repositories
from ralph.log import Log
from ralph.store.keys import SAVED_TASK, SavedTask
from ralph.store.runs import StoredRun
from ralph.store.state import State
from ralph.util.paths import is_repository, run_folder
from ralph.util.text import listed
from ralph.workspace.git import SAVED_REFS, Git
from ralph.workspace.task_tree import TaskTree
from ralph.workspace.user_changes import untracked_conflicts


def as_commit(tree: TaskTree) -> str:
    """The whole tree as a commit on no branch, whose own changes are just the task's work."""
    tree.rescan()
    (parent, work, _), checkpoint = tree.candidate, tree.checkpoint
    if tree.uncommitted.keys() - work.keys() or work.keys() & checkpoint.user_changes.keys():
        rest = after(tree.uncommitted) | before(work)
        parent = tree.snapshots.commit(parent, rest, "Uncommitted files that are not the task's")
    return tree.snapshots.commit(parent, after(work), f"Unfinished work on {checkpoint.label}")


def save_work(tree: TaskTree) -> str:
    return tree.git.save_ref(as_commit(tree), tree.checkpoint.label)


def revert(tree: TaskTree, paths: Collection[str]) -> str:
    """Undoes the task's changes to these files, and names the ref under which all its work was saved first."""
    ref, work = save_work(tree), tree.candidate.changes
    tree.write({path: work[path].old for path in paths})
    return ref


def discard_work(tree: TaskTree) -> None:
    """Undoes the task's work, which must be safe elsewhere, and ends the task."""
    tree.record_completion(None)
    tree.snapshots.write(before(tree.candidate.changes))
    tree.end_task()


def set_aside(tree: TaskTree, state: State, log: Log, *, reapply: bool, key: str | None = None) -> str | None:
    """Saves the task's work, takes it out of the tree, and names its ref. None means that there was none.

    With `reapply`, it is put back when the task, or the one with `key`, next begins. `state` is the main tree's.
    """
    if not (tree.commits and tree.task_key):
        return None
    tree.resume_task()
    tree.rescan()
    for path in nested_repositories(tree.candidate.changes):
        tree.snapshots.move_git_folder(path, run_folder(tree.git.run_id))
        tree.rescan()
    (_, work, completion), label = tree.candidate, tree.checkpoint.label
    ref = save_work(tree) if work else None
    if ref:
        state.set(SAVED_TASK.of(key or tree.task_key), SavedTask(ref, reapply, completion))
        log.info(f"Took the work on {label} out of the tree, and saved it as {ref}: {listed(list(work))}.")
    discard_work(tree)
    return ref


def reapply_work(tree: TaskTree, state: State, log: Log) -> str | None:
    """Puts the task's saved work back if it can. If not, gives the ref to point its agent to."""
    key, label = SAVED_TASK.of(tree.task_key), tree.checkpoint.label
    if not (tree.commits and (saved := state.get(key)) and tree.git.resolve(saved.ref)):
        return None
    if not saved.reapply or tree.candidate.changes:
        return saved.ref
    changes = tree.snapshots.replay(saved.ref, tree.snapshots.tree_id(tree.candidate.base, after(tree.uncommitted)))
    if changes is None or untracked_conflicts(tree.root, changes):
        log.info(f"The earlier work on {label} no longer applies. It stays saved as {saved.ref}.")
        return saved.ref
    tree.apply(changes, saved.completion)
    state.set(key, None)
    log.info(f"Put the earlier work on {label} back: {listed(list(changes))}.")
    return None


def drop_saved_refs(runs: Iterable[StoredRun]) -> Iterator[str]:
    """Deletes what these runs saved in git, except the work that an open task may come back to."""
    for run in runs:
        if is_repository(root := Path(run.tree)):
            git, wanted = Git(root), {saved.ref for saved in State(run.database, root).get_all(SAVED_TASK).values()}
            for ref in git("for-each-ref", "--format=%(refname)", f"{SAVED_REFS}/{run.id}").splitlines():
                if ref not in wanted:
                    git("update-ref", "-d", ref)
                    yield ref
