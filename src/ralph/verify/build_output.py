"""Noticing when what the checks have built may have outlasted its source, and so let broken work pass."""

import itertools

from ralph.changes import ABSENT, Candidate, between, combined
from ralph.util.files import changed_since
from ralph.util.paths import tree_folder
from ralph.verify.check_files import role_of
from ralph.workspace.ignored_files import files_in
from ralph.workspace.task_tree import TaskTree


class BuildOutput:
    """The ignored files and folders of one tree that have been written since checks first ran there."""

    def __init__(self, tree: TaskTree) -> None:
        self._tree = tree
        self._first_checked_at = 0.0
        self._checked: list[Candidate] = []  # What checks have run on, since `possibly_stale` last looked.
        self._has_lost_a_file = False

    def note_checks_begin(self) -> None:
        candidate = self._tree.candidate
        if not self._checked:
            (stamp := tree_folder(self._tree.root) / "checks-began").touch()  # The clock of files has its own steps.
            self._first_checked_at = stamp.stat().st_ctime - 1e-6
            self._checked.append(Candidate(candidate.base, {}, None))
        self._checked.append(candidate)

    def possibly_stale(self) -> list[str]:
        """All of it, if the work changes how it is built, or a file has gone since checks first ran. Otherwise none.

        Builds replace the output of a file that has changed, but few remove the output of one that has gone.
        """
        checked, self._checked = self._checked, self._checked[-1:]
        if not (built := list(filter(self._was_built, self._tree.snapshots.unscanned))):
            return []
        self._has_lost_a_file = self._has_lost_a_file or any(
            self._lacks_a_file(*pair) for pair in itertools.pairwise(checked)
        )
        changes_the_build = any(role_of(path) == "setting" for path in self._tree.candidate.changes)
        return built if self._has_lost_a_file or changes_the_build else []

    def _was_built(self, place: str) -> bool:
        tree = self._tree
        files = (path for path in files_in(tree.root, place) if path not in tree.files.private)
        return any(
            changed_since(tree.root / path, self._first_checked_at) and not tree.filter.is_backlog_file(path)
            for path in files
        )

    def _lacks_a_file(self, earlier: Candidate, later: Candidate) -> bool:
        landed = self._tree.snapshots.compare(earlier.base, later.base)
        changes = between(earlier.changes, combined(landed, later.changes))
        return any(change.new == ABSENT for change in changes.values())
