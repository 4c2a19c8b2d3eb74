"""The commands that steer a live run from a second terminal."""

import contextlib
from collections.abc import Iterator

import click

from ralph.cli.common import current_tree, say
from ralph.errors import Refusal
from ralph.launch.steering import steer, wait_for_end
from ralph.store.database import Database
from ralph.store.runs import StoredRun, last_run


@click.command()
@click.argument("text")
def note(text: str) -> None:
    """Add TEXT to the next round's prompt. It guides the agent, and never changes the objective or the task."""
    with _live_run() as run:
        say(steer(run, "note", text))


@click.command()
def pause() -> None:
    """Pause after this round. The task list can be edited meanwhile, and `ralph resume` carries on."""
    with _live_run() as run:
        say(steer(run, "pause"))


@click.command()
@click.option("--after-round", is_flag=True, help="Let this round finish first, and return at once.")
def stop(after_round: bool) -> None:
    """Stop the live run, and wait until it has ended. Unfinished work is kept."""
    with _live_run() as run:
        if after_round:
            say(steer(run, "stop-after-round"))
            return
        say(steer(run, "stop"), err=True)
        status = wait_for_end(run).status
        say(f"Run {run.id} has ended ({status}).{'' if status == 'complete' else ' `ralph resume` carries on.'}")


@click.command()
@click.argument("task", metavar="ID")
def skip(task: str) -> None:
    """Give the task ID up for this run. If an agent is working on it, that agent is ended and its work saved."""
    with _live_run() as run:
        say(steer(run, "skip", task))


@click.command()
def retry() -> None:
    """End a wait for a limit or an outage, and call the agent now."""
    with _live_run() as run:
        say(steer(run, "retry-now"))


@contextlib.contextmanager
def _live_run() -> Iterator[StoredRun]:
    with Database(create=False) as database:
        run = last_run(database, current_tree())
        if not run or run.status != "running":
            last = f" The last one, {run.id}, has ended ({run.status})." if run else ""
            raise Refusal(f"There is no live run in this folder.{last}")
        yield run
