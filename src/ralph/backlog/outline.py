"""Finding the tasks of a Markdown checklist, and the lines that each one takes."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from textwrap import dedent

from markdown_it import MarkdownIt

from ralph.backlog.format import task_key
from ralph.errors import Refusal
from ralph.task import Mark, Task
from ralph.util.files import decode, encode_like
from ralph.util.text import LIST_MARKER, printable

MAX_NESTING = 100

# One sign at most in the box, and no digit or other letter: `[1]` and `[x](url)` are references.
BOX = re.compile(r"\[(?P<sign>\s*+(?:[xX]|[^\w\s\]])?\s*+)\](?!\()")
BOXED_ITEM = re.compile(rf"(?P<bullet>[ \t]*{LIST_MARKER}[ \t]+){BOX.pattern}")
TASK_HEADING = re.compile(r"[\W_]*Task\s*#?(?P<number>\d+(?:\.\d+)*)[*_]*[\s:.)–—-]*(?P<title>.*)", re.I)
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")  # Where Markdown ends a line; `splitlines` differs.
_UNSPACED_BOX = re.compile(r"\s*[-*+]\[[ xX-]\] ")
_ABOUT_CRITERIA = re.compile(r"\bcriteri(a|on)\b|definition of done|^\W*acceptance\W*$", re.I)
_MARKS: dict[str, Mark] = {"x": "done", "X": "done", "✓": "done", "✔": "done", "✅": "done", "-": "skipped"}


@dataclass(frozen=True)
class Heading:
    lines: range
    level: int
    text: str


@dataclass(frozen=True)
class Item:
    lines: range
    parent: "Item | None"
    mark: Mark | None  # None for an item without a box.
    headings: tuple[Heading, ...]  # The headings above it, outermost first.


@dataclass(frozen=True)
class TaskEntry:
    task: Task
    lines: range
    boxes: list[Item]  # The checkboxes that say whether it is done.
    spec_lines: frozenset[int]  # The lines of its title and criteria.
    heading: Heading | None = None  # Of a `Task N` section.


@dataclass(frozen=True)
class Outline:
    content: bytes
    lines: tuple[str, ...]
    entries: list[TaskEntry]

    @property
    def newline(self) -> str:
        return self.lines[0][len(self.lines[0].rstrip("\r\n")) :] or "\n"

    def encoded(self, lines: Sequence[str]) -> bytes:
        ended = [line if line.endswith(("\r", "\n")) else line + self.newline for line in lines[:-1]]
        return encode_like(self.content, "".join([*ended, *lines[-1:]]))


@lru_cache(maxsize=8)
def read_outline(path: Path, content: bytes) -> Outline:
    lines = tuple(_LINE.findall(decode(content, path)))
    clean = [normalized(line) for line in lines]
    headings, items = _blocks(path, clean)
    builder = _EntryBuilder(clean)
    if any(TASK_HEADING.match(heading.text) for heading in headings):
        builder.add_sections(headings, items)
    else:
        builder.add_items(items)
    return Outline(content, lines, builder.entries)


def normalized(line: str) -> str:
    """The line without no-break spaces and control codes, which would hide a task from the parser."""
    return printable(line).replace("\xa0", " ").rstrip() + "\n"


def _blocks(path: Path, lines: Sequence[str]) -> tuple[list[Heading], list[Item]]:
    tokens = MarkdownIt("commonmark", {"maxNesting": MAX_NESTING}).disable("inline").parse("".join(lines))
    headings: list[Heading] = []
    above: tuple[Heading, ...] = ()
    items: list[Item] = []
    enclosing: list[Item] = []
    for index, token in enumerate(tokens):
        span = range(*token.map or [0])
        if token.level >= MAX_NESTING - 1:  # The parser would drop the rest of the file.
            raise Refusal(f"{path}, line {span.start + 1}: lists are nested too deeply to read.")
        if token.type == "heading_open" and token.level == 0:
            headings.append(Heading(span, int(token.tag[1]), tokens[index + 1].content))
            above = (*(outer for outer in above if outer.level < headings[-1].level), headings[-1])
        elif token.type == "list_item_open":
            box = BOXED_ITEM.match(lines[span.start])
            mark = _MARKS.get(box["sign"].strip(), "open") if box else None
            items.append(Item(span, enclosing[-1] if enclosing else None, mark, above))
            enclosing.append(items[-1])
        elif token.type == "list_item_close":
            enclosing.pop()
        elif token.type == "inline" and (unspaced := [n for n in span if _UNSPACED_BOX.match(lines[n])]):
            raise Refusal(f"{path}, line {unspaced[0] + 1}: a box needs a space before it, as in '- [ ] Title'.")
    return headings, items


class _EntryBuilder:
    def __init__(self, lines: Sequence[str]) -> None:
        self.lines = lines
        self.entries: list[TaskEntry] = []
        self._titles: Counter[str] = Counter()

    def add_items(self, items: list[Item]) -> None:
        items_by_box: dict[Item, list[Item]] = {}
        for item in items:
            if outermost := _outermost_box(item):
                items_by_box.setdefault(outermost, []).append(item)
        for item, (_, *nested) in items_by_box.items():
            if any(_ABOUT_CRITERIA.search(heading.text) for heading in item.headings):
                continue
            title = self._text(item.lines[:1])
            if title or self._text(item.lines):  # A bare box is a template's placeholder.
                self._add(title or self._text(item.lines), item.lines, item.lines[:1], [item], nested)

    def add_sections(self, headings: list[Heading], items: list[Item]) -> None:
        boxes: dict[Heading, list[Item]] = {}
        for item in items:
            owners = [heading for heading in item.headings if TASK_HEADING.match(heading.text)]
            if item.mark and owners:
                boxes.setdefault(owners[-1], []).append(item)
        for heading, title, next_heading in _sections(headings):
            if heading not in boxes and next_heading and next_heading.level > heading.level:
                continue  # It only groups the tasks below it.
            lines = range(heading.lines.start, next_heading.lines.start if next_heading else len(self.lines))
            self._add(title, lines, heading.lines, boxes.get(heading, []), boxes.get(heading, []), heading)

    def _add(
        self,
        title: str,
        lines: range,
        title_lines: range,
        boxes: list[Item],
        criteria: list[Item],
        heading: Heading | None = None,
    ) -> None:
        self._titles[title] += 1
        spec_lines = frozenset([*title_lines, *(n for item in criteria for n in item.lines if self.lines[n].strip())])
        prose = dedent("".join(self.lines[n] for n in lines if n not in spec_lines)).strip()
        sections = [] if heading else [outer.text for outer in boxes[0].headings if outer.level > 1]
        if sections:
            prose += f"\n\nListed under: {' > '.join(sections)}"
        task = Task(
            id=str(len(self.entries) + 1),
            key=task_key(title, str(self._titles[title])),
            title=title,
            mark=_mark_of(boxes),
            description=prose.strip(),
            criteria=tuple(filter(None, self._criteria(criteria))),
        )
        self.entries.append(TaskEntry(task, lines, boxes, spec_lines, heading))

    def _criteria(self, items: list[Item]) -> Iterator[str]:
        for item, following in zip(items, [*items[1:], None], strict=False):
            stop = min(item.lines.stop, following.lines.start) if following else item.lines.stop
            yield self._text(range(item.lines.start, stop))

    def _text(self, lines: range) -> str:
        """What a list item's lines say, less its bullet and box."""
        text = "".join(self.lines[lines.start : lines.stop])
        box = BOXED_ITEM.match(text)
        return " ".join(text[box.end() :].split() if box else text.split()[1:])


def _outermost_box(item: Item) -> Item | None:
    return (item.parent and _outermost_box(item.parent)) or (item if item.mark else None)


def _sections(headings: list[Heading]) -> Iterator[tuple[Heading, str, Heading | None]]:
    """Each `Task N` heading, with its title and the heading that ends its section."""
    for index, heading in enumerate(headings):
        if label := TASK_HEADING.match(heading.text):
            later = (headings[n] for n in range(index + 1, len(headings)))
            ends = (other for other in later if other.level <= heading.level or TASK_HEADING.match(other.text))
            title = label["title"].strip("*_ ") if heading.text.startswith(("*", "_")) else label["title"]
            yield heading, " ".join(title.split()) or f"Task {label['number']}", next(ends, None)


def _mark_of(boxes: list[Item]) -> Mark:
    marks = {box.mark for box in boxes}
    if not marks or "open" in marks:
        return "open"
    return "done" if "done" in marks else "skipped"
