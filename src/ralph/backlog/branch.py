"""Moving the work tree to the branch that a backlog names, with the backlog's files carried across."""

from ralph.backlog import progress_log
from ralph.backlog.archive import archive_if_replaced, remember_prd
from ralph.backlog.files import BacklogFiles
from ralph.backlog.format import Files
from ralph.errors import Refusal
from ralph.log import Log
from ralph.store.state import State
from ralph.util.files import write_atomically
from ralph.workspace.branch import BranchSwitch
from ralph.workspace.git import Git


def enter_branch(backlog: BacklogFiles, git: Git, state: State, log: Log) -> None:
    """Every step can be repeated, and the switch comes last, so a crash anywhere loses nothing."""
    if not (branch := backlog.list().branch):
        return
    switch = None if git.branch() == f"refs/heads/{branch}" else BranchSwitch(git, branch, backlog.paths.owns)
    archive_if_replaced(backlog.path, branch, git, state, log)
    if switch:
        if switch.target:
            _copy_done_marks(backlog, git, switch.target)
        switch.perform()
        log.info(f"{'Checked out' if switch.target else 'Created'} the branch {branch}.")
    remember_prd(backlog.path, state)


def _copy_done_marks(backlog: BacklogFiles, git: Git, commit: str) -> None:
    """Marks as done what the branch has done, since the backlog at hand may be an older copy."""
    path, file_format = backlog.path, backlog.format
    if (theirs := git.file_at(commit, path)) is None:
        return
    try:
        on_branch = file_format.parse({path: theirs})
    except Refusal:
        return
    if on_branch.branch != backlog.list().branch:
        return
    fork = git("merge-base", "HEAD", commit, ok=(0, 1)) if git.resolve("HEAD") else ""
    done = {task.key for task in on_branch.tasks if task.mark == "done"}

    def merged(files: Files) -> Files:
        if fork and git.file_at(fork, path) == files[path]:
            return {path: theirs}
        for task in file_format.parse(files).tasks:
            if task.key in done and task.mark == "open":
                files = file_format.marked(files, task, done=True)
        return files

    backlog.edit(merged)
    if backlog.progress_file and (their_log := git.file_at(commit, backlog.progress_file)):
        write_atomically(backlog.progress_file, progress_log.merged(their_log, backlog.progress()))
