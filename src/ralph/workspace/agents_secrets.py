"""Keeping out of a task's work the secrets that its agent has made or copied."""

import math

from ralph.changes import ABSENT, Change, is_file, object_id
from ralph.log import NO_LOG, Log
from ralph.task import names_file
from ralph.util.files import changed_since
from ralph.workspace.agents_files import record_written_by_agent
from ralph.workspace.known_secrets import small_content
from ralph.workspace.task_tree import TaskTree


def withhold_new_secrets(tree: TaskTree, task_text: str, log: Log, last_alive: float = math.inf) -> list[str]:
    """Makes new files with secrets private. A tracked one cannot be, so it is put back, and the result says so."""
    private = tree.files.private
    written = {
        path: change
        for path, change in tree.candidate.changes.items()
        if not changed_since(tree.root / path, last_alive)
    }
    leaking = [path for path, change in written.items() if _gains_a_secret_line(tree, path, change)]
    added = [path for path, change in written.items() if change.old == ABSENT]
    if secrets := [
        path for path in added if path in leaking or (private.is_new_secret(path) and not names_file(task_text, path))
    ]:
        record_written_by_agent(tree, secrets, NO_LOG)
        private.withhold(secrets, log)
        tree.rescan()
    tracked = [path for path in leaking if path not in added and tree.makes_commits]
    copies = [private.copy_for_the_user(path) for path in tracked]
    if tracked:
        tree.write({path: written[path].old for path in tracked})
    return [
        f"{path} was given a secret from a private file, so it is put back. Leave real values out of it. "
        f"The changed version is at {copy}."
        for path, copy in zip(tracked, copies, strict=True)
    ]


def _gains_a_secret_line(tree: TaskTree, path: str, change: Change) -> bool:
    """A line that the repository has already is no secret: `.env` often begins as a copy of an example."""
    known = tree.files.private.known
    lines = known.lines_in(small_content(tree.root / path)) if known.has_lines else set()
    if lines and is_file(change.old):
        lines -= known.lines_in(*tree.git.read_blobs([object_id(change.old)]).values())
    search = ("grep", "--quiet", "--fixed-strings", "-f", "-", tree.candidate.base)
    return any(tree.git.run(*search, stdin=line)[0] for line in lines)
