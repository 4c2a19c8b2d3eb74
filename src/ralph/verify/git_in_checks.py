"""Guessing whether the checks ask git which files there are, as `gofmt -l $(git ls-files)` does.

Git lists a task's new files, and stops listing its removed ones, only once they are staged. In a checkout they always
are while checks run. In the user's folder that needs a reason, since a commit of theirs would then take those files.
"""

import re
from collections.abc import Iterable
from functools import cached_property

from ralph.workspace.task_tree import TaskTree

_ASKS_GIT = (  # For both Python and `git grep -E`.
    r"""ls-files|git["', ]+grep|git diff .*--name-only|(pre[-_]commit|prek|lefthook) run|check-manifest|nix flake"""
)
_NOT_RUN_BY_CHECKS = (":!*.md", ":!*.rst", ":!.github/workflows", ":!.husky", ":!.githooks")


class GitInChecks:
    def __init__(self, tree: TaskTree) -> None:
        self._tree = tree

    def may_be_asked_by(self, commands: Iterable[str]) -> bool:
        """Goes by the commands, the task's work and the repository's files, since any script or test may ask."""
        tree = self._tree
        if tree.git.is_ralphs_checkout or re.search(_ASKS_GIT, "\n".join(commands)):
            return True
        return self._is_in_the_repository or bool(re.search(_ASKS_GIT, tree.snapshots.patch(tree.candidate).text))

    @cached_property
    def _is_in_the_repository(self) -> bool:
        return self._tree.git.succeeds("grep", "--quiet", "-IE", _ASKS_GIT, "--", *_NOT_RUN_BY_CHECKS)
