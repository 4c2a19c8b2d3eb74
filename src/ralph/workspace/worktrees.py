"""Git worktrees for parallel work. They live in Ralph's own folder, and never have a branch."""

import contextlib
import shutil
import stat
import threading
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from ralph.changes import Changes, after, before, between
from ralph.util.paths import tree_folder
from ralph.workspace.checkpoint import HandedOver, Working
from ralph.workspace.git import Git
from ralph.workspace.head import Position
from ralph.workspace.saved_work import as_commit, discard_work
from ralph.workspace.task_tree import TaskTree

_NAME = "ralph-worker-"
_ADDING = threading.Lock()  # Git reads every worktree's files while it adds one.


def worktree_path(main: Path, number: int) -> Path:
    return tree_folder(main) / "worktrees" / f"{_NAME}{number}"


def existing_worktrees(main: Path) -> list[Path]:
    return sorted((tree_folder(main) / "worktrees").glob(f"{_NAME}*"))


def add_worktree(main: Git, worktree: Git, commit: str) -> None:
    with _ADDING:
        main("worktree", "add", "--quiet", "--force", "--detach", "--no-checkout", str(worktree.root), commit)
    worktree("reset", "--quiet", "--hard")


def remove_worktrees(main: Git) -> None:
    """Removes Ralph's worktrees. `git worktree prune` would also forget the user's own on an unplugged disk."""
    ours = tree_folder(main.root) / "worktrees"
    for record in _records(main, ours):
        shutil.rmtree(record)
    with contextlib.suppress(OSError):
        (main.common_directory / "worktrees").rmdir()
    for path in existing_worktrees(main.root):
        shutil.rmtree(tree_folder(path), ignore_errors=True)
    remove_folder(ours)


def remove_folder(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():  # Some build tools make their output read-only.
        for path in (path for path in folder.rglob("*") if path.is_dir() and not path.is_symlink()):
            with contextlib.suppress(OSError):
                path.chmod(stat.S_IRWXU)
        shutil.rmtree(folder, ignore_errors=True)


def move_onto(tree: TaskTree, commit: str) -> bool:
    """Puts the worktree, with its task's work if it has any, on another commit. False if they conflict."""
    if (base := tree.head.position().commit) == commit:
        return True
    landed = tree.snapshots.compare(base, commit)
    old_work = work = tree.candidate.changes if tree.task_key else {}
    entries = after(landed)
    if _overlap(work, landed):
        if (replayed := tree.snapshots.replay(as_commit(tree), commit)) is None:
            return False
        entries, work = before(work) | entries | after(replayed), replayed
    tree.snapshots.write(entries)
    tree.git("reset", "--quiet", commit, "--")
    position = tree.head.moved_to(Position(None, commit, {}))
    if tree.task_key:
        rest = tree.uncommitted.keys() - landed.keys() - old_work.keys()
        tree.split_changes(work, {path: tree.uncommitted[path] for path in rest} | work, position, Working())
    return True


@contextlib.contextmanager
def handed_over(tree: TaskTree, to: TaskTree) -> Iterator[None]:
    """Lends the task's work to another tree at the same commit, and takes it back unless it was committed there.

    At every instant, the stored checkpoint of one of the two trees covers all of the work.
    """
    try:
        to.apply(tree.candidate.changes, tree.candidate.completion)
        tree.set_state(HandedOver())
        yield
    finally:
        if not to.task_key:
            tree.end_task()
        elif isinstance(to.checkpoint.state, Working):  # Or else its commit failed halfway, and is left to recovery.
            if isinstance(tree.checkpoint.state, HandedOver):
                take_back(tree, to)
            discard_work(to)


def take_back(tree: TaskTree, holder: TaskTree) -> None:
    """Makes the task's work in `tree` what it has become in the tree that it was handed over to."""
    tree.set_state(Working())
    tree.apply(between(tree.candidate.changes, holder.candidate.changes), holder.candidate.completion)


def _overlap(ours: Changes, theirs: Changes) -> bool:
    """Whether both change the same file, or one has a file where the other has a folder."""

    def with_folders(changes: Changes) -> set[str]:
        return {str(place) for path in changes for place in (path, *PurePosixPath(path).parents)}

    return not (ours.keys().isdisjoint(with_folders(theirs)) and theirs.keys().isdisjoint(with_folders(ours)))


def _records(main: Git, ours: Path) -> Iterator[Path]:
    for record in (main.common_directory / "worktrees").glob(f"{_NAME}*"):
        pointer = record / "gitdir"  # Missing or empty if git was killed while adding it.
        target = pointer.read_text(errors="surrogateescape").strip() if pointer.exists() else ""
        if not target or (record / target).resolve().is_relative_to(ours):
            yield record
