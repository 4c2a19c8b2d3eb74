"""The diff that a reviewer reads: a list of every changed file, and a fair share of each one's changes."""

import itertools
import os
import tempfile
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path, PurePosixPath
from typing import BinaryIO, NamedTuple

from ralph.changes import Changes, is_file, object_id
from ralph.workspace.git import BIG_FILE_BYTES, Git, nul_join, nul_split
from ralph.workspace.snapshots import Snapshots

MAX_PATCH_BYTES = 200_000
_LEAST_SHARE = 1000  # Less than this would show little more than a header.
_LOCK_FILES = (
    *("*.lock", "*.lockb", "*.lockfile", "*.lock.json", "*.lock.hcl", "package-lock.json", "npm-shrinkwrap.json"),
    *("pnpm-lock.yaml", "go.sum", "go.work.sum", "Package.resolved", "pylock.toml"),
)
_MINIFIED = ("*.min.js", "*.min.mjs", "*.min.css", "*.js.map", "*.mjs.map", "*.css.map")
_DIFF = ("-c", "core.quotePath=false", "diff-tree", "-r", "-M", "--ignore-submodules=none")


class _File(NamedTuple):
    path: str
    old_path: str  # It differs from `path` if the file was renamed.
    lines: str  # How many were added and removed. It is empty for a binary file.


def review_diff(git: Git, older: str, newer: str) -> str:
    """The changes from one tree or commit to another, with a note wherever something is left out."""
    if not (changes := Snapshots(git).compare(older, newer)):
        return ""
    sizes = _sizes(git, changes)
    too_big = [path for path in changes if max(sizes[path]) > BIG_FILE_BYTES]  # Git would load them to find renames.
    compared = (older, newer, "--", *(f":(exclude,literal){path}" for path in too_big))
    with tempfile.TemporaryDirectory() as folder:
        neutral = _neutral_repository(git, Path(folder), older)
        files = _parse_numstat(neutral(*_DIFF, "--numstat", "-z", *compared))
        generated = _generated(neutral, [file.path for file in files])
        reasons = {file.path: _why_only_named(file, generated) for file in files}
        neutral(*_DIFF, "--patch", "--output=.git/patch", *compared)
        with Path(folder, ".git/patch").open("rb") as patch:
            spans = {file.path: span for file, span in zip(files, _spans(patch), strict=True) if not reasons[file.path]}
            shares = _shares({path: len(span) for path, span in spans.items()}, MAX_PATCH_BYTES)
            shown = [_excerpt(patch, span, shares[path]) for path, span in spans.items() if shares[path]]
    excluded = changes.keys() - {path for file in files for path in (file.path, file.old_path)}
    reasons |= {path: "no room" for path in spans if not shares[path]} | dict.fromkeys(excluded, "too big")
    files += [_File(path, path, "") for path in excluded]
    cut = {path for path, span in spans.items() if shares[path] < len(span)}
    rows = [_row(file, sizes, reasons[file.path], is_cut=file.path in cut) for file in sorted(files)]
    if cut or any(reasons.values()):
        rows += ["", f"To read what is cut or not shown, run: git diff --text {older[:12]} {newer[:12]} -- FILE"]
    return "\n".join(["Changed files:", *rows, "", "".join(shown)]).rstrip("\n")


def _sizes(git: Git, changes: Changes) -> dict[str, tuple[int, int]]:
    """Each file's bytes before and after. Asking also makes a partial clone fetch the files."""
    ids = {entry: object_id(entry) for change in changes.values() for entry in change if is_file(entry)}
    sizes = git.blob_sizes(set(ids.values()))
    size_of = {entry: sizes[name] for entry, name in ids.items()}
    return {path: (size_of.get(old, 0), size_of.get(new, 0)) for path, (old, new) in changes.items()}


def _neutral_repository(git: Git, folder: Path, older: str) -> Git:
    """A repository with the same objects, in which the attributes are those of `older`.

    In the real one, git would obey any attributes that the agent has left, in the tree or outside it.
    """
    neutral = git.in_checkout(folder)
    neutral("init", "--quiet", "--template=", f"--object-format={'sha256' if len(older) == 64 else 'sha1'}")
    (folder / ".git/objects/info/alternates").write_bytes(os.fsencode(git.user_git.common_directory / "objects"))
    neutral("config", "core.attributesFile", os.devnull)
    neutral("read-tree", older)
    return neutral


def _parse_numstat(output: str) -> list[_File]:
    parts, files = iter(nul_split(output)), []
    for part in parts:
        added, removed, path = part.split("\t", 2)
        old_path, path = (path, path) if path else (next(parts), next(parts))
        files.append(_File(path, old_path, "" if added == "-" else f"+{added} -{removed}"))
    return files


def _generated(git: Git, paths: list[str]) -> set[str]:
    parts = nul_split(git("check-attr", "--cached", "-z", "--stdin", "linguist-generated", stdin=nul_join(paths)))
    return {path for path, value in zip(parts[::3], parts[2::3], strict=True) if value in ("set", "true")}


def _why_only_named(file: _File, generated: Collection[str]) -> str:
    matches = PurePosixPath(file.path).match
    kinds = {
        "a lock file": any(map(matches, _LOCK_FILES)),
        "minified": any(map(matches, _MINIFIED)),
        "generated": file.path in generated,
        "binary": not file.lines,
    }
    return next((kind for kind, applies in kinds.items() if applies), "")


def _spans(patch: BinaryIO) -> list[range]:
    """Where each file's part of the patch lies. A file that became a link has the same header twice."""
    starts, position, header = [], 0, b""
    for line in patch:
        if line.startswith(b"diff --git ") and line != header:
            starts.append(position)
            header = line
        position += len(line)
    return list(itertools.starmap(range, itertools.pairwise([*starts, position])))


def _shares(sizes: dict[str, int], budget: int, depth: int = 0) -> dict[str, int]:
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
        given = _shares(group, min(budget, max(budget // (len(groups) - served), _LEAST_SHARE)), depth + 1)
        budget -= sum(given.values())
        shares |= given
    return shares


def _excerpt(patch: BinaryIO, span: range, share: int) -> str:
    patch.seek(span.start)
    text = patch.read(share).decode(errors="replace")
    return text if share == len(span) else f"{text}\n[Cut here. {len(span) - share:,} more bytes are not shown.]\n"


def _row(file: _File, sizes: dict[str, tuple[int, int]], reason: str, *, is_cut: bool) -> str:
    names = (path if path.isprintable() else ascii(path) for path in dict.fromkeys((file.old_path, file.path)))
    change = file.lines or f"{sizes[file.old_path][0]:,} to {sizes[file.path][1]:,} bytes"
    remark = f", not shown: {reason}" if reason else ", cut" if is_cut else ""
    return f"- {' => '.join(names)} ({change}{remark})"
