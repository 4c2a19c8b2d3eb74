"""Parses a git patch into files of numbered lines."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

_FILE = re.compile(r'diff --git "?a/.* "?b/(.*?)"?$')
_NEW_NAME = re.compile(r'\+\+\+ "?b/(.*?)"?\t?$')  # Unlike the line above, unambiguous if a path holds " b/".
_HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)")
_KINDS = {"+": "added", "-": "removed", " ": "same"}


class DiffLine(NamedTuple):
    kind: str
    text: str
    number: int | None = None  # In the new file, or in the old one for a removed line.


@dataclass
class FileDiff:
    name: str
    lines: list[DiffLine] = field(default_factory=list)

    def count(self, kind: str) -> int:
        return sum(line.kind == kind for line in self.lines)


def parse_diff(patch: str) -> list[FileDiff]:
    files: list[FileDiff] = []
    in_hunk, old, new = False, 0, 0
    for line in patch.removesuffix("\n").split("\n"):
        if (header := _FILE.match(line)) or not files:
            files.append(FileDiff(header[1] if header else line))
            in_hunk = False
        elif hunk := _HUNK.match(line):
            in_hunk, old, new = True, int(hunk[1]), int(hunk[2])
            files[-1].lines.append(DiffLine("hunk", line))
        elif in_hunk and (kind := _KINDS.get(line[:1])):
            files[-1].lines.append(DiffLine(kind, line, old if kind == "removed" else new))
            old, new = old + (kind != "added"), new + (kind != "removed")
        elif name := _NEW_NAME.match(line):
            files[-1].name = name[1]
        elif not line.startswith(("index ", "--- ", "+++ ")):
            files[-1].lines.append(DiffLine("hunk", line))
    return files
