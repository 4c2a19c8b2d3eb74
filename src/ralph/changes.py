"""Differences between two versions of a work tree, as plain values."""

from collections.abc import Container
from typing import NamedTuple

from ralph.report import Report

Entry = str  # A file as git sees it: "<mode> <object id>".
Entries = dict[str, Entry]
ABSENT: Entry = ""
SUBMODULE_MODE = "160000"


class Change(NamedTuple):
    old: Entry
    new: Entry


Changes = dict[str, Change]


class Candidate(NamedTuple):
    """A task's work, offered to be verified and to land. Its tree is `base` with `changes` applied."""

    base: str  # A commit. It is the empty tree before the first commit, and empty outside git.
    changes: Changes
    done_report: Report | None  # The agent's report that the work is complete, unless verifying has disproved it.


def between(earlier: Changes, later: Changes) -> Changes:
    """What changed from one version to another, given how each differs from the same commit."""
    return combined({path: Change(new, old) for path, (old, new) in earlier.items()}, later)


def combined(first: Changes, second: Changes) -> Changes:
    """The two, one after the other, as one set of changes."""
    paths = sorted(first.keys() | second.keys())
    both = {p: Change((first.get(p) or second[p]).old, (second.get(p) or first[p]).new) for p in paths}
    return {path: change for path, change in both.items() if change.old != change.new}


def without(changes: Changes, paths: Container[str]) -> Changes:
    return {path: change for path, change in changes.items() if path not in paths}


def old_entries(changes: Changes) -> Entries:
    return {path: change.old for path, change in changes.items()}


def new_entries(changes: Changes) -> Entries:
    return {path: change.new for path, change in changes.items()}


def object_id(entry: Entry) -> str:
    return entry.partition(" ")[2]


def is_file(entry: Entry) -> bool:
    """Whether it is a regular file, and not a link, a submodule or nothing."""
    return entry.startswith("100")


def is_executable(entry: Entry) -> bool:
    return entry.startswith("100755")


def is_submodule(entry: Entry) -> bool:
    return entry.startswith(SUBMODULE_MODE)


def nested_repositories(changes: Changes) -> list[str]:
    """The repositories that were added, but not as submodules. A commit would hold none of their files."""
    added = [path for path, change in changes.items() if is_submodule(change.new) and change.old == ABSENT]
    return [] if ".gitmodules" in changes else added


def moved_repositories(changes: Changes) -> dict[str, str]:
    """The nested repositories that have taken the place of one that is gone, each with its earlier path."""
    gone = {path: change.old for path, change in changes.items() if is_submodule(change.old) and change.new == ABSENT}
    pairs = ((path, origin) for path in nested_repositories(changes) for origin in gone)
    return {path: origin for path, origin in pairs if gone[origin] == changes[path].new or _same_name(path, origin)}


def _same_name(path: str, other: str) -> bool:
    return path.rpartition("/")[2] == other.rpartition("/")[2]
