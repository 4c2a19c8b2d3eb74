"""What the ticket commands share: the folder, and printing."""

import os
from collections.abc import Iterable
from pathlib import Path

import click

from ralph.backlog.tickets import graph
from ralph.backlog.tickets.store import FOLDER_NAME, TicketFolder, find_folder
from ralph.cli.common import say
from ralph.errors import Refusal

id_argument = click.argument("ticket_id", metavar="ID")


def open_store(*, must_exist: bool = True) -> TicketFolder:
    folder = find_folder(Path.cwd())
    if must_exist and folder is None:
        raise Refusal(
            "no .tickets directory found (searched parent directories)\n"
            "Start one with 'ralph ticket create', or name one in TICKETS_DIR"
        )
    if must_exist and folder and not folder.is_dir():
        raise Refusal(f"tickets directory '{os.environ['TICKETS_DIR']}' does not exist")
    return TicketFolder(folder or Path.cwd() / FOLDER_NAME)


def locked_store() -> TicketFolder:
    """The store, locked until the command ends."""
    store = open_store()
    click.get_current_context().with_resource(store.locked())
    return store


def all_tickets() -> graph.Tickets:
    tickets, faults = open_store().read_all()
    for fault in faults:
        say(f"Warning: {fault}", err=True)
    return tickets


def say_all(lines: Iterable[str]) -> None:
    if text := "\n".join(lines):
        say(text)
