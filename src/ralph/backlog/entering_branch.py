"""Moving the user's folder to a run's branch, with the backlog's files carried across."""

from ralph.backlog import progress_log
from ralph.backlog.archive import archive_if_replaced, remember_prd
from ralph.backlog.files import BacklogFiles
from ralph.backlog.format import Files
from ralph.backlog.on_branch import done_at, files_at, tasks_in, with_done
from ralph.log import Log
from ralph.store.tree_store import TreeStore
from ralph.util.files import write_atomically
from ralph.workspace.branch import Branch
from ralph.workspace.git import Git
from ralph.workspace.switching import BranchSwitch


def enter_branch(branch: Branch | None, backlog: BacklogFiles | None, git: Git, store: TreeStore, log: Log) -> None:
    """Every step can be repeated, and the switch comes last, so a crash anywhere loses nothing."""
    switch = None
    if branch and git.branch() != branch.ref:
        branch.fetch(log)
        switch = BranchSwitch(git, store, branch, backlog.paths.owns if backlog else lambda _: False)
    if backlog:
        archive_last_prd(backlog, git, store, log)
    if branch and switch:
        if backlog and branch.exists and branch.commit:
            _copy_done_marks(backlog, git, branch.commit)
        switch.perform(log)
    if backlog and backlog.list().branch:
        remember_prd(backlog.path, store)


def archive_last_prd(backlog: BacklogFiles, git: Git, store: TreeStore, log: Log) -> None:
    if named := backlog.list().branch:
        archive_if_replaced(backlog.path, named, git, store, log)


def _copy_done_marks(backlog: BacklogFiles, git: Git, commit: str) -> None:
    """Marks as done what the branch has done, since the backlog at hand may be an older copy."""
    file_format = backlog.format
    on_branch, done = files_at(git, commit, file_format), done_at(git, commit, file_format)
    same = bool(tasks_in(file_format, on_branch)) and file_format.parse(on_branch).branch == backlog.list().branch
    at_fork = files_at(git, git.merge_base("HEAD", commit), file_format)

    def merged(files: Files) -> Files:
        return (
            on_branch
            if same and at_fork == files
            else with_done(file_format, on_branch | files if same else files, done)
        )

    backlog.edit(merged)
    if same and backlog.progress_file and (log_on_branch := git.file_at(commit, backlog.progress_file)):
        write_atomically(backlog.progress_file, progress_log.merged(log_on_branch, backlog.progress()))
