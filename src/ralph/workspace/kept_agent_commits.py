"""What agents have committed in the user's folder, where Ralph could not fold it into the task's work.

Commits that were pushed, or that the user may have built on, cannot be taken back. So their changes outlast their task,
and are judged with the next work to land.
"""

from ralph.changes import ABSENT, Changes, combined
from ralph.store.keys import KEPT_AGENT_COMMITS
from ralph.store.tree_store import TreeStore
from ralph.workspace.snapshots import Snapshots


class KeptAgentCommits:
    def __init__(self, user_folder_store: TreeStore, snapshots: Snapshots) -> None:
        self._store = user_folder_store
        self._snapshots = snapshots

    def still_in(self, commit: str) -> Changes:
        """Their changes, less those to files that have changed again by this commit."""
        stored = self._store.get(KEPT_AGENT_COMMITS) or {}
        now = self._snapshots.entries_in(commit, stored) if stored else {}
        return {path: change for path, change in stored.items() if now.get(path, ABSENT) == change.new}

    def add(self, base: str, changes: Changes) -> None:
        self._store.set(KEPT_AGENT_COMMITS, combined(self.still_in(base), changes) or None)

    def forget(self) -> None:
        self._store.remove(KEPT_AGENT_COMMITS)
