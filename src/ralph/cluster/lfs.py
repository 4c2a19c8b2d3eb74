"""The content of Git LFS files, which git itself does not send. Ralph runs no pre-push hook, so it sends them."""

import shutil
from pathlib import Path

from ralph.cluster.remote import Remote
from ralph.errors import Refusal
from ralph.workspace.git import Git


def store_of(git: Git) -> Path:
    return git.common_directory / (git("config", "lfs.storage", ok=(0, 1)) or "lfs")


def holds_files(store: Path) -> bool:
    """Whether a repository has LFS content to send. This starts no process, since most have none."""
    return any(store.glob("objects/*/*/*")) and bool(shutil.which("git-lfs"))


def fill_in_files(remote: Remote) -> None:
    """Gives the LFS files of a worker's clone their content, whatever that machine's git config says."""
    if remote.git.succeeds("grep", "--quiet", "filter=lfs", "--", "*.gitattributes"):
        if not shutil.which("git-lfs"):
            raise Refusal("The repository uses Git LFS, and git-lfs is not installed there.")
        remote.git("lfs", "install", "--local", "--force", "--skip-repo")
        remote.lfs("pull")


def new_files(git: Git, base: str, commit: str) -> list[str]:
    """The LFS ids of the files that were added or changed between two commits."""
    return [line.split()[0] for line in git("lfs", "ls-files", "--long", base, commit).splitlines()]
