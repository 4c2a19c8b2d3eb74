"""The ticket for a task that was given as text, as `ralph do` gets it."""

import re
from pathlib import Path

from ralph.errors import Refusal
from ralph.text import one_line
from ralph.work.tasks import Task
from ralph.work.tickets import body
from ralph.work.tickets.draft import Draft, new_id
from ralph.work.tickets.queue import as_task
from ralph.work.tickets.store import Store
from ralph.work.tickets.ticket import Ticket

MAX_TITLE_CHARS = 100


def ticket_for(folder: Path, text: str) -> str:
    """The id of the unfinished ticket with this text, which is created if there is none."""
    draft, store = _draft(text), Store(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with store.locked():
        ticket = _existing_or_new(store, draft)
        if not ticket.path.exists():
            store.save(ticket)
    return ticket.id


def peek_ticket(folder: Path, text: str) -> Task:
    """The task that `ticket_for` would give, with nothing written."""
    return as_task(_existing_or_new(Store(folder), _draft(text)))


def _draft(text: str) -> Draft:
    text = text.removeprefix("\ufeff").strip()
    if not text:
        raise Refusal("The task is empty. Say what to do.")
    first_line, _, rest = text.partition("\n")
    heading = re.sub(r"^#+\s+", "", first_line.strip())
    title = one_line(heading, MAX_TITLE_CHARS)
    return Draft(title, rest.lstrip("\r\n") if title == heading else text)


def _existing_or_new(store: Store, draft: Draft) -> Ticket:
    new = draft.filed(store.folder, new_id(store.folder, store.names()))
    tickets = store.read_all()[0].values()
    return next((ticket for ticket in tickets if ticket.is_active and _asks_the_same(ticket, new)), new)


def _asks_the_same(ticket: Ticket, new: Ticket) -> bool:
    """Notes that were added to `ticket` since make no difference."""
    return (
        ticket.title == new.title
        and body.without_notes(ticket.body).split() == body.without_notes(new.body).split()
        and body.text_of(ticket.body, "notes").startswith(body.text_of(new.body, "notes"))
    )
