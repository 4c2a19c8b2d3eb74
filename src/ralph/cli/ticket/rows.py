"""Tickets as text, in the forms that tk prints."""

import re
from collections.abc import Iterator

from ralph.backlog.tickets import graph
from ralph.backlog.tickets.ticket import Ticket


def plain(ticket: Ticket, deps: list[str]) -> str:
    return f"{ticket.id:<8} {_state(ticket, deps)}"


def ranked(ticket: Ticket, blockers: list[str]) -> str:
    return f"{ticket.id:<8} [P{ticket.priority}]{_state(ticket, blockers)}"


def _state(ticket: Ticket, deps: list[str]) -> str:
    return f"[{ticket.status}] - {ticket.title}" + (f" <- [{', '.join(deps)}]" if deps else "")


def summary(ticket_id: str, tickets: graph.Tickets, width: int = 0) -> str:
    ticket = tickets.get(ticket_id)
    return f"{ticket_id:<{width}} [{ticket.status}] {ticket.title}" if ticket else f"{ticket_id} [missing]"


def cycles(tickets: graph.Tickets) -> Iterator[str]:
    found = graph.cycles(tickets)
    if not found:
        yield "No dependency cycles found"
    for number, cycle in enumerate(found, 1):
        if number > 1:
            yield ""
        yield f"Cycle {number}: {' -> '.join([*cycle, cycle[0]])}"
        yield from (f"  {summary(member, tickets, width=8)}" for member in cycle)


def page(ticket: Ticket, tickets: graph.Tickets) -> str:
    """The ticket's file, with its parent's title and a section for each kind of relative."""
    header = ticket.header
    if parent := tickets.get(ticket.text("parent")):
        header = re.sub(r"(?m)^parent\b[^\r\n]*", lambda line: f"{line[0]}  # {parent.title}", header)
    others = tickets.values()
    relatives = {
        "Blockers": graph.blockers(ticket, tickets),
        "Blocking": [other.id for other in others if ticket.id in other.deps and other.status != "closed"],
        "Children": [other.id for other in others if other.text("parent") == ticket.id],
        "Linked": ticket.items("links"),
    }
    lines = [(ticket.opening + header + ticket.closing + ticket.body).removesuffix("\n")]
    for heading, ids in relatives.items():
        if ids:
            lines += ["", f"## {heading}", "", *(f"- {summary(other, tickets)}" for other in ids)]
    return "\n".join(lines)
