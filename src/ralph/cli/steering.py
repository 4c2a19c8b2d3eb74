"""The commands that steer a live run from a second terminal."""

import contextlib
from collections.abc import Iterator

import click

from ralph.cli.common import current_tree, open_history, run_flag, say
from ralph.errors import Refusal
from ralph.launch.answer import note_for_later
from ralph.launch.steering import steer, wait_for_end
from ralph.store.runs import live_run, project_runs
from ralph.store.stored_run import StoredRun


@click.command()
@click.argument("text")
@click.option("--task", metavar="ID", help="Give it to each attempt at this task instead, even if no run is live.")
@run_flag
def note(text: str, task: str | None, wanted: str | None) -> None:
    """Add TEXT to the next round's prompt. It guides the agent, and never changes the objective or the task."""
    with open_history() as database:
        if task is not None and not live_run(database, current_tree(), wanted):
            say(note_for_later(database, current_tree(), task, text, wanted))
            return
    with _live_run(wanted) as run:
        say(steer(run, "note", text, task))


@click.command()
@run_flag
def pause(wanted: str | None) -> None:
    """Pause after this round. The task list can be edited meanwhile, and `ralph resume` carries on."""
    with _live_run(wanted) as run:
        say(steer(run, "pause"))


@click.command()
@click.option("--after-round", is_flag=True, help="Let this round finish first, and return at once.")
@run_flag
def stop(after_round: bool, wanted: str | None) -> None:
    """Stop the live run, and wait until it has ended. Unfinished work is kept."""
    with _live_run(wanted) as run:
        if after_round:
            say(steer(run, "stop-after-round"))
            return
        say(steer(run, "stop"), err=True)
        status = wait_for_end(run).status
        say(f"Run {run.id} has ended ({status}).{'' if status == 'complete' else ' `ralph resume` carries on.'}")


@click.command()
@click.argument("task", metavar="ID")
@click.option("--undo", is_flag=True, help="Take a skip back, so that this run works on the task after all.")
@run_flag
def skip(task: str, undo: bool, wanted: str | None) -> None:
    """Give the task ID up for this run. If an agent is working on it, that agent is ended and its work saved."""
    with _live_run(wanted) as run:
        say(steer(run, "unpark" if undo else "skip", task))


@click.command()
@run_flag
def retry(wanted: str | None) -> None:
    """End a wait for a limit or an outage, and call the agent now."""
    with _live_run(wanted) as run:
        say(steer(run, "retry-now"))


@contextlib.contextmanager
def _live_run(wanted: str | None) -> Iterator[StoredRun]:
    with open_history() as database:
        if not (run := live_run(database, current_tree(), wanted)):
            ended = (run for run in project_runs(database, current_tree()) if run.is_called(wanted))
            last = next((f" The last one, {run.id}, has ended ({run.status})." for run in ended), "")
            raise Refusal(f"There is no live run {f'called {wanted} ' if wanted else ''}in this folder.{last}")
        yield run
