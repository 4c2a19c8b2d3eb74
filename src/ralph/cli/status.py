"""`ralph status`."""

import time
from typing import Any

import click
import msgspec

from ralph.cli.common import current_tree, json_flag, open_history, run_flag, say, say_json
from ralph.events import TaskRejected
from ralph.result import Result
from ralph.store.runs import find_run, project_runs
from ralph.store.stored_run import StoredRun
from ralph.util.text import clock, count, duration, one_line
from ralph.views.aftermath import aftermath_of
from ralph.views.attention import needs_you
from ralph.views.held_up import headline
from ralph.views.lines import line_for_item, section
from ralph.views.progress import RunProgress


@click.command()
@run_flag
@json_flag
def status(wanted: str | None, as_json: bool) -> None:
    """Show what this project's latest run is doing, or how it ended."""
    with open_history() as database:
        runs = [find_run(database, current_tree(), wanted)] if wanted else project_runs(database, current_tree())[:6]
        if as_json:
            say_json(_as_dict(runs[0]) if runs else {"runId": None, "status": "none"})
        elif not runs:
            say("Ralph has not run in this folder yet. `ralph run` or `ralph loop` starts it.")
        else:
            _show(runs[0])
            if runs[1:]:
                say("\nOther runs:" if runs[1].status == "running" else "\nEarlier runs:")
            for run in runs[1:]:
                say(f"  {run.id}  {_status_word(run):<11} {run.kind} {one_line(run.title, 60)}{_on_branch(run)}")


def _status_word(run: StoredRun) -> str:
    return "unverified" if run.is_unverified else run.status


def _show(run: StoredRun) -> None:
    name = f"Run {run.id} ({run.kind}: {one_line(run.title)}{_on_branch(run)})"
    if run.result:
        say(f"{name}: {run.status}, at {clock(run.ended or 0)}.\n\n{_result_as_of_now(run, run.result)}")
        return
    progress, now = RunProgress.of(run), time.time()
    live = run.status == "running"
    say(f"{name}: {progress.state if live else run.status}.")
    figures = [
        f"{len(progress.done)} of {progress.total} tasks done" if progress.tasks else "",
        f"round {progress.rounds} of {progress.max_rounds}",
        count(progress.calls, "agent call"),
        duration(now - run.started) if live else "",
        str(progress.usage),
    ]
    say(", ".join(filter(None, figures)) + ".")
    for activity in progress.active.values():
        name = f"{activity.task} - {activity.title}" if activity.task and activity.title else activity.task or "Now"
        say(f"  {name}, attempt {activity.attempt}: {activity.doing if live else 'unfinished'}")
    if live and progress.pause and progress.pause.problem:
        say(f"It could not go on: {progress.pause.problem}")
    if live and (wait := progress.waiting):
        say(f"Waiting {duration(max(wait.until - now, 0))} for {wait.agent}, until {clock(wait.until)}: {wait.message}")
    for line in section("Needs you", [line_for_item(item) for item in needs_you(run, None)]):
        say(line)


def _result_as_of_now(run: StoredRun, result: Result) -> str:
    """The result as it was printed, or, if its advice no longer holds, its opening and what holds now."""
    items, aftermath = needs_you(run, result), aftermath_of(run)
    if not aftermath and tuple(item.as_attention() for item in items) == result.attention:
        unsaid = [item for item in items if item.command not in result.message and item.kind != "unverified"]
        return "\n".join([result.message, *section("Needs you", [line_for_item(item) for item in unsaid])])
    now = section("Needs you", [line_for_item(item) for item in items]) or ["", "Nothing needs you now."]
    return "\n".join([_opening(run, result), *(["", aftermath.text] if aftermath else []), *now])


def _opening(run: StoredRun, result: Result) -> str:
    if not run.has(TaskRejected):
        return result.message.partition("\n\n")[0] if result.tasks else headline(result)
    progress = RunProgress.of(run)
    return f"{len(progress.done)} of {progress.total} tasks are done, after what you have rejected."


def _on_branch(run: StoredRun) -> str:
    return f" on {run.worktree_branch}" if run.worktree_branch else ""


def _as_dict(run: StoredRun) -> dict[str, Any]:
    attention = {"attention": [msgspec.to_builtins(item.as_attention()) for item in needs_you(run, run.result)]}
    if run.result:
        return run.as_dict() | run.result.as_dict() | attention
    progress, live = RunProgress.of(run), run.status == "running"
    done = len(progress.done)
    counts = {"done": done, "open": progress.total - done, "parked": len(progress.parked)}
    active = [
        {"task": activity.task, "round": activity.round, "attempt": activity.attempt, "doing": activity.doing}
        for activity in progress.active.values()
    ]
    return run.as_dict() | {
        "rounds": progress.rounds,
        "agentCalls": progress.calls,
        "usage": msgspec.to_builtins(progress.usage),
        **({"tasks": counts} if progress.tasks else {}),
        "paused": live and progress.paused,
        "waitingUntil": progress.waiting.until if live and progress.waiting else None,
        "active": active if live else [],
        **attention,
    }
