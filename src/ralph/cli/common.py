"""What several commands share."""

import json
from datetime import datetime
from pathlib import Path

import click

from ralph import home
from ralph.text import printable

json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def here() -> Path:
    return home.work_tree_of(Path.cwd())


def say(text: str = "", *, err: bool = False) -> None:
    click.echo(printable(text), err=err)


def say_json(data: object) -> None:
    click.echo(json.dumps(data, indent=2))  # All ASCII, so no control character reaches a terminal.


def clock(moment: float) -> str:
    when = datetime.fromtimestamp(moment)
    return f"{when:%H:%M:%S}" if when.date() == datetime.now().date() else f"{when:%Y-%m-%d %H:%M}"
