"""Making the one commit that closes a task, with the repository's hooks."""

from collections.abc import Callable, Iterable
from pathlib import Path

from msgspec import Struct

from ralph.changes import ABSENT, Changes, after, before
from ralph.log import Log
from ralph.process.runner import Command
from ralph.process.sandbox import Sandbox
from ralph.workspace.checkpoint import Landing
from ralph.workspace.confined_hooks import confined_hooks
from ralph.workspace.git import LOCK_TRIES, NO_HOOKS, QUIET_CONFIG, GitError, fields, joined
from ralph.workspace.task_tree import TaskTree

Execute = Callable[[Command], tuple[int | None, str]]  # Gives the exit code and the end of the output.


class Tried(Struct, frozen=True):
    commit: str | None
    output: str = ""
    rewritten: bool = False  # Hooks changed files, so what was verified is no longer what is there.
    accepted_message: str | None = None  # They accepted it all the same, and need not be asked again.


class Commit:
    """Unless `make` gives a commit, `withdraw` must follow."""

    def __init__(
        self, repository: TaskTree, message: str, execute: Execute, sandbox: Sandbox | None, *, hooks: bool
    ) -> None:
        self._repository = repository
        self._git = repository.git
        self._claim = repository.open_claim
        self._message = message
        self._execute = execute
        self._sandbox = sandbox
        self._in_index: Changes = {}  # After hooks, which may have staged more.
        self._hooked = hooks and bool(self._git.commit_hooks())
        self._claim.landing = Landing(message.partition("\n")[0], self._hooked)
        repository.store()

    def make(self, written: Iterable[Path], log: Log) -> Tried:
        """Commits the task's work and Ralph's bookkeeping, which includes the files just `written`."""
        repository, git, claim = self._repository, self._git, self._claim
        verified = repository.work
        books = self._bookkeeping(written)
        paths = verified.keys() | books
        repository.snapshots.stage(before(claim.staged))
        accepted, output = self._stage_and_commit(books, log)
        # A formatter that tidied only Ralph's own files has no quarrel with the work.
        if not accepted and not self._meddled(verified, paths) and self._differ_from_index(books):
            accepted, output = self._stage_and_commit(books, log)
        if (meddled := self._meddled(verified, paths)) or not accepted:
            message = git("log", "-1", "--no-show-signature", "--format=%B") if accepted else None
            return Tried(None, output, meddled, message)
        staged = {path: change for path, change in claim.staged.items() if path not in paths}
        repository.snapshots.stage(after(staged))
        head = git("rev-parse", "HEAD")
        repository.note_position(claim.branch, head, staged)
        repository.committed(head, paths)
        return Tried(head)

    def withdraw(self, log: Log) -> None:
        repository = self._repository
        repository.restore_head(Log(lambda _: None))
        repository.look()
        repository.users_files.rescue(log)  # A hook that was ended may have had them stashed.
        self._claim.landing = None
        repository.store()

    def _stage_and_commit(self, books: set[str], log: Log) -> tuple[bool, str]:
        work = self._repository.work
        removed = {path: ABSENT for path, change in work.items() if change.new == ABSENT}
        self._repository.snapshots.stage(removed)
        present = joined(sorted((work.keys() | books) - removed.keys()))
        self._git("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=present)
        outcome = self._run_git_commit()
        if self._hooked:
            self._sort_out_hooks_changes(log)
        return outcome

    def _sort_out_hooks_changes(self, log: Log) -> None:
        """What they rewrote or staged joins the task's work, but the user's files stay the user's."""
        repository, claim = self._repository, self._claim
        verified = repository.work
        repository.look()
        repository.users_files.rescue(log)
        self._in_index = repository.snapshots.staged(claim.head)
        joins = {
            path: change
            for path, change in repository.work.items()
            if path in verified or (path not in claim.others and (change.old != ABSENT or path in self._in_index))
        }
        if joins != repository.work:
            repository.own_only(joins)

    def _meddled(self, verified: Changes, paths: set[str]) -> bool:
        extra = (
            path for path in self._in_index.keys() - paths if not self._repository.is_bookkeeping(self._git.root / path)
        )
        return self._repository.work != verified or any(extra)

    def _differ_from_index(self, paths: set[str]) -> bool:
        return not paths.isdisjoint(fields(self._git("diff-files", "--name-only", "-z", "--ignore-submodules")))

    def _run_git_commit(self) -> tuple[bool, str]:
        if not self._hooked:
            return self._run_with(NO_HOOKS)
        if not self._sandbox:
            return self._run_with(())
        with confined_hooks(self._git, self._sandbox, self._repository.mounts()) as hooks:
            return self._run_with(("-c", f"core.hooksPath={hooks}"))

    def _run_with(self, hooks: tuple[str, ...]) -> tuple[bool, str]:
        git = self._git
        argv = [git.program, *QUIET_CONFIG, *hooks, "commit", "--quiet", "--allow-empty", "--cleanup=whitespace", "-F-"]
        command = Command(argv, git.root, {"LANGUAGE": "en"}, self._message.encode())
        for _ in range(LOCK_TRIES):
            exit_code, output = self._execute(command)
            if not (exit_code and git.clear_stale_lock(output)):
                break
        if exit_code is None:
            return False, f"{output}\nThe commit ran past checkTimeoutMs."
        # Hooks answer through exit 1. Anything else is git's own trouble, which no agent can mend.
        if exit_code and (exit_code != 1 or not self._hooked or "No space left" in output):
            raise GitError(f"git commit failed: {output.strip()}")
        return exit_code == 0, output

    def _bookkeeping(self, written: Iterable[Path]) -> set[str]:
        repository, root = self._repository, self._git.root
        dirty = {path for path in repository.seen if repository.is_bookkeeping(root / path)}
        targets = (file.resolve() for file in written)
        inside = {str(file.relative_to(root)) for file in targets if file.is_relative_to(root)}
        return dirty | repository.litter.unignored(inside - dirty)
