"""A Markdown checklist as a task list.

Of the edits during a round, new tasks and added prose are kept, so a note must be an indented line without a bullet. A
new title that resembles a vanished one counts as a rewording, and is put back.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from ralph.backlog.base import Listing, NewTask, NoTasks
from ralph.backlog.checklist_additions import with_additions
from ralph.backlog.format import MAX_TASKS, BacklogFormat, Files, paragraph
from ralph.backlog.markdown import BOXED_ITEM, Document, read_document, ticked
from ralph.backlog.outline import TASK_HEADING, Outline, TaskEntry, read_outline
from ralph.errors import Refusal
from ralph.task import Task
from ralph.util.text import keep_start

MAX_INTRODUCTION_CHARS = 2000
ADDED_HEADING = "Added by Ralph"
_REMEMBERED_VERSIONS = 4


class Checklist(BacklogFormat):
    """Other Markdown formats replace `read`, and keep the edits."""

    task_heading: ClassVar[re.Pattern[str]] = TASK_HEADING

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._outlines: dict[bytes, Outline] = {}

    def read(self, document: Document) -> Outline:
        return read_outline(document, self.task_heading)

    def parse(self, files: Files) -> Listing:
        outline = self._outline(files)
        document = outline.document
        introduction = document.text(range(outline.entries[0].lines.start))
        return Listing(
            [entry.task for entry in outline.entries],
            description=keep_start(introduction.strip(), MAX_INTRODUCTION_CHARS),
            notes_in_description=True,
            ids_are_positions=not outline.has_own_ids,
            other_boxes=document.open_boxes(n for n in outline.other_lines if n in document.text_lines),
        )

    def marked(self, files: Files, task: Task, *, done: bool) -> Files:
        outline, entry = self._find(files, task)
        if done == (entry.task.mark == "done"):
            return files
        lines = list(outline.lines)
        for box in entry.boxes:
            if box.mark != "skipped" or entry.task.mark == "skipped":
                lines[box.lines.start] = ticked(lines[box.lines.start], done=done, tick=outline.tick)
        if not entry.boxes:  # A section without a box has nowhere to say that it is done.
            end = max(n for n in entry.lines if lines[n].strip()) + 1
            for place in (end, entry.heading.lines.stop if entry.heading else end):  # It may end in an open code block.
                files = {self.path: outline.document.encoded(_with_done_box(outline, place))}
                if self._find(files, task)[1].boxes:
                    break
            return files
        return {self.path: outline.document.encoded(lines)}

    def split(self, files: Files, task: Task, parts: Sequence[tuple[str, str]]) -> Files:
        outline, entry = self._find(files, task)
        taken = {other.task.title for other in outline.entries}
        added: list[str] = []
        for number, (wording, description) in enumerate(parts, 1):
            title = " ".join(wording.split()) or task.title
            while title in taken:  # Else it would take over the key of the task with that title.
                title += f" (part {number})"
            taken.add(title)
            added += self.part_lines(outline, entry, number, title, description)
        lines = list(outline.lines)
        lines[entry.lines.start : entry.lines.start] = [line + outline.document.newline for line in added]
        return {self.path: outline.document.encoded(lines)}

    def appended(self, files: Files, new: NewTask) -> Files:
        outline = self._outline(files)
        lines = [*([""] if outline.lines[-1].strip() else []), *self.lines_at_the_end(outline, new)]
        return {
            self.path: outline.document.encoded([*outline.lines, *(line + outline.document.newline for line in lines)])
        }

    def with_additions(self, before: Files, after: Files) -> Files:
        old, new = self._outline(before), self._outline(after)
        return {self.path: with_additions(old, new, lambda content: self._outline({self.path: content}))}

    def lines_outside_tasks(self, files: Files) -> set[str]:
        outline = self._outline(files)
        return {outline.lines[number].strip() for number in outline.other_lines} - {""}

    def part_lines(self, outline: Outline, whole: TaskEntry, number: int, title: str, description: str) -> list[str]:
        """The lines of a new task, in the manner of the one that it is split from."""
        item = item_lines(outline.document.clean[whole.lines.start], title, description.strip().splitlines())
        if whole.heading and (label := self.task_heading.match(whole.heading.text)):
            return [f"{'#' * whole.heading.level} Task {label['number']}.{number}: {title}", "", *item, ""]
        return item

    def lines_at_the_end(self, outline: Outline, new: NewTask) -> list[str]:
        """The lines of a new task, in the manner of the last one."""
        last, text = outline.entries[-1], text_with_check(new)
        if last.heading and (label := self.task_heading.match(last.heading.text)):
            number = int(match[0]) + 1 if (match := re.match(r"\d+", label["number"])) else len(outline.entries) + 1
            return [f"{'#' * last.heading.level} Task {number}: {new.title}", "", *text, "", "- [ ] The command passes"]
        return under_added_heading(last, item_lines("", new.title, text))

    def _outline(self, files: Files) -> Outline:
        if self.path not in files:
            raise Refusal(f"{self.path} does not exist.")
        if not (outline := self._outlines.get(content := files[self.path])):
            outline = self.read(read_document(self.path, content))
            self._outlines = dict([*self._outlines.items(), (content, outline)][-_REMEMBERED_VERSIONS:])
        if not outline.entries:
            raise NoTasks(
                f"{self.path} holds no tasks. Write each as '- [ ] Title', outside code blocks and not "
                "under a heading about criteria."
            )
        if len(outline.entries) > MAX_TASKS:
            raise Refusal(f"{self.path} is over the limit of {MAX_TASKS:,} tasks.")
        return outline

    def _find(self, files: Files, task: Task) -> tuple[Outline, TaskEntry]:
        outline = self._outline(files)
        for entry in outline.entries:
            if entry.task.key == task.key:
                return outline, entry
        raise Refusal(f"'{task.title}' is no longer in {self.path}.")


def item_lines(example: str, title: str, text: Sequence[str]) -> list[str]:
    """An open item with the bullet and the indent of the line `example`."""
    bullet = box["bullet"] if (box := BOXED_ITEM.match(example)) else "- "
    indent = " " * len(bullet.expandtabs(4))
    return [f"{bullet}[ ] {title}", *((indent + line).rstrip() for line in text)]


def text_with_check(new: NewTask) -> list[str]:
    """A checklist has no checks, so the command is text."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", new.check))])
    code = [fence, *new.check.split("\n"), fence]
    return [*filter(None, [paragraph(new.description)]), "This command must pass:", *code]


def under_added_heading(last: TaskEntry, item: list[str]) -> list[str]:
    """The file may end with a section such as "Completed", or one of criteria."""
    has_heading = any(heading.text == ADDED_HEADING for box in last.boxes[:1] for heading in box.headings)
    return item if has_heading else [f"## {ADDED_HEADING}", "", *item]


def _with_done_box(outline: Outline, place: int) -> list[str]:
    newline = outline.document.newline
    return [*outline.lines[:place], newline, f"- [x] Done{newline}", *outline.lines[place:]]
