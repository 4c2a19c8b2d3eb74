"""`ralph prd`."""

from pathlib import Path
from typing import Any

import click

from ralph.backlog.find import project_of
from ralph.cli.common import json_flag
from ralph.cli.flags import agent_flags, file_flag, options_from, text_from
from ralph.cli.running import finish, run_in_foreground
from ralph.options import Request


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
    folder = Path.cwd() if tasks else project_of(Path.cwd())
    request = Request(
        kind="prd",
        folder=str(folder),
        text=text_from(idea, file),
        tasks=tasks,
        options=options_from(flags | {"no_checks": True}),
    )
    finish(run_in_foreground(request), as_json=as_json)
