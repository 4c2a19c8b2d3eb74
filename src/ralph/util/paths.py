"""Where Ralph keeps its own files: outside the work tree, beyond an agent's `git clean`."""

import hashlib
import os
from pathlib import Path

import platformdirs
from platformdirs.unix import Unix

CHECKOUT_GIT_FOLDERS = "ralph/checkouts"  # Inside the user's git folder.
BACKLOG_BACKUP_NAME = "held"  # Inside `tree_folder`.

# The variables that move a program's files out of the home folder, with the place that each then names.
_MOVED_BY = {
    ".claude": "$CLAUDE_CONFIG_DIR",
    ".claude.json": "$CLAUDE_CONFIG_DIR",
    ".codex": "$CODEX_HOME",
    ".gemini": "$GEMINI_CLI_HOME/.gemini",
    ".cache": "$XDG_CACHE_HOME",
    ".config": "$XDG_CONFIG_HOME",
    ".local/share": "$XDG_DATA_HOME",
    ".local/state": "$XDG_STATE_HOME",
}


def in_home(name: str) -> Path:
    """Where a path under the home folder is, given the variables that move it."""
    for usual, place in _MOVED_BY.items():
        variable, _, below = place.removeprefix("$").partition("/")
        if Path(name).is_relative_to(usual) and (moved := os.environ.get(variable)):
            return Path(moved, below, Path(name).relative_to(usual)).expanduser().absolute()
    return Path.home() / name


def state_folder() -> Path:
    chosen = os.environ.get("RALPH_HOME")
    return Path(chosen).expanduser().resolve() if chosen else platformdirs.user_state_path("ralph")


def checkouts_home() -> Path:
    """The state folder, unless its path has a space, as on macOS. That breaks many build scripts."""
    state, other = state_folder(), Unix("ralph").user_state_path
    if " " not in str(state) or " " in str(other):
        return state.resolve()
    return other.resolve() / hashlib.sha256(bytes(state)).hexdigest()[:8]


def user_config_file() -> Path:
    return platformdirs.user_config_path("ralph") / "config.json"


def run_folder(run_id: str) -> Path:
    return state_folder() / "runs" / run_id


def tree_folder(work_tree: Path) -> Path:
    """The locks, private git index and backups that belong to one work tree."""
    return state_folder() / "trees" / hashlib.sha256(bytes(work_tree)).hexdigest()[:16]


def issues_folder(work_tree: Path) -> Path:
    """Where `ralph watch` keeps each issue's task, and its artifacts."""
    return tree_folder(work_tree) / "issues"


def workers_folder(work_tree: Path) -> Path:
    """Where a parallel run keeps its workers' checkouts."""
    return checkouts_home() / "trees" / tree_folder(work_tree).name / "worktrees"


def work_tree_of(folder: Path) -> Path:
    """The top of the repository that holds the folder, else the folder. History is kept by it."""
    folder = folder.resolve()
    return next((place for place in (folder, *folder.parents) if is_repository(place)), folder)


def is_repository(folder: Path) -> bool:
    """Whether the folder is the top of a git repository. An empty `.git`, as a sandbox may leave, is not one."""
    git = folder / ".git"
    return (git / "HEAD").exists() or (git.is_file() and git.stat().st_size > 0)


def git_folder(tree: Path) -> Path:
    """The folder with a work tree's HEAD and index."""
    entry = tree / ".git"
    return _named_in(entry, "gitdir:") if entry.is_file() else entry.resolve()


def shared_git_folder(tree: Path) -> Path:
    """The git folder that all of a repository's work trees, and Ralph's checkouts of it, have in common."""
    own = git_folder(tree)
    if own.parent.match(CHECKOUT_GIT_FOLDERS):
        return own.parents[2]
    return _named_in(own / "commondir") if (own / "commondir").is_file() else own


def work_trees_of(tree: Path) -> list[Path]:
    """The user's work trees of the same repository, the main one first. They are all one project."""
    if not is_repository(tree):
        return [tree]
    shared = shared_git_folder(tree)
    main = [tree] if shared == git_folder(tree) else [shared.parent] if shared.name == ".git" else []
    linked = sorted(_named_in(pointer).parent for pointer in shared.glob("worktrees/*/gitdir"))
    return list(dict.fromkeys([*main, *linked, tree]))


def _named_in(pointer: Path, prefix: str = "") -> Path:
    return (pointer.parent / os.fsdecode(pointer.read_bytes()).removeprefix(prefix).strip()).resolve()


def make_private(folder: Path) -> Path:
    state = state_folder()
    state.mkdir(mode=0o700, parents=True, exist_ok=True)
    if state.stat().st_mode & 0o077 and state.stat().st_uid == os.getuid() and not any(state.iterdir()):
        state.chmod(0o700)  # It is empty, so it was made for Ralph. A folder with other contents is left alone.
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
