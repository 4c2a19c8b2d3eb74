"""`ralph log`."""

import textwrap
from collections.abc import Iterable, Sequence

import click
import msgspec

from ralph import events
from ralph.cli.common import current_tree, json_flag, open_history, say, say_json
from ralph.errors import Refusal
from ralph.store.runs import find_run, project_runs
from ralph.store.stored_run import StoredRun
from ralph.util.paths import run_folder
from ralph.util.text import clock, duration, one_line
from ralph.views.lines import line_for
from ralph.views.task_records import events_of_task, task_records


@click.command()
@click.argument("run", required=False)
@click.option("--round", "only", type=int, metavar="N", help="Only this round.")
@click.option("--task", metavar="ID", help="Only this task, in the latest run that worked on it.")
@click.option("--short", is_flag=True, help="Only the lines of progress.")
@json_flag
def log(run: str | None, only: int | None, task: str | None, short: bool, as_json: bool) -> None:
    """Show each round's prompt, report, checks, diff and cost. RUN is an id or part of one (the latest)."""
    with open_history() as database:
        stored = find_run(database, current_tree(), run)
        everything: Iterable[events.Event] = (event for _, event in stored.numbered_events())
        if task is not None:
            stored, everything = _events_of_task([stored] if run else project_runs(database, current_tree()), task)
        chosen = (event for event in everything if only in (None, event.round))
        if as_json:
            say_json({"run": stored.as_dict(), "events": msgspec.to_builtins(list(chosen))})
            return
        for event in chosen:
            if line := line_for(event):
                say(f"\n{line.text}  [{clock(event.at)}]" if isinstance(event, events.RoundStarted) else line.text)
            if not short and (detail := _detail(event, stored.id)):
                heading, body = detail
                say(f"  {heading}\n{textwrap.indent(body.rstrip(), '    │ ', lambda _: True)}".rstrip())
        if stored.result and only is None and task is None:
            say(f"\n{stored.result.message}")


def _events_of_task(runs: Sequence[StoredRun], task_id: str) -> tuple[StoredRun, list[events.Event]]:
    key = None  # An id that is a position may have belonged to another task in an earlier run.
    for run in runs:
        key = key or next((record.key for record in task_records(run) if record.id == task_id), None)
        if key and (found := list(events_of_task(run, key))):
            return run, found
    where = f"Run {runs[0].id} has not" if len(runs) == 1 else "No run here has"
    raise Refusal(f'{where} worked on a task "{one_line(task_id)}". `ralph tasks` lists them.')


def _detail(event: events.Event, run_id: str) -> tuple[str, str] | None:
    match event:
        case events.CallStarted(prompt=prompt, log=name):
            return f"Prompt (the agent's raw output is in {run_folder(run_id) / name}):", prompt
        case events.CallEnded(outcome, message, usage, seconds):
            return (
                f"The call ended ({outcome}) after {duration(seconds)}; cost: {str(usage) or 'not reported'}.",
                message,
            )
        case events.Reported(report):
            return "Report:", report.indented()
        case events.Changed(diff=diff):
            return "Diff:", diff
        case events.CheckEnded(output=output) | events.CleanCheckEnded(output=output) if output.strip():
            return "Output:", output
    return None
