"""One ticket file: what it says, and edits that leave the rest of its bytes alone."""

import re
from pathlib import Path
from typing import Self

from msgspec import Struct

from ralph.backlog.tickets import body, toml_fields, yaml_fields
from ralph.backlog.tickets.fields import BadLine, Fields, Value
from ralph.errors import Refusal
from ralph.util.files import decode, encode_like

STATUSES = ("open", "in_progress", "closed")
DEFAULT_PRIORITY = 2

_OPENING = re.compile(r"\s*(---|\+\+\+)[ \t]*(\r?\n)")
_CLOSINGS = {fence: re.compile(rf"^{re.escape(fence)}[ \t]*\r?$\n?", re.M) for fence in ("---", "+++")}
_DEP_KEYS = ("deps", "blocked-by", "blocked_by")
_LIST_KEYS = frozenset({*_DEP_KEYS, "links", "tags", "checks"})
_TEXT_KEYS = frozenset(
    {"id", "title", "status", "type", "priority", "assignee", "parent", "complexity", "agent", "model"}
)
_PRIORITY = re.compile(r"[Pp]?(\d{1,9})(?:\.0+)?")
_NAMED_PRIORITIES = {"critical": 0, "high": 1, "medium": 2, "low": 3, "backlog": 4, "": DEFAULT_PRIORITY}


def is_safe_id(name: str) -> bool:
    """Whether the id can name a file, and a folder of artifacts, that stay inside the tickets folder."""
    return name.isprintable() and bool(re.fullmatch(r"[^./\\][^/\\]*", name)) and len(name.encode()) <= 200


def priority_of(spelling: str) -> int | None:
    number = _PRIORITY.fullmatch(spelling)
    return int(number[1]) if number else _NAMED_PRIORITIES.get(spelling.lower())


class Ticket(Struct, frozen=True):
    path: Path
    content: bytes
    opening: str
    header: str
    closing: str
    body: str
    fields: Fields

    @classmethod
    def parse(cls, path: Path, content: bytes) -> Self:
        """Parses a ticket file. Refuses a malformed one, naming the file and line."""
        text = decode(content, path)
        opening = _OPENING.match(text)
        if not opening and "\r" in text and "\n" not in text:
            raise Refusal(f"{path}, line 1: its lines end in a bare CR. Save it with LF or CRLF line ends.")
        if not opening:
            raise Refusal(f"{path}, line 1: a ticket starts with front matter between two '---' lines.")
        try:
            closing = _CLOSINGS[opening[1]].search(text, opening.end())
            if not closing:
                raise BadLine(-1, f"the front matter has no closing '{opening[1]}' line")
            header = text[opening.end() : closing.start()]
            fields = toml_fields.read(header) if opening[1] == "+++" else yaml_fields.read(header)
            ticket = cls(path, content, opening[0], header, closing[0], text[closing.end() :], fields)
            ticket._validate()
        except BadLine as fault:
            line = opening[0].count("\n") + 1 + fault.line
            raise Refusal(f"{path}, line {line}: {fault}.") from fault
        return ticket

    def _validate(self) -> None:
        for key, value in self.fields.items():
            if isinstance(value, str):
                continue
            if key in _TEXT_KEYS:
                raise self._fault(key, "must be a single value")
            if key in _LIST_KEYS and not (isinstance(value, list) and all(isinstance(v, str) for v in value)):
                raise self._fault(key, "must be a list of plain values")
        if not is_safe_id(self.id):
            raise self._fault("id", "must be usable as a file name: no slash and no leading dot")
        if priority_of(self.text("priority")) is None:
            raise self._fault("priority", f"must be a number from 0 to 4, not '{self.text('priority')}'")

    def _fault(self, key: str, problem: str) -> BadLine:
        entry = re.search(rf"""^["']?{key}["']?[ \t]*[:=]""", self.header, re.M | re.I)
        return BadLine(self.header.count("\n", 0, entry.start()) if entry else 0, f"'{key}' {problem}")

    def text(self, key: str) -> str:
        return str(self.fields.get(key, "")).strip()

    def items(self, key: str) -> list[str]:
        value = self.fields.get(key, [])
        return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value

    @property
    def id(self) -> str:
        return self.text("id") or self.path.stem

    @property
    def title(self) -> str:
        return self.text("title") or body.title_of(self.body) or "Untitled"

    @property
    def status(self) -> str:
        spelling = self.text("status") or "open"
        usual = spelling.lower().replace("-", "_").replace(" ", "_")
        return usual if usual in STATUSES else spelling

    @property
    def is_active(self) -> bool:
        return self.status in ("open", "in_progress")

    @property
    def priority(self) -> int:
        return priority_of(self.text("priority")) or 0

    @property
    def deps(self) -> list[str]:
        return list(dict.fromkeys(dep for key in _DEP_KEYS if key in self.fields for dep in self.items(key)))

    @property
    def newline(self) -> str:
        return "\r\n" if self.opening.endswith("\r\n") else "\n"

    def with_field(self, key: str, value: Value) -> Self:
        if self.fields.get(key) == value:
            return self
        edit = toml_fields.with_field if "+++" in self.opening else yaml_fields.with_field
        return self._edited(edit(self.header, key, value, self.newline), self.body)

    def with_item(self, key: str, item: str) -> Self:
        return self if item in self.items(key) else self.with_field(key, [*self.items(key), item])

    def without_item(self, key: str, item: str) -> Self:
        if item not in self.items(key):
            return self
        return self.with_field(key, [other for other in self.items(key) if other != item])

    def with_dep(self, dep: str) -> Self:
        return self.with_item(next((key for key in _DEP_KEYS if key in self.fields), "deps"), dep)

    def without_dep(self, dep: str) -> Self:
        ticket = self
        for key in _DEP_KEYS:
            ticket = ticket.without_item(key, dep)
        return ticket

    def with_body(self, text: str) -> Self:
        return self._edited(self.header, text)

    def with_notes(self, notes: str) -> Self:
        return self.with_body(body.with_notes(self.body, notes, self.newline))

    def _edited(self, header: str, text: str) -> Self:
        return self.parse(self.path, encode_like(self.content, self.opening + header + self.closing + text))
