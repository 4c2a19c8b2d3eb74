"""The git remote that a pull request's branch is pushed to, as it is now."""

from ralph.errors import Refusal
from ralph.publish.programs import Programs
from ralph.workspace.git import NO_HOOKS, Git, short_name


def remote_name(git: Git) -> str:
    remotes = git("remote").splitlines()
    if "origin" not in remotes and len(remotes) != 1:
        raise Refusal("A pull request needs a remote to push to: `git remote add origin URL`.")
    return "origin" if "origin" in remotes else remotes[0]


class Remote:
    def __init__(self, programs: Programs, name: str) -> None:
        """Asks the remote for its branches, since the remote-tracking ones may be old or missing."""
        self.name, self._programs, git = name, programs, programs.git
        self.url = git("remote", "get-url", "--push", "--", name)
        self._source = name if self.url == git("remote", "get-url", "--", name) else self.url
        listing = programs.run_git(
            *("ls-remote", "--symref", "--", self._source, "HEAD", "refs/heads/*"),
            failure=f"The remote {name} cannot be read",
        )
        self.default_branch: str | None = None
        self.branches: dict[str, str] = {}  # The commit of each, by name.
        for value, _, ref in (line.partition("\t") for line in listing.splitlines()):
            if value.startswith("ref: "):
                self.default_branch = short_name(value.removeprefix("ref: ")) if ref == "HEAD" else self.default_branch
            elif ref.startswith("refs/heads/"):
                self.branches[short_name(ref)] = value

    def fetch(self, branch: str) -> str:
        """Gives the commit of one of its branches, and downloads it if it is not here. No ref changes."""
        commit = self.branches[branch]
        if not self._programs.git.resolve(f"{commit}^{{commit}}"):
            options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--refmap=")
            self._programs.run_git(
                *(*NO_HOOKS, "fetch", *options, "--", self._source, f"refs/heads/{branch}"),
                failure=f"The branch {branch} cannot be fetched from {self.name}",
            )
        return commit

    def push(self, branch: str, target: str) -> None:
        """With the user's hook."""
        self._push(f"refs/heads/{branch}", target)

    def push_without_hooks(self, commit: str, target: str, *, with_lfs: bool) -> None:
        """A hook would run outside any sandbox, on the user's files and not the commit's, and with the token."""
        if with_lfs:
            failure = f"The files of Git LFS cannot be pushed to {self.name}"
            self._programs.run_git(*NO_HOOKS, "lfs", "push", self.name, commit, failure=failure)
        self._push(commit, target, *NO_HOOKS)
        self.branches[target] = commit

    def _push(self, source: str, target: str, *config: str) -> None:
        """Pushes to one branch and no other ref, and never by force."""
        options = ("--no-follow-tags", "--recurse-submodules=no")
        self._programs.run_git(
            *(*config, "push", *options, "--", self.name, f"{source}:refs/heads/{target}"),
            failure=f"The push to {self.name} failed",
        )
