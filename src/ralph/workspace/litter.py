"""New files that are nobody's work, and stay out of commits although git does not ignore them."""

from collections.abc import Iterable

from ralph.files import UNFINISHED_SUFFIX
from ralph.history.state import State
from ralph.workspace.git import Git, fields

# An agent that runs the tests makes these before Ralph's checks can be seen making them.
_CACHES = frozenset({"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", "node_modules", ".DS_Store"})


class Litter:
    def __init__(self, git: Git, state: State) -> None:
        self._git = git
        self._state = state
        self._from_checks = state.get("litter", set[str]) or set()
        self._ignored = state.get("ignored", set[str]) or set()  # Folders end in a slash.
        self._learned = False

    def learn_ignored(self) -> None:
        """Notes what is ignored now, so that it stays out even if an agent breaks `.gitignore`."""
        if not self._learned:
            status = self._git(
                *("--no-optional-locks", "status", "--porcelain", "-z", "--no-renames"),
                *("--ignored=matching", "--untracked-files=normal", "--ignore-submodules=all"),
            )
            self._ignored = {line[3:] for line in fields(status) if line.startswith("!! ")}
            self._state.set("ignored", self._ignored)
            self._from_checks = {path for path in self._from_checks if (self._git.root / path).exists()}
            self._learned = True

    def add(self, paths: Iterable[str]) -> None:
        if new := {path for path in paths if path not in self}:
            self._from_checks |= new
            self._state.set("litter", self._from_checks)

    def forget(self, paths: Iterable[str]) -> None:
        """These have turned out to be someone's work after all."""
        self._from_checks.difference_update(paths)

    def __contains__(self, path: str) -> bool:
        parts = path.split("/")
        return (
            path in self._from_checks
            or path in self._ignored
            or path.endswith(UNFINISHED_SUFFIX)
            or not _CACHES.isdisjoint(parts)
            or any("/".join(parts[:depth]) + "/" in self._ignored for depth in range(1, len(parts)))
        )
