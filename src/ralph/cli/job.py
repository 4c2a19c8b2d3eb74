"""`ralph job`. What starts a job is imported only to start one, so that listing and reading are quick."""

import contextlib
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ralph.cli.common import json_flag, say, say_json
from ralph.jobs import BY_THE_USER, Job, find_job, list_jobs, read_tail, session_of, stop_job
from ralph.jobs.recorder import Stream
from ralph.jobs.stopping import describe_stop
from ralph.jobs.terminals import close_terminal, list_terminals
from ralph.jobs.updates import NO_JOBS, read_new_output, started_line, take_notices
from ralph.store.database import Database

if TYPE_CHECKING:
    from ralph.jobs.supervisor import JobWork

_POLL_SECONDS = 0.1

all_flag = click.option("--all", "everyone", is_flag=True, help="Of every session, not just this one.")


@click.group()
def job() -> None:
    """Start, list, read and stop background jobs. A job runs on until it ends or is killed."""


@job.command()
@click.argument("command")
@json_flag
def shell(command: str, as_json: bool) -> None:
    """Run COMMAND, given in quotes, with sh in this folder."""
    from ralph.jobs.shell import ShellWork

    start(ShellWork(command), Path.cwd(), as_json=as_json)


@job.command()
@click.argument("name")
@click.argument("text")
@json_flag
def send(name: str, text: str, as_json: bool) -> None:
    """Type TEXT into the lasting terminal NAME. The first send opens it."""
    from ralph.jobs.send import SendWork

    start(SendWork(name, text), Path.cwd(), as_json=as_json)


@job.command()
@click.argument("prompt")
@click.option("--agent", "--tool", "agent", metavar="NAME", help="The agent, if not the config's.")
@click.option("--agent-cmd", metavar="CMD", help="Any program as the agent.")
@click.option("--agent-acp", metavar="CMD", help="Any program that speaks the Agent Client Protocol.")
@click.option("--sandbox", is_flag=True, help="Confine the agent with bubblewrap.")
@click.option("--model", metavar="NAME", help="The agent's model.")
@json_flag
def agent(prompt: str, as_json: bool, **flags: Any) -> None:
    """Give PROMPT to one fresh agent. It may edit files and run commands."""
    from ralph.jobs.subagent import SubagentWork
    from ralph.options import Options

    start(SubagentWork(prompt, Options(**flags)), Path.cwd(), as_json=as_json)


@job.command("list")
@all_flag
@json_flag
def list_(everyone: bool, as_json: bool) -> None:
    """Show the jobs, oldest first."""
    with Database(create=False) as database:
        jobs = list_jobs(database, _session_filter(everyone))
        if as_json:
            say_json([listed.as_dict() for listed in jobs])
            return
        say("\n".join(_line(listed, with_session=everyone) for listed in jobs) or NO_JOBS)
        _print_notices(database)


@job.command()
@click.argument("job_id", metavar="ID")
@click.option("--wait", is_flag=True, help="First wait for the job to settle.")
@click.option("--timeout", type=click.FloatRange(0), metavar="SECONDS", help="Wait no longer than this.")
@click.option("--follow", is_flag=True, help="Stream output and narration, using none of it up.")
@all_flag
def output(job_id: str, wait: bool, timeout: float | None, follow: bool, everyone: bool) -> None:
    """Show a job's new output, then its status."""
    deadline = time.monotonic() + (timeout if timeout is not None else float("inf") if wait or follow else 0)
    with Database(create=False) as database, _detach_on_ctrl_c(job_id):
        found = find_job(database, job_id, _session_filter(everyone))
        if follow:
            _follow(database, found, deadline)
            return
        while not found.settled and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            found = find_job(database, job_id, None)
        say(read_new_output(database, found, as_viewer=found.session != session_of(Path.cwd())))
        _print_notices(database, known=found)


@job.command()
@click.argument("job_id", metavar="ID")
@click.option("--reason", default=BY_THE_USER, metavar="TEXT", help="Why, for whoever reads the job later.")
@all_flag
def kill(job_id: str, reason: str, everyone: bool) -> None:
    """Stop a job and all its processes. A terminal's command is interrupted, and the terminal stays."""
    with Database(create=False) as database:
        found = find_job(database, job_id, _session_filter(everyone))
        stopped = stop_job(database, found, reason.strip() or BY_THE_USER)
        say(describe_stop(found, stopped))
        _print_notices(database, known=stopped)


@job.command()
@all_flag
@json_flag
def terminals(everyone: bool, as_json: bool) -> None:
    """Show the open terminals."""
    with Database(create=False) as database:
        found = list_terminals(database, _session_filter(everyone))
    if as_json:
        say_json([terminal.as_dict() for terminal in found])
    else:
        lines = (terminal.line + (f"  ({terminal.session})" if everyone else "") for terminal in found)
        say("\n".join(lines) or "(no open terminals)")


@job.command()
@click.argument("name")
@all_flag
def close(name: str, everyone: bool) -> None:
    """Close the terminal NAME, and end all that runs in it."""
    with Database(create=False) as database:
        close_terminal(database, name, _session_filter(everyone), BY_THE_USER)
    say(f"closed terminal {name}.")


def start(work: "JobWork", folder: Path, *, as_json: bool) -> None:
    from ralph.jobs.supervisor import start_job

    started = start_job(work, folder)
    if as_json:
        say_json(started.as_dict())
    else:
        say(started_line(started))


def _session_filter(everyone: bool) -> str | None:
    return None if everyone else session_of(Path.cwd())


def _line(listed: Job, *, with_session: bool = False) -> str:
    session = f"  ({listed.session})" if with_session else ""
    return listed.line + session + (f"\n  {listed.progress}" if listed.progress else "")


def _print_notices(database: Database, known: Job | None = None) -> None:
    """Prints a notice for each job that has settled, except `known`, whose status was just shown."""
    for job_id, notice in take_notices(database, session_of(Path.cwd()), to_chat=False).items():
        if not (known and known.settled and known.id == job_id):
            say(notice, err=True)


@contextlib.contextmanager
def _detach_on_ctrl_c(job_id: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        say(f"\nThe job carries on. `ralph job kill {job_id}` stops it.", err=True)
        sys.exit(130)


def _follow(database: Database, followed: Job, deadline: float) -> None:
    say(_line(followed))
    positions: dict[Stream, int] = {"narration": 0, "output": 0}
    last = "\n"
    while True:
        for stream, position in positions.items():
            text, positions[stream] = read_tail(database, followed.id, stream, position)
            click.echo(text, nl=False)
            last = text[-1:] or last
        if followed.settled or time.monotonic() >= deadline:
            break
        time.sleep(_POLL_SECONDS)
        followed = find_job(database, followed.id, None)
    say(followed.status_line if last == "\n" else f"\n{followed.status_line}")
