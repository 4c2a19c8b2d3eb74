"""Which of the finished tasks' own checks a change to the tests or settings may have weakened.

Those run along with the task's checks, so that their originals judge it too. The rest wait for the end of the run.
"""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from ralph.changes import Change, Changes
from ralph.verify.changed_checks import ChangedCheckFiles, ChangedFile
from ralph.verify.check_files import is_test_file
from ralph.verify.command_text import takes_commands_from
from ralph.verify.history import ChecksBeforeTask
from ralph.workspace.task_tree import TaskTree


def possibly_weakened(commands: Sequence[str], tree: TaskTree, checks_before: ChecksBeforeTask) -> list[str]:
    """The commands that a changed test or setting may affect.

    Earlier tasks' changes count only where a check plainly uses the file, or every later task would run them all.
    """

    def altered(changes: Changes) -> list[ChangedFile]:
        files = ChangedCheckFiles(tree, changes, commands).files.values() if commands and changes else ()
        return [file for file in files if not file.is_additive]

    own = altered(tree.candidate_with_kept_agent_commits.changes)
    earlier = altered({path: Change(file.entry, file.committed) for path, file in checks_before.original_files.items()})
    return [
        command
        for command in commands
        if any(_plainly_uses(command, file) for file in (*own, *earlier))
        or any(file.role != "test" or not _names_a_test_file(command) for file in own)
    ]


def _plainly_uses(command: str, file: ChangedFile) -> bool:
    name = PurePosixPath(file.path).name
    return file.role == "script" or name in command or takes_commands_from(command, name)


def _names_a_test_file(command: str) -> bool:
    return any(map(is_test_file, re.findall(r"[\w./-]+", command)))
