"""A recorded diff as files of numbered lines."""

import re
from typing import NamedTuple

from msgspec import Struct, field

from ralph.events import Changed, FileChange

_FILE = re.compile(r'diff --git "?a/.* "?b/(.*?)"?$')
_NEW_NAME = re.compile(r'\+\+\+ "?b/(.*?)"?\t?$')  # Unlike the line above, unambiguous if a path holds " b/".
_HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)")
_KINDS = {"+": "added", "-": "removed", " ": "same"}
_SAID_BY_THE_NAME = ("index ", "--- ", "+++ ", "rename from ", "rename to ")


class DiffLine(NamedTuple):
    kind: str
    text: str
    number: int | None = None  # In the new file, or in the old one for a removed line.


class FileDiff(Struct):
    change: FileChange
    lines: list[DiffLine] = field(default_factory=list)

    @property
    def name(self) -> str:
        return " → ".join(dict.fromkeys((self.change.old_path, self.change.path)))


def files_of(changed: Changed) -> list[FileDiff]:
    """Names and counts are git's. An older history has only the text, which may be cut, to take them from."""
    parts = _parse(changed.diff)
    changes = changed.counts or [_counted(name, lines) for name, lines in parts]
    return [FileDiff(change, lines) for change, (_, lines) in zip(changes, parts, strict=False)]


def _counted(name: str, lines: list[DiffLine]) -> FileChange:
    return FileChange(name, name, *(sum(line.kind == kind for line in lines) for kind in ("added", "removed")))


def _parse(patch: str) -> list[tuple[str, list[DiffLine]]]:
    """Each file's name and lines. A file that became a link has the same header twice."""
    parts: list[tuple[str, list[DiffLine]]] = []
    lines: list[DiffLine] = []
    in_hunk, old, new, last_header = False, 0, 0, None
    for line in patch.removesuffix("\n").split("\n"):
        if (header := _FILE.match(line)) or not parts:
            if line != last_header:
                parts.append((header[1] if header else line, lines := []))
            in_hunk, last_header = False, line
        elif hunk := _HUNK.match(line):
            in_hunk, old, new = True, int(hunk[1]), int(hunk[2])
            lines.append(DiffLine("hunk", line))
        elif in_hunk and (kind := _KINDS.get(line[:1])):
            lines.append(DiffLine(kind, line, old if kind == "removed" else new))
            old, new = old + (kind != "added"), new + (kind != "removed")
        elif name := _NEW_NAME.match(line):
            parts[-1] = name[1], lines
        elif not line.startswith(_SAID_BY_THE_NAME):
            lines.append(DiffLine("cut" if line.startswith("[Cut here.") else "hunk", line))
    return parts
