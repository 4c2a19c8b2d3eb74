"""`ralph redo`."""

import click

from ralph.calls.control import Control
from ralph.cli.common import current_tree, open_history, run_flag, say
from ralph.cli.running import print_line
from ralph.launch.redo import redo_task
from ralph.log import Log
from ralph.process.signals import on_stop_signal


@click.command()
@click.argument("task", metavar="ID")
@click.argument("why", default="")
@run_flag
def redo(task: str, why: str, wanted: str | None) -> None:
    """Reject the finished task ID. A new commit takes its code out and opens it again, and no agent is called.

    Its next agent is told WHY, and is shown the rejected work. If later work needs that code, it stays.
    """
    control = Control()
    with open_history() as database, on_stop_signal(control.stop):
        say(redo_task(database, current_tree(), task, why, wanted, control, Log(print_line)))
