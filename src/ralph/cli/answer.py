"""`ralph answer`."""

import click

from ralph.cli.common import current_tree, open_history, run_flag, say
from ralph.launch.answer import answer_task


@click.command()
@click.argument("task", metavar="ID")
@click.argument("text")
@run_flag
def answer(task: str, text: str, wanted: str | None) -> None:
    """Answer the blocked task ID, or advise a failed one. For `ralph loop`, the ID is `objective`.

    Its next attempt gets the question, TEXT and its earlier work. A live run takes the task up again.
    """
    with open_history() as database:
        say(answer_task(database, current_tree(), task, text, wanted))
