"""New files that are nobody's work, and stay out of commits although git does not ignore them."""

from collections.abc import Iterable

from ralph.store.state import State
from ralph.util.files import UNFINISHED_SUFFIX, changed_since
from ralph.workspace.git import Git, fields

# An agent that runs the tests makes these before Ralph's checks can be seen making them.
_CACHES = frozenset({"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", "node_modules", ".DS_Store"})


class GeneratedFiles:
    def __init__(self, git: Git, state: State) -> None:
        self._git = git
        self._state = state
        self._from_checks = state.get("litter", set[str]) or set()
        self._ignored = state.get("ignored", set[str]) or set()  # Folders end in a slash.
        self._doubted: set[str] = set()
        self._is_ignored: dict[str, bool] = {}
        self._learned = False

    def relearn(self) -> None:
        """After a commit that changed what is ignored."""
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

    def forget(self, paths: Iterable[str]) -> None:
        """An agent has written these. They are its work, unless the checks write them again."""
        found = self._from_checks.intersection(paths)
        self._from_checks -= found
        self._doubted |= found

    def doubted(self) -> dict[str, float]:
        """When each of those was last written."""
        files = {path: self._git.root / path for path in self._doubted}
        return {path: file.stat().st_ctime for path, file in files.items() if file.exists()}

    def note_checks(self, created: Iterable[str], doubted: dict[str, float]) -> None:
        rewritten = {path for path, written in doubted.items() if changed_since(self._git.root / path, written)}
        self._doubted -= rewritten
        if new := {path for path in (*created, *rewritten) if path not in self}:
            self._from_checks |= new
            self._state.set("litter", self._from_checks)

    def unignored(self, paths: set[str]) -> set[str]:
        """For Ralph's own files, which it asks about in every round."""
        if unknown := paths - self._is_ignored.keys():
            ignored = self._git.ignored(unknown)
            self._is_ignored |= {path: path in ignored for path in unknown}
        return {path for path in paths if not self._is_ignored[path]}

    def was_ignored(self, path: str) -> bool:
        parts = path.split("/")
        return path in self._ignored or any(
            "/".join(parts[:depth]) + "/" in self._ignored for depth in range(1, len(parts))
        )

    def __contains__(self, path: str) -> bool:
        is_cache = path.endswith(UNFINISHED_SUFFIX) or not _CACHES.isdisjoint(path.split("/"))
        return is_cache or path in self._from_checks or self.was_ignored(path)
