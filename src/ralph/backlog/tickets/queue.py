"""The tickets folder as a task list."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import get_args

from msgspec import structs

from ralph.backlog.base import Listing, NewTask
from ralph.backlog.format import MAX_TASKS, BacklogFormat, Files, paragraph, task_key
from ralph.backlog.tickets import body, graph
from ralph.backlog.tickets.draft import Draft, new_id
from ralph.backlog.tickets.store import TicketFolder, artifacts_folder, is_ticket_name
from ralph.backlog.tickets.ticket import Ticket
from ralph.errors import Refusal
from ralph.task import Complexity, Mark, Task
from ralph.util.files import read_limited

_MARKS: dict[str, Mark] = {"closed": "done", "cancelled": "skipped", "canceled": "skipped", "tombstone": "skipped"}


class TicketQueue(BacklogFormat):
    default_rounds = 256
    is_folder = True

    def load(self) -> Files:
        return {path: read_limited(path) for path in TicketFolder(self.path).paths()}

    def is_part(self, file: Path) -> bool:
        return file.parent == self.path and is_ticket_name(file.name)

    def artifacts(self, task: Task) -> Path:
        return artifacts_folder(self.path, task.id)

    def parse(self, files: Files) -> Listing:
        if not files:
            raise Refusal(f'{self.path} holds no tickets. Add one with: ralph ticket create "TITLE"')
        if len(files) > MAX_TASKS:
            raise Refusal(f"{self.path} is over the limit of {MAX_TASKS:,} tickets.")
        readings = [_read(path, content) for path, content in files.items()]
        tickets: dict[str, Ticket] = {}
        tasks = []
        for ticket, task in (reading for reading in readings if not isinstance(reading, str)):
            if (first := tickets.setdefault(task.id, ticket)) is not ticket:
                raise Refusal(f"Duplicate id '{task.id}' in {first.path} and {ticket.path}.")
            tasks.append(task)
        children = graph.children_of_epics(tickets)
        return Listing(
            [_with_children(task, children.get(task.id)) for task in sorted(tasks, key=lambda task: task.id)],
            unreadable=sorted(reading for reading in readings if isinstance(reading, str)),
            noun="ticket",
            is_ticket_queue=True,
        )

    def marked(self, files: Files, task: Task, *, done: bool) -> Files:
        ticket = self._find(files, task)
        if done == (ticket.status == "closed"):
            return files
        return _with(files, ticket.with_field("status", "closed" if done else "open"))

    def with_field(self, files: Files, task: Task, name: str, value: str) -> Files:
        return _with(files, self._find(files, task).with_field(name, value))

    def split(self, files: Files, task: Task, parts: Sequence[tuple[str, str]]) -> Files:
        whole = self._find(files, task)
        inherited = {key: whole.text(key) for key in ("priority", "agent", "model")}
        previous: list[str] = []
        for title, description in parts:
            # New ids are random, so it takes dependencies to keep the parts in order.
            draft = Draft(title, description, fields={**inherited, "deps": previous})
            part = draft.to_ticket(self.path, new_id(self.path, {path.stem for path in files}))
            whole = whole.with_dep(part.id)
            files = _with(files, part, whole)
            previous = [part.id]
        return files

    def appended(self, files: Files, new: NewTask) -> Files:
        draft = Draft(new.title, paragraph(new.description), fields={"type": "bug", "checks": [new.check]})
        return _with(files, draft.to_ticket(self.path, new_id(self.path, {path.stem for path in files})))

    def with_additions(self, before: Files, after: Files) -> Files:
        known = {ticket.id for path in before if (ticket := ticket_in(before, path))}
        kept = dict(before)
        for path, content in after.items():
            if before.get(path) == content:
                continue
            old, new = ticket_in(before, path), ticket_in(after, path)
            if old and new:
                kept[path] = _with_new_notes(old, new).content
            elif path in before or (new and new.id in known):  # Broken, renamed or copied: nothing new.
                continue
            elif new and _mark(new) != "open":
                kept[path] = new.with_field("status", "open").content
            else:
                kept[path] = content
        return kept

    def _find(self, files: Files, task: Task) -> Ticket:
        for path in files:
            if (ticket := ticket_in(files, path)) and ticket.id == task.id:
                return ticket
        raise Refusal(f"Ticket '{task.id}' is no longer in {self.path}.")


def as_task(ticket: Ticket) -> Task:
    mark = _mark(ticket)
    # tk neither offers a ticket with any other status nor counts it as closed. So it waits for a
    # person, on a dependency that nothing satisfies and that names the reason.
    held = [f"status: {ticket.status}"] if mark == "open" and not ticket.is_active else []
    checks = ticket.fields.get("checks") or []
    complexity = ticket.text("complexity").lower()
    return Task(
        id=ticket.id,
        key=task_key(ticket.id, ticket.title),
        title=ticket.title,
        mark=mark,
        description=body.text_of(ticket.body, "description"),
        criteria=body.criteria_of(ticket.body),
        notes=body.text_of(ticket.body, "notes"),
        priority=ticket.priority,
        depends_on=(*ticket.deps, *held),
        checks=(checks,) if isinstance(checks, str) else tuple(checks),
        agent=ticket.text("agent") or None,
        model=ticket.text("model") or None,
        complexity=next((known for known in get_args(Complexity) if known == complexity), None),
        parent=ticket.text("parent") or None,
        tags=tuple(ticket.items("tags")),
        assignees=tuple(ticket.items("assignee")),
    )


@lru_cache(maxsize=2 * MAX_TASKS)
def _read(path: Path, content: bytes) -> tuple[Ticket, Task] | str:
    """The ticket and its task, or what is wrong with the file."""
    try:
        ticket = Ticket.parse(path, content)
    except Refusal as fault:
        return str(fault)
    return ticket, as_task(ticket)


def ticket_in(files: Files, path: Path) -> Ticket | None:
    reading = _read(path, files[path]) if path in files else ""
    return None if isinstance(reading, str) else reading[0]


def _mark(ticket: Ticket) -> Mark:
    return _MARKS.get(ticket.status.lower(), "open")


def _with(files: Files, *tickets: Ticket) -> Files:
    return files | {ticket.path: ticket.content for ticket in tickets}


def _with_children(task: Task, children: list[str] | None) -> Task:
    if not children:
        return task
    return structs.replace(task, is_epic=True, depends_on=tuple(dict.fromkeys([*task.depends_on, *sorted(children)])))


def _with_new_notes(old: Ticket, new: Ticket) -> Ticket:
    old_notes, new_notes = (body.text_of(ticket.body, "notes") for ticket in (old, new))
    if not new_notes.startswith(old_notes):
        paragraphs = old_notes.split("\n\n")
        added = "\n\n".join(paragraph for paragraph in new_notes.split("\n\n") if paragraph not in paragraphs)
    elif body.without_notes(new.body) == body.without_notes(old.body):
        return old.with_body(new.body)
    else:
        added = new_notes.removeprefix(old_notes).strip()
    return old.with_notes(added) if added else old
