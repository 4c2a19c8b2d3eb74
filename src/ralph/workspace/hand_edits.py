"""Saving what a person has done in a checkout of Ralph's between runs, before Ralph moves or removes the checkout."""

from ralph.changes import new_entries
from ralph.events import RoundEnded
from ralph.log import Log
from ralph.store.database import storable
from ralph.store.runs import project_events
from ralph.util.text import listed
from ralph.workspace.task_tree import TaskTree


def save_hand_edits(tree: TaskTree, log: Log) -> None:
    """Saves the commits that the user's repository lacks, and the changes that are no task's work."""
    tree.resume_task(log)
    git, position = tree.git, tree.head.position()
    changes = tree.checkpoint.user_changes if tree.task_key else tree.files.scan_after_user(position)
    saved = position.commit
    for place, tip in {"HEAD": position.commit, **tree.head.branches_made_in_checkout()}.items():
        commits = git.user_git("rev-list", "--topo-order", tip, "--not", "--all", "--").split()
        if commits and not _has_landed(tree, tip):
            kept = tree.files.without_private(tree.snapshots.parent(commits[-1]), tip)
            saved = kept if place == "HEAD" else saved
            ref = git.save_ref(kept, f"checkout {place}")
            log.warn(f"The checkout has commits on {place} that none of your branches has. They are saved as {ref}.")
    if edits := tree.filter.select(changes, changes):
        ref = git.save_ref(tree.snapshots.commit(saved, new_entries(edits), "Edits in a checkout"), "checkout")
        log.info(
            f"The checkout has changes that are no task's work. They are saved as {ref}: {listed(list(edits), 5)}."
        )


def _has_landed(tree: TaskTree, commit: str) -> bool:
    """Whether a run put it on its branch. If no ref has it now, the user has dropped it, as after a squash merge."""
    rounds = project_events(tree.store.database, storable(tree.git.user_git.root), RoundEnded)
    return any(ended.commit == commit for _, ended in rounds)
