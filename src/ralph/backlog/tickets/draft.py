"""New tickets, laid out as tk lays them out."""

import random
import re
import string
from collections.abc import Container
from pathlib import Path

from msgspec import Struct, field

from ralph.backlog.tickets import body, yaml_fields
from ralph.backlog.tickets.fields import Value
from ralph.backlog.tickets.store import FOLDER_NAME
from ralph.backlog.tickets.ticket import DEFAULT_PRIORITY, Ticket
from ralph.util.text import single_spaced


class Draft(Struct, frozen=True):
    title: str
    description: str = ""
    design: str = ""
    acceptance: str = ""
    notes: str = ""
    fields: dict[str, Value] = field(default_factory=dict)  # These override the defaults, unless empty.

    def to_ticket(self, folder: Path, ticket_id: str) -> Ticket:
        defaults: dict[str, Value] = {
            "id": ticket_id,
            "status": "open",
            "deps": [],
            "links": [],
            "created": body.now(),
            "type": "task",
            "priority": str(DEFAULT_PRIORITY),
        }
        header = yaml_fields.write(defaults | {key: value for key, value in self.fields.items() if value})
        sections = {"Design": self.design, "Acceptance Criteria": self.acceptance, "Notes": self.notes}
        parts = [
            f"# {single_spaced(self.title) or 'Untitled'}",
            self.description,
            *(f"## {heading}\n\n{text}" for heading, text in sections.items() if text.strip()),
        ]
        text = "\n".join(f"{part.rstrip()}\n" for part in parts if part.strip()).replace("\r\n", "\n")
        return Ticket.parse(folder / f"{ticket_id}.md", f"---\n{header}---\n{text}".encode(errors="replace"))


def new_id(folder: Path, taken: Container[str]) -> str:
    """The project's initials, a dash, and four random letters or digits."""
    project = folder.absolute().parent if folder.name == FOLDER_NAME else Path.cwd()
    initials = "".join(re.findall(r"(?<![^-_\s])[\W_]*([^\W_])", project.name)).lower() or "t"
    while True:
        ticket_id = f"{initials}-{''.join(random.choices(string.ascii_lowercase + string.digits, k=4))}"
        if ticket_id not in taken:
            return ticket_id
