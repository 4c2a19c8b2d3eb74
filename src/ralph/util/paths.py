"""Where Ralph keeps its own files: outside the work tree, beyond an agent's `git clean`."""

import hashlib
import os
from pathlib import Path

import platformdirs


def state_folder() -> Path:
    chosen = os.environ.get("RALPH_HOME")
    return Path(chosen).expanduser().resolve() if chosen else platformdirs.user_state_path("ralph")


def user_config_file() -> Path:
    return platformdirs.user_config_path("ralph") / "config.json"


def run_folder(run_id: str) -> Path:
    return state_folder() / "runs" / run_id


def tree_folder(work_tree: Path) -> Path:
    """The locks, private git index and worktrees that belong to one work tree."""
    return state_folder() / "trees" / hashlib.sha256(bytes(work_tree)).hexdigest()[:16]


def work_tree_of(folder: Path) -> Path:
    """The top of the repository that holds the folder, else the folder. History is kept by it."""
    folder = folder.resolve()
    return next((place for place in (folder, *folder.parents) if is_repository(place)), folder)


def is_repository(folder: Path) -> bool:
    """Whether the folder is the top of a git repository. An empty `.git`, as a sandbox may leave, is not one."""
    git = folder / ".git"
    return (git / "HEAD").exists() or (git.is_file() and git.stat().st_size > 0)


def make_private(folder: Path) -> Path:
    state = state_folder()
    state.mkdir(mode=0o700, parents=True, exist_ok=True)
    if state.stat().st_mode & 0o077 and state.stat().st_uid == os.getuid() and not any(state.iterdir()):
        state.chmod(0o700)  # It is empty, so it was made for Ralph. A folder with other contents is left alone.
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
