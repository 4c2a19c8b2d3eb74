"""What a checkout gets from the user's folder besides committed files: ignored ones they name, and submodules."""

import shutil

from ralph.util.files import decode, read_limited
from ralph.util.paths import is_repository
from ralph.workspace.git import Git, nul_split

INCLUDE_FILE = ".worktreeinclude"


def copy_included(git: Git) -> list[str]:
    """Copies the ignored files that `.worktreeinclude` names, in the syntax of `.gitignore`, and lists them."""
    users, patterns = git.users, git.users.root / INCLUDE_FILE
    if not patterns.is_file():
        return []
    decode(read_limited(patterns), patterns)  # Git would find no pattern in UTF-16, and not say so.
    named = nul_split(users("ls-files", "-z", "--others", "--ignored", f"--exclude-from={patterns}"))
    paths = sorted(users.ignored(named) - set(nul_split(git("ls-files", "-z")))) if named else []
    for source, target in ((users.root / path, git.root / path) for path in paths):
        if target.parent.resolve() == target.parent and (source.is_file() or source.is_symlink()):
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)
            shutil.copy2(source, target, follow_symlinks=source.is_file())
    return paths


def submodules_of(git: Git) -> dict[str, str]:
    """The commit of each submodule, by its path."""
    if not (git.root / ".gitmodules").is_file():
        return {}
    rows = (line.partition("\t") for line in nul_split(git("ls-files", "-z", "--stage")))
    return {path: about.split()[1] for about, _, path in rows if about.startswith("160000")}


def clone_users_submodules(git: Git) -> None:
    """Checks out the submodules that the user has, from their copies, which needs no network."""
    listing = git("config", "--file", ".gitmodules", "-z", "--get-regexp", r"^submodule\..*\.path$", ok=(0, 1))
    for key, _, path in (line.partition("\n") for line in nul_split(listing)):
        if (theirs := (git.users.root / path).resolve()).is_relative_to(git.users.root) and is_repository(theirs):
            from_theirs = ("-c", f"{key.removesuffix('.path')}.url={theirs}", "-c", "protocol.file.allow=always")
            git.run(*from_theirs, "submodule", "--quiet", "update", "--init", "--checkout", "--", path)
