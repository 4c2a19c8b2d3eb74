"""The commands that start a run: loop, run, do and resume."""

import sys
from pathlib import Path
from typing import Any

import click
import msgspec

from ralph.backlog.find import project_of
from ralph.calls.control import Control
from ralph.cli.common import current_tree, ignore_write_errors, json_flag, say, say_json
from ralph.cli.flags import file_flag, loop_flags, options_from, parallel_flags, phase_flags, tasks_flag, text_from
from ralph.cli.view import progress_view
from ralph.errors import Refusal
from ralph.events import Result
from ralph.launch.preview import preview
from ralph.launch.run import launch
from ralph.options import Request
from ralph.process.signals import on_stop_signal
from ralph.store.database import Database
from ralph.store.runs import last_run, last_unfinished_run
from ralph.work.objective import require_objective


@click.command()
@click.argument("objective", required=False)
@file_flag
@click.option("--commit", is_flag=True, help="Commit after each round that changed something.")
@loop_flags
def loop(objective: str | None, file: str | None, **flags: Any) -> None:
    """Work toward OBJECTIVE in fresh rounds, until it is complete, blocked or out of rounds (256)."""
    text = text_from(objective, file)
    require_objective(text)
    _start(flags, kind="loop", folder=str(Path.cwd()), text=text)


@click.command()
@click.argument("rounds", type=int, required=False)
@tasks_flag
@loop_flags
@phase_flags
@parallel_flags
def run(rounds: int | None, tasks: str | None, **flags: Any) -> None:
    """Work through the backlog, one task a round, for at most ROUNDS rounds (10; 256 for tickets)."""
    if rounds is not None and flags["max_rounds"] not in (None, rounds):
        raise click.UsageError("Give ROUNDS or --max-rounds, not both.")
    flags |= {} if rounds is None else {"max_rounds": rounds}
    project = Path.cwd() if tasks else project_of(Path.cwd())
    _start(flags, kind="run", folder=str(project), tasks=tasks)


@click.command()
@click.argument("task", required=False)
@file_flag
@loop_flags
@phase_flags
def do(task: str | None, file: str | None, **flags: Any) -> None:
    """Make a ticket for TASK, and work it to the end."""
    _start(flags, kind="do", folder=str(Path.cwd()), text=text_from(task, file))


@click.command()
@click.option("--background", is_flag=True, help="Carry on as a job that outlives this terminal.")
@json_flag
def resume(background: bool, as_json: bool) -> None:
    """Unpause this folder's live run. If there is none, carry on with its last unfinished run."""
    with Database(create=False) as database:
        if (live := last_run(database, current_tree())) and live.status == "running":
            live.order("resume")
            say(f"Run {live.id} goes on.", err=as_json)
            return
        if not (unfinished := last_unfinished_run(database, current_tree())):
            raise Refusal("There is no unfinished run in this folder.")
        request = msgspec.structs.replace(unfinished.request(), resuming=True)
    _execute(request, background=background, as_json=as_json)


def run_in_foreground(request: Request) -> Result:
    control = Control()
    with on_stop_signal(control.stop), progress_view() as show:
        return launch(request, control, [show])


def finish(result: Result, *, as_json: bool) -> None:
    with ignore_write_errors(sys.stdout):
        if as_json:
            say_json(result.as_dict())
        else:
            say(result.message)
    sys.exit(result.exit_code)


def _start(flags: dict[str, Any], **what: Any) -> None:
    dry_run, as_json, background = flags.pop("dry_run"), flags.pop("as_json"), flags.pop("background")
    request = Request(options=options_from(flags), **what)
    if dry_run:
        _show_preview(request, as_json=as_json)
    else:
        _execute(request, background=background, as_json=as_json)


def _execute(request: Request, *, background: bool, as_json: bool) -> None:
    if background:
        from ralph.cli.job import start
        from ralph.jobs.loop import LoopWork

        start(LoopWork(request), request.project, as_json=as_json)
    else:
        finish(run_in_foreground(request), as_json=as_json)


def _show_preview(request: Request, *, as_json: bool) -> None:
    shown = preview(request)
    if as_json:
        say_json(msgspec.to_builtins(shown))
        return
    say(f"Dry run of {shown.source}: nothing is started or changed.\n\nAgent command:\n  {shown.command}\n\nChecks:")
    for command in shown.checks or ["none, so the result would be unverified"]:
        say(f"  {command}")
    say(f"\nFirst prompt:\n\n{shown.prompt}" if shown.prompt else "\nNo task is ready, so no agent would be called.")
