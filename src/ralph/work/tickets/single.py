"""The queue as `ralph do` sees it: one ticket, which need not exist until the run starts."""

from pathlib import Path

from ralph.work.tasks import Files
from ralph.work.tickets.adhoc import _draft, _existing_or_new
from ralph.work.tickets.queue import TicketQueue
from ralph.work.tickets.store import Store


class SingleTicket(TicketQueue):
    def __init__(self, path: Path, text: str) -> None:
        super().__init__(path)
        ticket = _existing_or_new(Store(path), _draft(text))
        self.only = ticket.id
        self._unwritten = None if ticket.path.exists() else ticket

    def load(self) -> Files:
        return super().load() | ({self._unwritten.path: self._unwritten.content} if self._unwritten else {})

    def create(self) -> None:
        if self._unwritten:
            self.path.mkdir(parents=True, exist_ok=True)
            with self.locked():
                Store(self.path).save(self._unwritten)
            self._unwritten = None
