"""Ralph's own checkouts: one for each `--worktree` branch, and one for each worker of a parallel run.

A checkout is a repository of its own that shares the user's objects and reads the user's config. It is not made with
`git worktree`, because worktrees share the stash, the branches and the config, and an agent could change the user's.
Its git folder lies inside the user's, so that their `includeIf "gitdir:…"` settings apply to it.
"""

import contextlib
import os
import re
import shutil
from pathlib import Path

from ralph.log import Log
from ralph.util.files import content_of, remove, write_atomically
from ralph.util.paths import CHECKOUT_GIT_FOLDERS, git_folder, make_private, run_folder, tree_folder, workers_folder
from ralph.workspace.git import SAVED_REFS, Git

_WORKER = "ralph-worker-"
_COPIED_REFS = ("refs/heads", "refs/tags", "refs/remotes", SAVED_REFS)
_COPIED_FILES = ("info/exclude", "info/attributes", "shallow")
_LINKED_FOLDERS = ("objects", "git-crypt")
# With precious objects, `git gc` here does not prune what only the user's refs reach.
_CONFIG = """\
[lfs]
\tstorage = ../../../lfs
[include]
\tpath = ../../../config
\tpath = "{worktree_config}"
[core]
\trepositoryformatversion = {version}
\tbare = false
\tsparseCheckout = false
[extensions]
\tpreciousObjects = true
{object_format}
[gc]
\tauto = 0
[maintenance]
\tauto = false
[include]
\tpath = commit.config
"""


def worker_path(main_root: Path, number: int) -> Path:
    return workers_folder(main_root) / f"{_WORKER}{number}"


def clean_checkout_path(tree: Path) -> Path:
    """Where a tree's clean checkout goes. It has the tree's name, which some tools take for the project's."""
    return workers_folder(tree).with_name("clean") / re.sub(r"\s", "-", tree.name)


def existing_workers(main_root: Path) -> list[Path]:
    # The two differ if the second has a space.
    folders = {workers_folder(main_root), tree_folder(main_root) / "worktrees"}
    return sorted(path for folder in folders for path in folder.glob(f"{_WORKER}*"))


def repair_checkout(git: Git) -> bool:
    """Points the checkout at the user's folder as that is now. Returns whether it was completed, and can be used."""
    if (git.root / ".git").is_file() and (own := _own_git_folder(git)).is_dir() and git_folder(git.root) != own:
        _point_at(git, own)
    completed = (git.root / ".git").is_file() and (git_folder(git.root) / "index").exists()
    return completed and git.succeeds("cat-file", "-e", "HEAD^{tree}")  # The user's `git gc` may have pruned that.


def create_checkout(git: Git, commit: str) -> None:
    if git.root.exists() and any(path.name != ".git" for path in git.root.iterdir()):
        remove(git.root)  # An earlier try was cut short.
    make_private(git.root)
    _point_at(git, own := _own_git_folder(git))
    remove(own)
    (own / "refs").mkdir(parents=True)
    for name in _LINKED_FOLDERS:
        if (git.user_git.common_directory / name).is_dir():
            (own / name).symlink_to(f"../../../{name}")
    sha256 = len(commit) == 64
    config = _CONFIG.format(
        worktree_config=os.path.relpath(git.user_git.directory / "config.worktree", own),
        version=int(sha256),
        object_format="\tobjectFormat = sha256" if sha256 else "",
    )
    (own / "config").write_bytes(os.fsencode(config))
    (own / "HEAD").write_text(f"{commit}\n")
    copy_refs(git)
    git("reset", "--quiet", "--hard", "--no-recurse-submodules")


def copy_refs(git: Git) -> None:
    """Gives the checkout the user's branches and tags as they are now, for tools such as `git describe`."""
    refs = git.user_git("for-each-ref", "--format=%(objectname) %(refname)", *_COPIED_REFS)
    write_atomically(git.directory / "packed-refs", os.fsencode(f"{refs}\n" if refs else ""))
    for name in _COPIED_REFS:
        shutil.rmtree(git.directory / name, ignore_errors=True)
    for name in _COPIED_FILES:
        if (content := content_of(git.user_git.common_directory / name)) is None:
            (git.directory / name).unlink(missing_ok=True)
        else:
            write_atomically(git.directory / name, content)


def remove_checkout(root: Path) -> None:
    remove_clean_checkout(root)
    own = git_folder(root)
    for folder in (root, tree_folder(root), *([own] if own.parent.match(CHECKOUT_GIT_FOLDERS) else [])):
        remove(folder)
    with contextlib.suppress(OSError):
        root.parent.rmdir()


def remove_clean_checkout(tree: Path) -> None:
    if (root := clean_checkout_path(tree)).exists():
        remove_checkout(root)


def keep_damaged_checkout(git: Git, name: str, log: Log) -> None:
    """Moves the files of a checkout that git can no longer read to the run's folder, and says so."""
    kept = shutil.move(git.root, make_private(run_folder(git.run_id)) / name)
    log.needs_user(f"The checkout that the last run left cannot be used. Its files are now in {kept}.")


def forget_git_worktrees(git: Git, paths: list[Path]) -> None:
    """Removes git's records of workers that were made with `git worktree add`, as history format 2 may hold.

    `git worktree prune` would also forget the user's own worktrees on an unplugged disk.
    """
    for record in (git.common_directory / "worktrees").glob(f"{_WORKER}*"):
        target = os.fsdecode(content_of(record / "gitdir") or b"").strip()  # Empty if git was killed while adding it.
        if not target or (record / target).resolve().parent in paths:
            shutil.rmtree(record)
            with contextlib.suppress(OSError):
                record.parent.rmdir()


def _own_git_folder(git: Git) -> Path:
    """The checkout's git folder. It keeps its name when the user renames their folder."""
    known = git_folder(git.root)
    name = known.name if known.parent.match(CHECKOUT_GIT_FOLDERS) else tree_folder(git.root).name
    return git.user_git.common_directory / CHECKOUT_GIT_FOLDERS / name


def _point_at(git: Git, own: Path) -> None:
    write_atomically(git.root / ".git", b"gitdir: %s\n" % bytes(own))
