"""The diff that a reviewer reads: a list of every changed file, and a fair share of each one's changes."""

import os
import tempfile
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from ralph.changes import Changes, is_file, object_id
from ralph.events import FileChange
from ralph.workspace.git import BIG_FILE_BYTES, Git, nul_join, nul_split
from ralph.workspace.merging import is_lock_file
from ralph.workspace.patches import MAX_PATCH_BYTES, PLAIN_NAMES, excerpt, parse_numstat, shares_of, spans_in
from ralph.workspace.snapshots import Snapshots

_MINIFIED = ("*.min.js", "*.min.mjs", "*.min.css", "*.js.map", "*.mjs.map", "*.css.map")
_DIFF = (*PLAIN_NAMES, "diff-tree", "-r", "-M", "--ignore-submodules=none")


def review_diff(git: Git, older: str, newer: str) -> str:
    """The changes from one tree or commit to another, with a note wherever something is left out."""
    if not (changes := Snapshots(git).compare(older, newer)):
        return ""
    sizes = _sizes(git, changes)
    too_big = [path for path in changes if max(sizes[path]) > BIG_FILE_BYTES]  # Git would load them to find renames.
    compared = (older, newer, "--", *(f":(exclude,literal){path}" for path in too_big))
    with tempfile.TemporaryDirectory() as folder:
        neutral = _neutral_repository(git, Path(folder), older)
        files = parse_numstat(neutral(*_DIFF, "--numstat", "-z", *compared))
        generated = _generated(neutral, [file.path for file in files])
        reasons = {file.path: _why_only_named(file, generated) for file in files}
        neutral(*_DIFF, "--patch", "--output=.git/patch", *compared)
        with Path(folder, ".git/patch").open("rb") as patch:
            spans = {
                file.path: span for file, span in zip(files, spans_in(patch), strict=True) if not reasons[file.path]
            }
            shares = shares_of({path: len(span) for path, span in spans.items()}, MAX_PATCH_BYTES)
            shown = [excerpt(patch, span, shares[path]) for path, span in spans.items() if shares[path]]
    excluded = changes.keys() - {path for file in files for path in (file.path, file.old_path)}
    reasons |= {path: "no room" for path in spans if not shares[path]} | dict.fromkeys(excluded, "too big")
    files += [FileChange(path, path, None, None) for path in excluded]
    cut = {path for path, span in spans.items() if shares[path] < len(span)}
    rows = [
        _row(file, sizes, reasons[file.path], is_cut=file.path in cut)
        for file in sorted(files, key=lambda file: file.path)
    ]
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


def _generated(git: Git, paths: list[str]) -> set[str]:
    parts = nul_split(git("check-attr", "--cached", "-z", "--stdin", "linguist-generated", stdin=nul_join(paths)))
    return {path for path, value in zip(parts[::3], parts[2::3], strict=True) if value in ("set", "true")}


def _why_only_named(file: FileChange, generated: Collection[str]) -> str:
    matches = PurePosixPath(file.path).match
    kinds = {
        "a lock file": is_lock_file(file.path),
        "minified": any(map(matches, _MINIFIED)),
        "generated": file.path in generated,
        "binary": file.added is None,
    }
    return next((kind for kind, applies in kinds.items() if applies), "")


def _row(file: FileChange, sizes: dict[str, tuple[int, int]], reason: str, *, is_cut: bool) -> str:
    names = (path if path.isprintable() else ascii(path) for path in dict.fromkeys((file.old_path, file.path)))
    in_bytes = f"{sizes[file.old_path][0]:,} to {sizes[file.path][1]:,} bytes"
    change = in_bytes if file.added is None else f"+{file.added} -{file.removed}"
    remark = f", not shown: {reason}" if reason else ", cut" if is_cut else ""
    return f"- {' => '.join(names)} ({change}{remark})"
