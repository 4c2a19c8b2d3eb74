"""Noticing when what the checks have built may have outlasted its source, and so let broken work pass."""

import itertools

from ralph.changes import ABSENT, Candidate, between, combined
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
        self._removed_names: set[str] = set()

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
        for earlier, later in itertools.pairwise(checked):
            changes = between(
                earlier.changes, combined(tree.snapshots.compare(earlier.base, later.base), later.changes)
            )
            self._removed_names |= {_bare_name(path) for path, change in changes.items() if change.new == ABSENT}
        changes_the_build = any(role_of(path) == "setting" for path in tree.candidate.changes)

        def may_be_stale(path: str) -> bool:
            is_built = changes_the_build and changed_since(tree.root / path, self._first_checked_at)
            is_output = path not in tree.files.private and not tree.filter.is_backlog_file(path)
            return (is_built or _bare_name(path) in self._removed_names) and is_output

        suspects = places if self._removed_names or changes_the_build else []
        return [place for place in suspects if any(map(may_be_stale, files_in(tree.root, place)))]


def _bare_name(path: str) -> str:
    return path.rpartition("/")[2].lstrip(".").partition(".")[0]
