"""Saving what a person has done in a checkout of Ralph's between runs, before Ralph moves or removes the checkout."""

from ralph.changes import new_entries
from ralph.log import Log
from ralph.store.runs import has_landed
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
        # The user has dropped one that had landed, as after a squash merge.
        if commits and not has_landed(tree.store.database, git.user_git.root, tip):
            kept = tree.files.without_private(tree.snapshots.parent(commits[-1]), tip)
            saved = kept if place == "HEAD" else saved
            ref = git.save_ref(kept, f"checkout {place}")
            log.warn(f"The checkout has commits on {place} that none of your branches has. They are saved as {ref}.")
    if edits := tree.work_filter.select(changes, changes):
        ref = git.save_ref(tree.snapshots.commit(saved, new_entries(edits), "Edits in a checkout"), "checkout")
        log.info(
            f"The checkout has changes that are no task's work. They are saved as {ref}: {listed(list(edits), 5)}."
        )
