"""Rounds that are open at the same time stay apart."""

from msgspec import structs

from ralph import events
from ralph.options import Request
from ralph.store.database import Database
from ralph.store.journal import Journal
from ralph.store.runs import run_by_id
from ralph.usage import UsageTotal
from ralph.views.timeline import Span, events_of_round, rounds_of


def test_interleaved_rounds_keep_their_own_attempts_waits_and_cost(tmp_path, monkeypatch):
    monkeypatch.setenv("RALPH_HOME", str(tmp_path))
    story = [
        (None, events.RunStarted("run", "run", "prd.json", "claude", 10, "")),
        (1, events.RoundStarted("One", "one", "implement")),
        (2, events.RoundStarted("Two", "two", "implement")),
        (2, events.Waiting("limit", "claude", "Limit reached", 99)),
        (1, events.CallEnded("answered", "", UsageTotal(cost_usd=1), 1)),
        (1, events.AttemptFailed("checks", "test", "", "", retrying=True)),
        (1, events.CallEnded("answered", "", UsageTotal(cost_usd=2), 1)),
        (1, events.RoundEnded("landed", "abc")),
    ]
    with Database() as database:
        journal = Journal(database, "run", tmp_path, Request(kind="run", folder=str(tmp_path)), [])
        for moment, (number, event) in enumerate(story):
            journal.record(structs.replace(event, at=moment, round=number))
        run = run_by_id(database, "run")
        one, two = rounds_of(run, until=20)
        assert [event.type for event in events_of_round(run, 2)] == ["round_started", "waiting"]

    assert (one.attempts, one.waits, one.usage.cost_usd, one.commit) == (
        [Span(1, 5, "checks"), Span(5, 7)],
        [],
        3,
        "abc",
    )
    assert (two.attempts, two.waits, two.outcome) == ([Span(2, 20)], [Span(3, 20, "limit")], None)
