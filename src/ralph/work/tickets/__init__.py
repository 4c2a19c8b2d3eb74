"""Tickets: Markdown files with front matter in `.tickets/`, shared with the `tk` tracker."""

from ralph.work.tickets.adhoc import peek_ticket, ticket_for
from ralph.work.tickets.queue import TicketQueue
from ralph.work.tickets.store import FOLDER_NAME, find_folder

__all__ = ["FOLDER_NAME", "TicketQueue", "find_folder", "peek_ticket", "ticket_for"]
