"""What Ralph knows of each issue that it watches. Trackers hold records too, so fields must keep their names."""

from typing import Literal

from msgspec import Struct

from ralph.usage import UsageTotal
from ralph.util.text import slug

WATCHER = "watch"  # What a watcher is called where a run has its id.

IssueState = Literal["ignored", "waiting", "due", "working", "asking", "in review", "merged", "closed", "unlabelled"]


class IssueTask(Struct, omit_defaults=True):
    """One task for an issue: the issue itself, or some of the feedback on its pull request."""

    key: str
    title: str
    about: list[str]  # The ids of the feedback and the replies that it takes up.
    state: Literal["open", "committed", "pushed", "unchanged"] = "open"
    unread: list[str] = []  # Those of the comments among them that no agent has had yet.
    asked: str = ""  # What Ralph last asked a person about it.
    approved_plan: str = ""  # Until it is carried out, since another machine would plan again.
    is_empty: bool = False  # Its commit changes nothing, so only its summary is published.
    commit: str = ""
    verified: bool = False
    summary: str = ""
    concerns: list[str] = []


class Question(Struct, frozen=True, omit_defaults=True):
    """Why no work is done until a writer replies, or pushes to the branch."""

    text: str
    heard: list[str]  # The ids of the comments that were there before it.
    head: str  # The commit that the pushed branch was at.
    plan: str = ""  # If that is what awaits a reply.
    as_written: str = ""  # The text with its line breaks, if it has any.


class Spent(Struct, frozen=True):
    at: float
    usage: UsageTotal


class IssueRecord(Struct, omit_defaults=True):
    """All that another machine needs, besides the branch, in order to carry on without repeating anything."""

    version: int = 0  # It grows with each change, so that the newer of two copies is known.
    start: int = 1  # It grows when the issue is labelled again after its pull request has ended.
    approved_text: str = ""  # A hash of the text that a writer has seen.
    tasks: list[IssueTask] = []
    counted_from: int = 0  # A person stepped in before the task at this place, so earlier failures no longer count.
    question: Question | None = None
    spent: dict[str, Spent] = {}  # By the id of each run.
    pull_request: str = ""

    @property
    def usage(self) -> UsageTotal:
        return sum((spent.usage for spent in self.spent.values()), UsageTotal())

    @property
    def current(self) -> IssueTask | None:
        """The task that has yet to be finished or published."""
        return next((task for task in self.tasks[-1:] if task.state in ("open", "committed")), None)

    @property
    def has_pushed(self) -> bool:
        return any(task.state == "pushed" for task in self.tasks)


class WatchedIssue(Struct):
    repository: str
    id: str
    title: str
    url: str
    record: IssueRecord
    state: IssueState = "waiting"
    detail: str = ""  # Why, in a sentence.
    fault: str = ""  # What went wrong with it in the last tick. It is not for the tracker.
    changed: float = 0
    last_run: str = ""  # The id of the last run whose ending the record reflects.
    is_retired: bool = False  # It is closed or unlabelled, and Ralph has wound it up.

    @property
    def label(self) -> str:
        return f"#{self.id}" if self.id.isdecimal() else self.id

    @property
    def branch(self) -> str:
        return f"ralph/issue-{slug(self.id)}" + (f"-{self.record.start}" if self.record.start > 1 else "")
