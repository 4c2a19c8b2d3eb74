"""Finding the user's git hooks, and letting a commit in a checkout run them."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path

from ralph.util.files import remove
from ralph.workspace.git import Git

_COMMIT_HOOKS = ("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit", "reference-transaction")
_NO_PUSH = "/hooks-do-not-push-from-a-checkout/"


def hooks_directory(git: Git) -> Path:
    """Where the user's hooks are. A checkout uses its own copy of a folder of hooks only if it has one."""
    users = git.user_git
    folder = Path(users.config.get("core.hookspath") or users.common_directory / "hooks").expanduser()
    own = git.root / folder
    return own if own.is_dir() else users.root / folder


def commit_hooks(git: Git) -> list[Path]:
    folder = hooks_directory(git)
    return [folder / hook for hook in _COMMIT_HOOKS if os.access(folder / hook, os.X_OK)]


@contextlib.contextmanager
def user_hooks(git: Git) -> Iterator[None]:
    """Has a checkout's commit run the user's hooks. At other times it has none, so no installer can write to theirs.

    Their pushes are refused, since the commit is not on the run's branch yet, and may never be.
    """
    link, config = git.directory / "hooks", git.directory / "commit.config"
    remove(link)
    link.symlink_to(hooks_directory(git))
    quoted = json.dumps(str(hooks_directory(git)), ensure_ascii=False)
    config.write_bytes(os.fsencode(f'[core]\n\thooksPath = {quoted}\n[url "{_NO_PUSH}"]\n\tpushInsteadOf =\n'))
    try:
        yield
    finally:
        link.unlink()
        config.unlink()


@contextlib.contextmanager
def on_branch(git: Git, ref: str) -> Iterator[None]:
    """Puts a checkout's HEAD on its own copy of the branch, since hooks often read the branch's name."""
    git("update-ref", ref, "HEAD")
    git("symbolic-ref", "HEAD", ref)
    try:
        yield
    finally:
        git("update-ref", "--no-deref", "HEAD", "HEAD")
