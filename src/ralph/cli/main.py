"""The `ralph` command, and the one place where errors become messages and exit codes."""

import contextlib
import gc
import importlib
import io
import sqlite3
import sys
from collections.abc import Iterator
from typing import NamedTuple, NoReturn

import click

from ralph.errors import Refusal, describe_bug
from ralph.util.text import printable


class _Entry(NamedTuple):
    module: str
    summary: str


# A command's module is imported only to run it, so that `--help` and `status` start at once.
SECTIONS = {
    "Start here": {
        "demo": _Entry("demo", "Watch Ralph finish a sample project; needs no account."),
        "run": _Entry("running", "Work through a PRD, a ticket queue or a checklist."),
        "loop": _Entry("running", "Work toward one objective."),
    },
    "Prepare": {
        "init": _Entry("init", "Write a config for this project."),
        "doctor": _Entry("doctor", "Say what is missing, and how to mend it."),
        "prd": _Entry("running", "Have an agent turn an idea into a prd.json."),
        "ticket": _Entry("ticket", "Create, list and change tickets."),
        "do": _Entry("running", "Make a ticket, and work it to the end."),
        "completion": _Entry("completion", "Print the script for tab completion."),
    },
    "Follow": {
        "tasks": _Entry("tasks", "Show what is left."),
        "status": _Entry("status", "Show what is happening."),
        "log": _Entry("log", "Show each round's prompt, report, checks, diff and cost."),
        "ui": _Entry("ui", "Open the dashboard."),
    },
    "Steer": {
        "note": _Entry("steering", "Tell the next round, or one task, something."),
        "pause": _Entry("steering", "Pause after this round."),
        "resume": _Entry("running", "Unpause the live run, or carry on with the last unfinished one."),
        "stop": _Entry("steering", "Stop the live run, keeping its work."),
        "skip": _Entry("steering", "Give a task up for this run."),
        "retry": _Entry("steering", "End a wait for a limit, and try now."),
    },
    "Decide": {
        "diff": _Entry("diff", "Show a task's work, or the whole branch's."),
        "answer": _Entry("answer", "Answer a blocked task, or advise a failed one."),
        "redo": _Entry("redo", "Reject a finished task, and open it again."),
    },
    "In the background": {
        "watch": _Entry("watch", "Turn a tracker's labelled issues into pull requests."),
        "job": _Entry("job", "Start, list, read and stop background jobs."),
        "workflow": _Entry("workflow", "Run a Python script that fans out over agents."),
        "worker": _Entry("worker", "Make attempts for runs on other machines."),
        "mcp": _Entry("mcp", "Serve Ralph to a chat agent."),
    },
    "Look back": {
        "report": _Entry("report", "Sum a run up, as Markdown or HTML."),
        "review": _Entry("running", "Have a fresh agent review a branch, and add its findings as tasks."),
        "merge": _Entry("merge", "Bring a run's branch into your current one."),
        "pr": _Entry("pr", "Open or update the pull request for a run's branch."),
        "analyze": _Entry("analyze", "Show what fails most, and what would help."),
        "memory": _Entry("memory", "Show what earlier runs have learned."),
        "gc": _Entry("gc", "Remove old runs, and the checkouts of --worktree."),
    },
}
_COMMANDS = {name: entry for section in SECTIONS.values() for name, entry in section.items()}


@contextlib.contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """What imports create lives to the end. Looking through it again and again slows the start and the exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        with _without_garbage_collection():
            module = importlib.import_module(f"ralph.cli.{_COMMANDS[cmd_name].module}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # Click would exit with 1, which scripts read as a limit that was reached.
            sys.exit(130)
        except EOFError as error:  # Likewise. Python raises it for a damaged cache of a module.
            _fail(describe_bug(error), exit_code=4)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, section in SECTIONS.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(10), entry.summary) for name, entry in section.items()])


@click.group(cls=_Commands, invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="ralph-rounds", prog_name="ralph")
@click.pass_context
def ralph(context: click.Context) -> None:
    """Run a coding agent in fresh rounds until the work is done and the checks pass."""
    if context.invoked_subcommand is None:
        click.echo(context.get_help())


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        ralph(prog_name="ralph")
    except Refusal as refusal:
        _fail(str(refusal))
    except OSError as error:
        _fail(f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}")
    except sqlite3.Error as error:
        _fail(f"Ralph's history cannot be used: {error}.")
    except Exception as error:  # Python would exit with 1, which scripts read as a limit that was reached.
        _fail(describe_bug(error), exit_code=4)


def _fail(message: str, exit_code: int = 2) -> NoReturn:
    click.echo(printable(message), err=True)
    sys.exit(exit_code)
