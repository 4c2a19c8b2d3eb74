"""Calling the git program."""

import contextlib
import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

import psutil

from ralph.errors import GitError
from ralph.process.identity import TAG_VARIABLE, git_tag
from ralph.process.runner import Runner, inherited_environment
from ralph.util.paths import state_folder
from ralph.util.text import slug

SAVED_REFS = "refs/ralph/saved"
# Nothing may run on in the background, and hooks are for the commit alone.
QUIET_CONFIG = ("-c", "gc.auto=0", "-c", "maintenance.auto=false", "-c", "core.fsmonitor=false")
NO_HOOKS = ("-c", "core.hooksPath=/dev/null")
_HELD_LOCK = re.compile(r"Unable to create '(.+\.lock)': File exists")
LOCK_TRIES = 5  # One command may take several locks.
_LOCK_WAIT_SECONDS = 10
_COMMIT_HOOKS = ("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit", "reference-transaction")
_OPERATIONS = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}


class Git:
    def __init__(self, root: Path, run_id: str = "", runner: Runner | None = None) -> None:
        """With a `runner`, its commands hold that one's lease, and its keepers end them if Ralph dies."""
        self.root = root
        self.run_id = run_id
        self._runner = runner
        self.program = shutil.which("git") or "git"
        self._hooks: tuple[int, Path] | None = None
        self._environment = inherited_environment() | {"LANGUAGE": "en", "GIT_TERMINAL_PROMPT": "0"}
        self._environment |= {TAG_VARIABLE: git_tag(runner.owner)} if runner else {}

    def at(self, root: Path) -> "Git":
        """The same, for another work tree."""
        return Git(root, self.run_id, self._runner)

    def __call__(
        self, *arguments: str, stdin: str = "", env: dict[str, str] | None = None, ok: Iterable[int] = (0,)
    ) -> str:
        """What the command printed, less the final newline."""
        return self.run(*arguments, stdin=stdin, env=env, ok=ok)[1]

    def run(
        self, *arguments: str, stdin: str = "", env: dict[str, str] | None = None, ok: Iterable[int] = (0,)
    ) -> tuple[int, str]:
        for _ in range(LOCK_TRIES):
            with self._start(arguments, env, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
                output, errors = map(os.fsdecode, process.communicate(os.fsencode(stdin)))
            if not (process.returncode and self.clear_stale_lock(errors)):
                break
        if process.returncode in ok and "No space left" not in errors:
            return process.returncode, output.removesuffix("\n")
        raise GitError(f"git {arguments[0]} failed: {errors.strip() or output.strip()}")

    def first_bytes(self, limit: int, *arguments: str, env: dict[str, str] | None = None) -> str:
        """The first `limit` bytes of what may be a vast output."""
        with self._start(arguments, env, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            assert process.stdout
            return process.stdout.read(limit).decode(errors="replace")

    def succeeds(self, *arguments: str, stdin: str = "", env: dict[str, str] | None = None) -> bool:
        try:
            self(*arguments, stdin=stdin, env=env)
        except GitError:
            return False
        return True

    def resolve(self, name: str) -> str | None:
        return self("rev-parse", "--verify", "--quiet", "--end-of-options", name, ok=(0, 1)) or None

    def branch(self) -> str | None:
        """The full name of the current branch, or None on a detached head."""
        return self("symbolic-ref", "--quiet", "HEAD", ok=(0, 1)) or None

    def is_ancestor(self, older: str, newer: str) -> bool:
        return self.succeeds("merge-base", "--is-ancestor", older, newer)

    def save_ref(self, commit: str, name: str) -> str:
        """Keeps a commit that is on no branch, and gives the new ref's name."""
        self("update-ref", ref := f"{SAVED_REFS}/{self.run_id}/{slug(name, 40)}-{commit[:7]}", commit)
        return ref

    def file_at(self, commit: str, path: Path) -> bytes | None:
        if not path.is_relative_to(self.root):
            return None
        name = f"{commit}:{path.relative_to(self.root)}"
        arguments = ("cat-file", "--filters", name)
        with self._start(arguments, None, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            content, _ = process.communicate()
        return None if process.returncode else content

    def ignored(self, paths: Iterable[str], *options: str) -> set[str]:
        found = self("check-ignore", "-z", "--stdin", *options, stdin=nul_join(f"./{p}" for p in paths), ok=(0, 1))
        return {path.removeprefix("./") for path in nul_split(found)}

    def operations_in_progress(self) -> set[str]:
        return {name for marker, name in _OPERATIONS.items() if (self.directory / marker).exists()}

    def commit_hooks(self) -> list[Path]:
        folder = self.hooks_directory
        return [folder / hook for hook in _COMMIT_HOOKS if os.access(folder / hook, os.X_OK)]

    def clear_stale_lock(self, errors: str) -> bool:
        """If these errors are about a lock: waits for its owner, or removes it if no git is running."""
        if not (held := _HELD_LOCK.search(errors)):
            return False
        lock = (self.root / held[1]).resolve()
        if not any(lock.is_relative_to(place) for place in (self.common_directory, state_folder())):
            return False  # A hook can print anything.
        deadline = time.monotonic() + _LOCK_WAIT_SECONDS
        while lock.exists() and self._git_is_running_here():
            if time.monotonic() > deadline:
                return False
            time.sleep(0.02)
        lock.unlink(missing_ok=True)
        return True

    @property
    def directory(self) -> Path:
        return self._git_dirs[0]

    @property
    def common_directory(self) -> Path:
        return self._git_dirs[1]

    @property
    def directories(self) -> tuple[Path, ...]:
        return tuple(dict.fromkeys(self._git_dirs))

    @property
    def hooks_directory(self) -> Path:
        """Where the hooks are. Git is asked again when its config changes, as when a task installs a hook manager."""
        changed = (self.common_directory / "config").stat().st_mtime_ns
        if not self._hooks or self._hooks[0] != changed:
            self._hooks = changed, self.root / self("rev-parse", "--git-path", "hooks")
        return self._hooks[1]

    @cached_property
    def empty_tree(self) -> str:
        return self("mktree")

    @cached_property
    def _git_dirs(self) -> list[Path]:
        found = self("rev-parse", "--git-dir", "--git-common-dir")
        return [(self.root / line).resolve() for line in found.split("\n")]

    def _start(
        self, arguments: Sequence[str], env: dict[str, str] | None, *, stdin: int, stderr: int
    ) -> subprocess.Popen[bytes]:
        try:
            return subprocess.Popen(
                [self.program, *QUIET_CONFIG, *(() if "--git-path" in arguments else NO_HOOKS), *arguments],
                cwd=self.root,
                env=self._environment | (env or {}),
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=stderr,
                pass_fds=self._runner.leases if self._runner else (),
                start_new_session=True,  # Ctrl-C is for Ralph, which stops at a safe point.
            )
        except FileNotFoundError as error:
            raise GitError(f"Cannot run git: {error.filename} does not exist.") from error

    def _git_is_running_here(self) -> bool:
        for process in psutil.process_iter(["name"]):
            with contextlib.suppress(psutil.Error):
                if process.info["name"] == "git" and Path(process.cwd()).is_relative_to(self.root):
                    return True
        return False


def short_name(branch: str | None) -> str:
    return (branch or "").removeprefix("refs/heads/")


def nul_join(items: Iterable[str]) -> str:
    return "".join(f"{item}\0" for item in items)


def nul_split(output: str) -> list[str]:
    return output.split("\0")[:-1]
