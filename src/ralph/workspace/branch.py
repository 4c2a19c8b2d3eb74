"""The branch that a run works on: where it starts, who has it checked out, and moving it from a checkout."""

import os
from pathlib import Path

from ralph.errors import GitError, Halt, Refusal
from ralph.log import Log
from ralph.process.commands import ProgramFailed, run_program
from ralph.process.runner import Command
from ralph.util.files import content_of
from ralph.util.paths import git_folder, is_repository, work_trees_of
from ralph.util.text import one_line
from ralph.workspace.git import NO_HOOKS, QUIET_CONFIG, Git, short_name

_FETCH_SECONDS = 30
_RETURNS_TO = ("rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START")  # HEAD is detached meanwhile.


class Branch:
    def __init__(self, git: Git, name: str, base: str | None = None, remote: str = "origin") -> None:
        """Refuses a name or a base that cannot be used, and changes nothing. `git` is in the user's folder."""
        _require_valid_name(git, name)
        self.name, self.ref = name, f"refs/heads/{name}"
        self._git, self._remote, self._given_base = git, remote, base
        self.base = git.resolve("HEAD^{commit}") if base is None else git.require_base(base)
        self.commit: str | None = None  # Where the branch is, or will start. None before the first commit.
        self._local: str | None = None
        self._on_remote: tuple[str, str] | None = None  # The commit, and the remote-tracking ref.
        self._find()

    @property
    def exists(self) -> bool:
        return bool(self._local or self._on_remote)

    @property
    def base_name(self) -> str | None:
        """What the branch is about to be started from. None if it is continued."""
        if self.exists and self.commit != self.base:
            return None
        name = self._given_base or short_name(self._git.branch())
        return name if name and name != self.name else None

    def fetch(self, log: Log) -> None:
        """Asks the remote for a branch that is unknown here, since a shallow or an older clone does not list it."""
        git, remotes = self._git, self._git("remote").splitlines() if not self.exists else []
        if not (remote := self._remote if self._remote in remotes else remotes[0] if len(remotes) == 1 else None):
            return
        options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
        refspec = f"+{self.ref}:refs/remotes/{remote}/{self.name}"
        argv = [git.program, *QUIET_CONFIG, *NO_HOOKS, "fetch", *options, "--", remote, refspec]
        try:
            run_program(git.run_id, Command(argv, git.root, _UNATTENDED), _FETCH_SECONDS, git.time_limit.stopped)
        except ProgramFailed as failure:
            if "find remote ref" not in str(failure):
                log.info(f"Could not ask {remote} whether it has {self.name}: {one_line(str(failure))}")
        self._find()

    def start_afresh_if_merged(self) -> None:
        """Goes on from the base if that has all of the branch, for a name that is reused for unrelated work."""
        if self.commit and self.base and self._git.is_ancestor(self.commit, self.base):
            self.commit = self.base

    def create(self, log: Log) -> None:
        """Makes the local branch point at `commit`. Nobody may have it checked out."""
        if self.commit and self.commit != self._local:
            self._git("update-ref", "-m", "branch: Started by Ralph", self.ref, self.commit, self._local or "")
        if self._on_remote and self.commit == self._on_remote[0] != self._local:
            log.info(f"Continuing the branch {self.name} from {self._on_remote[1].removeprefix('refs/remotes/')}.")
        elif self._local and self._given_base and self.commit != self.base:
            log.info(f"The branch {self.name} exists, so it is continued and --base is not used.")
        self._local = self.commit

    def refresh(self) -> str:
        """Gives the branch's commit as it is now. The user may have added to it."""
        if not (commit := self._git.resolve(self.ref)):
            raise Halt("blocked", f"The branch {self.name} was deleted or renamed. Its last commit was {self.commit}.")
        self.commit = commit
        return commit

    def checked_out_in(self) -> Path | None:
        """The user's work tree in which the branch is checked out, also under a rebase or a bisect."""
        if path := self._git("for-each-ref", "--format=%(worktreepath)", self.ref):
            return self._git.root if self._git.branch() == self.ref else Path(path)
        for tree in filter(is_repository, work_trees_of(self._git.root)):
            names = (os.fsdecode(content_of(git_folder(tree) / file) or b"").strip() for file in _RETURNS_TO)
            if not {self.name, self.ref}.isdisjoint(names):
                return tree
        return None

    def move(self, new: str, old: str) -> bool:
        """Moves the branch, unless the user has it checked out or has moved it from `old`."""
        if self.checked_out_in():
            return False
        try:
            self._git("update-ref", "-m", "commit: Made by Ralph", self.ref, new, old)
        except GitError:
            if self.refresh() == old:
                raise
            return False
        self.commit = new
        return True

    def _find(self) -> None:
        """Sets `commit`: the local branch, or the remote one if that is ahead, or else the base."""
        listing = self._git(
            "for-each-ref", "--format=%(refname) %(objectname)", self.ref, f"refs/remotes/*/{self.name}"
        )
        tips = dict(line.split(" ") for line in listing.splitlines())
        self._local = tips.get(self.ref)
        preferred = f"refs/remotes/{self._remote}/{self.name}"
        first = next((ref for ref in tips if ref.startswith("refs/remotes/")), None)
        remote_ref = preferred if preferred in tips else first
        self._on_remote = (tips[remote_ref], remote_ref) if remote_ref else None
        self.commit = self._local or self.base
        if self._on_remote and (not self._local or self._git.is_ancestor(self._local, self._on_remote[0])):
            self.commit = self._on_remote[0]


_UNATTENDED = {"GIT_TERMINAL_PROMPT": "0", "GCM_INTERACTIVE": "never", "LANGUAGE": "en"}


def _require_valid_name(git: Git, name: str) -> None:
    odd = name.startswith("-") or name == "HEAD" or "\0" in name
    if odd or not git.succeeds("check-ref-format", f"refs/heads/{name}"):
        raise Refusal(f'"{name}" is not a valid name for a git branch.')
    for other in git("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads").splitlines():
        if other.startswith(f"{name}/") or name.startswith(f"{other}/"):
            raise Refusal(f'Git cannot make the branch "{name}" beside the branch "{other}". Rename one of them.')
