"""Finding the tasks of a Markdown checklist, and the lines that each one takes."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from textwrap import dedent

from msgspec import Struct, structs

from ralph.backlog.format import task_key
from ralph.backlog.markdown import BOXED_ITEM, Document, Heading, Item
from ralph.backlog.tests_first import asks_for_failing_test
from ralph.errors import Refusal
from ralph.task import Mark, Task

TASK_HEADING = re.compile(r"[\W_]*Task\s*#?(?P<number>\d+(?:\.\d+)*)[*_]*[\s:.)–—-]*(?P<title>.*)", re.I)
_UNSPACED_BOX = re.compile(r"\s*[-*+]\[[ xX-]\] ")
_ABOUT_CRITERIA = re.compile(r"\bcriteri(a|on)\b|definition of done|^\W*acceptance\W*$", re.I)


class TaskEntry(Struct, frozen=True):
    task: Task
    lines: range
    boxes: list[Item]  # The checkboxes that say whether it is done.
    spec_lines: frozenset[int]  # The lines of its title and criteria.
    heading: Heading | None = None  # Of a task that is a section.


class Outline(Struct, frozen=True):
    document: Document
    entries: list[TaskEntry]
    has_own_ids: bool = False  # Otherwise each task's id is its position.
    tick: str = "x"  # What goes in the box of a finished task.

    @property
    def lines(self) -> tuple[str, ...]:
        return self.document.lines

    @property
    def other_lines(self) -> list[int]:
        """The lines that are no task's."""
        taken = {n for entry in self.entries for n in entry.lines}
        return [n for n in range(len(self.lines)) if n not in taken]


def read_outline(document: Document, task_heading: re.Pattern[str] = TASK_HEADING) -> Outline:
    """Each section with a task's heading is a task. In a file without those, each box is."""
    if unspaced := [n for n in sorted(document.text_lines) if _UNSPACED_BOX.match(document.clean[n])]:
        raise Refusal(f"{document.path}, line {unspaced[0] + 1}: a box needs a space before it, as in '- [ ] Title'.")
    builder = _EntryBuilder(document.clean, task_heading)
    if any(task_heading.match(heading.text) for heading in document.headings):
        builder.add_sections(document.headings, document.items)
    else:
        builder.add_items(document.items)
    return Outline(document, _with_failing_tests_paired(builder.entries))


def _with_failing_tests_paired(entries: list[TaskEntry]) -> list[TaskEntry]:
    """Where a title asks for a failing test, that test is to pass after the next task."""
    for index in (n for n, entry in enumerate(entries[:-1]) if asks_for_failing_test(entry.task.title)):
        task = structs.replace(entries[index].task, failing_test_fixed_by=(entries[index + 1].task.id,))
        entries[index] = structs.replace(entries[index], task=task)
    return entries


class _EntryBuilder:
    def __init__(self, lines: Sequence[str], task_heading: re.Pattern[str]) -> None:
        self.lines = lines
        self._task_heading = task_heading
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
            owners = [heading for heading in item.headings if self._task_heading.match(heading.text)]
            if item.mark and owners:
                boxes.setdefault(owners[-1], []).append(item)
        for heading, title, next_heading in _sections(headings, self._task_heading):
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
            mark=mark_of(boxes),
            description=prose.strip(),
            criteria=tuple(filter(None, self._criteria(criteria))),
            section="" if heading else " > ".join(sections) or "the list",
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


def _sections(headings: list[Heading], task_heading: re.Pattern[str]) -> Iterator[tuple[Heading, str, Heading | None]]:
    """Each `Task N` heading, with its title and the heading that ends its section."""
    for index, heading in enumerate(headings):
        if label := task_heading.match(heading.text):
            later = (headings[n] for n in range(index + 1, len(headings)))
            ends = (other for other in later if other.level <= heading.level or task_heading.match(other.text))
            title = label["title"].strip("*_ ") if heading.text.startswith(("*", "_")) else label["title"]
            yield heading, " ".join(title.split()) or f"Task {label['number']}", next(ends, None)


def mark_of(boxes: Sequence[Item]) -> Mark:
    marks = {box.mark for box in boxes}
    if not marks or "open" in marks:
        return "open"
    return "done" if "done" in marks else "skipped"
