"""Telling which of a task's changes decide what git's hooks refuse.

The commit is judged by the hooks as the work leaves them, so an agent could turn one off.
"""

import posixpath
from collections.abc import Iterator

from ralph.changes import Changes
from ralph.util.files import small_content
from ralph.verify.changed_checks import ChangedCheckFiles
from ralph.verify.command_text import takes_commands_from
from ralph.verify.hook_managers import commands_in_settings, is_hook_settings
from ralph.workspace.git import Git
from ralph.workspace.hooks import commit_hooks, hooks_directory
from ralph.workspace.task_tree import TaskTree


def changed_hook_files(tree: TaskTree, work: Changes) -> list[str]:
    """The hooks, their managers' settings, and the scripts and commands that they run, unless the task names them."""
    git = tree.git.user_git
    edited = {path: change for path, change in work.items() if change.old and not tree.task.names(path)}
    found = {path for path in edited if is_hook_settings(path) or (git.root / path).parent == hooks_directory(git)}
    if commands := list(_commands_of_hooks(git)) if edited else []:
        for path, file in ChangedCheckFiles(tree, edited, commands).files.items():
            is_run = file.role == "script" or takes_commands_from("\n".join(commands), posixpath.basename(path))
            found |= {path} if is_run and not file.is_additive else set()
    return sorted(found)


def _commands_of_hooks(git: Git) -> Iterator[str]:
    def text_of(name: str) -> str:
        return small_content((git.root / name).resolve()).decode(errors="replace")

    for hook in (hooks := commit_hooks(git)):
        lines = map(str.strip, f"{text_of(str(hook))}\n{text_of(f'.husky/{hook.name}')}".splitlines())
        yield from (line for line in lines if line and not line.startswith("#"))
    if hooks:
        yield from commands_in_settings(text_of)
