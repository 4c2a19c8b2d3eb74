"""What several commands share."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import click

from ralph.store.database import Database
from ralph.store.projects import move_state_if_renamed
from ralph.util.paths import work_tree_of
from ralph.util.text import printable

json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


run_flag = click.option("--run", "wanted", metavar="RUN", help="Its id or branch, where there are several.")


def current_tree() -> Path:
    return work_tree_of(Path.cwd())


@contextlib.contextmanager
def open_history(*, create: bool = False) -> Iterator[Database]:
    """The database, with this project's history under its present path even if its folder has been renamed."""
    with Database(create=create) as database:
        move_state_if_renamed(database, current_tree())
        yield database


def say(text: str = "", *, err: bool = False) -> None:
    click.echo(printable(text), err=err)


@contextlib.contextmanager
def ignore_write_errors(stream: TextIO) -> Iterator[None]:
    """Ignores a failed write and discards later ones, so a closed pipe changes neither the work nor the exit code."""
    try:
        yield
    except OSError:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


def say_json(data: object) -> None:
    click.echo(json.dumps(data, indent=2))  # All ASCII, so no control character reaches a terminal.
