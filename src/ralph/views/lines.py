"""Each event as a line of progress."""

import re
import time
from collections.abc import Sequence
from typing import NamedTuple

from ralph import events
from ralph.util.text import clock, count, duration, keep_end, one_line
from ralph.views.items import OBJECTIVE_ID, Item

_MOST_LISTED = 15
_ORDERS = {
    "pause": "Pausing after this round.",
    "stop-after-round": "Stopping after this round.",
    "skip": "Skipping {}.",
    "limits": "The limits have changed.",
}


class Line(NamedTuple):
    text: str
    style: str = ""
    persistent: bool = True  # If false, a terminal shows it only until the next one comes.


def line_for(event: events.Event) -> Line | None:
    line = _of_the_run(event) or _of_the_user(event) or _of_an_agent(event) or _of_verification(event)
    if line and event.worker and event.attempt:  # Several tasks' lines are interleaved.
        return line._replace(text=re.sub(r"^  ", lambda _: f"  [{event.task}] ", line.text, flags=re.M))
    return line


def line_for_item(item: Item) -> str:
    """An item of Needs you, ending in its command. The lines after the first are indented."""
    seeing = [f"See its work: {item.diff_command}"] if item.diff_command else []
    return "\n    ".join([f"{item.heading}: {one_line(item.text, 1200)}", *seeing, f"{item.verb}: {item.command}"])


def section(heading: str, items: Sequence[str]) -> list[str]:
    """The lines of a list in a result, after an empty one. There are none for an empty list."""
    more = [f"  … and {len(items) - _MOST_LISTED} more, in `ralph report`"] if len(items) > _MOST_LISTED else []
    return ["", f"{heading}:", *(f"  {item}" for item in items[:_MOST_LISTED]), *more] if items else []


def text_for(event: events.Event) -> str | None:
    return line.text if (line := line_for(event)) else None


def _of_the_run(event: events.Event) -> Line | None:
    match event:
        case events.RunStarted(run_id, _, label, agent, max_rounds, rights):
            line = f"Ralph run {run_id}: {agent} works unattended, with {rights}."
            return Line(f"{line}\nWorking on {event.title or label}, for at most {count(max_rounds, 'round')}.", "bold")
        case events.Notice(message, level):
            indent = "  " if event.round else ""
            return Line(f"{indent}{message}") if level == "info" else Line(f"{indent}Warning: {message}", "yellow")
        case events.RoundStarted(title, _, phase):
            what = f": {event.task} - {title}" if event.task else ""
            return Line(f"Round {event.round}{what}{'' if phase == 'implement' else f' ({phase})'}", "bold cyan")
        case events.Waiting(reason, agent, message, until):
            cause = "has hit a limit" if reason == "limit" else "cannot reach its provider"
            left = duration(max(until - (event.at or time.time()), 0))
            return Line(f"  {agent} {cause}: {message}\n  Waiting {left}, until {clock(until)}.", "yellow")
        case events.BranchHeld(branch, folder):
            return Line(
                f"  The work is ready, but {branch} is checked out in {folder}, and Ralph never moves it under you.\n"
                "  Waiting until you switch away, such as with `git switch -`.",
                "yellow",
            )
        case events.Paused(problem):
            return Line(f"{f'Still paused: {problem}' if problem else 'Paused.'} `ralph resume` carries on.", "yellow")
        case events.RunEnded(result) if result.tasks is None and result.report:
            spent = ", ".join(filter(None, [count(result.agent_calls, "agent call"), str(result.usage)]))
            proof = (
                "Ralph ran the checks, and they passed."
                if result.verified
                else "This is unverified: no check proved it."
            )
            step = proof if result.status == "complete" else "`ralph resume` carries on from the last report."
            if result.status == "blocked" and result.report.blocker:
                step = f'Answer with `ralph answer {OBJECTIVE_ID} "TEXT"`, and then {step}'
            return Line(f"{spent}. {step} `ralph log` shows each round.", "bold")
    return None


def _of_the_user(event: events.Event) -> Line | None:
    match event:
        case events.NoteAdded(text):
            return Line(f"Note for {event.task or 'the next round'}: {text}", "magenta")
        case events.Steered(verb, text) if verb in _ORDERS:
            return Line(_ORDERS[verb].format(one_line(text)), "magenta")
        case events.TaskAnswered(_, text):
            return Line(f"Answer for {event.task or 'the objective'}: {text}", "magenta")
        case events.TaskUnparked():
            return Line(f"{event.task} is no longer parked.", "magenta")
        case events.TaskRejected(_, _, why, commit):
            return Line(f"{event.task} is rejected and open again: commit {commit[:7]}. {why}".strip(), "magenta")
        case events.PullRequestSubmitted(url, message):
            return Line(f"{message} {url}", "magenta")
    return None


def _of_an_agent(event: events.Event) -> Line | None:
    match event:
        case events.CallStarted(agent, _, phase):
            doing = {"review": "reviews the work", "classify": f"classifies {event.task}"}.get(phase, "starts")
            return Line(
                f"  Attempt {event.attempt}: {agent} {doing}", "dim", (event.attempt or 1) > 1 or phase == "review"
            )
        case events.AgentSaid(text) if not text.startswith(("{", "}", "```")):
            return Line(f"    {one_line(text, 160)}", "dim", persistent=False)
        case events.ToolUsed(name, detail):
            return Line(f"    {name} {one_line(detail, 160)}", "dim", persistent=False)
        case events.Reported(report):
            blocker = f"\n  Blocker: {one_line(report.blocker, 600)}" if report.blocker else ""
            return Line(f"  The agent reports {report.status}: {one_line(report.summary, 300)}{blocker}")
        case events.ArtifactSaved(name, path, _, finished) if name != "summary":
            return Line(f"  {'Finished' if finished else 'Drafted'} the {name}: {path}")
    return None


def _of_verification(event: events.Event) -> Line | None:
    match event:
        case events.CheckStarted(command):
            return Line(f"  Checking: {one_line(command)}", "dim", persistent=False)
        case events.CheckEnded(command, passed, gates, _, seconds):
            mark, style = ("✓ passed", "green") if passed else ("✗ failed", "red" if gates else "yellow")
            return Line(f"  {mark}: {one_line(command)} ({duration(seconds)})", style)
        case events.CleanCheckEnded(command, version, passed, seconds):
            return Line(f"  · {'passes' if passed else 'fails'} {version}: {one_line(command)} ({duration(seconds)})")
        case events.LandingQueued():
            return Line("  Waiting for other work to land", "dim", persistent=False)
        case events.Reviewed(approved=True):
            return Line("  ✓ passed: review", "green")
        case events.AttemptFailed(failure, _, details, _, retrying):
            first, *rest = [line for line in details.splitlines() if line.strip()] or [""]
            shown = "".join(f"\n    | {keep_end(line, 200)}" for line in rest[-8:])
            then = "\n  Retrying with a fresh agent, which is told what failed." if retrying else ""
            return Line(f"  Attempt {event.attempt} failed ({failure}): {one_line(first, 1200)}{shown}{then}", "red")
        case events.TaskDone(_, commit, verified, proof=proof):
            how = ", ".join(filter(None, ["done", "" if verified else "unverified", proof]))
            return Line(f"  {event.task} is {how}: commit {(commit or '')[:7]}", "bold green")
        case events.TaskParked(_, why, reason):
            return Line(f"  {event.task} is parked ({why}): {one_line(reason, 300)}", "bold yellow")
    return None
