"""Choosing which of a task's files are staged while a check runs, so that the check gets them if it asks git.

No one state of the index suits every check: `git ls-files` needs new files staged, `git ls-files --others` needs them
unstaged, and `git diff` and `pre-commit run` differ in the same way over edits. In the user's folder, staging needs a
reason, since a commit of theirs would then take those files.
"""

import re
from functools import cached_property
from pathlib import Path

from ralph.changes import ABSENT, Changes
from ralph.util.patterns import lazy_compile
from ralph.verify.command_text import text_run_by
from ralph.verify.hook_managers import RUNS_HOOKS
from ralph.workspace.task_tree import TaskTree

_ASKS_GIT = (  # For both Python and `git grep -E`.
    rf"""ls-files|git["', ]+grep|git diff .*--name-only|{RUNS_HOOKS}|check-manifest|nix flake"""
)
_NOT_RUN_BY_CHECKS = (":!*.md", ":!*.rst", ":!.github/workflows", ":!.husky", ":!.githooks")
_READS_STAGED_CHANGES = lazy_compile(
    rf"\b{RUNS_HOOKS}\b(?![^\n;&|]* (-a\b|--all-files|--files|--from-ref))"
    r"|(^[ \t]*@?|&& |\brun )(pre-commit|prek) *$"
    r"|\b(lint|nano)-staged\b|--staged\b|\bdiff(-index)?\b.*--cached",
    re.M,
)
_LISTS_UNTRACKED_FILES = lazy_compile(r"""ls-files[^\n;&|)]*[ "'](--others|-[a-z]*o[a-z]*)\b""")


def reads_staged_changes(command: str, project: Path) -> bool:
    return bool(_READS_STAGED_CHANGES.search(text_run_by(command, project)))


class GitInChecks:
    def __init__(self, tree: TaskTree) -> None:
        self._tree = tree

    def to_stage_for(self, command: str, work: Changes) -> Changes:
        text = text_run_by(command, self._tree.project) if work else ""
        if _READS_STAGED_CHANGES.search(text):
            return work
        others, lists_untracked = _LISTS_UNTRACKED_FILES.subn("", text)
        finds_new_files = lists_untracked and not re.search(r"ls-files(?! -m| --modified)|git grep", others)
        removed = {path: change for path, change in work.items() if change.new == ABSENT}
        added = {path: change for path, change in work.items() if change.old == ABSENT and not finds_new_files}
        return removed | added if (removed or added) and self._may_ask_git(command) else {}

    def _may_ask_git(self, command: str) -> bool:
        """Goes by the command, the task's work and the repository's files, since any script or test may ask."""
        tree = self._tree
        if tree.git.is_ralphs_checkout or re.search(_ASKS_GIT, command):
            return True
        return self._is_in_the_repository or bool(re.search(_ASKS_GIT, tree.snapshots.patch(tree.candidate).text))

    @cached_property
    def _is_in_the_repository(self) -> bool:
        return self._tree.git.succeeds("grep", "--quiet", "-IE", _ASKS_GIT, "--", *_NOT_RUN_BY_CHECKS)
