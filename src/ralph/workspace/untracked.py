"""Finding the files that git does not track, and that writing a task's changes would destroy."""

import os
from pathlib import Path, PurePosixPath

from ralph.changes import ABSENT, Changes


def untracked_conflicts(root: Path, changes: Changes) -> list[str]:
    """Files and folders, ignored ones included, that stand where the changes add something."""
    removed = {root / path for path, change in changes.items() if change.new == ABSENT}
    found = []
    for path in (path for path, change in changes.items() if change.old == ABSENT):
        places = [root / place for place in reversed(PurePosixPath(path).parents[:-1])]
        blocking = next((place for place in places if os.path.lexists(place) and not _is_folder(place)), root / path)
        inside = (file for file in blocking.rglob("*") if not _is_folder(file)) if _is_folder(blocking) else [blocking]
        if os.path.lexists(blocking) and any(file not in removed for file in inside):
            found.append(str(blocking.relative_to(root)))
    return list(dict.fromkeys(found))


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()
