"""A ticket's research, plan and summary, and sending the ticket back to an earlier phase."""

from pathlib import Path

from ralph.backlog.tickets.store import TicketFolder
from ralph.backlog.tickets.ticket import Ticket

PHASES = ("research", "plan")


def artifacts_folder(folder: Path, ticket_id: str) -> Path:
    return folder / "artifacts" / ticket_id


def redo(store: TicketFolder, ticket: Ticket, phase: str) -> None:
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
