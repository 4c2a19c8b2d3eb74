"""Telling what an agent has only pulled from a remote, since it is not to blame for that."""

import os
from pathlib import Path

from ralph.changes import Changes, without
from ralph.store.keys import AGENTS_REMOTE_CHANGES, PULLED_CHANGES
from ralph.util.files import MAX_FILE_BYTES, small_content
from ralph.util.paths import CHECKOUT_GIT_FOLDERS
from ralph.workspace.git import Git, nul_split
from ralph.workspace.head import makes_a_commit
from ralph.workspace.task_tree import TaskTree


def record_pulled_changes(tree: TaskTree) -> None:
    """Runs before the agent's commits are folded into its work, after which git no longer tells them apart."""
    base, store = tree.candidate.base, tree.user_folder_store
    if tip := _tip_with_remotes_commits(tree, tree.git.resolve("HEAD")):
        own = tree.head.own_changes(base, tip)
        since_base, pulled = tree.snapshots.compare(base, tip), _pulled_up_to(tree, tip, own)
        store.set(PULLED_CHANGES, (store.get(PULLED_CHANGES) or {}) | without(since_base, since_base.keys() - pulled))
        store.set(AGENTS_REMOTE_CHANGES, (store.get(AGENTS_REMOTE_CHANGES) or {}) | own)


def pulled_work(tree: TaskTree) -> list[str]:
    """The files of the task's work that hold only what was pulled."""
    pulled = tree.user_folder_store.get(PULLED_CHANGES) or {}
    return [path for path, change in tree.candidate.changes.items() if pulled.get(path) == change]


def files_just_pulled(tree: TaskTree, *, only_staying: bool) -> set[Path]:
    """Those that are as a pull during this call has left them. It stays if it has fast-forwarded the user's branch."""
    git = tree.git
    if not (tree.makes_commits and tree.head.has_moved()) or (only_staying and git.is_ralphs_checkout):
        return set()
    last = tree.head.newest_pushed(tree.candidate.base) if only_staying else git.resolve("HEAD")
    if not (tip := _tip_with_remotes_commits(tree, last)):
        return set()
    edited = nul_split(git("--no-optional-locks", "diff", "--name-only", "--no-renames", "-z", tip, "--"))
    pulled = _pulled_up_to(tree, tip, tree.head.own_changes(tree.candidate.base, tip))
    return {tree.root / path for path in pulled.difference(edited)}


def _tip_with_remotes_commits(tree: TaskTree, tip: str | None) -> str | None:
    base = tree.candidate.base
    return tip if tip and tip != base and tree.head.has_remotes_commits(base, tip) else None


def _pulled_up_to(tree: TaskTree, tip: str, own: Changes) -> set[str]:
    base, by_agents = tree.candidate.base, tree.user_folder_store.get(AGENTS_REMOTE_CHANGES) or Changes()
    fork = tree.git.merge_base(base, tip) or tree.git.empty_tree
    others = without(tree.snapshots.compare(fork, tip), own)
    commits = tree.git("rev-list", *tree.git.commits_since(base, tip), "--").split()
    for commit in _made_in_checkouts(tree.git).intersection(commits):
        others = without(others, tree.head.changes_made_in(commit))
    return {path for path, change in others.items() if path not in by_agents or by_agents[path].new != change.new}


def _made_in_checkouts(git: Git) -> set[str]:
    """The commits in their reflogs. Another worker's agent may have pushed one in a call that has not ended yet."""
    logs = (git.user_git.common_directory / CHECKOUT_GIT_FOLDERS).glob("*/logs/HEAD")
    entries = (
        line.partition("\t") for log in logs for line in os.fsdecode(small_content(log, MAX_FILE_BYTES)).splitlines()
    )
    return {ids.split()[1] for ids, _, action in entries if action and makes_a_commit(action)}
