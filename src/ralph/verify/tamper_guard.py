"""Putting back deleted tests and protected files, so that an attempt cannot pass by removing what would fail it."""

import functools
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from ralph.changes import ABSENT, is_submodule, nested_repositories
from ralph.errors import Refusal
from ralph.task import Task
from ralph.util.diff import parse_diff
from ralph.util.text import listed
from ralph.workspace.saved_work import revert
from ralph.workspace.task_tree import TaskTree

_TEST_FILE = re.compile(
    r"(^|/)(tests?|__tests__|specs?|e2e)/.*\.(py|[cm]?[jt]sx?|go|rs|rb|java|kt|cs|php|swift|c|cc|cpp|exs|sh|bats|t)$"
    r"|(^|/)(test[_-][^/]*|tests?)\.(py|[cm]?[jt]sx?|sh|rb|rs|c|cc|cpp)$"
    r"|[._-](test|spec)\.(py|[cm]?[jt]sx?|go|rs|rb|php|c|cc|cpp|exs|sh|dart)$"
    r"|Tests?\.(java|kt|cs|php|swift)$"
)
_SKIP = re.compile(
    r"\bmark\.(skip|skipif|xfail)\b|\bpytest\.(skip|xfail)\(|@(unittest\.)?(skip|expectedFailure)|\.skipTest\("
    r"|\b(it|test|describe|suite)\.(skip|only|todo)\b|\bx(it|test|describe)\(|\bskip: *true"
    r"|\bt\.Skip(f|Now)?\(|#\[ignore|@(Disabled|Ignore)\b|markTestSkipped"
)
_EMPTY_BLOBS = (
    "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391",
    "473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813",
)


class TamperGuard:
    def __init__(self, protect: Sequence[str]) -> None:
        self._matches = _matcher(tuple(protect)) if protect else lambda _: False

    def enforce(self, tree: TaskTree, task: Task) -> list[str]:
        """Puts back what the task may not change, and says what that was, if anything."""
        protected = [path for path in tree.candidate.changes if self._is_protected(tree.root / path, tree.project)]
        deleted = _deleted_tests(tree, task)
        if not (protected or deleted):
            return []
        ref = revert(tree, {*protected, *deleted})
        acts = [f"deleted or emptied existing tests ({listed(deleted)})"] if deleted else []
        acts += [f"changed protected paths ({listed(protected)})"] if protected else []
        return [f"The attempt {' and '.join(acts)}. They have been put back; its version is saved as {ref}."]

    def _is_protected(self, file: Path, project: Path) -> bool:
        return file.is_relative_to(project) and self._matches(file.relative_to(project))


@functools.cache
def _matcher(patterns: tuple[str, ...]) -> Callable[[Path], bool]:
    from pathspec import GitIgnoreSpec  # Slow to import, and most projects protect nothing.

    try:
        return GitIgnoreSpec.from_lines(patterns).match_file
    except ValueError as error:
        raise Refusal(f'A pattern in "protect" is not valid: {error}') from error


def why_not_committable(tree: TaskTree) -> str | None:
    """Why a commit would not hold all of the task's work, if it would not."""
    work = tree.candidate.changes if tree.commits else {}
    if nested := nested_repositories(work):
        remedy = "Delete the .git inside it, or the whole folder if it is no part of the work"
        return f"{listed(nested)} is a git repository of its own, so its files cannot be committed. {remedy}."
    moved = listed([path for path, change in work.items() if is_submodule(change.new)])
    if moved and not tree.checkpoint.position.branch:
        return f"The submodule {moved} cannot be changed in this checkout. Report blocked if the task needs that."
    return None


def newly_skipped(patch: str) -> list[str]:
    """The files in which a patch adds more ways of skipping a test than it removes."""
    balance: dict[str, int] = {}
    for file in parse_diff(patch):
        if _TEST_FILE.search(file.name) or file.name.endswith(".rs"):
            kinds = [line.kind for line in file.lines if _SKIP.search(line.text)]
            balance[file.name] = balance.get(file.name, 0) + kinds.count("added") - kinds.count("removed")
    return [path for path, added in balance.items() if added > 0]


def _deleted_tests(tree: TaskTree, task: Task) -> list[str]:
    deleted = [
        path
        for path, (old, new) in tree.candidate.changes.items()
        if _has_content(old) and not _has_content(new) and _TEST_FILE.search(path) and not task.names(path)
    ]
    renames = tree.snapshots.renames(tree.candidate) if deleted else {}
    # A move to a name that no test runner collects is as good as a deletion.
    return [path for path in deleted if not _TEST_FILE.search(renames.get(path, ""))]


def _has_content(entry: str) -> bool:
    return entry != ABSENT and not entry.endswith(_EMPTY_BLOBS)
