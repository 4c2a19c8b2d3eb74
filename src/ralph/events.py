"""Everything that can happen in a run. The journal stores these, and every front end shows them."""

from typing import Any, Literal

from msgspec import Struct

from ralph.outcomes import FailureType, Proof
from ralph.report import Report
from ralph.result import FlagKind, Result
from ralph.usage import UsageTotal

Kind = Literal["loop", "run", "do", "prd", "review", "redo"]  # A redo is prepared like a run, but is none.
Phase = Literal["classify", "research", "plan", "implement", "review"]
TaskState = Literal["ready", "waiting", "done", "skipped"]
ParkedFor = Literal["failed", "stalled", "blocked", "skipped"]


class TaskRow(Struct, frozen=True, rename="camel"):
    id: str
    title: str
    state: TaskState
    depends_on: tuple[str, ...]
    key: str = ""  # Unlike an id that is a position, it stays the same when tasks are added.
    held: bool = False  # It is skipped only for now, so what depends on it waits.


class FileChange(Struct, frozen=True, rename="camel"):
    path: str
    old_path: str  # It differs from `path` if the file was renamed.
    added: int | None  # Lines. None for a binary file.
    removed: int | None


def _type_name(class_name: str) -> str:
    return "".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in class_name)[1:]


class Event(Struct, frozen=True, kw_only=True, rename="camel", tag=_type_name):
    at: float = 0.0  # Seconds since the epoch.
    round: int | None = None
    attempt: int | None = None
    task: str | None = None
    worker: int | None = None  # Only where there are several.

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)


class RunStarted(Event, frozen=True):
    run_id: str
    kind: Kind
    label: str
    agent: str
    max_rounds: int
    rights: str  # What the agent may do unattended, in words.
    branch: str | None = None  # None if it makes no commits.
    base: str | None = None  # What the branch was started from, by name, if this run started it.
    title: str = ""  # What the run is for. `label` may be only a file's name.


class Notice(Event, frozen=True):
    """A flag is repeated in the result: it is something that a person should look at."""

    message: str
    level: Literal["info", "warning", "flag"] = "info"
    kind: FlagKind = "other"
    notify: bool = False  # The user should hear of it at once.
    recurs: bool = False  # Each run raises this flag anew for as long as its cause lasts.


class TasksListed(Event, frozen=True):
    """The backlog at the start, and whenever it has changed by more than a finished task."""

    tasks: tuple[TaskRow, ...]


class RoundStarted(Event, frozen=True):
    title: str
    key: str
    phase: Phase
    others: tuple[str, ...] = ()  # The keys of further tasks that are worked in the same round.


class CallStarted(Event, frozen=True):
    agent: str
    model: str | None
    phase: Phase
    prompt: str
    log: str  # The name of its output file in the run's folder.


class AgentSaid(Event, frozen=True):
    text: str


class ToolUsed(Event, frozen=True):
    name: str
    detail: str


class UsedSoFar(Event, frozen=True):
    """What a call has used while it still runs. Its `CallEnded` takes the place of this."""

    usage: UsageTotal


class CallEnded(Event, frozen=True):
    outcome: str  # "answered", or the kind of trouble.
    message: str
    usage: UsageTotal
    seconds: float
    denied: tuple[str, ...] = ()


class Reported(Event, frozen=True):
    report: Report


class Changed(Event, frozen=True):
    """The task's work so far, after an attempt. `diff` has a part for each of `counts`, and long parts are cut."""

    files: tuple[str, ...]
    diff: str
    counts: tuple[FileChange, ...] = ()


class CheckStarted(Event, frozen=True):
    command: str


class CheckEnded(Event, frozen=True):
    command: str
    passed: bool
    gates: bool  # Whether the work has to pass it.
    exit_code: int | None  # None if it timed out.
    seconds: float
    output: str
    tree: str  # Equal for two checks if and only if they saw the same files. Empty outside git.
    tests_passed: int | None = None  # None if its output does not say.
    tests_skipped: int = 0

    @property
    def fails_the_attempt(self) -> bool:
        return self.gates and not self.passed


class CleanCheckEnded(Event, frozen=True):
    """A check has run in a clean checkout, on some other version of the work than the one in the tree."""

    command: str
    version: str  # Such as "with the original tests".
    passed: bool
    seconds: float
    output: str


class Reviewed(Event, frozen=True):
    approved: bool
    findings: tuple[str, ...]  # Why the work is sent back.
    remarks: tuple[str, ...] = ()  # What the reviewer wants the user to know.


class AttemptFailed(Event, frozen=True):
    failure: FailureType
    category: str
    details: str
    suggestion: str
    retrying: bool


class Waiting(Event, frozen=True):
    reason: Literal["limit", "outage"]
    agent: str
    message: str
    until: float


class BranchHeld(Event, frozen=True):
    """Work that has passed its checks waits to land, because the user has the run's branch checked out."""

    branch: str
    folder: str


class LandingQueued(Event, frozen=True):
    """Work that has passed its checks waits while other work lands."""


class Paused(Event, frozen=True):
    """No round is open, and none will start."""

    problem: str = ""  # Why the run could not go on when it was told to.


class Resumed(Event, frozen=True):
    """A pause or a wait is over."""


class NoteAdded(Event, frozen=True):
    text: str
    key: str = ""  # Of the task that it is aimed at, if any.


class Steered(Event, frozen=True):
    """The run has taken an order other than a note. It may take effect only after the round."""

    verb: str
    text: str
    key: str = ""  # Of the task that it is about, if any.


class ArtifactSaved(Event, frozen=True):
    name: Literal["research", "plan", "summary"]
    path: str
    text: str
    finished: bool


class TaskDone(Event, frozen=True):
    title: str
    commit: str | None
    verified: bool
    files: tuple[str, ...]
    report: Report
    proof: Proof | None = None
    why_unverified: str = ""
    key: str = ""  # Empty for the task that its round is named after.


class TaskParked(Event, frozen=True):
    title: str
    why: ParkedFor
    reason: str
    saved_as: str | None  # The git ref that holds its work.
    key: str = ""


class TaskUnparked(Event, frozen=True):
    """A parked task may be worked again: it was answered, its skip was taken back, or it had failed for no fault."""

    key: str


class TaskAnswered(Event, frozen=True):
    """The user has answered a task that this run parked, or its objective. The run may have ended by then."""

    key: str
    text: str


class TaskRejected(Event, frozen=True):
    """The user has reopened a task that this run finished. The run has ended by then."""

    key: str
    title: str
    why: str
    commit: str
    taken_out: bool  # False if its code had to stay.


class PullRequestSubmitted(Event, frozen=True):
    """The pull request for the run's branch was opened or brought up to date. The run may have ended by then."""

    url: str
    message: str


class RoundEnded(Event, frozen=True):
    outcome: str
    commit: str | None = None


class RunEnded(Event, frozen=True):
    result: Result


EVENT_TYPES: dict[Any, type[Event]] = {kind.__struct_config__.tag: kind for kind in Event.__subclasses__()}
