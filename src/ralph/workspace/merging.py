"""Comparing and merging versions of files by their content."""

import os
import tempfile
from pathlib import Path, PurePosixPath

from ralph.changes import ABSENT, Change, Changes, Entry, is_file, is_submodule, object_id
from ralph.workspace.git import BIG_FILE_BYTES, Git


def builds_on(git: Git, now: Entry, change: Change) -> bool:
    """Whether a file's present version is closer, by lines, to the change's result than to what it started from."""
    if now in (change.new, change.old) or ABSENT in (now, change.new):
        return now == change.new
    old, new, present = (_lines(git, entry) for entry in (*change, now))
    return old is not None and new is not None and present is not None and len(present ^ new) < len(present ^ old)


def merged_entry(git: Git, base: Entry, ours: Entry, theirs: Entry) -> Entry | None:
    """The file with both sides' changes, or None if they conflict. Files too large to diff always do."""
    if base in (ours, theirs) or ours == theirs:
        return theirs if ours == base else ours
    if not all(is_file(entry) for entry in (base, ours, theirs)):
        return None
    contents = [content for entry in (base, ours, theirs) if (content := _content(git, entry)) is not None]
    if len(contents) < 3 or (merged := merged_text(git, *contents)) is None:
        return None
    mode = theirs[:6] if ours[:6] == base[:6] else ours[:6]
    return f"{mode} {git.store_blob(os.fsdecode(merged))}"


def merged_text(git: Git, base: bytes, ours: bytes, theirs: bytes, *, prefer_ours: bool = False) -> bytes | None:
    with tempfile.TemporaryDirectory() as scratch:
        files = [Path(scratch, name) for name in ("ours", "base", "theirs")]
        for file, content in zip(files, (ours, base, theirs), strict=True):
            file.write_bytes(content)
        exit_code, merged, _ = git.run("merge-file", "-p", *(["--ours"] if prefer_ours else []), *map(str, files))
    return None if exit_code else merged


def file_meets_folder(ours: Changes, theirs: Changes) -> bool:
    """Whether one side has a file where the other has a folder."""

    def files_and_folders(changes: Changes) -> tuple[set[str], set[str]]:
        files = {path for path, change in changes.items() if change.new != ABSENT}
        return files, {str(folder) for path in files for folder in PurePosixPath(path).parents}

    (our_files, our_folders), (their_files, their_folders) = files_and_folders(ours), files_and_folders(theirs)
    return bool(our_files & their_folders or their_files & our_folders)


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
