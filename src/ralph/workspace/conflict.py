"""What an agent is told of a conflict in its task's work, and whether it has resolved that."""

import re
from collections.abc import Callable, Mapping

from ralph.changes import Entry, is_file, object_id
from ralph.log import Log
from ralph.report import Report
from ralph.store.keys import CONFLICT, Conflict
from ralph.store.tree_store import TreeStore
from ralph.util.files import MAX_FILE_BYTES, small_content
from ralph.util.text import keep_start, listed
from ralph.workspace.line_merge import has_markers
from ralph.workspace.merging import Merged
from ralph.workspace.task_tree import TaskTree

_MOST_OTHERS, _MOST_CHARS_EACH, _MOST_PATHS = 5, 3000, 100
_GITS_MARKER = re.compile(rb"^<{7} ", re.MULTILINE)


def store_conflict(
    tree: TaskTree, store: TreeStore, merged: Merged, others: list[str], saved: tuple[str, Report | None], log: Log
) -> None:
    """`saved` is the ref of the task's work from before, and its report. It is stored before any marker is written."""
    files = merged.files("marked"), merged.files("lock file"), merged.files("unmerged")
    store.set(CONFLICT.of(tree.task_key), Conflict(*files, others, *saved))
    log.info(f"An agent is to resolve the conflict in {listed(merged.conflicts)}.")


def descriptions_of_commits(
    tree: TaskTree, commits: str, paths: list[str], known: Mapping[str | None, str]
) -> list[str]:
    """What those of the commits that changed these files were for: as `known` has it, or else their messages."""
    touching = ("rev-list", f"--max-count={_MOST_OTHERS}", commits, "--", *paths[:_MOST_PATHS])
    texts = (
        known.get(commit) or tree.git("log", "-1", "--no-show-signature", "--format=%B", commit)
        for commit in tree.git("--literal-pathspecs", *touching, ok=(0, 128)).split()
    )
    return [keep_start(text.strip(), _MOST_CHARS_EACH) for text in texts]


def why_unresolved(tree: TaskTree) -> str:
    """Names the files that have gained Ralph's conflict markers. No check may read those files, so Ralph looks.

    It does so for all work, since an agent may also take such a file from a parked task's ref.
    """
    marked = _files_that_gained(tree, has_markers)
    return f"Conflict markers are left in {listed(marked)}. Resolve the conflict, and remove them." if marked else ""


def files_with_gits_markers(tree: TaskTree) -> list[str]:
    """An agent's own `git stash pop` can leave them. A file may also show them on purpose, so they fail no attempt."""
    return _files_that_gained(tree, _GITS_MARKER.search)


def _files_that_gained(tree: TaskTree, is_marked: Callable[[bytes], object]) -> list[str]:
    def was_marked(entry: Entry) -> bool:
        return is_file(entry) and any(map(is_marked, tree.git.read_blobs([object_id(entry)]).values()))

    work = tree.candidate.changes
    marked = (path for path in work if is_marked(small_content(tree.root / path, MAX_FILE_BYTES)))
    return [path for path in marked if not was_marked(work[path].old)]


def say_what_was_merged(merged: Merged, log: Log) -> None:
    if files := merged.files("settled"):
        log.info(f"Other work has added lines at the same place in {listed(files)}. Both sets are kept.")
    for old, new in merged.followed.items():
        log.info(f"{old} has moved to {new}, so the edit to it is made there.")
