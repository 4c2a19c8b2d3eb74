"""What comes back from a pull request as work: writers' comments, failed CI, and a conflict with the base.

Each round of feedback is paid for, so these do not count: an approval's summary, mere thanks or LGTM, a comment that
begins with another writer's `@name` and does not mention `@ralph`, and an edit to an old comment or a finished issue.
"""

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ralph.store.watched import IssueRecord
from ralph.trackers.base import Comment, Status

OWN_STATUS = "ralph"
MOST_FRUITLESS = 3


class FailedStatus(NamedTuple):
    commit: str
    status: Status

    @property
    def id(self) -> str:
        return f"{_failed_at(self.commit)}{self.status.name[:100]}"


class Conflict(NamedTuple):
    head: str
    base: str  # The commit.
    base_name: str

    @property
    def id(self) -> str:
        return f"conflict {self.head} {self.base}"


Feedback = Comment | FailedStatus | Conflict


def failed_statuses(commit: str, statuses: Sequence[Status]) -> list[FailedStatus]:
    return [FailedStatus(commit, one) for one in statuses if one.state == "failure" and one.name != OWN_STATUS]


def conflict_among(ids: Sequence[str], base_name: str) -> Conflict | None:
    found = (name.split() for name in ids if name.startswith("conflict "))
    return next((Conflict(head, base, base_name) for _, head, base in found), None)


def fruitless_in_a_row(record: IssueRecord, pending: Sequence[Feedback]) -> int:
    """How many of the pull request's last tasks made no commit, or one that keeps its conflict or fails CI."""
    ids = [*(name for task in record.tasks for name in task.about), *(item.id for item in pending)]
    bases = Counter(_conflicting_bases(ids))
    first = next((place + 1 for place, task in enumerate(record.tasks) if task.state == "pushed"), len(record.tasks))
    fruitless = (
        task.state != "pushed"
        or any(name.startswith(_failed_at(task.commit)) for name in ids)
        or any(bases[base] > 1 for base in _conflicting_bases(task.about))
        for task in reversed(record.tasks[max(first, record.counted_from) :])
        if task is not record.current
    )
    return len(list(itertools.takewhile(bool, fruitless)))


def _conflicting_bases(ids: Sequence[str]) -> list[str]:
    return [conflict.base for name in ids if (conflict := conflict_among([name], ""))]


def _failed_at(commit: str) -> str:
    return f"status {commit[:12]} "
