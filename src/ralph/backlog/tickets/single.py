"""The queue as `ralph do` sees it: one ticket, which need not exist until the run starts."""

import re
from collections.abc import Iterable
from pathlib import Path

from ralph.backlog.format import Files
from ralph.backlog.tickets import body
from ralph.backlog.tickets.draft import Draft, new_id
from ralph.backlog.tickets.queue import TicketQueue, ticket_in
from ralph.backlog.tickets.store import TicketFolder
from ralph.backlog.tickets.ticket import Ticket
from ralph.errors import Refusal
from ralph.process.lock import lock_folder
from ralph.util.files import without_bom
from ralph.util.text import one_line

MAX_TITLE_CHARS = 100


class SingleTicket(TicketQueue):
    def __init__(self, path: Path, text: str) -> None:
        """An unfinished ticket with the same text is reused."""
        super().__init__(path)
        folder = TicketFolder(path)
        self._new = _draft(text).to_ticket(path, new_id(path, folder.names()))
        known = _asking_the_same(folder.read_all()[0].values(), self._new)
        self.ticket_id = (known or self._new).id
        self.unwritten = {} if known else {self._new.path: self._new.content}

    def reuse_from(self, files: Files) -> None:
        """Takes the unfinished ticket with the same text that an earlier run has made in its checkout, if any."""
        tickets = filter(None, (ticket_in(files, path) for path in files))
        if self.unwritten and (known := _asking_the_same(tickets, self._new)):
            self.ticket_id, self.unwritten = known.id, {}

    def carry_on_with(self, ticket_id: str) -> None:
        """Takes the ticket of the run that is being resumed, even if the user has edited or closed it since."""
        self.ticket_id, self.unwritten = ticket_id, {}

    def load(self) -> Files:
        return super().load() | self.unwritten

    def create(self) -> None:
        """Writes the ticket if it is new, now that the run will start."""
        if self.unwritten:
            self.path.mkdir(parents=True, exist_ok=True)
            with lock_folder(self.path):
                TicketFolder(self.path).save(self._new)
            self.unwritten = {}


def _draft(text: str) -> Draft:
    text = without_bom(text).strip()
    if not text:
        raise Refusal("The task is empty. Say what to do.")
    first_line, _, rest = text.partition("\n")
    heading = re.sub(r"^#+\s+", "", first_line.strip())
    title = one_line(heading, MAX_TITLE_CHARS)
    return Draft(title, rest.lstrip("\r\n") if title == heading else text)


def _asking_the_same(tickets: Iterable[Ticket], new: Ticket) -> Ticket | None:
    return next((ticket for ticket in tickets if ticket.is_active and _asks_the_same(ticket, new)), None)


def _asks_the_same(ticket: Ticket, new: Ticket) -> bool:
    """Whether `ticket` asks for the same as `new`, ignoring notes that were added to it later."""
    return (
        ticket.title == new.title
        and body.without_notes(ticket.body).split() == body.without_notes(new.body).split()
        and body.text_of(ticket.body, "notes").startswith(body.text_of(new.body, "notes"))
    )
