"""Calling the git program."""

import contextlib
import io
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from ralph.errors import GitError, Refusal
from ralph.process.identity import TAG_VARIABLE, git_tag
from ralph.process.runner import Runner, inherited_environment, input_file
from ralph.process.time_limit import ShortProcess, TimeLimit
from ralph.util.files import changed_since
from ralph.util.paths import git_folder, shared_git_folder, state_folder, work_trees_of
from ralph.util.text import slug
from ralph.workspace.git_locks import wait_for_lock

SAVED_REFS = "refs/ralph/saved"
BIG_FILE_BYTES = 8 << 20  # Git streams a larger file, and does not diff it.
# Nothing may run on in the background, and hooks are for the commit alone.
QUIET_CONFIG = ("-c", "gc.auto=0", "-c", "maintenance.auto=false", "-c", "core.fsmonitor=false")
NO_HOOKS = ("-c", "core.hooksPath=/dev/null")
LOCK_TRIES = 5  # One command may take several locks.
_HELD_LOCK = re.compile(r"Unable to create '(.+\.lock)': File exists")


class Git:
    def __init__(self, root: Path, run_id: str = "", runner: Runner | None = None) -> None:
        """With a `runner`, git commands inherit the run's lease, and are ended if Ralph dies."""
        self.root = root
        self.run_id = run_id
        self.program = shutil.which("git") or "git"
        self.time_limit = TimeLimit()
        self.user_git = self  # In a checkout of Ralph's own, this is git in the user's folder.
        self._runner = runner
        self._config: tuple[int, dict[str, str]] | None = None  # With the time of the config file.
        self._environment = inherited_environment() | {"LANGUAGE": "en", "GIT_TERMINAL_PROMPT": "0"}
        self._environment |= {TAG_VARIABLE: git_tag(runner.owner)} if runner else {}

    def in_checkout(self, root: Path) -> "Git":
        """Git in one of Ralph's checkouts of the same repository."""
        other = Git(root, self.run_id, self._runner)
        other.user_git, other.time_limit = self.user_git, self.time_limit
        return other

    @property
    def is_ralphs_checkout(self) -> bool:
        """Whether this is a work tree that Ralph made for itself, and not the user's folder."""
        return self.user_git is not self

    def __call__(
        self, *arguments: str, stdin: str = "", env: dict[str, str] | None = None, ok: Iterable[int] = (0,)
    ) -> str:
        """What the command printed, less the final newline."""
        exit_code, output, errors = self.run(*arguments, stdin=stdin, env=env)
        return checked(arguments, exit_code in ok, output, errors)

    def run(
        self, *arguments: str, stdin: str = "", env: dict[str, str] | None = None, stdout: int = subprocess.PIPE
    ) -> tuple[int, bytes, str]:
        """The exit code, the output and the errors. It waits for a lock, and raises only if git hangs."""
        for _ in range(LOCK_TRIES):
            with self._started(arguments, env, stdin, stdout) as process:
                if not (printed := self.time_limit.finish(process)):
                    raise GitError(
                        f"git {_verb(arguments)} did not finish in time (checkTimeoutMs), and was ended. "
                        "A filter in .gitattributes may be hanging."
                    )
            output, errors = printed[0] or b"", os.fsdecode(printed[1])
            if not (process.returncode and self.wait_for_lock_in(errors)):
                break
        return process.returncode, output, errors

    @contextlib.contextmanager
    def in_background(self, *arguments: str, env: dict[str, str] | None = None) -> Iterator[Callable[[], str]]:
        """Starts a command that only reads, and gives a function that waits for its output."""
        with self._started(arguments, env, "") as process:

            def output() -> str:
                printed, errors = self.time_limit.finish(process) or (b"", b"It did not finish in time.")
                return checked(arguments, process.returncode == 0, printed, os.fsdecode(errors))

            yield output

    def first_bytes(self, limit: int, *arguments: str) -> bytes:
        """The start of what may be a vast output."""
        with self._started(arguments, None, "", stderr=subprocess.DEVNULL) as process:
            assert process.stdout
            return process.stdout.read(limit)

    def succeeds(self, *arguments: str) -> bool:
        return self.run(*arguments)[0] == 0

    def resolve(self, name: str) -> str | None:
        return self("rev-parse", "--verify", "--quiet", "--end-of-options", name, ok=(0, 1)) or None

    def branch(self) -> str | None:
        """The full name of the current branch, or None on a detached head."""
        return self("symbolic-ref", "--quiet", "HEAD", ok=(0, 1)) or None

    def is_ancestor(self, older: str, newer: str) -> bool:
        return self.succeeds("merge-base", "--is-ancestor", older, newer)

    def merge_base(self, one: str, other: str) -> str | None:
        exit_code, output, _ = self.run("merge-base", one, other)
        return None if exit_code else output.decode().strip()

    def missing_objects(self, ids: Iterable[str]) -> set[str]:
        answers = self("cat-file", "--batch-check", stdin="".join(f"{name}\n" for name in ids)).splitlines()
        return {answer.split()[0] for answer in answers if answer.endswith(" missing")}

    def was_stored_since(self, name: str, moment: float) -> bool:
        """Whether `git add` may have stored this object since then. It touches one that exists and is not packed."""
        file = self._shared_directory / "objects" / name[:2] / name[2:]
        return not file.exists() or changed_since(file, moment)

    def save_ref(self, commit: str, name: str) -> str:
        """Keeps a commit that is on no branch, and gives the new ref's name."""
        ref = f"{SAVED_REFS}/{self.run_id}/{slug(name, 40)}-{commit[:7]}"
        for git in dict.fromkeys((self.user_git, self)):  # A checkout has refs of its own, which its agent reads.
            git("update-ref", ref, commit)
        return ref

    def file_at(self, commit: str, path: Path) -> bytes | None:
        if not path.is_relative_to(self.root):
            return None
        exit_code, content, _ = self.run("cat-file", "--filters", f"{commit}:{path.relative_to(self.root)}")
        return None if exit_code else content

    def ignored(self, paths: Iterable[str], *options: str) -> set[str]:
        found = self("check-ignore", "-z", "--stdin", *options, stdin=nul_join(f"./{p}" for p in paths), ok=(0, 1))
        return {path.removeprefix("./") for path in nul_split(found)}

    @property
    def config(self) -> dict[str, str]:
        """Git's `core.*` and `commit.*` settings, by their names in lower case.

        Git is asked again when the repository's config changes, as when a task installs a hook manager.
        """
        changed = self._config_file.stat().st_mtime_ns
        if not self._config or self._config[0] != changed:
            listing = self("config", "-z", "--get-regexp", r"^(core|commit)\.", ok=(0, 1))
            rows = (row.partition("\n") for row in nul_split(listing))
            self._config = changed, {name: value if has_value else "true" for name, has_value, value in rows}
        return self._config[1]

    def is_set(self, setting: str) -> bool:
        return self.config.get(setting, "").lower() in ("true", "yes", "on", "1")

    @property
    def ignores_modes(self) -> bool:
        return "core.filemode" in self.config and not self.is_set("core.filemode")

    def read_blobs(self, ids: Collection[str]) -> dict[str, bytes]:
        """The content of each, by its id."""
        output = io.BytesIO(self.run("cat-file", "--batch", stdin="".join(f"{name}\n" for name in ids))[1])
        blobs = {}
        for name, *about in map(bytes.split, iter(output.readline, b"")):
            if about != [b"missing"]:
                blobs[name.decode()] = output.read(int(about[1]) + 1)[:-1]
        return blobs

    def blob_sizes(self, ids: Collection[str]) -> dict[str, int]:
        rows = self("cat-file", "--batch-check", stdin="".join(f"{name}\n" for name in ids)).splitlines()
        return {row.split()[0]: int(row.split()[2]) for row in rows if not row.endswith(" missing")}

    def commits_since(self, base: str, tip: str) -> list[str]:
        """The arguments that name the commits after `base`. In a new repository that is the empty tree."""
        return [tip] if base == self.empty_tree else [tip, f"^{base}"]

    def require_base(self, name: str) -> str:
        """The commit that `--base` names."""
        if not (name and (commit := self.resolve(f"{name}^{{commit}}"))):
            raise Refusal(f'--base "{name}" is not a commit, a branch or a tag of this repository.')
        return commit

    def store_blob(self, text: str) -> str:
        return self("hash-object", "-w", "--no-filters", "--stdin", stdin=text)

    def wait_for_lock_in(self, errors: str) -> bool:
        """If these errors are about a lock, waits until it is gone and returns True."""
        return bool((held := _HELD_LOCK.search(errors)) and self._wait_for((self.root / held[1]).resolve()))

    def wait_for_index(self) -> None:
        self._wait_for(self.directory / "index.lock")

    def _wait_for(self, lock: Path) -> bool:
        if lock.is_relative_to(state_folder()) or (self.is_ralphs_checkout and lock.is_relative_to(self.directory)):
            lock.unlink(missing_ok=True)  # Only Ralph's own processes go there, and those have ended.
        elif not lock.is_relative_to(self.common_directory):
            return False  # A hook can print anything.
        elif holder := wait_for_lock(lock, work_trees_of(self.user_git.root), self.time_limit.stopped):
            raise GitError(f"{holder} is holding {lock}. Once it has finished, the same command carries on.")
        return True

    @cached_property
    def directory(self) -> Path:
        return git_folder(self.root)

    @property
    def common_directory(self) -> Path:
        """Where the refs and the config are. A checkout of Ralph's has its own."""
        return self.directory if self.is_ralphs_checkout else self._shared_directory

    @property
    def directories(self) -> tuple[Path, ...]:
        """All that a git command here may write."""
        return tuple(
            dict.fromkeys((self.directory, self._shared_directory / ("objects" if self.is_ralphs_checkout else "")))
        )

    @cached_property
    def empty_tree(self) -> str:
        return self.user_git.empty_tree if self.is_ralphs_checkout else self("mktree")

    @cached_property
    def _config_file(self) -> Path:
        return self._shared_directory / "config"

    @cached_property
    def _shared_directory(self) -> Path:
        return shared_git_folder(self.user_git.root)

    @contextlib.contextmanager
    def _started(
        self,
        arguments: Sequence[str],
        env: dict[str, str] | None,
        stdin: str,
        stdout: int = subprocess.PIPE,
        stderr: int = subprocess.PIPE,
    ) -> Iterator[ShortProcess]:
        config = (*QUIET_CONFIG, "-c", f"core.bigFileThreshold={BIG_FILE_BYTES}")
        with contextlib.ExitStack() as stack:
            given = stack.enter_context(input_file(os.fsencode(stdin)))
            try:
                process = ShortProcess(
                    [self.program, *config, *(() if arguments[0] == "config" else NO_HOOKS), *arguments],
                    cwd=self.root,
                    env=self._environment | (env or {}),
                    stdin=given,
                    stdout=stdout,
                    stderr=stderr,
                    pass_fds=self._runner.leases if self._runner else (),
                    start_new_session=True,  # Ctrl-C is for Ralph, which stops at a safe point.
                )
            except FileNotFoundError as error:
                raise GitError(f"Cannot run git: {error.filename} does not exist.") from error
            yield stack.enter_context(process)


def checked(arguments: Sequence[str], succeeded: bool, output: bytes, errors: str) -> str:
    """The output of a command as text. Raises if the command failed."""
    text = os.fsdecode(output)
    if succeeded and "No space left" not in errors:
        return text.removesuffix("\n")
    raise GitError(f"git {_verb(arguments)} failed: {errors.strip() or text.strip()}")


def _verb(arguments: Sequence[str]) -> str:
    return next(word for word in arguments if not word.startswith("-") and "=" not in word)


def short_name(branch: str | None) -> str:
    return (branch or "").removeprefix("refs/heads/")


def restore_command(ref: str, paths: Collection[str]) -> str:
    """The command by which the user gets these files back from a saved ref. Many are left for them to name."""
    return shlex.join(["git", "restore", "--source", ref, "--", *(paths if len(paths) <= 3 else ["FILE"])])


def show_command(ref: str, path: str) -> str:
    """The command by which the user reads a file in a saved ref."""
    return shlex.join(["git", "show", f"{ref}:{path}"])


def nul_join(items: Iterable[str]) -> str:
    return "".join(f"{item}\0" for item in items)


def nul_split(output: str) -> list[str]:
    return output.split("\0")[:-1]
