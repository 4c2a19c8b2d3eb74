"""Diffs for reading: git's own list of the changed files, and a fair share of the space for each one's changes."""

import itertools
import mmap
import os
import tempfile
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import IO, NamedTuple

from ralph.changes import ABSENT, Change, Changes
from ralph.events import FileChange
from ralph.workspace.git import Git, checked, nul_join, nul_split

MAX_PATCH_BYTES = 200_000
PLAIN_NAMES = ("-c", "core.quotePath=false")
RAW = ("--raw", "-z", "--no-abbrev", "--ignore-submodules=none")
_LEAST_SHARE = 1000  # Less than this would show little more than a header.


class Patch(NamedTuple):
    files: tuple[FileChange, ...]
    text: str  # It has a part for each of the files, in their order.
    changes: Changes


NO_PATCH = Patch((), "", {})


def read_patch(git: Git, command: Sequence[str], limit: int, env: dict[str, str] | None = None) -> Patch:
    """Runs a diff command, such as `diff-tree A B`, and cuts the files' parts to about `limit` bytes in all."""
    with tempfile.TemporaryFile() as output:
        arguments = (*PLAIN_NAMES, command[0], "-M", *RAW, "--numstat", "--patch", *command[1:])
        exit_code, _, errors = git.run(*arguments, env=env, stdout=output.fileno())
        checked(arguments, exit_code == 0, b"", errors)
        if not os.fstat(output.fileno()).st_size:
            return NO_PATCH
        with mmap.mmap(output.fileno(), 0) as content:
            end_of_list = content.find(b"\0\0") + 1
        output.seek(0)
        changes, numstat = parse_raw(os.fsdecode(output.read(end_of_list)))
        files = parse_numstat(numstat)
        output.read(1)
        spans = dict(zip((file.path for file in files), spans_in(output), strict=False))
        shares = shares_of({path: len(span) for path, span in spans.items()}, limit)
        text = "".join(excerpt(output, span, shares[path]) for path, span in spans.items())
        return Patch(tuple(files), text, changes)


def parse_raw(output: str) -> tuple[Changes, str]:
    """Reads git's `--raw -z`, and also gives what follows that. A rename becomes a removal and an addition."""
    parts, changes = deque(nul_split(output)), {}
    while parts and parts[0].startswith(":"):
        old_mode, new_mode, old_id, new_id, status = parts.popleft()[1:].split()
        old = f"{old_mode} {old_id}" if int(old_mode) else ABSENT
        if status.startswith("R"):
            changes[parts.popleft()], old = Change(old, ABSENT), ABSENT
        changes[parts.popleft()] = Change(old, f"{new_mode} {new_id}" if int(new_mode) else ABSENT)
    return dict(sorted(changes.items())), nul_join(parts)


def parse_numstat(output: str) -> list[FileChange]:
    parts, files = iter(nul_split(output)), []
    for part in parts:
        added, removed, path = part.split("\t", 2)
        old_path, path = (path, path) if path else (next(parts), next(parts))
        files.append(FileChange(path, old_path, *(None if lines == "-" else int(lines) for lines in (added, removed))))
    return files


def spans_in(patch: IO[bytes]) -> list[range]:
    """Where each file's part of the patch lies. A file that became a link has the same header twice."""
    starts, position, header = [], patch.tell(), b""
    for line in patch:
        if line.startswith(b"diff --git ") and line != header:
            starts.append(position)
            header = line
        position += len(line)
    return list(itertools.starmap(range, itertools.pairwise([*starts, position])))


def shares_of(sizes: dict[str, int], budget: int, depth: int = 0) -> dict[str, int]:
    """Divides the budget equally among a folder's files and subfolders, so that no huge one hides the others.

    The smallest go first, and what they do not need goes to the rest.
    """
    if sum(sizes.values()) <= budget:
        return sizes
    if budget < _LEAST_SHARE:
        return dict.fromkeys(sizes, 0)
    if len(sizes) == 1:
        return dict.fromkeys(sizes, budget)
    groups: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for path, size in sizes.items():
        name, slash, _ = path.split("/", depth)[depth].partition("/")
        groups[name + slash][path] = size
    shares: dict[str, int] = {}
    for served, group in enumerate(sorted(groups.values(), key=lambda group: sum(group.values()))):
        given = shares_of(group, min(budget, max(budget // (len(groups) - served), _LEAST_SHARE)), depth + 1)
        budget -= sum(given.values())
        shares |= given
    return shares


def excerpt(patch: IO[bytes], span: range, share: int) -> str:
    """The start of one file's part: always its first line, and a note if there is more."""
    patch.seek(span.start)
    header = patch.readline()
    text = header + patch.read(max(share - len(header), 0))
    note = f"\n[Cut here. {left:,} more bytes are not shown.]\n" if (left := len(span) - len(text)) else ""
    return (text.removesuffix(b"\n") if note else text).decode(errors="replace") + note
