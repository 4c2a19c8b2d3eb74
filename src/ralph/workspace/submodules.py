"""Listing a work tree's submodules, and giving a checkout its own copies."""

from pathlib import Path

from ralph.changes import SUBMODULE_MODE
from ralph.util.paths import is_repository
from ralph.workspace.git import Git, nul_split


def submodules_of(git: Git) -> dict[str, str]:
    """The commit of each submodule, by its path."""
    if not (git.root / ".gitmodules").is_file():
        return {}
    rows = (line.partition("\t") for line in nul_split(git("ls-files", "-z", "--stage")))
    return {path: about.split()[1] for about, _, path in rows if about.startswith(SUBMODULE_MODE)}


def clone_submodules(git: Git, source: Path) -> None:
    """Checks out the submodules that another work tree has, from its copies, which needs no network."""
    listing = git("config", "--file", ".gitmodules", "-z", "--get-regexp", r"^submodule\..*\.path$", ok=(0, 1))
    for key, _, path in (line.partition("\n") for line in nul_split(listing)):
        if (theirs := (source / path).resolve()).is_relative_to(source) and is_repository(theirs):
            from_theirs = ("-c", f"{key.removesuffix('.path')}.url={theirs}", "-c", "protocol.file.allow=always")
            git.run(*from_theirs, "submodule", "--quiet", "update", "--init", "--checkout", "--", path)
