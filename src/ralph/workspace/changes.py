"""Differences between two states of a tree, as plain values."""

from typing import NamedTuple

from ralph.workspace.git import fields, joined

Entry = str  # A file as git sees it: "<mode> <object id>".
Entries = dict[str, Entry]
ABSENT: Entry = ""
_SUBMODULE_MODE = "160000"


class Change(NamedTuple):
    old: Entry
    new: Entry


Changes = dict[str, Change]


def parse_raw(output: str) -> Changes:
    """Reads git's `--raw -z --no-renames`."""
    parts = fields(output)
    changes = {}
    for summary, path in zip(parts[::2], parts[1::2], strict=True):
        old_mode, new_mode, old_id, new_id, _ = summary.removeprefix(":").split()
        changes[path] = Change(_entry(old_mode, old_id), _entry(new_mode, new_id))
    return changes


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


def index_info(entries: Entries, id_length: int) -> str:
    """Input for `git update-index -z --index-info`. Removals go first, to make room for additions."""
    removal = f"0 {'0' * id_length}"
    ordered = sorted(entries.items(), key=lambda pair: pair[1] != ABSENT)
    return joined(f"{entry or removal}\t{path}" for path, entry in ordered)


def _entry(mode: str, identifier: str) -> Entry:
    return f"{mode} {identifier}" if int(mode) else ABSENT
