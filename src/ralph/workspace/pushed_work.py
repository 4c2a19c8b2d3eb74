"""What agents have pushed from the user's folder before Ralph verified it.

Those commits cannot be taken back. So their changes outlast their task, and are judged with the next work to land.
"""

from ralph.changes import ABSENT, Changes, combined
from ralph.store.keys import PUSHED
from ralph.store.tree_store import TreeStore
from ralph.workspace.snapshots import Snapshots


class PushedWork:
    def __init__(self, user_folder_store: TreeStore, snapshots: Snapshots) -> None:
        self._store = user_folder_store
        self._snapshots = snapshots

    def still_in(self, commit: str) -> Changes:
        """The pushed changes, less those to files that have changed again by this commit."""
        pushed = self._store.get(PUSHED) or {}
        now = self._snapshots.entries_in(commit, pushed) if pushed else {}
        return {path: change for path, change in pushed.items() if now.get(path, ABSENT) == change.new}

    def add(self, base: str, changes: Changes) -> None:
        self._store.set(PUSHED, combined(self.still_in(base), changes) or None)

    def forget(self) -> None:
        self._store.remove(PUSHED)
