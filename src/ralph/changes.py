"""Differences between two states of a tree, as plain values."""

from typing import NamedTuple

Entry = str  # A file as git sees it: "<mode> <object id>".
Entries = dict[str, Entry]
ABSENT: Entry = ""
_SUBMODULE_MODE = "160000"


class Change(NamedTuple):
    old: Entry
    new: Entry


Changes = dict[str, Change]


def between(earlier: Changes, later: Changes) -> Changes:
    """What changed from one state to another, given how each differs from the same commit."""
    changes = {}
    for path in sorted(earlier.keys() | later.keys()):
        old = earlier[path].new if path in earlier else later[path].old
        new = later[path].new if path in later else earlier[path].old
        if old != new:
            changes[path] = Change(old, new)
    return changes


def before(changes: Changes) -> Entries:
    return {path: change.old for path, change in changes.items()}


def after(changes: Changes) -> Entries:
    return {path: change.new for path, change in changes.items()}


def object_id(entry: Entry) -> str:
    return entry.partition(" ")[2]


def is_submodule(entry: Entry) -> bool:
    return entry.startswith(_SUBMODULE_MODE)


def submodule_entry(commit: str) -> Entry:
    return f"{_SUBMODULE_MODE} {commit}"
