"""Comparing and merging versions of files by their content."""

import os
import re
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

from ralph.changes import ABSENT, Change, Changes, Entry, combined, is_file, is_submodule, object_id
from ralph.workspace import line_merge
from ralph.workspace.git import BIG_FILE_BYTES, Git
from ralph.workspace.line_merge import Settle, Versions

How = Literal["merged", "settled", "marked", "lock file", "unmerged"]

_LOCK_FILES = (
    *("*.lock", "*.lockb", "*.lockfile", "*.lock.json", "*.lock.hcl", "package-lock.json", "npm-shrinkwrap.json"),
    *("pnpm-lock.yaml", "go.sum", "go.work.sum", "Package.resolved", "pylock.toml"),
)
_PROSE = re.compile(r"\.(md|markdown|rst|adoc|txt)$|(^|/)(changes|changelog|history|news)$", re.IGNORECASE)
_NO_FILE = Change(ABSENT, ABSENT)
_MOST_FILES_COMPARED = 100  # To find where an edited file has moved to.


class Merged(NamedTuple):
    """A task's work on top of what has landed since."""

    changes: Changes
    how: dict[str, How]  # For each file that both have changed.
    followed: dict[str, str]  # The new name of each file that one has edited and the other has moved.

    def set(self, path: str, change: Change, how: How) -> None:
        self.changes[path], self.how[path] = change, how

    def files(self, *kinds: How) -> list[str]:
        return sorted(path for path, how in self.how.items() if how in kinds)

    @property
    def conflicts(self) -> list[str]:
        return self.files("marked", "lock file", "unmerged")


def merge(git: Git, work: Changes, upstream: Changes, settle: Settle | None = None) -> Merged:
    """Both start from the same tree. A file that is not merged by lines stays as it has landed.

    Without `settle`, lines that both have added are all kept, and a lock file that both have changed is a conflict.
    """
    merged = Merged(dict(work), {}, {})
    for path, base in _common_bases(git, work, upstream, merged).items():
        in_work, in_upstream, decided = work[path].new, upstream[path].new, merged.how.keys()
        rule = settle or (line_merge.keep_both_by_heading if _PROSE.search(path) else line_merge.keep_both)
        if not settle and in_work != in_upstream and is_lock_file(path):
            merged.set(path, Change(in_upstream, in_upstream), "lock file")
        elif in_work == ABSENT != in_upstream and (new := _moved_to(git, base, work, upstream.keys() | decided)):
            entry, how = merge_file(git, base, work[new].new, in_upstream, rule)
            merged.set(new, Change(ABSENT, entry), how)
            merged.changes[path], merged.followed[path] = Change(in_upstream, ABSENT), new
        elif in_upstream == ABSENT != in_work and (new := _moved_to(git, base, upstream, work.keys() | decided)):
            entry, how = merge_file(git, base, in_work, upstream[new].new, rule)
            merged.set(new, Change(upstream[new].new, entry), how)
            merged.changes[path], merged.followed[path] = _NO_FILE, new
        else:
            entry, how = merge_file(git, base, in_work, in_upstream, rule)
            merged.set(path, Change(in_upstream, entry), how)
    for path in in_the_way(merged.changes, upstream):
        merged.set(path, _NO_FILE, "unmerged")
    return merged._replace(changes=combined(merged.changes, {}))


def _common_bases(git: Git, work: Changes, upstream: Changes, merged: Merged) -> dict[str, Entry]:
    """What each file that both have changed was before, also under a name that both have moved it to.

    A file that one has moved, and the other has deleted or moved elsewhere, goes into `merged` as a conflict.
    """
    bases = {path: work[path].old for path in sorted(work.keys() & upstream.keys())}
    for path in [path for path in bases if work[path].new == upstream[path].new == ABSENT]:
        here, there = (_moved_to(git, bases[path], side, set()) for side in (work, upstream))
        if here and here == there:
            bases[here] = bases[path]
        elif here or there:
            if here and here not in upstream:
                merged.changes.pop(here, None)
            merged.set(path, _NO_FILE, "unmerged")
            del bases[path]
    return bases


def merge_file(git: Git, base: Entry, in_work: Entry, in_upstream: Entry, settle: Settle) -> tuple[Entry, How]:
    """Merges a task's version of a file with the one that has landed. A file too large to diff is unmerged."""
    if base in (in_work, in_upstream) or in_work == in_upstream:
        return in_upstream if in_work == base else in_work, "merged"
    if not (is_file(in_work) and is_file(in_upstream) and (is_file(base) or base == ABSENT)):
        return in_upstream, "unmerged"
    contents = [content for entry in (in_upstream, base, in_work) if (content := _content(git, entry)) is not None]
    settle = line_merge.settle_nothing if base == ABSENT else settle  # Two whole files are not additions to one.
    if len(contents) < 3 or not (merged := line_merge.merge_lines(git, Versions(*contents), settle)):
        return in_upstream, "unmerged"
    mode = in_upstream[:6] if in_work[:6] == base[:6] else in_work[:6]
    entry = f"{mode} {git.store_blob(os.fsdecode(merged.text))}"
    return entry, "marked" if merged.marked else "settled" if merged.settled else "merged"


def rebased(git: Git, change: Change, committed: Change) -> Change:
    """An uncommitted change as a change to the file's newer commit. Where the two conflict, it replaces that."""
    entry, how = merge_file(git, committed.old, change.new, committed.new, line_merge.settle_nothing)
    return Change(committed.new, entry if how == "merged" else change.new)


def builds_on(git: Git, now: Entry, change: Change) -> bool:
    """Whether a file's present version is closer, by lines, to the change's result than to what it started from."""
    if now in (change.new, change.old) or ABSENT in (now, change.new):
        return now == change.new
    old, new, present = (_lines(git, entry) for entry in (*change, now))
    return old is not None and new is not None and present is not None and len(present ^ new) < len(present ^ old)


def lacks_lines_of(git: Git, now: Entry, change: Change) -> bool:
    """Whether a file's present version is without a line that the change had added."""
    if now == change.new:
        return False
    old, new, present = (_lines(git, entry) or set() for entry in (*change, now))
    return bool(new - old - present)


def is_lock_file(path: str) -> bool:
    return any(map(PurePosixPath(path).match, _LOCK_FILES))


def in_the_way(in_work: Changes, in_upstream: Changes) -> set[str]:
    """Those of the work's files that are where upstream has a folder, or inside what is a file there."""
    our_files, their_files = ({path for path in side if side[path].new != ABSENT} for side in (in_work, in_upstream))
    their_folders = {folder for path in their_files for folder in _folders(path)}
    return {path for path in our_files if path in their_folders or not their_files.isdisjoint(_folders(path))}


def _folders(path: str) -> list[str]:
    return [str(folder) for folder in PurePosixPath(path).parents]


def _moved_to(git: Git, file: Entry, side: Changes, taken: set[str]) -> str | None:
    """The side's new file that is this one under another name: the same, or with over half of the same lines."""
    added = {path: new for path, (old, new) in side.items() if old == ABSENT and is_file(new) and path not in taken}
    if same := [path for path in added if object_id(added[path]) == object_id(file)]:
        return same[0]
    if len(added) > _MOST_FILES_COMPARED or not (lines := _lines(git, file)):
        return None
    others = ((path, _lines(git, entry) or set()) for path, entry in added.items())
    share, path = max(
        ((len(lines & other) / max(len(lines), len(other)), path) for path, other in others), default=(0, "")
    )
    return path if share > 0.5 else None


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
