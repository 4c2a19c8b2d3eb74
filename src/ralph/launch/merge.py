"""`ralph merge`: bringing a run's branch into the user's current one, with their copy of the backlog in the way."""

import contextlib
import os
import subprocess
from datetime import datetime
from pathlib import Path

from ralph.backlog import progress_log
from ralph.backlog.files import BacklogFiles
from ralph.backlog.find import find_backlog
from ralph.backlog.format import Files
from ralph.backlog.on_branch import done_at, files_at, joined, tasks_in, with_done
from ralph.changes import Changes, before
from ralph.errors import Refusal
from ralph.events import RunStarted
from ralph.process.lock import lock_work_tree
from ralph.process.runner import inherited_environment
from ralph.store.database import Database
from ralph.store.runs import project_runs
from ralph.store.state import State
from ralph.util.files import content_of, write_atomically
from ralph.util.paths import make_private, run_folder, work_tree_of
from ralph.util.text import count, listed
from ralph.workspace.branch import Branch
from ralph.workspace.git import Git, nul_join, nul_split, short_name
from ralph.workspace.snapshots import Snapshots
from ralph.workspace.switching import require_branch_to_commit_on, require_repository
from ralph.workspace.user_changes import untracked_conflicts


def merge_branch(database: Database, project: Path, name: str | None) -> str:
    """Merges the named branch, or else the latest run's, and says what it did. A refusal leaves all as it was."""
    git = Git(work_tree_of(project), f"merge-{datetime.now():%Y%m%d-%H%M%S}")
    require_repository(git)
    require_branch_to_commit_on(git)
    current = short_name(git.branch())
    name, project, tasks = _chosen(database, git, project, name, current)
    if not ((branch := Branch(git, name)).exists and branch.commit):
        raise Refusal(f"There is no branch {name}.")
    if name == current:
        raise Refusal(f"You are on {name} itself. Switch to the branch that it should go into first.")
    if not (fork := git.merge_base("HEAD", branch.commit)):
        raise Refusal(f"{name} and {current} have no commit in common.")
    if fork == branch.commit:
        return f"{current} already has all of {name}."
    backlog = None
    with contextlib.suppress(Refusal):
        backlog = BacklogFiles(find_backlog(project, tasks), State(database, git.root), run_folder(git.run_id))
    commits = count(int(git("rev-list", "--count", f"HEAD..{branch.commit}")), "commit")
    with lock_work_tree(git.root, git.run_id):
        remarks = _Merge(git, name, branch.commit, fork, backlog).perform()
    return "\n".join([f"Merged {name} into {current}: {commits}.", *remarks])


def _chosen(
    database: Database, git: Git, project: Path, name: str | None, current: str
) -> tuple[str, Path, str | None]:
    """The branch, with the project and the `--tasks` of the run that worked on it."""
    runs = [(started.branch, run) for run in project_runs(database, git.root) if (started := run.last(RunStarted))]
    runs = [(branch, run) for branch, run in runs if branch and name in (None, branch)]
    if not runs:
        if not name:
            raise Refusal("No run here has worked on a branch of its own. Name the branch: `ralph merge BRANCH`.")
        return name, project, None
    others = [(branch, run) for branch, run in runs if branch != current and git.resolve(f"refs/heads/{branch}")]
    branch, run = (others or runs)[0]
    request = run.request()
    return branch or "", git.root / request.project.resolve().relative_to(run.tree), request.tasks


