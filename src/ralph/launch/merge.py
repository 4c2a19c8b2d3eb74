"""`ralph merge`: bringing a run's branch into the user's current one, with their copy of the backlog in the way."""

import os
import shutil
import subprocess
from datetime import datetime
from pathlib import Path

from msgspec import structs

from ralph.backlog import progress_log
from ralph.backlog.checkout_backlog import CheckoutBacklog
from ralph.backlog.files import LAST_BRANCH_FILE, BacklogFiles
from ralph.backlog.find import NoBacklog
from ralph.backlog.on_branch import moved, tasks_in
from ralph.changes import Changes, new_entries, old_entries, without
from ralph.errors import Refusal
from ralph.events import TaskDone
from ralph.launch.request_defaults import backlog_for
from ralph.options import Request
from ralph.process.lock import lock_work_tree
from ralph.process.runner import inherited_environment
from ralph.store.database import Database, storable
from ralph.store.keys import MARKS_MERGED_AT
from ralph.store.projects import checkout_path
from ralph.store.runs import project_runs
from ralph.store.tree_store import TreeStore
from ralph.util.files import content_of, write_atomically
from ralph.util.paths import make_private, run_folder, work_tree_of
from ralph.util.text import count, listed
from ralph.views.held_up import HeldUp
from ralph.workspace.branch import Branch
from ralph.workspace.git import Git, nul_join, nul_split, short_name
from ralph.workspace.line_merge import merged_preferring_ours
from ralph.workspace.operations import operations_in_progress
from ralph.workspace.switching import require_branch_to_commit_on, require_repository
from ralph.workspace.tree_files import TreeFiles
from ralph.workspace.user_changes import untracked_conflicts

Wanted = dict[str, bytes | None]  # The backlog's files as they should end up, by path. None is for a removed one.


def merge_branch(database: Database, project: Path, name: str | None) -> str:
    """Merges the named branch, or else the latest run's, and says what it did. A refusal leaves all as it was."""
    git = Git(work_tree_of(project), f"merge-{datetime.now():%Y%m%d-%H%M%S}")
    require_repository(git)
    require_branch_to_commit_on(git)
    current = short_name(git.branch())
    name, request = _chosen(database, git, project, name)
    if not ((branch := Branch(git, name)).exists and branch.commit):
        raise Refusal(f"There is no branch {name}.")
    if name == current:
        raise Refusal(f"You are on {name} itself. Switch to the branch that it should go into first.")
    if not (fork := git.merge_base("HEAD", branch.commit)):
        raise Refusal(f"{name} and {current} have no commit in common.")
    if fork == branch.commit:
        return f"{current} already has all of {name}."
    commits = count(int(git("rev-list", "--count", f"HEAD..{branch.commit}")), "commit")
    store, checkouts_store = TreeStore(database, git.root), TreeStore(database, checkout_path(git.root, name))
    backlog = _users_backlog(request, store)
    wanted, left_out = _joined(backlog, git, branch, checkouts_store) if backlog else ({}, None)
    unverified = _unverified_tasks(database, git, name, fork)
    with lock_work_tree(git.root, git.run_id):
        remarks = _Merge(TreeFiles(git, store), git, branch, fork).perform(backlog, wanted)
    checkouts_store.set(MARKS_MERGED_AT, branch.commit if wanted else None)
    remarks += [left_out] if left_out else []
    remarks += [f"Unverified among them: {listed(unverified)}. `ralph report` says why."] if unverified else []
    if left := [item for run, item in HeldUp(database, storable(git.root)).items() if run.branch == name]:
        tasks = listed([item.heading for item in left if item.task], 5)
        remarks.append(f"Its work is not finished{f': {tasks}' if tasks else ''}. `ralph report` says what is left.")
    return "\n".join([f"Merged {name} into {current}: {commits}.", *remarks])


def _unverified_tasks(database: Database, git: Git, name: str, fork: str) -> list[str]:
    commits = set(git("rev-list", f"{fork}..refs/heads/{name}").split())
    runs = sorted((run for run in project_runs(database, git.root) if run.branch == name), key=lambda run: run.started)
    latest = {run.key_of(done): done for run in runs for done in run.events(TaskDone)}  # A task may have been redone.
    return [done.task or done.title for done in latest.values() if done.commit in commits and not done.verified]


