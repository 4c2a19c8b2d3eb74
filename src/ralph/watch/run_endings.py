"""What the end of a run means for its issue."""

from typing import NamedTuple

from ralph import events
from ralph.store.stored_run import StoredRun
from ralph.store.watched import Spent
from ralph.views.held_up import awaits_approval, headline
from ralph.views.progress import RunProgress
from ralph.views.timeline import last_event_time

ASKS = "The agent asks:"
_WHY_PARKED = {
    "blocked": ASKS,
    "failed": "The work failed.",
    "stalled": "The work stalled.",
    "skipped": "",
}
_FOR_REVIEWERS = ("tests", "commit", "concern", "review", "unverified")


class Committed(NamedTuple):
    verified: bool
    concerns: list[str]


class NeedsReply(NamedTuple):
    text: str
    plan: str = ""
    by_an_agent: bool = False  # More words for the agent may be all that it needs.


class ReachedLimit(NamedTuple):
    why: str


class CouldNotWork(NamedTuple):
    """The fault is the machine's or the agent's, and nothing was paid for. So it is safe to try again."""

    why: str


RunEnding = Committed | NeedsReply | ReachedLimit | CouldNotWork | None


def ending_of(run: StoredRun) -> RunEnding:
    """None if it was cut short, and has only to go on."""
    if not (result := run.result):
        return None
    if result.status == "complete":
        return Committed(result.verified, [item.text for item in result.attention if item.kind in _FOR_REVIEWERS])
    if parked := run.last(events.TaskParked):
        at_first = (check for check in run.events(events.CheckEnded) if check.round is None and not check.passed)
        failing_first = (
            f"`{check.command}` was failing before any agent ran." for check in at_first if parked.why == "failed"
        )
        return NeedsReply(
            " ".join([_WHY_PARKED[parked.why], *failing_first, parked.reason]).strip(),
            by_an_agent=parked.why != "skipped",
        )
    if (saved := run.last(events.ArtifactSaved)) and awaits_approval(run, saved):
        return NeedsReply("This plan awaits approval.", saved.text, by_an_agent=True)
    if result.status == "cancelled":
        by_hand = any(order.verb.startswith("stop") for order in run.events(events.Steered))
        return NeedsReply("Someone stopped its run on Ralph's machine. The work is kept.") if by_hand else None
    if result.status == "limit":
        return ReachedLimit(headline(result))
    was_paid_for = any(call.outcome == "answered" or call.usage.tokens for call in run.events(events.CallEnded))
    return NeedsReply(headline(result)) if was_paid_for else CouldNotWork(headline(result))


def spent_by(run: StoredRun) -> Spent:
    return Spent(round(last_event_time(run)), run.result.usage if run.result else RunProgress.of(run).usage)
