"""A Markdown file's lines, headings and list items, which every plan that is written in Markdown is read from."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from ralph.errors import Refusal
from ralph.task import Mark
from ralph.util.files import decode, encode_like
from ralph.util.text import LIST_MARKER, one_line, printable

MAX_NESTING = 100

# One sign at most in the box, and no digit or other letter: `[1]` and `[x](url)` are references.
BOX = re.compile(r"\[(?P<sign>\s*+(?:[xX]|[^\w\s\]])?\s*+)\](?!\()")
BOXED_ITEM = re.compile(rf"(?P<bullet>[ \t]*{LIST_MARKER}[ \t]+){BOX.pattern}")
MARKS: dict[str, Mark] = {"x": "done", "X": "done", "✓": "done", "✔": "done", "✅": "done", "-": "skipped"}
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")  # Where Markdown ends a line; `splitlines` differs.


class Heading(Struct, frozen=True):
    lines: range
    level: int
    text: str


class Item(Struct, frozen=True):
    lines: range
    parent: "Item | None"
    mark: Mark | None  # None for an item without a box.
    headings: tuple[Heading, ...]  # The headings above it, outermost first.


class Document(Struct, frozen=True):
    path: Path
    content: bytes
    lines: tuple[str, ...]  # As they are in the file.
    clean: list[str]  # The same lines, `normalized`.
    headings: list[Heading]
    items: list[Item]
    text_lines: frozenset[int]  # Those in paragraphs and headings.
    hidden_lines: frozenset[int]  # Those in fenced code and HTML comments.

    @property
    def newline(self) -> str:
        return self.lines[0][len(self.lines[0].rstrip("\r\n")) :] or "\n"

    def encoded(self, lines: Sequence[str]) -> bytes:
        ended = [line if line.endswith(("\r", "\n")) else line + self.newline for line in lines[:-1]]
        return encode_like(self.content, "".join([*ended, *lines[-1:]]))

    def text(self, lines: Iterable[int]) -> str:
        return "".join(self.clean[n] for n in lines)

    def sections(self) -> Iterator[tuple[Heading, range]]:
        """Each heading, with the lines from it to the next heading of any level."""
        ends = [*(heading.lines.start for heading in self.headings[1:]), len(self.lines)]
        return ((heading, range(heading.lines.stop, end)) for heading, end in zip(self.headings, ends, strict=False))

    def open_boxes(self, lines: Iterable[int]) -> tuple[str, ...]:
        """Names the open boxes on these lines, for the user."""
        boxes = ((n, BOXED_ITEM.match(self.clean[n])) for n in lines)
        texts = ((n, box.string[box.end() :]) for n, box in boxes if box and box["sign"].strip() not in MARKS)
        return tuple(f"{one_line(text, 60)} (line {n + 1})" for n, text in texts if text.strip())


def read_document(path: Path, content: bytes) -> Document:
    from markdown_it import MarkdownIt  # Slow to import, and a format is imported just to ask whether a file is its.

    lines = tuple(_LINE.findall(decode(content, path)))
    clean = [normalized(line) for line in lines]
    tokens = MarkdownIt("commonmark", {"maxNesting": MAX_NESTING}).disable("inline").parse("".join(clean))
    headings, items, enclosing = list[Heading](), list[Item](), list[Item]()
    above: tuple[Heading, ...] = ()
    text, hidden = set[int](), set[int]()
    for index, token in enumerate(tokens):
        span = range(*token.map or [0])
        if token.level >= MAX_NESTING - 1:  # The parser would drop the rest of the file.
            raise Refusal(f"{path}, line {span.start + 1}: lists are nested too deeply to read.")
        if token.type == "heading_open" and token.level == 0:
            headings.append(Heading(span, int(token.tag[1]), tokens[index + 1].content))
            above = (*(outer for outer in above if outer.level < headings[-1].level), headings[-1])
        elif token.type == "list_item_open":
            box = BOXED_ITEM.match(clean[span.start])
            mark = MARKS.get(box["sign"].strip(), "open") if box else None
            items.append(Item(span, enclosing[-1] if enclosing else None, mark, above))
            enclosing.append(items[-1])
        elif token.type == "list_item_close":
            enclosing.pop()
        elif token.type == "inline":
            text.update(span)
        elif token.type == "fence" or token.content.lstrip().startswith("<!--"):
            hidden.update(span)
    return Document(path, content, lines, clean, headings, items, frozenset(text), frozenset(hidden))


def normalized(line: str) -> str:
    """The line without no-break spaces and control codes, which would hide a task from the parser."""
    return printable(line).replace("\xa0", " ").rstrip() + "\n"


def ticked(line: str, *, done: bool, tick: str = "x") -> str:
    box = BOX.search(line)
    if not box or (done and "X" in box["sign"]):
        return line
    return line[: box.start("sign")] + (tick if done else " ") + line[box.end("sign") :]
