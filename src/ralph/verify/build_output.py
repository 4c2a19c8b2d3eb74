"""Noticing when what the checks have built may have outlasted its source, and so let broken work pass."""

import itertools

from ralph.changes import ABSENT, Candidate, between, combined
from ralph.store.keys import REMOVED_NAMES
from ralph.util.files import changed_since
from ralph.util.paths import tree_folder
from ralph.verify.check_files import role_of
from ralph.workspace.ignored_files import files_in
from ralph.workspace.task_tree import TaskTree


class BuildOutput:
    """Follows the versions of one tree that checks run on. Builds seldom remove what they no longer make."""

    def __init__(self, tree: TaskTree) -> None:
        self._tree = tree
        self._first_checked_at = 0.0
        self._checked: list[Candidate] = []  # Since `possibly_stale` last looked.

    def note_checks_begin(self) -> None:
        candidate = self._tree.candidate
        if not self._checked:
            (stamp := tree_folder(self._tree.root) / "checks-began").touch()  # The clock of files has its own steps.
            self._first_checked_at = stamp.stat().st_ctime - 1e-6
            self._checked.append(Candidate(candidate.base, {}, None))
        self._checked.append(candidate)

    def possibly_stale(self) -> list[str]:
        """The ignored files and folders that hold the name of a removed file, as `dist/util.js` has `src/util.ts`'s.

        If the work changes how the project is built, so may be all that has been built.
        """
        tree, checked, self._checked = self._tree, self._checked, self._checked[-1:]
        if not (places := tree.snapshots.last_listed_ignored):
            return []
        stored = tree.store.get(REMOVED_NAMES) or set()
        removed = stored.union(*itertools.starmap(self._names_removed, itertools.pairwise(checked)))
        changes_the_build = any(role_of(path) == "setting" for path in tree.candidate.changes)
        output = {place: self._output_in(place) for place in places if removed or changes_the_build}
        if (still_there := removed & {_bare_name(path) for paths in output.values() for path in paths}) != stored:
            tree.store.set(REMOVED_NAMES, still_there or None)

        def may_be_stale(path: str) -> bool:
            is_built = changes_the_build and changed_since(tree.root / path, self._first_checked_at)
            return is_built or _bare_name(path) in removed

        return [place for place, paths in output.items() if any(map(may_be_stale, paths))]

    def _names_removed(self, earlier: Candidate, later: Candidate) -> set[str]:
        landed = self._tree.snapshots.compare(earlier.base, later.base)
        changes = between(earlier.changes, combined(landed, later.changes))
        return {_bare_name(path) for path, change in changes.items() if change.new == ABSENT}

    def _output_in(self, place: str) -> list[str]:
        tree = self._tree
        files = files_in(tree.root, place)
        return [path for path in files if path not in tree.files.private and not tree.filter.is_backlog_file(path)]


def _bare_name(path: str) -> str:
    return path.rpartition("/")[2].lstrip(".").partition(".")[0]
