"""Putting files back from a backup of their bytes, and keeping a copy of what that replaces."""

import math
import os
from collections.abc import Collection, Mapping
from pathlib import Path

from ralph.util.files import changed_since, write_atomically


def content_of(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def restore_files(
    wanted: Mapping[Path, bytes | None], copies: Path, quiet_since: float = math.inf, links: Collection[Path] = ()
) -> dict[Path, Path | None]:
    """Gives each file its wanted content, or removes it for None, unless it changed after `quiet_since`.

    Returns the files that differed, each with the copy that was saved in `copies`. Only `links` may be written
    through: any other symbolic link is replaced, since an agent may have pointed it anywhere.
    """
    restored: dict[Path, Path | None] = {}
    for path, content in sorted(wanted.items()):
        if (found := content_of(path)) == content or changed_since(path, quiet_since):
            continue
        copy = restored[path] = None if found is None else copies / f"changed-{os.urandom(3).hex()}-{path.name}"
        if copy:
            write_atomically(copy, found or b"")
        if content is None or (path.is_symlink() and path not in links):
            path.unlink()
        if content is not None:
            write_atomically(path, content)
    return restored
