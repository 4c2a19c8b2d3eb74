"""The folder of tickets: finding and locking it, finding a ticket by part of its id, and a ticket's artifacts."""

import os
from contextlib import AbstractContextManager
from pathlib import Path

from ralph.backlog.tickets.ticket import Ticket
from ralph.errors import Refusal
from ralph.process.lock import lock_folder
from ralph.util.files import read_limited, write_atomically

FOLDER_NAME = ".tickets"
_NOT_TICKETS = ("readme.md", "agents.md", "claude.md")


def find_folder(start: Path) -> Path | None:
    """`TICKETS_DIR`, whether or not it exists yet, else the nearest `.tickets/` from `start` upward."""
    start = start.absolute()
    if chosen := os.environ.get("TICKETS_DIR"):
        return start / chosen
    candidates = (parent / FOLDER_NAME for parent in (start, *start.parents))
    return next((folder for folder in candidates if folder.is_dir()), None)


class TicketFolder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def locked(self) -> AbstractContextManager[None]:
        return lock_folder(self.folder)

    def paths(self) -> list[Path]:
        if not self.folder.is_dir():
            return []
        with os.scandir(self.folder) as entries:
            names = [entry.name for entry in entries if is_ticket_name(entry.name) and entry.is_file()]
        return [self.folder / name for name in sorted(names)]

    def names(self) -> set[str]:
        return {path.stem for path in self.paths()}

    def read(self, path: Path) -> Ticket:
        return Ticket.parse(path, read_limited(path))

    def read_all(self) -> tuple[dict[str, Ticket], list[str]]:
        """The tickets in order of id, and what is wrong with each file that was left out."""
        tickets: dict[str, Ticket] = {}
        faults = []
        for path in self.paths():
            try:
                ticket = self.read(path)
            except Refusal as fault:
                faults.append(str(fault))
                continue
            if (first := tickets.setdefault(ticket.id, ticket)) is not ticket:
                faults.append(f"{path} has the same id, '{ticket.id}', as {first.path.name}.")
        return dict(sorted(tickets.items())), faults

    def locate(self, partial_id: str) -> Path:
        """Finds a ticket's file among those in the folder. No path is built from the id, so none leads outside."""
        wanted = partial_id.strip()
        names = {path.stem: path for path in self.paths()}
        if wanted not in names:  # A file need not be named after its id.
            names = {ticket_id: ticket.path for ticket_id, ticket in self.read_all()[0].items()} | names
        if wanted in names:
            return names[wanted]
        matches = {path for name, path in names.items() if wanted and wanted in name}
        if not matches:
            raise Refusal(f"ticket '{wanted}' not found")
        if len(matches) > 1:
            raise Refusal(f"ambiguous ID '{wanted}' matches multiple tickets")
        return matches.pop()

    def find(self, partial_id: str) -> Ticket:
        return self.read(self.locate(partial_id))

    def save(self, ticket: Ticket) -> None:
        write_atomically(ticket.path, ticket.content)


def is_ticket_name(name: str) -> bool:
    return name.endswith(".md") and not name.startswith(".") and name.lower() not in _NOT_TICKETS


PHASES = ("research", "plan")


def artifacts_folder(folder: Path, ticket_id: str) -> Path:
    return folder / "artifacts" / ticket_id


def reopen_at(store: TicketFolder, ticket: Ticket, phase: str) -> None:
    """Reopen the ticket, and set aside what `phase` and the later ones wrote."""
    folder = artifacts_folder(store.folder, ticket.id)
    for name in (*PHASES[PHASES.index(phase) :], "summary"):
        artifact = folder / f"{name}.md"
        if artifact.exists():
            artifact.replace(folder / f"{name}.previous.md")
        # Remove the marker last: without it, a draft would pass for a finished phase.
        (folder / f"{name}.draft").unlink(missing_ok=True)
    if ticket.text("complexity").lower() not in ("medium", "complex"):
        ticket = ticket.with_field("complexity", "medium")
    store.save(ticket.with_field("status", "open"))
