"""Merging two versions of a text by lines. Git does that, and Ralph settles the conflicts that need no judgement."""

import itertools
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
_HEADING = re.compile(rb"^(#+ |([-=~^])\2\2+\r?$)", re.MULTILINE)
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


def merged_text(git: Git, base: bytes, ours: bytes, theirs: bytes, *, prefer_ours: bool = False) -> bytes | None:
    conflicts, merged = _run_merge(git, (ours, base, theirs), *(["--ours"] if prefer_ours else []))
    return None if conflicts else merged


def has_markers(text: bytes) -> bool:
    """Whether it has any of the markers that `merge_lines` writes. Their labels tell them from its own lines."""
    return bool(_MARKER.search(text))


def settle_nothing(_: Versions) -> None:
    return None


def keep_both(lines: Versions) -> bytes | None:
    """Where both sides have only added lines. Equal lines are not shared, since each may close or open a block."""
    return None if lines.base else lines.landed + lines.own


def keep_both_under_one_heading(lines: Versions) -> bytes | None:
    """Like `keep_both`, for prose. If both sides begin with the same heading, it is written once."""
    landed, own = lines.landed.splitlines(keepends=True), lines.own.splitlines(keepends=True)
    shared = b"".join(
        one for one, _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(landed, own, strict=False))
    )
    if lines.base or not _HEADING.search(shared):
        return keep_both(lines)
    both_end_a_paragraph = not (landed[-1].strip() or own[-1].strip()) and shared not in (lines.landed, lines.own)
    return b"".join(landed[:-1] if both_end_a_paragraph else landed) + lines.own.removeprefix(shared)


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