def _chosen(database: Database, git: Git, project: Path, name: str | None) -> tuple[str, Request]:
    """The branch, with a request for the backlog of the run that worked on it."""
    runs = [run for run in project_runs(database, git.root) if run.branch and name in (None, run.branch)]
    if not runs:
        if not name:
            raise Refusal("No run here has worked on a branch of its own. Name the branch: `ralph merge BRANCH`.")
        return name, Request(kind="run", folder=str(project), resuming=True)
    current = short_name(git.branch())
    run = next((run for run in runs if run.worktree_branch or run.branch != current), runs[0])
    request = run.request()
    folder = git.root / request.project.resolve().relative_to(run.tree)
    return run.branch or "", structs.replace(request, folder=str(folder), resuming=True)


def _users_backlog(request: Request, store: TreeStore) -> BacklogFiles | None:
    if request.tasks and not (request.project / request.tasks).exists():
        return None
    try:
        found = backlog_for(request)
    except NoBacklog:
        return None
    return BacklogFiles(found, store, store.root) if found.path.is_relative_to(store.root) else None


def _joined(backlog: BacklogFiles, git: Git, branch: Branch, checkouts_store: TreeStore) -> tuple[Wanted, str | None]:
    """The user's texts with all that the run has done, added and logged, and a remark on any addition without a place.

    It refuses a list that cannot be read.
    """
    on_branch = CheckoutBacklog(backlog.format, git, branch, checkouts_store, run_folder(git.run_id))
    current = on_branch.current()
    files = dict.fromkeys(on_branch.left_by_earlier_runs()) | moved(current, checkouts_store.root, git.root)
    if backlog.progress_file and (log := git.file_at(branch.ref, backlog.progress_file) or on_branch.progress()):
        files[backlog.progress_file] = progress_log.merged(log, backlog.progress())
    wanted = {str(path.relative_to(git.root)): content for path, content in files.items()}
    return wanted, on_branch.save_what_is_left_out(current)


