"""Getting agents' uncommitted additions back, after a move of the run's checkout has overwritten the backlog's files.

The checkout moves when its branch does, as after a commit of the user's or `ralph redo`. `git` is in the user's folder.
"""

from pathlib import Path

from ralph.backlog.format import BacklogFormat, Files
from ralph.backlog.on_branch import files_at, tasks_in
from ralph.store.keys import ReplacedBacklog
from ralph.util.files import content_of, write_atomically
from ralph.workspace.git import Git
from ralph.workspace.line_merge import Versions, keep_both, merge_lines


def replaced_lists(git: Git, backlog: BacklogFormat, replaced: ReplacedBacklog) -> tuple[Files, Files]:
    """The list as the user and the branch had given it, and its overwritten files. What those add is agents'."""

    def list_in(stored: dict[str, bytes]) -> Files:
        return {git.root / name: content for name, content in stored.items() if backlog.is_part(git.root / name)}

    users, committed = list_in(replaced.users_copy), files_at(git, replaced.commit, backlog)
    can_join = tasks_in(backlog, users) and tasks_in(backlog, committed)
    known = backlog.with_additions(users, committed) if can_join else users or committed
    return known, list_in(replaced.files)


def restore_notes(git: Git, replaced: ReplacedBacklog, checkout: Path, progress_file: Path) -> None:
    name = progress_file.relative_to(checkout)
    if own := replaced.files.get(str(name)):
        base = git.file_at(replaced.commit, git.root / name) or b""
        merged = merge_lines(git, Versions(content_of(progress_file) or b"", base, own), keep_both)
        if merged and not merged.marked:
            write_atomically(progress_file, merged.text)
