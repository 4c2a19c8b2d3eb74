"""Dealing with the commits that an agent or a hook has made: folding them into the task's work, or keeping them."""

from ralph.changes import without
from ralph.log import Log
from ralph.workspace.agents_secrets import flag_secrets_in_commits
from ralph.workspace.pulled_files import record_pulled_changes
from ralph.workspace.task_tree import TaskTree


def restore_head(tree: TaskTree, log: Log) -> None:
    """Turns commits made since the task began back into uncommitted work, and gives the user their index back."""
    was, label = tree.checkpoint.position, tree.checkpoint.label

    def save(tip: str) -> str:
        return tree.git.save_ref(tree.files.without_private(was.commit, tip), f"{label} commits")

    if tree.git.is_ralphs_checkout:  # In the user's folder, the commit or its branch stays, and is flagged.
        _flag_pushed_secrets(tree, log)
    record_pulled_changes(tree)
    position = tree.head.restore(was, save, log)
    tree.files.private.restore_marks()
    if position != was:
        log.needs_user(f"Commits were pushed or pulled during {label}, before Ralph verified them, and they stay.")
        keep_agent_commits(tree, position.commit, log)
        tree.move_base(position)


def _flag_pushed_secrets(tree: TaskTree, log: Log) -> None:
    base = tree.checkpoint.position.commit
    if (pushed := tree.head.newest_pushed(base)) != base:
        subject = f"What the agent pushed, up to {pushed[:7]},"
        flag_secrets_in_commits(tree, pushed, tree.files.private_in(base, pushed), subject, log)


def keep_agent_commits(tree: TaskTree, tip: str | None, log: Log) -> None:
    """Leaves the commits from the task's base up to `tip` on the branch, and has the next work judged with them."""
    base = tree.checkpoint.position.commit
    if not tip or tip == base:
        return
    own = tree.head.own_changes(base, tip)
    private = tree.files.private_in(base, tip) & own.keys()
    flag_secrets_in_commits(tree, tip, private, f"What was committed during an agent's call, up to {tip[:7]},", log)
    work = {path: change for path, change in own.items() if tree.work_filter.is_work(path, change)}
    tree.kept_agent_commits.add(base, without(work, private))
