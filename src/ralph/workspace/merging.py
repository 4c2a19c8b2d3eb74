"""Comparing and merging versions of files by their content."""

import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

from ralph.changes import ABSENT, Change, Changes, Entry, combined, is_file, is_submodule, object_id
from ralph.workspace.git import BIG_FILE_BYTES, Git

How = Literal["merged", "kept both", "marked", "lock file", "unmerged"]

_LOCK_FILES = (
    *("*.lock", "*.lockb", "*.lockfile", "*.lock.json", "*.lock.hcl", "package-lock.json", "npm-shrinkwrap.json"),
    *("pnpm-lock.yaml", "go.sum", "go.work.sum", "Package.resolved", "pylock.toml"),
)
_LABELS = ("the other work", "before both", "this task")
_MARKER = re.compile(rb"^(<{7} the other work|\|{7} before both|>{7} this task)\r?$", re.MULTILINE)
_LONG_MARKERS = "--marker-size=333"  # No heading is underlined with one of these.
_REPLACED_LINES = re.compile(rb"^\|{333} .*\n(?!={333}\r?\n)", re.MULTILINE)
_MOST_CONFLICTS_COUNTED = 127  # A higher exit code is an error, as for a binary file.


class Merged(NamedTuple):
    """A task's work on top of what has landed since."""

    changes: Changes
    how: dict[str, How]  # For each file that both have changed.

    def files(self, *kinds: How) -> list[str]:
        return sorted(path for path, how in self.how.items() if how in kinds)

    @property
    def conflicts(self) -> list[str]:
        return self.files("marked", "lock file", "unmerged")


def merge(git: Git, work: Changes, landed: Changes, *, lock_files_conflict: bool = False) -> Merged:
    """Both start from the same tree. A file that is not merged by lines stays as it has landed."""
    changes, how = dict(work), dict[str, How]()
    for path in work.keys() & landed.keys():
        (base, ours), theirs = work[path], landed[path].new
        is_generated = lock_files_conflict and ours != theirs and is_lock_file(path)
        entry, how[path] = (theirs, "lock file") if is_generated else merge_file(git, base, ours, theirs)
        changes[path] = Change(theirs, entry)
    for path in in_the_way(work, landed):
        del changes[path]
        how[path] = "unmerged"
    return Merged(combined(changes, {}), how)


def builds_on(git: Git, now: Entry, change: Change) -> bool:
    """Whether a file's present version is closer, by lines, to the change's result than to what it started from."""
    if now in (change.new, change.old) or ABSENT in (now, change.new):
        return now == change.new
    old, new, present = (_lines(git, entry) for entry in (*change, now))
    return old is not None and new is not None and present is not None and len(present ^ new) < len(present ^ old)


def merge_file(git: Git, base: Entry, ours: Entry, theirs: Entry) -> tuple[Entry, How]:
    """Merges a task's version of a file, `ours`, with the one that has landed. A file too large to diff is unmerged."""
    if base in (ours, theirs) or ours == theirs:
        return theirs if ours == base else ours, "merged"
    if not (is_file(ours) and is_file(theirs) and (is_file(base) or base == ABSENT)):
        return theirs, "unmerged"
    contents = [content for entry in (theirs, base, ours) if (content := _content(git, entry)) is not None]
    if len(contents) < 3:
        return theirs, "unmerged"
    text, how = _merge_lines(git, contents, may_keep_both=base != ABSENT)
    mode = theirs[:6] if ours[:6] == base[:6] else ours[:6]
    return theirs if how == "unmerged" else f"{mode} {git.store_blob(os.fsdecode(text))}", how


def merged_text(git: Git, base: bytes, ours: bytes, theirs: bytes, *, prefer_ours: bool = False) -> bytes | None:
    conflicts, merged = _run_merge(git, (ours, base, theirs), *(["--ours"] if prefer_ours else []))
    return None if conflicts else merged


def has_conflict_markers(git: Git, entry: Entry) -> bool:
    """Whether a file has any of the markers that `merge_file` writes. Their labels tell them from its own text."""
    return bool(_MARKER.search(_content(git, entry) or b""))


def is_lock_file(path: str) -> bool:
    return any(map(PurePosixPath(path).match, _LOCK_FILES))


def in_the_way(ours: Changes, theirs: Changes) -> set[str]:
    """Those of our files that are where they have a folder, or inside what is a file of theirs."""
    our_files, their_files = ({path for path in side if side[path].new != ABSENT} for side in (ours, theirs))
    their_folders = {folder for path in their_files for folder in _folders(path)}
    return {path for path in our_files if path in their_folders or not their_files.isdisjoint(_folders(path))}


def _folders(path: str) -> list[str]:
    return [str(folder) for folder in PurePosixPath(path).parents]


def _merge_lines(git: Git, versions: Sequence[bytes], *, may_keep_both: bool) -> tuple[bytes, How]:
    """Where both sides have only added lines at one place, the landed ones come first and the task's follow."""
    conflicts, text = _run_merge(git, versions)
    if not conflicts or conflicts > _MOST_CONFLICTS_COUNTED:
        return text, "unmerged" if conflicts else "merged"
    # Otherwise a line that is added after an unfinished last line would count as a change to that.
    newline = b"\r\n" if any(b"\r\n" in version for version in versions) else b"\n"
    landed_end, base_end, own_end = ends = [newline * (text[-1:] not in (b"", b"\n")) for text in versions]
    ended = [version + end for version, end in zip(versions, ends, strict=True)]
    if not may_keep_both or _REPLACED_LINES.search(_run_merge(git, ended, "--diff3", _LONG_MARKERS)[1]):
        return _run_merge(git, ended, "--diff3", *(part for label in _LABELS for part in ("-L", label)))[1], "marked"
    _, text = _run_merge(git, ended, "--diff3", "--union")  # Without --diff3, lines that both added would be shared.
    return text.removesuffix(landed_end if own_end == base_end else own_end), "kept both"


def _run_merge(git: Git, versions: Sequence[bytes], *options: str) -> tuple[int, bytes]:
    """Gives git's count of conflicts, and the text. The common version is the second of the three."""
    with tempfile.TemporaryDirectory() as scratch:
        files = [Path(scratch, name) for name in ("first", "base", "second")]
        for file, content in zip(files, versions, strict=True):
            file.write_bytes(content)
        return git.run("merge-file", "-p", *options, *map(str, files))[:2]


def _content(git: Git, entry: Entry) -> bytes | None:
    """None for a submodule, a file that is too large, or an object that git no longer has."""
    if entry == ABSENT:
        return b""
    name = object_id(entry)
    exit_code, size, _ = git.run("cat-file", "-s", name)
    if exit_code or is_submodule(entry) or int(size) > BIG_FILE_BYTES:
        return None
    return git.run("cat-file", "blob", name)[1]


def _lines(git: Git, entry: Entry) -> set[bytes] | None:
    content = _content(git, entry)
    return None if content is None else {line.strip() for line in content.splitlines()} - {b""}
