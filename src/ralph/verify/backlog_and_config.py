"""Telling when a check, such as a formatter's, fails only on files that Ralph writes and no agent may change."""

import os
import re
from pathlib import Path

from ralph.changes import ABSENT
from ralph.config import PROJECT_CONFIG
from ralph.events import CheckEnded
from ralph.log import Log
from ralph.util.text import listed
from ralph.verify.clean_checkout_runner import CleanCheckoutRunner
from ralph.workspace.task_tree import TaskTree

_FILE_NAME = re.compile(r"[\w./-]+\.(?:json|md|txt)\b")


def complaint_about_backlog_or_config(result: CheckEnded, tree: TaskTree, runner: CleanCheckoutRunner, log: Log) -> str:
    """Gives a message with the remedy if the failed check names such files and passes without them, or else nothing.

    A command that itself names one cannot run without it. That counts as evidence, unless work is being judged.
    """
    if not (paths := _named_in(result.output, tree)):
        return ""
    if tree.candidate.done_report or not _named_in(result.command, tree):
        without = runner.tree_variant_with(
            f"without {listed(paths, 3)}", dict.fromkeys(paths, ABSENT), with_edits_by_checks=True
        )
        if not runner.run(without, [result.command], log)[result.command].passed:
            return ""
    return (
        f"`{result.command}` fails on {listed(paths, 5)}, which Ralph writes and no agent may change. "
        "Format that yourself, or have the check leave it out, as a line in .prettierignore does."
    )


def _named_in(text: str, tree: TaskTree) -> list[str]:
    files = {Path(os.path.normpath(tree.project / name)) for name in _FILE_NAME.findall(text)}
    inside = {file: str(file.relative_to(tree.root)) for file in files if file.is_relative_to(tree.root)}
    settings = tree.project / PROJECT_CONFIG.parent
    own = (
        path for file, path in inside.items() if file.is_relative_to(settings) or tree.work_filter.is_backlog_file(path)
    )
    return sorted(path for path in own if os.path.lexists(tree.root / path))
