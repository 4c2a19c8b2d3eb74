"""Reading what writers have said on the tracker, and asking again only when an issue or a pull request has changed."""

import time
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar, cast

from msgspec import Struct

from ralph.trackers.base import Comment, Issue, Labelling, Person, PullRequest, Tracker
from ralph.watch.comment import MARK, RECORD_MARK
from ralph.watch.wording import addressee

_T = TypeVar("_T")
_SETTLING_SECONDS = 2  # A tracker's times are whole seconds, so two changes in a row can show as one.
_MOST_SECONDS_KEPT = 3600
_TICKS_STILL_BLOCKED = 10


class Thread(NamedTuple):
    labelling: Labelling | None
    labelled_by_a_writer: bool
    opened_by_a_writer: bool
    own_comment: Comment | None
    comments: list[Comment]  # Those of writers.


class _Reading(Struct):
    stamp: Hashable
    first_read: float
    last_read: float
    value: Any


class Reader:
    def __init__(self, tracker: Tracker, login: str) -> None:
        self._tracker, self._login = tracker, login
        self._readings: dict[Hashable, _Reading] = {}
        self._writers: dict[str, bool] = {}
        self._blockers: dict[tuple[str, float], list[str]] = {}
        self._labelled: list[str] = []
        self._ticks = 0

    def begin_tick(self) -> list[Issue]:
        """Gives the labelled issues. It forgets who can write, and whatever else may have changed unseen."""
        issues, self._ticks = self._tracker.issues.labelled(), self._ticks + 1
        if self._labelled != (labelled := [issue.id for issue in issues]) or self._ticks % _TICKS_STILL_BLOCKED == 0:
            self._labelled, self._blockers = labelled, {}
        self._writers.clear()
        oldest = time.monotonic() - _MOST_SECONDS_KEPT
        self._readings = {key: one for key, one in self._readings.items() if one.last_read > oldest}
        return issues

    def blockers(self, issue: Issue, *, before_starting: bool = False) -> list[str]:
        """They are asked for only now and then, since an issue does not change when its blocker closes."""
        known = self._blockers.get(key := (issue.id, issue.updated))
        if known is None or (before_starting and not known):
            self._blockers[key] = self._tracker.issues.blockers(issue) if issue.may_be_blocked else []
        return self._blockers[key]

    def thread(self, issue: Issue) -> Thread:
        return self._cached(("thread", issue.id), issue.updated, lambda: self._read_thread(issue))

    def forget_thread(self, issue: Issue) -> None:
        self._readings.pop(("thread", issue.id), None)

    def comments_on(self, pull: PullRequest) -> list[Comment]:
        """Those of writers."""
        reviews = self._tracker.reviews
        return self._cached(("pull", pull.number), pull.updated, lambda: self._by_writers(reviews.comments(pull)))

    def last_pull_request(self, branch: str, stamp: Hashable) -> PullRequest | None:
        """For a branch that has none among the open ones. `stamp` must change when Ralph opens one."""
        pulls = self._tracker.pull_requests
        return next(iter(self._cached(("branch", branch), stamp, lambda: pulls.from_branch(branch))), None)

    def _read_thread(self, issue: Issue) -> Thread:
        labelling, comments = self._tracker.issues.labelling(issue), self._tracker.issues.comments(issue)
        with_records = (comment for comment in comments if comment.body.startswith(RECORD_MARK))
        own = (one for one in with_records if one.author.login == self._login or self._is_writer(one.author))
        trusted = bool(labelling and self._is_writer(labelling.by)), self._is_writer(issue.author)
        return Thread(labelling, *trusted, next(own, None), self._by_writers(comments))

    def _by_writers(self, comments: list[Comment]) -> list[Comment]:
        """Without Ralph's own, and those that are addressed to another writer."""
        theirs = (one for one in comments if not one.body.startswith(MARK) and self._is_writer(one.author))
        named = ((comment, addressee(comment.body, self._login)) for comment in theirs)
        return [comment for comment, name in named if not (name and self._is_writer(Person(name)))]

    def _is_writer(self, person: Person) -> bool:
        if person.login not in self._writers:
            self._writers[person.login] = not person.is_bot and self._tracker.can_write(person.login)
        return self._writers[person.login]

    def _cached(self, key: Hashable, stamp: Hashable, read: Callable[[], _T]) -> _T:
        now, known = time.monotonic(), self._readings.get(key)
        if not known or known.stamp != stamp:
            self._readings[key] = _Reading(stamp, now, now, read())
        elif known.last_read - known.first_read < _SETTLING_SECONDS:
            known.value, known.last_read = read(), now
        return cast(_T, self._readings[key].value)
