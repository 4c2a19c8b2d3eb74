"""The ticket commands that only read."""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Callable

import click

from ralph.backlog.tickets import graph
from ralph.backlog.tickets.ticket import Ticket
from ralph.cli.ticket import rows
from ralph.cli.ticket.common import all_tickets, id_argument, open_store, say_all
from ralph.errors import Refusal
from ralph.util.text import printable

group = click.Group()


def _filters(command: Callable[..., None]) -> Callable[..., None]:
    by_assignee = click.option("-a", "--assignee", help="Only this person's tickets.")
    by_tag = click.option("-T", "--tag", help="Only tickets with this tag.")
    return by_assignee(by_tag(command))


@group.command()
@click.option("--status", help="Only tickets with this status.")
@_filters
def ls(status: str | None, **filters: str | None) -> None:
    """List tickets, with their dependencies."""
    chosen = _matching(all_tickets(), **filters)
    say_all(rows.plain(found, found.deps) for found in chosen if not status or found.status == status)


@group.command()
@_filters
def ready(**filters: str | None) -> None:
    """List unfinished tickets whose dependencies are all closed."""
    _list_active(blocked=False, **filters)


@group.command()
@_filters
def blocked(**filters: str | None) -> None:
    """List unfinished tickets that wait on others."""
    _list_active(blocked=True, **filters)


@group.command()
@click.option("--limit", type=click.IntRange(min=0), default=20, help="How many to list. The default is 20.")
@_filters
def closed(limit: int, **filters: str | None) -> None:
    """List closed tickets, the last changed first."""
    chosen = [found for found in _matching(all_tickets(), **filters) if found.status == "closed"]
    chosen.sort(key=lambda found: found.path.stat().st_mtime_ns, reverse=True)
    say_all(rows.plain(found, []) for found in chosen[:limit])


@group.command()
@id_argument
def show(ticket_id: str) -> None:
    """Print a ticket, and the tickets related to it."""
    page = printable(rows.page(open_store().find(ticket_id), all_tickets()))
    pager = os.environ.get("TICKET_PAGER") or os.environ.get("PAGER")
    if pager and sys.stdout.isatty():
        subprocess.run(shlex.split(pager), input=f"{page}\n", text=True, check=False)
    else:
        click.echo(page)


@group.command()
@click.argument("condition", required=False, metavar="[JQ_FILTER]")
def query(condition: str | None) -> None:
    """Print each ticket's front matter as a line of JSON. A filter needs jq."""
    records = ({"id": found.id} | found.fields | {"deps": found.deps} for found in all_tickets().values())
    lines = [json.dumps(record, separators=(",", ":")) for record in records]
    if not condition:
        say_all(lines)
        return
    try:
        command = ["jq", "--compact-output", "--ascii-output", f"select({condition})"]
        sys.exit(subprocess.run(command, input="\n".join(lines), text=True, check=False).returncode)
    except FileNotFoundError:
        raise Refusal("a filter needs jq, which is not installed") from None


def _list_active(*, blocked: bool, **filters: str | None) -> None:
    tickets = all_tickets()
    active = [found for found in _matching(tickets, **filters) if found.is_active]
    active.sort(key=lambda found: found.priority)
    waits = ((found, graph.blockers(found, tickets)) for found in active)
    say_all(rows.ranked(found, blockers) for found, blockers in waits if bool(blockers) == blocked)


def _matching(tickets: graph.Tickets, assignee: str | None, tag: str | None) -> list[Ticket]:
    return [
        found
        for found in tickets.values()
        if (not assignee or found.text("assignee") == assignee) and (not tag or tag in found.items("tags"))
    ]


group.add_command(click.Command("list", callback=ls.callback, params=ls.params, help=ls.help, hidden=True))
