"""The watcher's loop. Each tick reconciles every issue with the tracker, and then starts what is due."""

import functools
import time
from collections.abc import Callable
from typing import NamedTuple

from ralph.errors import EXPECTED_ERRORS, as_halt
from ralph.store.keys import WATCHED_ISSUE
from ralph.store.watched import IssueRecord, WatchedIssue
from ralph.trackers.base import Issue, TrackerUnavailable
from ralph.util.masking import Secrets
from ralph.util.text import one_line
from ralph.watch.context import WatchContext
from ralph.watch.issue_work import IssueWork
from ralph.watch.request import WatchRequest

_MOST_HELD_UP = 3  # The fault is then taken to be the machine's, and no further issue is tried for a while.
_LAST_TRIES, _LONGEST_LAST_WAIT = 3, 900  # For `--once`, when the tracker fails while there is work to publish.
_KEPT_SECONDS = 7 * 86400
_POLL_SECONDS = 0.1


class WatchResult(NamedTuple):
    issues: list[WatchedIssue]
    faults: list[str]  # What kept the last tick from doing all that was due.


class Watcher:
    def __init__(self, context: WatchContext, request: WatchRequest, stopped: Callable[[], bool]) -> None:
        self._context, self._request, self._stopped = context, request, stopped
        known = (one for one in context.store.get_all(WATCHED_ISSUE).values() if one.repository == context.repository)
        self._works = {watched.id: IssueWork(context, watched) for watched in known}
        self._listed: dict[str, Issue] = {}
        self._said: dict[str, str] = {}  # The last line about each issue, and under "" about the tracker.
        self._faults: dict[str, str] = {}
        for work in self._works.values():
            context.runs.count_spending(work.watched.record)

    def run(self) -> WatchResult:
        runs, request, failures, has_worked = self._context.runs, self._request, 0, False
        while not self._stopped():
            retry_after = self.tick()
            has_worked, failures = has_worked or bool(runs), 0 if retry_after is None or runs else failures + 1
            tries_again = has_worked and 0 < failures <= _LAST_TRIES and (retry_after or 0) <= _LONGEST_LAST_WAIT
            if request.dry_run or (request.once and not (runs or runs.look_again.is_set() or tries_again)):
                break
            self._wait(retry_after or 0)
        if runs:
            runs.stop_all()
            self.tick()  # So that the comments have the cost, and no longer say that work is under way.
        issues = [self._works[name].watched for name in self._listed if name in self._works]
        held_up = {name: work.watched.detail for name, work in self._works.items() if work.waits_to_retry}
        faults = held_up | self._faults
        return WatchResult(
            issues, [f"{self._works[name].watched.label}: {why}" if name else why for name, why in faults.items()]
        )

    def tick(self) -> float | None:
        """If the tracker cannot be used, it gives the seconds for which that has asked to be left alone."""
        context, self._faults = self._context, {}
        for issue_id, refusal in context.runs.take_ended().items():
            if refusal:
                self._works[issue_id].wait_to_retry(refusal)
        context.remote.begin_tick()
        try:
            self._reconcile()
            self._dispatch()
            for issue in self._listed.values():
                self._guarded(issue.id, functools.partial(self._save, issue))
        except EXPECTED_ERRORS as error:
            if self._stopped():
                return None
            self._faults[""] = Secrets().mask(as_halt(error).reason)
            self._say("", f"{self._faults['']} Runs go on meanwhile." if context.runs else self._faults[""])
            return error.retry_after if isinstance(error, TrackerUnavailable) else 0
        if self._said.pop("", None):
            context.say("The tracker answers again.")
        for issue_id in self._listed if not context.dry_run else ():
            self._say(issue_id, line_about(self._works[issue_id].watched))
        return None

    def _reconcile(self) -> None:
        context = self._context
        self._listed = {issue.id: issue for issue in context.reader.begin_tick()}
        for issue_id in self._works.keys() - self._listed.keys():
            self._guarded(issue_id, functools.partial(self._retire, self._works[issue_id]))
        pulls = {pull.head: pull for pull in context.tracker.reviews.open_pull_requests()} if self._listed else {}
        for issue in self._listed.values():
            if issue.id not in self._works:
                watched = WatchedIssue(context.repository, issue.id, "", issue.url, IssueRecord())
                self._works[issue.id] = IssueWork(context, watched)
            self._guarded(issue.id, functools.partial(self._works[issue.id].reconcile, issue, pulls))

    def _save(self, issue: Issue) -> None:
        """After a fault, where an issue stands may not be known. Its comment then stays as it is."""
        work = self._works[issue.id]
        work.record_fault(self._faults.get(issue.id, ""))
        if work.watched.fault and not work.waits_to_retry:
            work.store.save_here()
        else:
            work.store.save(issue)

    def _retire(self, work: IssueWork) -> None:
        watched = work.watched
        if not watched.is_retired and (watched.record.tasks or watched.state == "asking"):
            work.retire()
            if watched.is_retired and not self._context.dry_run:
                self._say(watched.id, line_about(watched))
        elif not watched.is_retired or watched.changed < time.time() - _KEPT_SECONDS:
            work.store.forget()
            del self._works[watched.id]
            self._said.pop(watched.id, None)

    def _dispatch(self) -> None:
        """Work that has begun comes before new issues."""
        works = [self._works[name] for name in self._listed if name not in self._faults]
        is_paused = sum(work.waits_to_retry for work in works) >= _MOST_HELD_UP
        for work in sorted(works, key=lambda work: not work.watched.record.tasks):
            if work.watched.state == "due":
                start = functools.partial(work.start, self._listed[work.watched.id], self._why_no_slot(is_paused))
                self._guarded(work.watched.id, start)

    def _why_no_slot(self, is_paused: bool) -> str:
        if self._stopped():
            return "The watcher was stopped. It goes on from here when it is started again."
        if is_paused:
            return "Faults have held up other issues, so none is started for now."
        return "" if self._context.runs.has_a_free_slot else "Other issues come first."

    def _guarded(self, issue_id: str, step: Callable[[], None]) -> None:
        """One issue's trouble, such as a push that is refused, does not hold up the others."""
        try:
            step()
        except TrackerUnavailable:
            raise
        except EXPECTED_ERRORS as error:
            if self._stopped():
                raise
            self._faults[issue_id] = one_line(Secrets().mask(as_halt(error).reason), 600)

    def _say(self, subject: str, line: str) -> None:
        if self._said.get(subject) != line:
            self._said[subject] = line
            self._context.say(line)

    def _wait(self, at_least: float) -> None:
        earliest, latest = time.monotonic() + at_least, time.monotonic() + max(at_least, self._request.interval)
        while not self._stopped() and (now := time.monotonic()) < latest:
            if now >= earliest and self._context.runs.look_again.is_set():
                return
            time.sleep(min(_POLL_SECONDS, latest - now))


def line_about(watched: WatchedIssue) -> str:
    parts = [f"{watched.label} {one_line(watched.title, 60)}: {watched.state}.", watched.detail]
    fault = f"A fault: {watched.fault}" if watched.fault and watched.fault[:40] not in watched.detail else ""
    return " ".join(filter(None, [*parts, watched.record.pull_request, fault]))
