"""The rounds and the cost of all projects since some moment. A call counts at the time when it last reported."""

from typing import NamedTuple

import msgspec

from ralph.process.identity import is_running
from ralph.store.database import Database
from ralph.store.job_calls import job_calls_since
from ralph.usage import UsageTotal

_CUT_OFF = UsageTotal(at_least=True)
_RECENT = "json_extract(data, '$.at') > ?"


class Totals(NamedTuple):
    rounds: int
    usage: UsageTotal


def totals_since(database: Database, moment: float) -> Totals:
    """Adds up runs, subagent jobs and workflows. The last two are on record for a day."""
    parts = [*_whole_runs(database, moment), *_other_runs(database, moment), *_job_calls(database, moment)]
    return Totals(sum(part.rounds for part in parts), sum((part.usage for part in parts), UsageTotal()))


def _whole_runs(database: Database, moment: float) -> list[Totals]:
    """The runs that began since the moment and have ended. Their results are quicker to read than their events."""
    rows = database.query(
        "SELECT json_extract(result, '$.rounds'), json_extract(result, '$.usage') FROM runs"
        " WHERE started > ? AND ended IS NOT NULL",
        moment,
    )
    return [Totals(rounds, _decoded(usage)) for rounds, usage in rows]


def _other_runs(database: Database, moment: float) -> list[Totals]:
    """The recent part of each run that is live, was interrupted, or began before the moment."""
    rows = database.query(
        "SELECT id, process FROM runs WHERE (ended IS NULL OR started <= ? AND ended > ?)"
        f" AND (SELECT {_RECENT} FROM events WHERE run = runs.id ORDER BY id DESC LIMIT 1)",
        *(moment, moment, moment),
    )
    return [_recent_part(database, run_id, process, moment) for run_id, process in rows]


def _recent_part(database: Database, run_id: str, process: str, moment: float) -> Totals:
    of_type = "FROM events WHERE run = ? AND type = ?"
    [(rounds,)] = database.query(f"SELECT count(*) {of_type} AND {_RECENT}", run_id, "round_started", moment)
    [(started,)] = database.query(f"SELECT count(*) {of_type}", run_id, "call_started")
    ended = database.query(f"SELECT json_extract(data, '$.usage'), {_RECENT} {of_type}", moment, run_id, "call_ended")
    usages = [_decoded(usage) for usage, is_recent in ended if is_recent]
    if started > len(ended):
        usages += _unended_calls(database, run_id, moment) + ([] if is_running(process) else [_CUT_OFF])
    return Totals(rounds, sum(usages, UsageTotal()))


def _unended_calls(database: Database, run_id: str, moment: float) -> list[UsageTotal]:
    """What each call without an ending last reported. A round makes one call at a time, as does a classification."""
    rows = database.query(
        f"SELECT json_extract(data, '$.usage') FROM events WHERE type = 'used_so_far' AND {_RECENT} AND id IN ("
        " SELECT max(id) FROM events WHERE run = ? AND type IN ('used_so_far', 'call_ended')"
        " GROUP BY coalesce(round, json_extract(data, '$.task')))",
        *(moment, run_id),
    )
    return [_decoded(usage) for (usage,) in rows]


def _job_calls(database: Database, moment: float) -> list[Totals]:
    return [
        Totals(0, call.usage + _CUT_OFF if call.process and not is_running(call.process) else call.usage)
        for call in job_calls_since(database, moment)
    ]


def _decoded(usage: str) -> UsageTotal:
    return msgspec.json.decode(usage, type=UsageTotal)