class _Merge:
    def __init__(self, git: Git, name: str, commit: str, fork: str, backlog: BacklogFiles | None) -> None:
        self._git, self._name, self._commit, self._fork, self._backlog = git, name, commit, fork, backlog
        self._snapshots = Snapshots(git)

    def perform(self) -> list[str]:
        git, snapshots = self._git, self._snapshots
        incoming, staged = snapshots.compare(self._fork, self._commit), snapshots.staged("HEAD")
        listed_by_git = git("ls-files", "-z", "--modified", "--others", "--exclude-standard")
        dirty = {*nul_split(listed_by_git), *staged}
        own = {path for path in incoming if self._backlog and self._backlog.paths.owns(git.root / path)}
        self._require_nothing_in_the_way(
            {p: c for p, c in incoming.items() if p not in own}, dirty, staged.keys() - own
        )
        users = {git.root / path: content_of(git.root / path) for path in own & dirty}
        wanted = self._joined_backlog()
        copies = make_private(run_folder(git.run_id))
        for path, content in users.items():
            write_atomically(copies / path.relative_to(git.root), content or b"")
        try:
            self._reset(own & dirty, staged)
            self._git_merge(wanted)
        except BaseException:
            if git.operations_in_progress():
                git("merge", "--abort")
            for path, content in users.items():
                path.unlink(missing_ok=True) if content is None else write_atomically(path, content)
            snapshots.stage({path: staged[path].new for path in own & staged.keys()})
            raise
        return self._keep_users_edits(users, wanted, copies)

    def _require_nothing_in_the_way(self, incoming: Changes, dirty: set[str], staged: set[str]) -> None:
        git, at_head = self._git, self._snapshots.compare(self._fork, "HEAD")
        added = {path: change for path, change in incoming.items() if path not in at_head}
        if in_the_way := sorted({*(incoming.keys() & dirty), *untracked_conflicts(git.root, added)}):
            raise Refusal(
                f"{self._name} changes {listed(in_the_way)}, where you have something uncommitted. "
                "Commit, stash or move that, and run `ralph merge` again. Nothing was changed."
            )
        if staged and git.resolve("HEAD") != self._fork:
            raise Refusal(f"Git makes no merge commit while {listed(sorted(staged))} is staged. Commit or unstage it.")

    def _joined_backlog(self) -> Files:
        """The backlog's files as they should end up: the user's texts, with all that the branch has done and logged."""
        if not (backlog := self._backlog):
            return {}
        git, file_format, users = self._git, backlog.format, backlog.format.load()
        if not (tasks := tasks_in(file_format, users)):
            return {}
        base, ours = (files_at(git, commit, file_format) for commit in (self._fork, self._commit))
        done = done_at(git, self._commit, file_format) | {task.key for task in tasks if task.mark == "done"}
        files = with_done(file_format, joined(git, file_format, base or self._first_copy(), users, ours), done)
        if backlog.progress_file and (log := git.file_at(self._commit, backlog.progress_file)):
            files[backlog.progress_file] = progress_log.merged(log, backlog.progress())
        return files

    def _first_copy(self) -> Files:
        """An untracked list as the branch first had it, with no task done. It stands for the user's copy then."""
        assert self._backlog
        file_format = self._backlog.format
        commits = self._git("rev-list", f"{self._fork}..{self._commit}", "--", f":(literal){file_format.path}").split()
        first = files_at(self._git, commits[-1] if commits else None, file_format)
        return with_done(file_format, first, (), reopen=True) if tasks_in(file_format, first) else {}

    def _reset(self, paths: set[str], staged: Changes) -> None:
        """Makes these files what HEAD has, so that git will write over them."""
        self._snapshots.stage(before({path: staged[path] for path in paths & staged.keys()}))
        tracked = paths.intersection(nul_split(self._git("ls-files", "-z")))
        for path in paths - tracked:
            (self._git.root / path).unlink(missing_ok=True)
        self._git("checkout-index", "--force", "-u", "-z", "--stdin", stdin=nul_join(tracked))

    def _git_merge(self, wanted: Files) -> None:
        git = self._git
        target = self._name if git.resolve(self._name) == self._commit else self._commit
        if not (errors := self._as_the_user("merge", "--no-edit", "--no-autostash", "--no-squash", "--commit", target)):
            return
        conflicts = nul_split(git("diff-files", "--name-only", "--diff-filter=U", "-z"))
        if in_code := [path for path in dict.fromkeys(conflicts) if git.root / path not in wanted]:
            raise Refusal(
                f"{self._name} conflicts with your branch in {listed(in_code)}. Nothing was changed. To resolve that "
                f"yourself, move any uncommitted copy of the backlog away, and run `git merge {self._name}`."
            )
        for path in conflicts:
            write_atomically(git.root / path, wanted[git.root / path])
            git("update-index", "--add", "--", path)
        if not conflicts or (errors := self._as_the_user("commit", "--no-edit", "--cleanup=strip")):
            raise Refusal(f"Git did not merge {self._name}, and nothing was changed:\n{errors}")

    def _as_the_user(self, *arguments: str) -> str | None:
        """Runs git with the user's hooks, and with their terminal for a passphrase. Gives its output if it fails."""
        ran = subprocess.run(
            [self._git.program, *arguments], cwd=self._git.root, env=inherited_environment(), capture_output=True
        )
        return (os.fsdecode(ran.stdout + ran.stderr).strip() or "It gave no reason.") if ran.returncode else None

    def _keep_users_edits(self, users: dict[Path, bytes | None], wanted: Files, copies: Path) -> list[str]:
        root = self._git.root
        kept = {path: content for path, content in wanted.items() if content_of(path) != content}
        for path, content in kept.items():
            write_atomically(path, content)
        names = [str(path.relative_to(root)) for path in kept if path in users]
        remarks = [f"Your own edits to {listed(names)} are kept, uncommitted."] if names else []
        if replaced := [str(path.relative_to(root)) for path, content in users.items() if content]:
            remarks.append(f"The copy of {listed(replaced)} that you had before is saved in {copies}.")
        return remarks
