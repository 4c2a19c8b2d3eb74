"""The ticket commands that write."""

import os
import subprocess
import sys
from itertools import permutations
from pathlib import Path
from typing import Any

import click

from ralph.backlog.tickets import body, graph
from ralph.backlog.tickets.draft import Draft, new_id
from ralph.backlog.tickets.store import PHASES, reopen_at
from ralph.backlog.tickets.ticket import STATUSES, priority_of
from ralph.cli.common import say
from ralph.cli.ticket import rows
from ralph.cli.ticket.common import all_tickets, id_argument, locked_store, open_store, say_all
from ralph.errors import Refusal
from ralph.util.files import decode
from ralph.util.text import count, listed

group = click.Group()


@group.command()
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
    kind: str, priority: str, assignee: str | None, external_ref: str, parent: str | None, tags: str, **text: Any
) -> None:
    """Create a ticket and print its id."""
    if priority_of(priority) not in range(5):
        raise Refusal(f"invalid priority '{priority}'. Must be one of: 0 1 2 3 4")
    store = open_store(must_exist=False)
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
        created = draft.to_ticket(store.folder, new_id(store.folder, store.names()))
        store.save(created)
    say(created.id)


def _status_command(name: str, status: str) -> None:
    set_it = id_argument(lambda ticket_id: _set_status(ticket_id, status))
    group.command(name, help=f"Set a ticket's status to {status}.")(set_it)


_status_command("start", "in_progress")
_status_command("close", "closed")
_status_command("reopen", "open")


@group.command()
@id_argument
@click.argument("status")
def status(ticket_id: str, status: str) -> None:
    """Set a ticket's status: open, in_progress or closed."""
    if status not in STATUSES:
        raise Refusal(f"invalid status '{status}'. Must be one of: {' '.join(STATUSES)}")
    _set_status(ticket_id, status)


@group.command()
@click.argument("words", nargs=-1, metavar="ID DEPENDENCY | tree ID | cycle")
@click.option("--full", is_flag=True, help="In a tree, repeat a ticket under everything that needs it.")
def dep(words: tuple[str, ...], full: bool) -> None:
    """Add a dependency, show a ticket's tree of them, or find cycles."""
    match words:
        case ("cycle",):
            say_all(rows.cycles(all_tickets()))
        case ("tree", root):
            tickets = all_tickets()
            for branch, node in graph.tree(open_store().find(root).id, tickets, full=full):
                say(branch + rows.summary(node, tickets))
        case (ticket_id, dependency):
            _add_dependency(ticket_id, dependency)
        case _:
            raise click.UsageError("Give two ids, or 'tree' and an id, or 'cycle'.")


@group.command()
@id_argument
@click.argument("dependency")
def undep(ticket_id: str, dependency: str) -> None:
    """Remove a dependency."""
    store = locked_store()
    found = store.find(ticket_id)
    dep_id = dependency if dependency in found.deps else store.find(dependency).id  # Its file may be gone.
    if dep_id not in found.deps:
        say("Dependency not found")
        sys.exit(1)
    store.save(found.without_dep(dep_id))
    say(f"Removed dependency: {found.id} -/-> {dep_id}")


@group.command()
@id_argument
@click.argument("others", nargs=-1, required=True, metavar="OTHER...")
def link(ticket_id: str, others: tuple[str, ...]) -> None:
    """Link tickets to each other."""
    store = locked_store()
    tickets = {found.id: found for found in map(store.find, (ticket_id, *others))}
    missing = [(one, other) for one, other in permutations(tickets, 2) if other not in tickets[one].items("links")]
    for one, other in missing:
        tickets[one] = tickets[one].with_item("links", other)
        store.save(tickets[one])
    say(f"Added {len(missing)} link(s) between {len(tickets)} tickets" if missing else "All links already exist")


@group.command()
@id_argument
@click.argument("other_id", metavar="OTHER")
def unlink(ticket_id: str, other_id: str) -> None:
    """Remove the link between two tickets."""
    store = locked_store()
    one, other = store.find(ticket_id), store.find(other_id)
    if other.id not in one.items("links"):
        say("Link not found")
        sys.exit(1)
    store.save(other.without_item("links", one.id))
    store.save(one.without_item("links", other.id))
    say(f"Removed link: {one.id} <-> {other.id}")


@group.command("add-note", context_settings={"ignore_unknown_options": True})  # A note may start with a dash.
@id_argument
@click.argument("words", nargs=-1, metavar="[TEXT]...")
def add_note(ticket_id: str, words: tuple[str, ...]) -> None:
    """Add a timestamped note, from the arguments or from standard input."""
    if not words and sys.stdin.isatty():
        raise Refusal("no note provided")
    note = " ".join(words) if words else decode(sys.stdin.buffer.read(), "standard input")
    store = locked_store()
    found = store.find(ticket_id)
    store.save(found.with_notes(body.timestamped(note.rstrip())))
    say(f"Note added to {found.id}")


@group.command()
@id_argument
def edit(ticket_id: str) -> None:
    """Open a ticket in your editor or, without a terminal, print its path."""
    store = open_store()
    path = store.locate(ticket_id)
    if sys.stdin.isatty() and sys.stdout.isatty():
        click.edit(filename=str(path))
        store.read(path)  # Reports at once if the edit broke the file.
    else:
        say(f"Edit ticket file: {path}")


@group.command("import")
@click.argument("file", type=click.Path(path_type=Path))
def import_beads(file: Path) -> None:
    """Turn a Beads issues.jsonl into tickets."""
    from ralph.backlog.tickets.beads import import_issues

    result = import_issues(open_store(must_exist=False), file)
    if result.dropped_relations:
        say(f"Warning: relations of type {listed(result.dropped_relations)} are not carried over", err=True)
    say_all(f"Imported {ticket_id}" for ticket_id in result.added)
    say(
        f"Imported {count(len(result.added), 'ticket')}; {result.already_there:,} already here, "
        f"{result.left_out:,} left out as deleted or not work"
    )


@group.command()
@id_argument
@click.option("--from", "phase", type=click.Choice(PHASES), required=True, help="The phase to repeat.")
def redo(ticket_id: str, phase: str) -> None:
    """Reopen a ticket at its research or its plan."""
    store = locked_store()
    found = store.find(ticket_id)
    reopen_at(store, found, phase)
    say(f"Reopened {found.id} at {phase}")


def _set_status(ticket_id: str, status: str) -> None:
    store = locked_store()
    found = store.find(ticket_id)
    store.save(found.with_field("status", status))
    say(f"Updated {found.id} -> {status}")


def _add_dependency(ticket_id: str, dependency: str) -> None:
    store = locked_store()
    found, needed = store.find(ticket_id), store.find(dependency)
    if needed.id == found.id:
        raise Refusal(f"ticket '{found.id}' cannot depend on itself")
    if needed.id in found.deps:
        say("Dependency already exists")
        return
    store.save(found.with_dep(needed.id))
    say(f"Added dependency: {found.id} -> {needed.id}")


def _git_user() -> str:
    try:
        answer = subprocess.run(["git", "config", "user.name"], capture_output=True, check=False)
    except FileNotFoundError:
        return ""
    return os.fsdecode(answer.stdout).strip()