class _Merge:
    def __init__(self, files: TreeFiles, git: Git, branch: Branch, fork: str) -> None:
        self._files, self._snapshots, self._git, self._name, self._fork = files, files.snapshots, git, branch.name, fork
        self._commit = branch.commit or ""
        self._copies = run_folder(git.run_id)

    def perform(self, backlog: BacklogFiles | None, wanted: Wanted) -> list[str]:
        git, snapshots = self._git, self._snapshots
        incoming, staged = snapshots.compare(self._fork, self._commit), snapshots.staged("HEAD")
        unstaged = set(nul_split(git("ls-files", "-z", "--modified", "--others", "--exclude-standard")))
        own = {path for path in incoming if backlog and backlog.paths.owns(git.root / path)}
        code = without(incoming, own)
        self._require_nothing_in_the_way(
            code, unstaged | staged.keys(), (staged.keys() - own) | (staged.keys() & unstaged)
        )
        user_files = {path: content_of(git.root / path) for path in own & (unstaged | staged.keys())}
        replaced = {path: change for path, change in snapshots.compare("HEAD", self._commit).items() if path in code}
        self._files.record_bytes_and_modes(old_entries(replaced))
        try:
            self._move_out_of_the_way(set(user_files), staged)
            self._git_merge(own, wanted, self._lists_that_git_would_break(backlog) if backlog else [])
        except BaseException:
            # During its hooks, git has not yet recorded the merge.
            if operations_in_progress(git) or staged.keys() <= own:
                git.run("reset", "--quiet", "--merge")  # It may refuse where git has not begun to merge.
            self._write(user_files)
            snapshots.stage(new_entries({path: staged[path] for path in own & staged.keys()}))
            self._files.undo_rewrites("HEAD", {})
            raise
        return [*self._put_back_users_edits(user_files, wanted), *self._files.after_git_replaced(replaced)]

    def _require_nothing_in_the_way(self, incoming: Changes, dirty: set[str], staged: set[str]) -> None:
        git, at_head = self._git, self._snapshots.compare(self._fork, "HEAD")
        added = without(incoming, at_head)
        problems = []
        if in_the_way := sorted({*(incoming.keys() & dirty), *untracked_conflicts(git.root, added)}):
            problems += [f"{self._name} changes {listed(in_the_way)}, where you have something uncommitted."]
            problems += ["Move or stash that, or commit it if it holds no secret, and run `ralph merge` again."]
        if (staged := staged.difference(in_the_way)) and (
            git.resolve("HEAD") != self._fork or staged & self._snapshots.compare(self._fork, self._commit).keys()
        ):
            problems += [f"{listed(sorted(staged))} is staged, which is in git's way. Commit or unstage it first."]
        if problems:
            raise Refusal(" ".join([*problems, "Nothing was changed."]))

    def _move_out_of_the_way(self, paths: set[str], staged: Changes) -> None:
        """Saves these files, and makes them what HEAD has, so that git will write over them."""
        git = self._git
        for path in filter(lambda path: (git.root / path).is_file(), paths):
            shutil.copy2(git.root / path, make_private((self._copies / path).parent))
        self._snapshots.stage(old_entries({path: staged[path] for path in paths & staged.keys()}))
        tracked = paths.intersection(nul_split(git("ls-files", "-z")))
        for path in paths - tracked:
            (git.root / path).unlink(missing_ok=True)
        git("checkout-index", "--force", "-u", "-z", "--stdin", stdin=nul_join(tracked))

    def _lists_that_git_would_break(self, backlog: BacklogFiles) -> list[str]:
        """A task that both sides have added, with different marks, can merge without a conflict, and be there twice."""
        git, path = self._git, backlog.path
        if backlog.format.is_folder:
            return []
        ours, base, theirs = (git.file_at(commit, path) for commit in ("HEAD", self._fork, self._commit))
        merged = ours and base and theirs and ours != base and merged_preferring_ours(git, base, ours, theirs)
        return [str(path.relative_to(git.root))] if merged and not tasks_in(backlog.format, {path: merged}) else []

    def _git_merge(self, own: set[str], wanted: Wanted, broken: list[str]) -> None:
        """The backlog's files get their `wanted` content where they conflict, or are among `broken`."""
        git = self._git
        target = self._name if git.resolve(self._name) == self._commit else self._commit
        ending = "--no-commit" if broken else "--commit"
        errors = self._as_the_user("merge", "--no-edit", "--no-autostash", "--no-squash", ending, target)
        if not (errors or broken):
            return
        conflicts = dict.fromkeys(nul_split(git("diff-files", "--name-only", "--diff-filter=U", "-z")))
        if in_code := [path for path in conflicts if path not in own]:
            raise Refusal(
                f"{self._name} conflicts with your branch in {listed(in_code)}. Nothing was changed. To resolve that "
                f"yourself, move any uncommitted copy of the backlog away, and run `git merge {self._name}`."
            )
        conflicts |= dict.fromkeys(broken if conflicts or not errors else ())
        self._write({path: wanted.get(path, git.file_at(self._commit, git.root / path)) for path in conflicts})
        git("update-index", "--add", "--remove", "-z", "--stdin", stdin=nul_join(conflicts))
        if not conflicts or (errors := self._as_the_user("commit", "--no-edit", "--cleanup=strip")):
            raise Refusal(f"Git did not merge {self._name}, and nothing was changed:\n{errors}")

    def _as_the_user(self, *arguments: str) -> str | None:
        """Runs git with the user's hooks, and with their terminal for a passphrase. Gives its output if it fails."""
        argv = [self._git.program, *arguments]
        ran = subprocess.run(argv, cwd=self._git.root, env=inherited_environment(), capture_output=True)
        return (os.fsdecode(ran.stdout + ran.stderr).strip() or "It gave no reason.") if ran.returncode else None

    def _put_back_users_edits(self, user_files: Wanted, wanted: Wanted) -> list[str]:
        """Git's result stands for a file that the user had committed. Others get their uncommitted edits again."""
        git, tracked = self._git, set(nul_split(self._git("ls-files", "-z")))
        dirty = user_files.keys() | {path for path, content in wanted.items() if content is None}
        files = {path: content for path, content in user_files.items() if Path(path).name != LAST_BRANCH_FILE}
        files |= {path: content for path, content in wanted.items() if path in dirty or path not in tracked}
        edited = sorted(path for path in tracked & files.keys() if content_of(git.root / path) != files[path])
        self._write(files)
        return [f"Your own edits to {listed(edited)} are kept, uncommitted."] if edited else []

    def _write(self, files: Wanted) -> None:
        for path, content in files.items():
            if content is None:
                (self._git.root / path).unlink(missing_ok=True)
                continue
            write_atomically(self._git.root / path, content)
            if (self._copies / path).exists():
                shutil.copymode(self._copies / path, self._git.root / path)
