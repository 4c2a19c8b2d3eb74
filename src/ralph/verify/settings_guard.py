"""Guarding Ralph's own settings by their bytes, since git may ignore them, or there may be no git.

They decide what the next run checks and executes, so they are put back after a crash as well.
"""

import math
from pathlib import Path
from typing import NamedTuple

from ralph.config import PROJECT_CONFIG, PROJECT_PROMPTS
from ralph.store.state import State
from ralph.util.files import changed_since, save_copy, write_atomically
from ralph.util.text import listed

_KEY = "seal"


class _Seal(NamedTuple):
    project: str
    files: dict[str, bytes]


def seal_settings(project: Path, state: State) -> None:
    state.set(_KEY, _Seal(str(project), _read(project)))


def restore_settings(state: State, copies: Path, quiet_since: float = math.inf) -> str | None:
    """Says what had to be put back. Files changed after `quiet_since` are a person's."""
    if not (seal := state.get(_KEY, _Seal)):
        return None
    project, before = Path(seal.project), seal.files
    after = _read(project)
    changed = [name for name in sorted(before | after) if before.get(name) != after.get(name)]
    changed = [name for name in changed if not changed_since(project / name, quiet_since)]
    saved = [str(save_copy(copies, Path(name), after[name])) for name in changed if name in after]
    for name in changed:
        (project / name).unlink(missing_ok=True)
        if name in before:
            write_atomically(project / name, before[name])
    state.clear(_KEY)
    if not changed:
        return None
    kept = f"; its version is saved as {listed(saved)}" if saved else ""
    return f"The attempt changed Ralph's settings ({listed(changed)}). They have been put back{kept}."


def _read(project: Path) -> dict[str, bytes]:
    files = (project / PROJECT_CONFIG, *(project / PROJECT_PROMPTS).glob("*"))
    return {str(file.relative_to(project)): file.read_bytes() for file in files if file.is_file()}
