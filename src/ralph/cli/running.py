"""The commands that start a run: loop, run, do, resume, prd and review."""

import contextlib
import os
import sys
from pathlib import Path
from typing import Any

import click
import msgspec

from ralph.backlog.find import project_of
from ralph.calls.control import Control
from ralph.cli.common import current_tree, ignore_write_errors, json_flag, open_history, run_flag, say, say_json
from ralph.cli.flags import (
    agent_flags,
    all_flag,
    batch_flag,
    budget_flags,
    file_flag,
    flags_given,
    loop_flags,
    options_from,
    parallel_flags,
    phase_flags,
    rounds_flag,
    task_filter_flags,
    tasks_flag,
    text_from,
)
from ralph.cli.grouped_help import GroupedHelp
from ralph.errors import Refusal
from ralph.events import Event, Kind
from ralph.launch.run import launch
from ralph.launch.steering import resume_live_run
from ralph.log import Listener
from ralph.options import Request
from ralph.process.signals import on_stop_signal
from ralph.result import Result
from ralph.store.runs import last_unfinished_run, live_run, project_runs
from ralph.views.lines import line_for, section
from ralph.work.objective import require_objective


@click.command(cls=GroupedHelp)
@click.argument("objective", required=False)
@file_flag
@click.option("--commit", is_flag=True, help="Commit after each round that changed something.")
@loop_flags
def loop(objective: str | None, file: str | None, **flags: Any) -> None:
    """Work toward OBJECTIVE in fresh rounds, until it is complete, blocked or out of rounds (256)."""
    text = text_from(objective, file)
    require_objective(text)
    _run_from_flags(flags, kind="loop", folder=str(Path.cwd()), text=text)


@click.command(cls=GroupedHelp)
@click.argument("rounds", type=int, required=False)
@all_flag
@tasks_flag
@task_filter_flags
@batch_flag
@loop_flags
@phase_flags
@parallel_flags
def run(rounds: int | None, tasks: str | None, **flags: Any) -> None:
    """Work through the backlog, one task a round, for at most ROUNDS rounds (10; 256 for tickets)."""
    if rounds is not None and flags["max_rounds"] not in (None, rounds):
        raise click.UsageError("Give ROUNDS or --max-rounds, not both.")
    flags |= {} if rounds is None else {"max_rounds": rounds}
    project = Path.cwd() if tasks else project_of(Path.cwd())
    _run_from_flags(flags, kind="run", folder=str(project), tasks=tasks)


@click.command(cls=GroupedHelp)
@click.argument("task", required=False)
@file_flag
@loop_flags
@phase_flags
def do(task: str | None, file: str | None, **flags: Any) -> None:
    """Make a ticket for TASK, and work it to the end."""
    _run_from_flags(flags, kind="do", folder=str(Path.cwd()), text=text_from(task, file))


@click.command()
@click.option("--background", is_flag=True, help="Carry on as a job that outlives this terminal.")
@rounds_flag
@all_flag
@budget_flags
@run_flag
@json_flag
def resume(background: bool, wanted: str | None, as_json: bool, **flags: Any) -> None:
    """Unpause this folder's live run. If there is none, carry on with its last unfinished run.

    A limit that is given here replaces the run's own. A run that had ended counts from zero again.
    """
    limits = {name: value for name, value in flags.items() if value is not None and value is not False}
    with open_history() as database:
        if live := live_run(database, current_tree(), wanted):
            say(resume_live_run(live, limits), err=as_json)
            return
        if not (unfinished := last_unfinished_run(database, current_tree(), wanted)):
            is_watched = any(run.is_watched for run in project_runs(database, current_tree())[:1])
            hint = " Only `ralph watch` goes on with its own." if is_watched else ""
            raise Refusal(f"There is no unfinished run in this folder.{hint}")
        request = unfinished.request().resumed(limits)
    _run_request(request, background=background, as_json=as_json)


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


def _run_from_flags(flags: dict[str, Any], **what: Any) -> None:
    dry_run, as_json, background = flags.pop("dry_run"), flags.pop("as_json"), flags.pop("background")
    request = Request(options=options_from(flags), given=flags_given(), **what)
    if dry_run:
        _show_preview(request, as_json=as_json)
    else:
        _run_request(request, background=background, as_json=as_json)


def _run_request(request: Request, *, background: bool, as_json: bool) -> None:
    if background:
        from ralph.cli.job import start
        from ralph.jobs.loop import LoopWork

        start(LoopWork(request), request.project, as_json=as_json)
    else:
        finish(run_in_foreground(request), as_json=as_json)


def _show_preview(request: Request, *, as_json: bool) -> None:
    from ralph.launch.preview import preview  # Slow to import. A real run loads all this later.

    shown = preview(request)
    if as_json:
        say_json(msgspec.to_builtins(shown))
        return
    where = f" on the branch {shown.branch}" if shown.branch else ""
    say(f"Dry run of {shown.source}{where}: nothing is started or changed.")
    say(f"\nAgent command:\n  {shown.command}\n\nChecks:")
    for command in shown.checks or ["none, so the result would be unverified"]:
        say(f"  {command}")
    for line in section("Warnings", shown.warnings):
        say(line)
    say(f"\nFirst prompt:\n\n{shown.prompt}" if shown.prompt else "\nNo task is ready, so no agent would be called.")


@click.command()
@click.argument("idea", required=False)
@file_flag
@click.option("--tasks", metavar="PATH", help="Where to write it, if not over the project's prd.json.")
@agent_flags
@json_flag
def prd(idea: str | None, file: str | None, tasks: str | None, as_json: bool, **flags: Any) -> None:
    """Have an agent study the repository and turn IDEA, or a Markdown PRD, into a prd.json.

    An existing one is archived first.
    """
    _run_read_only("prd", tasks, flags, text_from(idea, file), as_json=as_json)


@click.command()
@tasks_flag
@click.option("--branch", metavar="NAME", help="The branch to review (the last --worktree run's, or the current one).")
@click.option("--base", metavar="REF", help="Review the commits since this one (where the branch began).")
@agent_flags
@json_flag
def review(tasks: str | None, as_json: bool, **flags: Any) -> None:
    """Have a fresh agent review a whole branch for regressions and bugs.

    Each finding whose command Ralph sees fail is added to the backlog as a task.
    """
    _run_read_only("review", tasks, flags, as_json=as_json)


def _run_read_only(kind: Kind, tasks: str | None, flags: dict[str, Any], text: str = "", *, as_json: bool) -> None:
    """Starts a run that asks a read-only agent one question, and so runs none of the project's checks."""
    folder, options = Path.cwd() if tasks else project_of(Path.cwd()), options_from(flags | {"no_checks": True})
    request = Request(kind=kind, folder=str(folder), text=text, tasks=tasks, options=options)
    finish(run_in_foreground(request), as_json=as_json)


def progress_view() -> contextlib.AbstractContextManager[Listener]:
    if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
        from ralph.cli.live import live_view  # Only a terminal pays for importing rich.

        return live_view()
    return contextlib.nullcontext(print_line)


def print_line(event: Event) -> None:
    if line := line_for(event):
        with ignore_write_errors(sys.stderr):
            say(line.text, err=True)
