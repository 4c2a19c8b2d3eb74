"""The Markdown below a ticket's front matter: its title, description, criteria and notes.

Headings are found with a pattern: a Markdown parser would take seconds over a large queue.
"""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct

from ralph.util.text import LIST_MARKER, single_spaced

SectionKind = Literal["description", "criteria", "notes"]

_BOUNDARY = re.compile(
    r"""^(?:
        [ ]{0,3}(?P<fence>`{3,}|~{3,})[^`\n]*\n(?s:.*?)^[ ]{0,3}(?P=fence)
      | \#[ \t\xa0]+(?P<title>\S.*)
      | \#\#[ \t\xa0]+(?P<heading>\S.*)
      | (?P<stamp>\*\*\d{4}-\d\d-\d\dT[\d:.+Z-]+\*\*)
    )""",
    re.M | re.X,
)
_SECTIONS: dict[str, SectionKind] = {"design": "description", "acceptance criteria": "criteria", "notes": "notes"}
_BULLET = re.compile(rf"^{LIST_MARKER}[ \t\xa0]+(?:\[[ xX]\][ \t]+)?", re.M)


class Section(Struct, frozen=True):
    kind: SectionKind
    heading: str  # The line that names a known section, which is no part of what it says.
    text: str


def title_of(body: str) -> str:
    return single_spaced(next((found["title"] for found in _BOUNDARY.finditer(body) if found["title"]), ""))


def sections(body: str) -> Iterator[Section]:
    """The parts of the body, in order. Joined, they give it back."""
    kind: SectionKind = "description"
    start = text_start = 0
    for next_kind, next_start, next_text_start in _section_starts(body):
        yield Section(kind, body[start:text_start], body[text_start:next_start])
        kind, start, text_start = next_kind, next_start, next_text_start
    yield Section(kind, body[start:text_start], body[text_start:])


def _section_starts(body: str) -> Iterator[tuple[SectionKind, int, int]]:
    titled = has_notes = in_note = False
    for found in _BOUNDARY.finditer(body):
        if found["title"] and not titled:
            titled = True
            yield "description", found.start(), found.end()
        elif found["stamp"] and has_notes:  # tk adds a note at the end, whichever section is last.
            in_note = True
            yield "notes", found.start(), found.start()
        elif found["heading"]:
            known = _SECTIONS.get(" ".join(found["heading"].lower().split()).strip(" :*#"))
            if in_note and not known:
                continue  # A note may have headings of its own.
            kind = known or "description"
            has_notes, in_note = has_notes or kind == "notes", False
            yield kind, found.start(), found.start() if kind == "description" else found.end()


def text_of(body: str, kind: SectionKind) -> str:
    texts = (section.text.strip() for section in sections(body) if section.kind == kind)
    return "\n\n".join(text for text in texts if text).replace("\r\n", "\n")


def criteria_of(body: str) -> tuple[str, ...]:
    """The acceptance criteria: one for each item of a list, or else for each line."""
    text = text_of(body, "criteria")
    items = _BULLET.split(text) if _BULLET.search(text) else text.split("\n")
    return tuple(item.strip() for item in items if item.strip())


def without_notes(body: str) -> str:
    return "".join(part.heading + part.text for part in sections(body) if part.kind != "notes").strip()


def with_notes(body: str, notes: str, newline: str) -> str:
    """The body with the text at the end of its notes, which are started if there are none."""
    parts = list(sections(body))
    last = max((index for index, part in enumerate(parts) if part.kind == "notes"), default=None)
    cut = len(body) if last is None else sum(len(part.heading + part.text) for part in parts[: last + 1])
    before, after = body[:cut], body[cut:]
    addition = "\n" if before and not before.endswith("\n") else ""
    addition += "\n## Notes\n" if last is None else ""
    addition += f"\n{notes}\n\n" if after else f"\n{notes}\n"
    return before + re.sub(r"\r?\n", newline, addition) + after


def timestamped(note: str, time: str = "") -> str:
    return f"**{time or now()}**\n\n{note}"


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
