"""Git worktrees for parallel work. They live in Ralph's own folder, and never have a branch."""

import contextlib
import shutil
import stat
import threading
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from ralph.changes import Changes, after, before
from ralph.util.paths import tree_folder
from ralph.workspace.git import Git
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
    """Without `git worktree prune`, which would also forget the user's own on an unplugged disk."""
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


def move_onto(repository: TaskTree, commit: str) -> bool:
    """Puts the worktree, with its task's work if it has any, on another commit. False if they conflict."""
    snapshots, work = repository.snapshots, repository.work
    if (head := repository.position()[1]) == commit:
        return True
    landed = snapshots.compare(head, commit)
    entries = after(landed)
    if _overlap(work, landed):
        if (work_there := snapshots.replay(repository.work_as_commit(), commit)) is None:
            return False
        entries = before(work) | entries | after(work_there)
        work = work_there
    snapshots.write(entries)
    repository.git("reset", "--quiet", commit, "--")
    repository.note_position(None, commit, {})
    if repository.claim:
        claim, kept = repository.claim, repository.seen.keys() - landed.keys() - repository.work.keys()
        claim.head = commit
        repository.seen = {path: repository.seen[path] for path in kept} | work
        repository.own_only(work)
    return True


def _overlap(ours: Changes, theirs: Changes) -> bool:
    """The same file, or a file where the other has a folder."""

    def with_folders(changes: Changes) -> set[str]:
        return {str(place) for path in changes for place in (path, *PurePosixPath(path).parents)}

    return not (ours.keys().isdisjoint(with_folders(theirs)) and theirs.keys().isdisjoint(with_folders(ours)))


def _records(main: Git, ours: Path) -> Iterator[Path]:
    for record in (main.common_directory / "worktrees").glob(f"{_NAME}*"):
        pointer = record / "gitdir"  # Missing or empty if git was killed while adding it.
        target = pointer.read_text(errors="surrogateescape").strip() if pointer.exists() else ""
        if not target or (record / target).resolve().is_relative_to(ours):
            yield record
