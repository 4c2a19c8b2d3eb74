"""What a run needs from a list of tasks, wherever that list is kept."""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from msgspec import Struct, field, structs

from ralph.backlog.artifacts import Artifacts, TaskResult
from ralph.errors import Refusal
from ralph.log import Log
from ralph.task import Complexity, Task
from ralph.util.text import single_spaced


class NoTasks(Refusal):
    """The file can be read, but it is only prose."""


class Listing(Struct, frozen=True):
    tasks: list[Task]
    description: str = ""  # What the list as a whole is for.
    branch: str | None = None
    unreadable: list[str] = field(default_factory=list)  # Malformed entries, each with file and line.
    noun: str = "task"
    is_ticket_queue: bool = False  # Its tasks get phases and a summary, and a closing line may be the report.
    notices: list[str] = field(default_factory=list)  # Warnings that do not keep a run from completing.
    title: str = ""  # What the list is for, in a line, if it says.
    ignored_edit: str = ""  # Why the user's latest copy cannot be read, if these tasks are from an earlier one.
    notes_in_description: bool = False  # The format has no other place for an agent's notes.
    ids_are_positions: bool = False  # So an id may shift, and no task can name another as a dependency.
    checks: tuple[str, ...] = ()  # The commands that the plan gives for checking all its work.
    other_boxes: tuple[str, ...] = ()  # Open checkboxes that are not tasks, each with its line.
    remarks: tuple[str, ...] = ()  # Sentences about other work in the file, which a run leaves alone.
    tag: str = ""  # Which list this is, in a file that holds several.

    def find(self, key: str) -> Task | None:
        return next((task for task in self.tasks if task.key == key), None)

    def digest_of(self, task: Task) -> str:
        """A short hash of what the task asks for. It leaves out a description to which agents may add notes."""
        parts = task.title, task.criteria, "" if self.notes_in_description else task.description
        return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]

    def still_asks_for(self, task: Task) -> bool:
        """Whether the task is still open, with the same text and checks. New notes do not count."""
        if task.group:
            return all(map(self.still_asks_for, task.group))
        if not (now := self.find(task.key)) or now.mark != "open":
            return False
        if self.notes_in_description and set(task.description.splitlines()) <= {"", *now.description.splitlines()}:
            now = structs.replace(now, description=task.description)
        return (now.text, now.checks) == (task.text, task.checks)


class NewTask(NamedTuple):
    """A task to add. Its text is an agent's, with no control codes, and may hold anything else."""

    title: str  # One line.
    description: str
    check: str  # A command that passes once it is done.

    def repeats(self, task: Task) -> bool:
        """Whether the task has the same title or the same check, which a checklist keeps in a code block."""
        in_text = f"``` {single_spaced(self.check)} ```" in single_spaced(task.description)
        return self.title.casefold() == task.title.casefold() or self.check in task.checks or in_text


TaskUpdate = Literal["in_progress", "done"] | Complexity


class Backlog(Protocol):
    """Any thread may call these."""

    def list(self) -> Listing:
        """The tasks as they are now. Raises `Refusal`, naming the place, if the backlog cannot be read."""

    def update(self, task: Task, change: TaskUpdate) -> None:
        """Sets the task's status or complexity. `done` is for a task that has no commit of its own, such as an epic."""

    def split(self, task: Task, parts: Sequence[tuple[str, str]]) -> None:
        """Adds a task for each title and description, to be worked before `task`, unless that has been removed."""

    def add(self, new: NewTask) -> Task:
        """Adds an open task, and gives it as it is now listed. Raises `Refusal` if the backlog cannot take it."""

    def artifacts(self, task: Task) -> Artifacts: ...

    def recent_progress(self) -> str:
        """What earlier tasks have left for later agents to read."""

    def marking_done(self, task: Task, result: TaskResult, log: Log) -> AbstractContextManager[Iterable[Path]]:
        """Marks the task's members done, and gives the files for its commit. Only `confirm_commit` makes that last."""

    def confirm_commit(self) -> None:
        """The commit of the task that is being marked done has been made. Recovery may call this again."""
