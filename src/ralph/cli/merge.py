"""`ralph merge`."""

from pathlib import Path

import click

from ralph.backlog.find import project_of
from ralph.cli.common import open_history, say
from ralph.errors import GitError, Refusal
from ralph.launch.merge import merge_branch
from ralph.process.signals import on_stop_signal


@click.command()
@click.argument("branch", required=False)
def merge(branch: str | None) -> None:
    """Bring a run's BRANCH (the latest) into your current one. Your copy of the backlog need not be moved first."""
    with open_history() as database, on_stop_signal(_interrupt):
        try:
            say(merge_branch(database, project_of(Path.cwd()), branch))
        except GitError as error:
            raise Refusal(str(error)) from error


def _interrupt() -> None:
    """Treats a closed terminal as Ctrl-C, so that the merge is undone and the user's backlog is put back."""
    raise KeyboardInterrupt
