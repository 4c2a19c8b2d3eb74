"""`ralph status`."""

import time
from typing import Any

import click
import msgspec

from ralph.cli.common import here, json_flag, say, say_json
from ralph.store.database import Database
from ralph.store.runs import StoredRun, recent_runs
from ralph.util.text import clock, count, duration, one_line
from ralph.views.progress import Standing


@click.command()
@json_flag
def status(as_json: bool) -> None:
    """Show what this folder's latest run is doing, or how it ended."""
    with Database(create=False) as database:
        runs = recent_runs(database, here(), 6)
        if as_json:
            say_json(_as_dict(runs[0]) if runs else {"runId": None, "status": "none"})
        elif not runs:
            say("Ralph has not run in this folder yet. `ralph run` or `ralph loop` starts it.")
        else:
            _show(runs[0])
            if runs[1:]:
                say("\nEarlier runs:")
            for run in runs[1:]:
                say(f"  {run.id}  {run.status:<11} {run.kind} {one_line(run.label, 60)}")


def _show(run: StoredRun) -> None:
    if run.result:
        say(f"Run {run.id} ({run.kind} {run.label}): {run.status}, at {clock(run.ended or 0)}.\n\n{run.result.message}")
        return
    standing, now = Standing.of(run), time.time()
    live = run.status == "running"
    say(f"Run {run.id} ({run.kind} {run.label}): {'paused' if live and standing.paused else run.status}.")
    figures = [
        f"{len(standing.done)} of {standing.total} tasks done" if standing.tasks else "",
        f"round {standing.rounds} of {standing.max_rounds}",
        count(standing.calls, "agent call"),
        duration(now - run.started) if live else "",
        str(standing.usage),
    ]
    say(", ".join(filter(None, figures)) + ".")
    for task_id, activity in standing.active.items():
        name = f"{task_id} - {activity.title}" if task_id and activity.title else task_id or "Now"
        say(f"  {name}, attempt {activity.attempt}: {activity.doing if live else 'unfinished'}")
    for task_id, parked in standing.parked.items():
        say(f"  {task_id} is parked ({parked.why}): {one_line(parked.reason)}")
    if not live:
        say("Its process is gone, and its work is kept. `ralph resume` carries on.")
    elif wait := standing.waiting:
        say(f"Waiting {duration(max(wait.until - now, 0))} for {wait.agent}, until {clock(wait.until)}: {wait.message}")


def _as_dict(run: StoredRun) -> dict[str, Any]:
    if run.result:
        return run.as_dict() | run.result.as_dict()
    standing, live = Standing.of(run), run.status == "running"
    done = len(standing.done)
    counts = {"done": done, "open": standing.total - done, "parked": len(standing.parked)}
    active = [
        {"task": task_id, "round": activity.round, "attempt": activity.attempt, "doing": activity.doing}
        for task_id, activity in standing.active.items()
    ]
    return run.as_dict() | {
        "rounds": standing.rounds,
        "agentCalls": standing.calls,
        "usage": msgspec.to_builtins(standing.usage),
        **({"tasks": counts} if standing.tasks else {}),
        "paused": live and standing.paused,
        "waitingUntil": standing.waiting.until if live and standing.waiting else None,
        "active": active if live else [],
    }
