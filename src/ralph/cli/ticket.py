"""`ralph ticket`: the commands of the tk tracker, with its flags and output, and two of Ralph's own."""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterable
from itertools import permutations
from pathlib import Path
from typing import Any

import click

from ralph.cli import ticket_rows as rows
from ralph.errors import Refusal
from ralph.files import decode
from ralph.text import count, listed, printable
from ralph.work.tickets import artifacts, body, graph
from ralph.work.tickets.draft import Draft, new_id
from ralph.work.tickets.store import FOLDER_NAME, Store, find_folder
from ralph.work.tickets.ticket import STATUSES, Ticket, priority_of


class TicketGroup(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """Errors read and exit as tk's do, for the scripts that were written against it."""
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (Refusal, OSError) as error:
            _say(f"Error: {error}", err=True)
            sys.exit(1)


@click.group(cls=TicketGroup)
def ticket() -> None:
    """Create, list and change the tickets in .tickets/. Any unique part of an id will do."""


@ticket.command()
@click.argument("title", default="")
@click.option("-d", "--description", default="", help="What is wanted, and why.")
@click.option("--design", default="", help="How to go about it.")
@click.option("--acceptance", default="", help="The acceptance criteria.")
@click.option("-t", "--type", "kind", default="task", help="bug, feature, task (the default), epic or chore.")
@click.option("-p", "--priority", default="2", help="From 0, the most urgent, to 4. The default is 2.")
@click.option("-a", "--assignee", help="By default, git's user.name.")
@click.option("--external-ref", default="", help="Its name in another tracker, such as gh-123.")
@click.option("--parent", metavar="ID", help="The ticket that this one is a part of.")
@click.option("--tags", default="", help="Separated by commas.")
def create(
    kind: str,
    priority: str,
    assignee: str | None,
    external_ref: str,
    parent: str | None,
    tags: str,
    **text: Any,
) -> None:
    """Create a ticket and print its id."""
    if priority_of(priority) not in range(5):
        raise Refusal(f"invalid priority '{priority}'. Must be one of: 0 1 2 3 4")
    store = _store(must_exist=False)
    draft = Draft(
        **text,
        fields={
            "type": kind,
            "priority": str(priority_of(priority)),
            "assignee": _git_user() if assignee is None else assignee,
            "external-ref": external_ref,
            "parent": store.find(parent).id if parent else "",
            "tags": [tag.strip() for tag in tags.split(",") if tag.strip()],
        },
    )
    store.folder.mkdir(parents=True, exist_ok=True)
    with store.locked():
        created = draft.filed(store.folder, new_id(store.folder, store.names()))
        store.save(created)
    _say(created.id)


_id_argument = click.argument("ticket_id", metavar="ID")


@ticket.command()
@_id_argument
def start(ticket_id: str) -> None:
    """Set a ticket's status to in_progress."""
    _set_status(ticket_id, "in_progress")


@ticket.command()
@_id_argument
def close(ticket_id: str) -> None:
    """Set a ticket's status to closed."""
    _set_status(ticket_id, "closed")


@ticket.command()
@_id_argument
def reopen(ticket_id: str) -> None:
    """Set a ticket's status to open."""
    _set_status(ticket_id, "open")


@ticket.command()
@_id_argument
@click.argument("status")
def status(ticket_id: str, status: str) -> None:
    """Set a ticket's status: open, in_progress or closed."""
    if status not in STATUSES:
        raise Refusal(f"invalid status '{status}'. Must be one of: {' '.join(STATUSES)}")
    _set_status(ticket_id, status)


@ticket.command()
@click.argument("words", nargs=-1, metavar="ID DEPENDENCY | tree ID | cycle")
@click.option("--full", is_flag=True, help="In a tree, repeat a ticket under everything that needs it.")
def dep(words: tuple[str, ...], full: bool) -> None:
    """Add a dependency, show a ticket's tree of them, or find cycles."""
    match words:
        case ("cycle",):
            _say_all(rows.cycles(_all_tickets()))
        case ("tree", root):
            tickets = _all_tickets()
            for branch, node in graph.tree(_store().find(root).id, tickets, full=full):
                _say(branch + rows.summary(node, tickets))
        case (ticket_id, dependency):
            _add_dependency(ticket_id, dependency)
        case _:
            raise click.UsageError("Give two ids, or 'tree' and an id, or 'cycle'.")


@ticket.command()
@_id_argument
@click.argument("dependency")
def undep(ticket_id: str, dependency: str) -> None:
    """Remove a dependency."""
    store = _locked_store()
    found = store.find(ticket_id)
    dep_id = dependency if dependency in found.deps else store.find(dependency).id  # Its file may be gone.
    if dep_id not in found.deps:
        _say("Dependency not found")
        sys.exit(1)
    store.save(found.without_dep(dep_id))
    _say(f"Removed dependency: {found.id} -/-> {dep_id}")


@ticket.command()
@_id_argument
@click.argument("others", nargs=-1, required=True, metavar="OTHER...")
def link(ticket_id: str, others: tuple[str, ...]) -> None:
    """Link tickets to each other."""
    store = _locked_store()
    tickets = {found.id: found for found in map(store.find, (ticket_id, *others))}
    missing = [
        (one, other) for one, other in permutations(tickets, 2) if other not in tickets[one].items("links")
    ]
    for one, other in missing:
        tickets[one] = tickets[one].with_item("links", other)
        store.save(tickets[one])
    _say(
        f"Added {len(missing)} link(s) between {len(tickets)} tickets"
        if missing
        else "All links already exist"
    )


@ticket.command()
@_id_argument
@click.argument("other_id", metavar="OTHER")
def unlink(ticket_id: str, other_id: str) -> None:
    """Remove the link between two tickets."""
    store = _locked_store()
    one, other = store.find(ticket_id), store.find(other_id)
    if other.id not in one.items("links"):
        _say("Link not found")
        sys.exit(1)
    store.save(other.without_item("links", one.id))
    store.save(one.without_item("links", other.id))
    _say(f"Removed link: {one.id} <-> {other.id}")


def _filters(command: Callable[..., None]) -> Callable[..., None]:
    by_assignee = click.option("-a", "--assignee", help="Only this person's tickets.")
    by_tag = click.option("-T", "--tag", help="Only tickets with this tag.")
    return by_assignee(by_tag(command))


@ticket.command()
@click.option("--status", help="Only tickets with this status.")
@_filters
def ls(status: str | None, **filters: str | None) -> None:
    """List tickets, with their dependencies."""
    chosen = _matching(_all_tickets(), **filters)
    _say_all(rows.plain(found, found.deps) for found in chosen if not status or found.status == status)


ticket.add_command(click.Command("list", callback=ls.callback, params=ls.params, help=ls.help, hidden=True))


@ticket.command()
@_filters
def ready(**filters: str | None) -> None:
    """List unfinished tickets whose dependencies are all closed."""
    _list_active(blocked=False, **filters)


@ticket.command()
@_filters
def blocked(**filters: str | None) -> None:
    """List unfinished tickets that wait on others."""
    _list_active(blocked=True, **filters)


@ticket.command()
@click.option("--limit", type=click.IntRange(min=0), default=20, help="How many to list. The default is 20.")
@_filters
def closed(limit: int, **filters: str | None) -> None:
    """List closed tickets, the last changed first."""
    chosen = [found for found in _matching(_all_tickets(), **filters) if found.status == "closed"]
    chosen.sort(key=lambda found: found.path.stat().st_mtime_ns, reverse=True)
    _say_all(rows.plain(found, []) for found in chosen[:limit])


@ticket.command()
@_id_argument
def show(ticket_id: str) -> None:
    """Print a ticket, and the tickets related to it."""
    page = printable(rows.page(_store().find(ticket_id), _all_tickets()))
    pager = os.environ.get("TICKET_PAGER") or os.environ.get("PAGER")
    if pager and sys.stdout.isatty():
        subprocess.run(shlex.split(pager), input=f"{page}\n", text=True, check=False)
    else:
        click.echo(page)


@ticket.command(
    "add-note", context_settings={"ignore_unknown_options": True}
)  # A note may start with a dash.
@_id_argument
@click.argument("words", nargs=-1, metavar="[TEXT]...")
def add_note(ticket_id: str, words: tuple[str, ...]) -> None:
    """Add a timestamped note, from the arguments or from standard input."""
    if not words and sys.stdin.isatty():
        raise Refusal("no note provided")
    note = " ".join(words) if words else decode(sys.stdin.buffer.read(), "standard input")
    store = _locked_store()
    found = store.find(ticket_id)
    store.save(found.with_notes(body.stamped(note.rstrip())))
    _say(f"Note added to {found.id}")


@ticket.command()
@_id_argument
def edit(ticket_id: str) -> None:
    """Open a ticket in your editor or, without a terminal, print its path."""
    store = _store()
    path = store.locate(ticket_id)
    if sys.stdin.isatty() and sys.stdout.isatty():
        click.edit(filename=str(path))
        store.read(path)  # Names a slip while it is fresh.
    else:
        _say(f"Edit ticket file: {path}")


@ticket.command()
@click.argument("condition", required=False, metavar="[JQ_FILTER]")
def query(condition: str | None) -> None:
    """Print each ticket's front matter as a line of JSON. A filter needs jq."""
    records = ({"id": found.id} | found.fields | {"deps": found.deps} for found in _all_tickets().values())
    lines = [json.dumps(record, separators=(",", ":")) for record in records]
    if not condition:
        _say_all(lines)
        return
    try:
        command = ["jq", "--compact-output", "--ascii-output", f"select({condition})"]
        sys.exit(subprocess.run(command, input="\n".join(lines), text=True, check=False).returncode)
    except FileNotFoundError:
        raise Refusal("a filter needs jq, which is not installed") from None


@ticket.command("import")
@click.argument("file", type=click.Path(path_type=Path))
def import_beads(file: Path) -> None:
    """Turn a Beads issues.jsonl into tickets."""
    from ralph.work.tickets.beads import import_issues

    result = import_issues(_store(must_exist=False), file)
    if result.dropped_relations:
        _say(f"Warning: relations of type {listed(result.dropped_relations)} are not carried over", err=True)
    _say_all(f"Imported {ticket_id}" for ticket_id in result.added)
    _say(
        f"Imported {count(len(result.added), 'ticket')}; {result.already_there:,} already here, "
        f"{result.left_out:,} left out as deleted or not work"
    )


@ticket.command()
@_id_argument
@click.option(
    "--from", "phase", type=click.Choice(artifacts.PHASES), required=True, help="The phase to repeat."
)
def redo(ticket_id: str, phase: str) -> None:
    """Reopen a ticket at its research or its plan."""
    store = _locked_store()
    found = store.find(ticket_id)
    artifacts.redo(store, found, phase)
    _say(f"Reopened {found.id} at {phase}")


def _set_status(ticket_id: str, status: str) -> None:
    store = _locked_store()
    found = store.find(ticket_id)
    store.save(found.with_field("status", status))
    _say(f"Updated {found.id} -> {status}")


def _add_dependency(ticket_id: str, dependency: str) -> None:
    store = _locked_store()
    found, needed = store.find(ticket_id), store.find(dependency)
    if needed.id == found.id:
        raise Refusal(f"ticket '{found.id}' cannot depend on itself")
    if needed.id in found.deps:
        _say("Dependency already exists")
        return
    store.save(found.with_dep(needed.id))
    _say(f"Added dependency: {found.id} -> {needed.id}")


def _list_active(*, blocked: bool, **filters: str | None) -> None:
    tickets = _all_tickets()
    active = [found for found in _matching(tickets, **filters) if found.is_active]
    active.sort(key=lambda found: found.priority)
    waits = ((found, graph.blockers(found, tickets)) for found in active)
    _say_all(rows.ranked(found, blockers) for found, blockers in waits if bool(blockers) == blocked)


def _matching(tickets: graph.Tickets, assignee: str | None, tag: str | None) -> list[Ticket]:
    return [
        found
        for found in tickets.values()
        if (not assignee or found.text("assignee") == assignee) and (not tag or tag in found.items("tags"))
    ]


def _store(*, must_exist: bool = True) -> Store:
    folder = find_folder(Path.cwd())
    if must_exist and folder is None:
        raise Refusal(
            "no .tickets directory found (searched parent directories)\n"
            "Start one with 'ralph ticket create', or name one in TICKETS_DIR"
        )
    if must_exist and folder and not folder.is_dir():
        raise Refusal(f"tickets directory '{os.environ['TICKETS_DIR']}' does not exist")
    return Store(folder or Path.cwd() / FOLDER_NAME)


def _locked_store() -> Store:
    """The store, locked until the command ends."""
    store = _store()
    click.get_current_context().with_resource(store.locked())
    return store


def _all_tickets() -> graph.Tickets:
    tickets, faults = _store().read_all()
    for fault in faults:
        _say(f"Warning: {fault}", err=True)
    return tickets


def _git_user() -> str:
    try:
        answer = subprocess.run(["git", "config", "user.name"], capture_output=True, check=False)
    except FileNotFoundError:
        return ""
    return os.fsdecode(answer.stdout).strip()


def _say(text: str, *, err: bool = False) -> None:
    click.echo(printable(text), err=err)


def _say_all(lines: Iterable[str]) -> None:
    if text := "\n".join(lines):
        _say(text)
