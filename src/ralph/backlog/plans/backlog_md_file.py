"""One of Backlog.md's task files: what it says, and edits that leave the rest of its bytes alone."""

import json
import re
from collections.abc import Mapping
from datetime import date
from functools import lru_cache
from pathlib import Path
from typing import Self

from ralph.backlog.format import MAX_TASKS, Files
from ralph.backlog.markdown import BOXED_ITEM, ticked
from ralph.backlog.tickets.ticket import Ticket
from ralph.errors import Refusal
from ralph.util.text import single_spaced, slug

_SECTION = re.compile(
    r"^(?=## +(?:Description|Acceptance Criteria|Definition of Done|Implementation \w+|Final Summary|Notes))",
    re.M | re.I,
)
_CRITERIA = re.compile(r"## +Acceptance Criteria", re.I)
_NOTES = re.compile(r"## +(Implementation (Plan|Notes)|Final Summary|Notes)", re.I)
_MARKER = re.compile(r"^<!-- [A-Z_:]+:(BEGIN|END) -->\s*?\n", re.M)
_OTHER_HEADING = re.compile(r"^(?=## )", re.M)


class TaskFile(Ticket, frozen=True):
    """Its front matter is read and edited as a ticket's is. Its keys and its body differ."""

    def _validate(self) -> None:
        """Any key may hold a list."""

    def names(self, key: str) -> list[str]:
        value = self.fields.get(key) or []
        return [name.strip() for name in (value if isinstance(value, list) else [value]) if isinstance(name, str)]

    @property
    def id(self) -> str:
        return single_spaced(self.text("id") or self.path.stem.partition(" - ")[0])

    @property
    def title(self) -> str:
        return single_spaced(self.text("title")) or self.path.stem

    @property
    def dependencies(self) -> list[str]:
        return [name.strip() for names in self.names("dependencies") for name in names.split(",")]

    @property
    def description(self) -> str:
        """All but its criteria's boxes and its notes."""
        parts = (
            _without_boxes(part) if _CRITERIA.match(part) else part for part in self._sections if not _NOTES.match(part)
        )
        return re.sub(r"\A## +Description\s*", "", _cleaned("".join(parts)))

    @property
    def criteria(self) -> tuple[str, ...]:
        lines = (line for part in self._sections if _CRITERIA.match(part) for line in part.splitlines())
        texts = (line[box.end() :] for line in lines if (box := BOXED_ITEM.match(line)))
        return tuple(re.sub(r"^#\d+ ", "", single_spaced(text)) for text in texts)

    @property
    def notes(self) -> str:
        return _cleaned("".join(filter(_NOTES.match, self._sections)))

    def with_criteria(self, *, done: bool) -> Self:
        def edited(part: str) -> str:
            return "".join(
                ticked(line, done=done) if BOXED_ITEM.match(line) else line for line in part.splitlines(True)
            )

        return self.with_body("".join(edited(part) if _CRITERIA.match(part) else part for part in self._sections))

    def with_notes_of(self, other: "TaskFile") -> Self:
        """With the other's plan, notes and summary, if those have lost no line."""
        if other.notes == self.notes or not set(self.notes.splitlines()) <= set(other.notes.splitlines()):
            return self
        rest = "".join(part for part in self._sections if not _NOTES.match(part)).rstrip("\r\n") + self.newline * 2
        return self.with_body(rest + "".join(filter(_NOTES.match, other._sections)))

    @property
    def _sections(self) -> list[str]:
        """The criteria end at any heading. Other sections may have headings of their own."""
        parts = _SECTION.split(self.body)
        return [piece for part in parts for piece in (_OTHER_HEADING.split(part) if _CRITERIA.match(part) else [part])]


@lru_cache(maxsize=2 * MAX_TASKS)
def read_file(path: Path, content: bytes) -> TaskFile | str:
    """The task, or what is wrong with its file."""
    try:
        return TaskFile.parse(path, content)
    except Refusal as fault:
        return str(fault).replace("a ticket starts", "a task starts")


def number_of(name: str) -> tuple[int, ...]:
    """An id without its prefix and its leading zeros, which vary within one project."""
    found = re.search(r"\d{1,9}(\.\d{1,9})*", name)
    return tuple(map(int, found[0].split("."))) if found else ()


def new_file(folder: Path, name: str, title: str, description: str, fields: Mapping[str, object]) -> Files:
    values = {
        "id": name,
        "title": single_spaced(title),
        "assignee": [],
        "created_date": str(date.today()),
        "labels": [],
    }
    header = "".join(f"{key}: {json.dumps(value, ensure_ascii=False)}\n" for key, value in {**values, **fields}.items())
    text = f"---\n{header}---\n\n## Description\n\n{description}\n"
    return {folder / f"{name.lower()} - {slug(title)}.md": text.encode(errors="replace")}


def _without_boxes(section: str) -> str:
    rest = [line for line in _cleaned(section).splitlines()[1:] if not BOXED_ITEM.match(line)]
    return "\n".join([*rest, "", ""]) if any(rest) else ""


def _cleaned(text: str) -> str:
    return _MARKER.sub("", f"{text}\n").replace("\r\n", "\n").strip()
