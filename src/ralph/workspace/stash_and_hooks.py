"""Noticing that an agent has dropped one of the user's stash entries or changed one of their hooks."""

import hashlib

from ralph.log import Log
from ralph.store.keys import STASH_AND_HOOKS, StashAndHooks
from ralph.util.files import small_content
from ralph.util.text import listed
from ralph.workspace.git import Git
from ralph.workspace.hooks import commit_hooks, hooks_directory
from ralph.workspace.stash import stash_entries
from ralph.workspace.task_tree import TaskTree


class StashAndHooksGuard:
    def __init__(self, tree: TaskTree, earlier: StashAndHooks | None, when: str) -> None:
        self._tree, self._when = tree, when
        self.stashes, self._hooks = earlier or ([], {})

    @classmethod
    def before_a_call(cls, tree: TaskTree) -> "StashAndHooksGuard":
        """Records how they are, also for the next run if this one is killed."""
        now = None
        if tree.in_git and not tree.git.is_ralphs_checkout:
            now = StashAndHooks(stash_entries(tree.git), _hook_digests(tree.git))
        if tree.makes_commits:
            tree.store.set(STASH_AND_HOOKS, now if now and any(now) else None)
        return cls(tree, now, "during the agent's call")

    @classmethod
    def after_a_crash(cls, tree: TaskTree) -> "StashAndHooksGuard":
        earlier = tree.store.get(STASH_AND_HOOKS) if tree.files.ignored_writes.call_began else None
        return cls(tree, earlier, "during or since the interrupted call")

    def save_dropped_stashes(self, log: Log) -> None:
        """Keeps each entry that is gone, as when an agent runs `git stash pop` with nothing of its own stashed."""
        git = self._tree.git
        gone = set(self.stashes).difference(stash_entries(git) if self.stashes else ())
        for commit in gone - git.missing_objects(gone) if gone else ():
            log.needs_user(
                f"One of your stash entries was popped or dropped {self._when}, so its changes may be in the "
                f"task's work. To have it back: git stash store {git.save_ref(commit, 'stash')}"
            )

    def flag_changed_hooks(self, log: Log) -> None:
        """An agent whose commit was refused may turn the hook off. One that is in its work is flagged with that."""
        if not self._hooks:
            return
        tree = self._tree
        now, folder = _hook_digests(tree.git), hooks_directory(tree.git)
        work = {tree.root / path for path in tree.candidate.changes}
        changed = [
            name for name, digest in self._hooks.items() if now.get(name) != digest and folder / name not in work
        ]
        if changed:
            log.needs_user(f"Git's {listed(changed)} hook was changed or turned off {self._when}, and stays so.")


def _hook_digests(git: Git) -> dict[str, str]:
    return {hook.name: hashlib.sha256(small_content(hook.resolve())).hexdigest() for hook in commit_hooks(git)}
