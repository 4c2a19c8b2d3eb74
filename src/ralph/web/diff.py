"""A patch as files of numbered lines, ready to be coloured."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

_FILE = re.compile(r'diff --git "?a/.* "?b/(.*?)"?$')
_HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)")
_KINDS = {"+": "added", "-": "removed", " ": "same"}


class Line(NamedTuple):
    kind: str
    text: str
    number: int | None = None  # In the new file, or in the old one for a removed line.


@dataclass
class File:
    name: str
    lines: list[Line] = field(default_factory=list)

    def count(self, kind: str) -> int:
        return sum(line.kind == kind for line in self.lines)


def files_of(patch: str) -> list[File]:
    files: list[File] = []
    in_hunk, old, new = False, 0, 0
    for line in patch.removesuffix("\n").split("\n"):
        if (header := _FILE.match(line)) or not files:
            files.append(File(header[1] if header else line))
            in_hunk = False
        elif hunk := _HUNK.match(line):
            in_hunk, old, new = True, int(hunk[1]), int(hunk[2])
            files[-1].lines.append(Line("hunk", line))
        elif in_hunk and (kind := _KINDS.get(line[:1])):
            files[-1].lines.append(Line(kind, line, old if kind == "removed" else new))
            old, new = old + (kind != "added"), new + (kind != "removed")
        elif not line.startswith(("index ", "--- ", "+++ ")):
            files[-1].lines.append(Line("hunk", line))
    return files
