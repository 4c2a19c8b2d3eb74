"""Getting the work tree ready for a backlog: on its branch, with the backlog carried across."""

from ralph.backlog import progress_log
from ralph.backlog.archive import archive_if_replaced, remember_prd
from ralph.backlog.files import BacklogFiles, last_ledger
from ralph.backlog.format import Files
from ralph.errors import Refusal
from ralph.log import Log
from ralph.util.files import write_atomically
from ralph.workspace.branch import Switch
from ralph.workspace.saved_work import SavedWork
from ralph.workspace.task_tree import TaskTree


def open_backlog(ledger: BacklogFiles, repository: TaskTree, log: Log) -> None:
    if claim := repository.claim:
        (last_ledger(repository.state, ledger.copies) or ledger).keep_books_in(repository)
        task = ledger.find(claim.key)
        if not task:
            SavedWork(repository.state).put(repository, log, comes_back=True)
        elif task.mark == "done":  # A person finished it, so its files are theirs now.
            repository.release()
    ledger.keep_books_in(repository)
    if branch := ledger.read().branch:
        _enter_branch(branch, ledger, repository, log)
        remember_prd(ledger.list.path, repository.state)


def _enter_branch(branch: str, ledger: BacklogFiles, repository: TaskTree, log: Log) -> None:
    """Every step can be repeated, and the switch comes last, so a crash anywhere loses nothing."""
    git = repository.git
    switch = None if git.branch() == f"refs/heads/{branch}" else Switch(repository, branch, ledger.owns)
    archive_if_replaced(ledger.list.path, branch, git, repository.state, log)
    if switch:
        if switch.target:
            _take_in_branch_progress(ledger, repository, switch)
        switch.perform()
        log.info(f"{'Checked out' if switch.target else 'Created'} the branch {branch}.")


def _take_in_branch_progress(ledger: BacklogFiles, repository: TaskTree, switch: Switch) -> None:
    """The list at hand may be an older copy, and must not make Ralph redo what the branch has done."""
    git, path, target = repository.git, ledger.list.path, switch.target
    assert target
    if (theirs := git.file_at(target, path)) is None:
        return
    try:
        on_branch = ledger.list.parse({path: theirs})
    except Refusal:
        return
    if on_branch.branch != ledger.read().branch:
        return
    fork = git("merge-base", "HEAD", target, ok=(0, 1)) if switch.origin else ""
    done = {task.key for task in on_branch.tasks if task.mark == "done"}

    def merged(files: Files) -> Files:
        if fork and git.file_at(fork, path) == files[path]:
            return {path: theirs}
        for task in ledger.list.parse(files).tasks:
            if task.key in done and task.mark == "open":
                files = ledger.list.marked(files, task, done=True)
        return files

    ledger.edit(merged)
    if ledger.progress_file and (their_log := git.file_at(target, ledger.progress_file)):
        write_atomically(ledger.progress_file, progress_log.merged(their_log, ledger.progress()))
