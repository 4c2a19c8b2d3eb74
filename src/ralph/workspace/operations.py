"""Telling whether a merge, a rebase or the like is waiting for somebody to finish it."""

import functools
import os
from pathlib import Path

from ralph.workspace.git import Git

_OPERATIONS = {
    "rebase-apply/applying": "am",
    "rebase-apply/onto": "rebase",
    "rebase-merge": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "sequencer": "cherry-pick",
    "BISECT_START": "bisect",
}


def operations_in_progress(git: Git) -> list[str]:
    """The names of those git commands."""
    return list(dict.fromkeys(name for file, name in _operation_files(git.directory) if os.access(file, os.F_OK)))


def unfinished_operation(git: Git, *, conflicts: bool = True) -> str | None:
    """Says what the user is in the middle of, if anything. A commit now would finish it for them, wrongly."""
    for name in operations_in_progress(git):
        noun, abort = "`git am`" if name == "am" else name, "reset" if name == "bisect" else "--abort"
        return f"A {noun} is in progress. Finish it, or run `git {name} {abort}`."
    if conflicts and git("ls-files", "--unmerged"):
        return "Some files have unresolved conflicts. `git status` lists them."
    return None


@functools.lru_cache(maxsize=256)
def _operation_files(directory: Path) -> tuple[tuple[Path, str], ...]:
    return tuple((directory / file, name) for file, name in _OPERATIONS.items())
