"""What follows an agent's call. A live run and the recovery from a crash both take these steps."""

import math

from ralph.changes import Changes, between, without
from ralph.log import Log
from ralph.util.files import changed_since
from ralph.util.text import listed
from ralph.workspace.agents_files import flag_changed_ignore_rules, flag_moved_files, scan_after_agent
from ralph.workspace.agents_secrets import flag_keys_in_backlog, undo_copied_keys, withhold_new_secrets
from ralph.workspace.rollbacks import AgentsBacklog, undo_move_to_older_commit
from ralph.workspace.stash import untracked_stashed_since
from ralph.workspace.task_tree import TaskTree


class EndedCall:
    def __init__(self, tree: TaskTree, earlier: Changes, log: Log, last_alive: float = math.inf) -> None:
        """`earlier` is the tree before the call. What changed after a crash at `last_alive` is the user's."""
        self._tree, self._earlier, self._log, self._last_alive = tree, earlier, log, last_alive
        self._began = tree.files.ignored_writes.call_began or math.inf
        self.changed_later: set[str] = set()

    def undo_forbidden_changes(self, task_text: str | None, lost: Changes) -> list[str]:
        """Scans the tree, and says what it had to undo. `lost` is what a rollback of the agent's may have taken out."""
        tree, log, last_alive = self._tree, self._log, self._last_alive
        scan_after_agent(tree, log, last_alive)
        tree.files.private.restore_or_flag(log, put_back=tree.makes_commits, last_alive=last_alive)
        if task_text is not None:  # An older Ralph did not store it.
            withhold_new_secrets(tree, task_text, log, last_alive)
        violations = undo_copied_keys(tree, last_alive)
        if last_alive < math.inf:
            written = between(self._earlier, tree.uncommitted).keys()
            self.changed_later = {path for path in written if changed_since(tree.root / path, last_alive)}
            self.changed_later |= written & untracked_stashed_since(tree.git, last_alive)  # A missing file has no time.
        rollback = undo_move_to_older_commit(tree, self._written(), lost, log)
        return [*violations, rollback] if rollback else violations

    def flag_unusual_changes(self, agents_backlog: AgentsBacklog) -> None:
        """Names what stays although the user may not want it. The backlog must have been put back by now."""
        tree, log, began = self._tree, self._log, self._began
        written, work = self._written(), without(tree.candidate.changes, self.changed_later)
        left_out = written.keys() & tree.uncommitted.keys() - work.keys()
        if ignored := sorted(path for path in left_out if path in tree.files.generated.ignored):
            log.needs_user(
                f"Left uncommitted, since git ignored them before {tree.checkpoint.label}: {listed(ignored, 5)}."
            )
        tree.user_changes_backup.flag_removed_unreadable(log)
        if tree.makes_commits:
            tree.user_changes_backup.flag_taken_into_work(tree.checkpoint, work, log)
            flag_moved_files(tree, work, agents_backlog.keys(), began, log)
            flag_keys_in_backlog(tree, written, log)
            flag_changed_ignore_rules(tree, work, began, self._last_alive, log)
            for remark in tree.files.warnings_of_filtered_files(work):
                log.needs_user(remark)

    def _written(self) -> Changes:
        return without(between(self._earlier, self._tree.uncommitted), self.changed_later)
