"""Putting back deleted tests and protected files, so that an attempt cannot pass by removing what would fail it."""

import functools
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from ralph.changes import ABSENT, Change, object_id, without
from ralph.errors import Refusal
from ralph.task import Task
from ralph.util.files import small_content
from ralph.util.text import listed
from ralph.verify.changed_checks import ChangedCheckFiles
from ralph.verify.check_files import is_test_file
from ralph.workspace.pulled_files import pulled_work
from ralph.workspace.saved_work import revert
from ralph.workspace.task_tree import TaskTree

_LINE_OF_CODE = re.compile(rb"^[ \t]*(?!#|//)\S", re.MULTILINE)


class TamperGuard:
    def __init__(self, protect: Sequence[str]) -> None:
        self._matches = _matcher(tuple(protect)) if protect else lambda _: False

    def enforce(self, tree: TaskTree, task: Task) -> list[str]:
        """Puts back what the task may not change, and says what that was, if anything."""
        if protected := self._protected_work(tree):  # An agent that runs the protected tests writes their logs too.
            tree.files.generated.check_output.assume_written_again(protected)
            tree.set_uncommitted(tree.uncommitted)
            if by_checks := tree.edits_by_checks.keys() & protected:
                work = without(tree.candidate.changes, by_checks)
                tree.assign_changes(work, tree.uncommitted, tree.checkpoint.position, tree.checkpoint.state)
            protected = self._protected_work(tree)
        deleted = _deleted_tests(tree, task)
        if not (protected or deleted):
            return []
        pulled = pulled_work(tree)
        ref = revert(tree, {*protected, *deleted})
        protected = [path for path in protected if path not in pulled]  # Those are put back, but fail no attempt.
        if not (protected or deleted):
            return []
        acts = [f"deleted or emptied existing tests ({listed(deleted)})"] if deleted else []
        acts += [f"changed protected paths ({listed(protected)})"] if protected else []
        return [f"The attempt {' and '.join(acts)}. They have been put back; its version is saved as {ref}."]

    def _protected_work(self, tree: TaskTree) -> list[str]:
        work = tree.candidate_with_kept_agent_commits.changes
        return [path for path in work if self._is_protected(tree.root / path, tree.project)]

    def _is_protected(self, file: Path, project: Path) -> bool:
        return file.is_relative_to(project) and self._matches(file.relative_to(project))


@functools.cache
def _matcher(patterns: tuple[str, ...]) -> Callable[[Path], bool]:
    from pathspec import GitIgnoreSpec  # Slow to import, and most projects protect nothing.

    try:
        return GitIgnoreSpec.from_lines(patterns).match_file
    except ValueError as error:
        raise Refusal(f'A pattern in "protect" is not valid: {error}') from error


def _deleted_tests(tree: TaskTree, task: Task) -> list[str]:
    candidate = tree.candidate_with_kept_agent_commits
    deleted = [
        path
        for path, change in candidate.changes.items()
        if is_test_file(path) and _has_lost_all_code(tree, path, change) and not task.names(path)
    ]
    if not deleted:
        return []
    pulled = pulled_work(tree)
    deleted = [path for path in deleted if path not in pulled]
    renames, changed = tree.snapshots.renames(candidate), ChangedCheckFiles(tree, candidate.changes, ())
    # A move to a name that no test runner collects is as good as a deletion.
    return [path for path in deleted if not (is_test_file(renames.get(path, "")) or changed.has_moved_its_tests(path))]


def _has_lost_all_code(tree: TaskTree, path: str, change: Change) -> bool:
    """Blank lines and comments are no code. The disk is asked first, since nearly every changed test still has some."""
    if change.old == ABSENT or _LINE_OF_CODE.search(small_content(tree.root / path)):
        return False
    blobs = tree.git.read_blobs([object_id(entry) for entry in change if entry != ABSENT])
    old, new = (blobs.get(object_id(entry), b"") for entry in change)
    had_content = old.strip() if change.new == ABSENT else _LINE_OF_CODE.search(old)
    return bool(had_content) and not _LINE_OF_CODE.search(new)
