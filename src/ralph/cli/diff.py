"""`ralph diff`."""

import sys

import click

from ralph.cli.common import current_tree, ignore_write_errors, open_history, run_flag, say
from ralph.errors import GitError, Refusal
from ralph.launch.work_diff import branch_diff, task_diff
from ralph.util.text import printable

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


@click.command()
@click.argument("task", metavar="[ID]", required=False)
@run_flag
def diff(task: str | None, wanted: str | None) -> None:
    """Show the work on the task ID, finished or not, or else on the latest run's whole branch.

    The backlog's own files are left out.
    """
    with open_history() as database:
        try:
            tree = current_tree()
            heading, text = (
                branch_diff(database, tree, wanted) if task is None else task_diff(database, tree, task, wanted)
            )
        except GitError as error:
            raise Refusal(str(error)) from error
    say(heading if text else f"{heading} It changes no file.", err=True)
    with ignore_write_errors(sys.stdout):
        click.echo("".join(map(_coloured, printable(text).split("\n")[:-1])), nl=False)


def _coloured(line: str) -> str:
    """Click takes the colours out again unless it writes to a terminal."""
    return click.style(line, _COLOURS.get(line[:1]), bold=line.startswith("diff --git ")) + "\n"
