"""A place to work. This plain one keeps no record of changes; `Repository` does."""

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from ralph.changes import Changes
from ralph.log import Log
from ralph.process.sandbox import SandboxMounts
from ralph.report import Report
from ralph.store.state import State
from ralph.task import Task


class Workspace:
    """A folder outside git, where an objective can still be worked on."""

    sees_changes = False

    def __init__(self, root: Path, project: Path, state: State) -> None:
        self.state = state
        self.root = root
        self.project = project
        self.work: Changes = {}  # The open task's changes, as last seen.
        self.is_bookkeeping: Callable[[Path], bool] = lambda _: False
        self.bookkeeping_places: Sequence[Path] = ()

    @property
    def git_dirs(self) -> tuple[Path, ...]:
        return ()

    @property
    def git_places(self) -> tuple[Path, ...]:
        """Everything that tells git what to run."""
        return ()

    def mounts(self) -> SandboxMounts:
        """What a sandboxed command may reach here."""
        return SandboxMounts.around(self.root, self.project, self.git_places, self.bookkeeping_places)

    def take(self, task: Task, log: Log) -> None:
        """From now on, changes are this task's."""

    def collect(self, log: Log) -> str | None:
        """After an agent: updates `work`. Says what the agent did, if that had to be undone."""
        return None

    def require_branch(self) -> None:
        """Halts if a person has moved the tree to another branch during the run."""

    def checking(self, log: Log) -> AbstractContextManager[None]:
        """Around checks: what they write is not the task's work."""
        return nullcontext()

    def read_only(self, log: Log) -> AbstractContextManager[None]:
        """Around an agent that should only look: what it changes is saved and undone."""
        return nullcontext()

    @property
    def completion(self) -> Report | None:
        """The agent's claim to be done, if that only awaits verification. It needs no second call."""
        return None

    def note_completion(self, report: Report | None) -> None:
        pass

    def put_back(self, paths: Collection[str]) -> str | None:
        """Undoes the task's changes to these files, and names the ref where they were saved."""
        return None

    def fingerprint(self) -> str:
        return ""

    def patch(self) -> str:
        return ""

    def leave(self) -> None:
        """From now on, changes are a person's, until the task is taken again."""
