"""`ralph ticket`: the commands of the tk tracker, with its flags and output, and two of Ralph's own."""

import sys
from typing import Any

import click

from ralph.cli.common import say
from ralph.cli.ticket import changes, views
from ralph.errors import Refusal


class TicketGroup(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """Reports errors with tk's wording and exit code, for the scripts that were written against it."""
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (Refusal, OSError) as error:
            say(f"Error: {error}", err=True)
            sys.exit(1)


@click.group(cls=TicketGroup, commands={**changes.group.commands, **views.group.commands})
def ticket() -> None:
    """Create, list and change the tickets in .tickets/. Any unique part of an id will do."""
