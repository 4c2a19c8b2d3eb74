"""Merging two versions of a text by lines. Git does that, and Ralph settles the conflicts that need no judgement."""

import re
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from ralph.workspace.git import Git

_LABELS = ("the other work", "before both", "this task")
_MARKER = re.compile(rb"^(<{7} the other work|\|{7} before both|>{7} this task)\r?$", re.MULTILINE)
_LONG_MARKERS = "--marker-size=333"  # No heading is underlined with one of these.
_CONFLICT = re.compile(rb"^<{333} [^\n]*\n(.*?)^\|{333} [^\n]*\n(.*?)^={333}\r?\n(.*?)^>{333} [^\n]*\n", re.M | re.S)
_SECTION_START = re.compile(rb"^(?=#+ |[^\r\n]+\r?\n(?:-{3,}|={3,}|~{3,})\r?$)", re.MULTILINE)
_MOST_CONFLICTS_COUNTED = 127  # A higher exit code is an error, as for a binary file.


class Versions(NamedTuple):
    """Of a whole text, or of the lines at one conflict."""

    landed: bytes
    base: bytes
    own: bytes


Settle = Callable[[Versions], bytes | None]  # Gives the lines that take a conflict's place, if it can tell.


class MergedLines(NamedTuple):
    text: bytes
    settled: bool = False  # There were conflicts, and none is left.
    marked: bool = False


def merge_lines(git: Git, texts: Versions, settle: Settle) -> MergedLines | None:
    """Unless every conflict can be settled, all are marked. None if the versions are not text."""
    conflicts, text = _run_merge(git, texts)
    if not conflicts or conflicts > _MOST_CONFLICTS_COUNTED:
        return None if conflicts else MergedLines(text)
    # Otherwise a line that is added after an unfinished last line would count as a change to that.
    newline = b"\r\n" if any(b"\r\n" in version for version in texts) else b"\n"
    ends = Versions(*(newline * (version[-1:] not in (b"", b"\n")) for version in texts))
    ended = [version + end for version, end in zip(texts, ends, strict=True)]
    _, text = _run_merge(git, ended, "--diff3", _LONG_MARKERS)
    if any(settle(Versions(*found)) is None for found in _CONFLICT.findall(text)):
        labels = (part for label in _LABELS for part in ("-L", label))
        return MergedLines(_run_merge(git, ended, "--diff3", *labels)[1], marked=True)
    text = _CONFLICT.sub(lambda found: settle(Versions(*found.groups())) or b"", text)
    return MergedLines(text.removesuffix(ends.landed if ends.own == ends.base else ends.own), settled=True)


def merged_preferring_ours(git: Git, base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    conflicts, merged = _run_merge(git, (ours, base, theirs), "--ours")
    return None if conflicts else merged


def has_markers(text: bytes) -> bool:
    """Whether it has any of the markers that `merge_lines` writes. Their labels tell them from its own lines."""
    return bool(_MARKER.search(text))


def settle_nothing(_: Versions) -> None:
    return None


def keep_both(lines: Versions) -> bytes | None:
    """Where both sides have only added lines. Equal lines are not shared, since each may close or open a block."""
    return None if lines.base else lines.landed + lines.own


def keep_both_by_heading(lines: Versions) -> bytes | None:
    """Like `keep_both`, for prose. Each line stays under its own heading, and one that both have added is shared."""
    if lines.base:
        return None
    (landed_lead, *landed), (own_lead, *own) = _SECTION_START.split(lines.landed), _SECTION_START.split(lines.own)
    shared = b""
    while landed[1:] and own[1:] and landed[0] == own[0]:  # Such as a new version's heading, above its own ones.
        shared, landed, own = shared + landed[0], landed[1:], own[1:]
    headings = [_heading(section) for section in landed]
    is_flat = len({_level(_heading(section)) for section in (*landed, *own)}) == 1
    for section in own:
        if is_flat and (heading := _heading(section)) in headings:
            first = landed[place := headings.index(heading)]
            landed[place] = _joined(first, section.removeprefix(heading).lstrip(b"\r\n"))
        else:
            landed.append(section)
    lead = _joined(landed_lead, own_lead) if landed or shared else landed_lead + own_lead
    return lead + shared + b"".join(landed)


def _heading(section: bytes) -> bytes:
    return b"".join(section.splitlines(keepends=True)[: 1 if section.startswith(b"#") else 2])


def _level(heading: bytes) -> bytes:
    return heading.partition(b" ")[0] if heading.startswith(b"#") else heading.rstrip()[-1:]


def _joined(first: bytes, more: bytes) -> bytes:
    """The lines of both. Empty ones at the end of the first go to the end, unless the second has its own."""
    text, gap = _without_gap(first)
    return text + more + (b"" if _without_gap(more)[1] else gap)


def _without_gap(text: bytes) -> tuple[bytes, bytes]:
    lines = text.splitlines(keepends=True)
    end = max((number for number, line in enumerate(lines, 1) if line.strip()), default=0)
    return b"".join(lines[:end]), b"".join(lines[end:])


def add_to_landed(lines: Versions) -> bytes | None:
    """The landed lines, with any that one's own side has only added before or after those, or the earlier ones."""
    for known in filter(None, (lines.base, lines.landed)):
        before, found, after = (b"\n" + lines.own).partition(b"\n" + known)
        if found:
            return (before + b"\n")[1:] + lines.landed + after
    if not lines.base and lines.own[:1].isspace() and lines.own.partition(b"\n")[0].strip():
        return lines.own + lines.landed  # Indented lines continue the one above them.
    return keep_both(lines) or lines.landed


def take_out(lines: Versions) -> bytes | None:
    """Where one's own side only removes lines, and the landed side has only added others around them."""
    around = (b"\n" + lines.landed).split(b"\n" + lines.base)
    return b"\n".join(around)[1:] if lines.base and not lines.own and len(around) == 2 else None


def _run_merge(git: Git, versions: Sequence[bytes], *options: str) -> tuple[int, bytes]:
    """Gives git's count of conflicts, and the text. The common version is the second of the three."""
    with tempfile.TemporaryDirectory() as scratch:
        files = [Path(scratch, name) for name in ("first", "base", "second")]
        for file, content in zip(files, versions, strict=True):
            file.write_bytes(content)
        return git.run("merge-file", "-p", *options, *map(str, files))[:2]
