"""`ralph merge`."""

from pathlib import Path

import click

from ralph.backlog.find import project_of
from ralph.cli.common import open_history, say
from ralph.errors import GitError, Refusal
from ralph.launch.merge import merge_branch


@click.command()
@click.argument("branch", required=False)
def merge(branch: str | None) -> None:
    """Bring a run's BRANCH (the latest) into your current one. Your copy of the backlog need not be moved first."""
    with open_history() as database:
        try:
            say(merge_branch(database, project_of(Path.cwd()), branch))
        except GitError as error:
            raise Refusal(str(error)) from error
