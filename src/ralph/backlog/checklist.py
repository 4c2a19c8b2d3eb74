"""A Markdown checklist as a task list."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher, get_close_matches
from itertools import islice
from pathlib import Path

from ralph.backlog.base import Listing, NewTask
from ralph.backlog.format import MAX_TASKS, BacklogFormat, Files, paragraph
from ralph.backlog.outline import BOX, BOXED_ITEM, TASK_HEADING, Outline, TaskEntry, normalized, read_outline
from ralph.errors import Refusal
from ralph.task import Task
from ralph.util.text import keep_start

MAX_INTRODUCTION_CHARS = 2000
MAX_TITLES_COMPARED = 50  # Comparing is slow, and a whole list may have been rewritten.
ADDED_HEADING = "Added by Ralph"


class Checklist(BacklogFormat):
    def parse(self, files: Files) -> Listing:
        outline = self._outline(files)
        introduction = "".join(map(normalized, outline.lines[: outline.entries[0].lines.start]))
        return Listing(
            [entry.task for entry in outline.entries],
            description=keep_start(introduction.strip(), MAX_INTRODUCTION_CHARS),
            notes_in_description=True,
        )

    def marked(self, files: Files, task: Task, *, done: bool) -> Files:
        outline, entry = self._find(files, task)
        if done == (entry.task.mark == "done"):
            return files
        lines = list(outline.lines)
        for box in entry.boxes:
            if box.mark != "skipped" or entry.task.mark == "skipped":
                lines[box.lines.start] = _ticked(lines[box.lines.start], done=done)
        if not entry.boxes:  # A section without a box has nowhere to say that it is done.
            end = max(n for n in entry.lines if lines[n].strip()) + 1
            for place in (end, entry.heading.lines.stop if entry.heading else end):  # It may end in an open code block.
                files = {self.path: outline.encoded(_with_done_box(outline, place))}
                if self._find(files, task)[1].boxes:
                    break
            return files
        return {self.path: outline.encoded(lines)}

    def split(self, files: Files, task: Task, parts: Sequence[tuple[str, str]]) -> Files:
        outline, entry = self._find(files, task)
        taken = {other.task.title for other in outline.entries}
        added: list[str] = []
        for number, (wording, description) in enumerate(parts, 1):
            title = " ".join(wording.split()) or task.title
            while title in taken:  # Else it would take over the key of the task with that title.
                title += f" (part {number})"
            taken.add(title)
            added += _subtask_lines(outline, entry, number, title, description)
        lines = list(outline.lines)
        lines[entry.lines.start : entry.lines.start] = [line + outline.newline for line in added]
        return {self.path: outline.encoded(lines)}

    def appended(self, files: Files, new: NewTask) -> Files:
        outline = self._outline(files)
        lines = [*([""] if outline.lines[-1].strip() else []), *_lines_at_the_end(outline.entries[-1], new)]
        return {self.path: outline.encoded([*outline.lines, *(line + outline.newline for line in lines)])}

    def with_additions(self, before: Files, after: Files) -> Files:
        old, new = self._outline(before), self._outline(after)
        old_key_of = _match_to_old(old, new)
        added = list(old_key_of.values()).count(None)
        for lines in (_merged(old, new, old_key_of), _appended(old, new, old_key_of)):
            content = old.encoded(lines)
            if _only_adds_open_tasks(self.path, old, content, added):
                return {self.path: content}
        return before

    def _outline(self, files: Files) -> Outline:
        if self.path not in files:
            raise Refusal(f"{self.path} does not exist.")
        outline = read_outline(self.path, files[self.path])
        if not outline.entries:
            raise Refusal(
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


def _ticked(line: str, *, done: bool) -> str:
    box = BOX.search(line)
    if not box or (done and "X" in box["sign"]):
        return line
    return line[: box.start("sign")] + ("x" if done else " ") + line[box.end("sign") :]


def _with_done_box(outline: Outline, place: int) -> list[str]:
    return [*outline.lines[:place], outline.newline, f"- [x] Done{outline.newline}", *outline.lines[place:]]


def _subtask_lines(outline: Outline, parent: TaskEntry, number: int, title: str, description: str) -> list[str]:
    """The lines of a new task, in the manner of the one that it is split from."""
    box = BOXED_ITEM.match(normalized(outline.lines[parent.lines.start]))
    bullet = box["bullet"] if box else "- "
    indent = " " * len(bullet.expandtabs(4))
    item = [f"{bullet}[ ] {title}", *((indent + line).rstrip() for line in description.strip().splitlines())]
    if parent.heading and (label := TASK_HEADING.match(parent.heading.text)):
        return [f"{'#' * parent.heading.level} Task {label['number']}.{number}: {title}", "", *item, ""]
    return item


def _lines_at_the_end(last: TaskEntry, new: NewTask) -> list[str]:
    """The lines of a new task, in the manner of the last one. A checklist has no checks, so the command is text."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", new.check))])
    text = [
        *filter(None, [paragraph(new.description)]),
        "This command must pass:",
        fence,
        *new.check.split("\n"),
        fence,
    ]
    if last.heading and (label := TASK_HEADING.match(last.heading.text)):
        number = int(label["number"].partition(".")[0]) + 1
        return [f"{'#' * last.heading.level} Task {number}: {new.title}", "", *text, "", "- [ ] The command passes"]
    # The file may end with a section such as "Completed", or one of criteria.
    has_heading = any(heading.text == ADDED_HEADING for heading in last.boxes[0].headings)
    item = [f"- [ ] {new.title}", *(f"  {line}".rstrip() for line in text)]
    return item if has_heading else [f"## {ADDED_HEADING}", "", *item]


def _match_to_old(old: Outline, new: Outline) -> dict[str, str | None]:
    """For each key in `new`, that task's key in `old`, or None for a new task.

    Agents like to tick an item and append a remark to its title. That is no new task.
    """
    old_keys, new_keys = ({entry.task.key for entry in outline.entries} for outline in (old, new))
    gone = {entry.task.title: entry.task.key for entry in old.entries if entry.task.key not in new_keys}
    old_key_of: dict[str, str | None] = {key: key for key in old_keys & new_keys}
    for task in (entry.task for entry in new.entries if entry.task.key not in old_keys):
        similar = [title for title in gone if title in task.title]
        similar = similar or get_close_matches(task.title, islice(gone, MAX_TITLES_COMPARED), cutoff=0.8)
        old_key_of[task.key] = gone.pop(max(similar, key=len)) if similar else None
    return old_key_of


def _labelled(outline: Outline, old_key_of: dict[str, str | None]) -> list[tuple[str, str]]:
    """Each line with its task's key, and without its tick or line end, for comparing."""
    keys = {n: old_key_of.get(entry.task.key) or entry.task.key for entry in outline.entries for n in entry.lines}
    texts = (_ticked(line, done=False).rstrip() for line in outline.lines)
    return [(keys.get(n, "") if text else "", text) for n, text in enumerate(texts)]


def _new_lines(new: Outline, old_key_of: dict[str, str | None]) -> Iterator[tuple[int, str]]:
    """The lines of the new tasks, by number, with each task open."""
    for entry in new.entries:
        if not old_key_of[entry.task.key]:
            boxes = {box.lines.start for box in entry.boxes if entry.task.mark != "open"}
            yield from ((n, _ticked(new.lines[n], done=False) if n in boxes else new.lines[n]) for n in entry.lines)


def _merged(old: Outline, new: Outline, old_key_of: dict[str, str | None]) -> list[str]:
    """The old lines, with the new tasks and the inserted prose where they were put."""
    old_labels, new_labels = _labelled(old, {}), _labelled(new, old_key_of)
    moved = {label for label in old_labels if label[0]}
    spec_lines = {n for entry in new.entries for n in entry.spec_lines}
    tasks = dict(_new_lines(new, old_key_of))
    lines: list[str] = []
    for change, old_start, old_stop, start, stop in SequenceMatcher(None, old_labels, new_labels).get_opcodes():
        lines += old.lines[old_start:old_stop]
        if change != "equal":
            # Lines beyond those that stand in for old ones were added.
            rest = [n for n in range(start, stop) if n not in tasks][old_stop - old_start :]
            prose = {n: new.lines[n] for n in rest if n not in spec_lines and new_labels[n] not in moved}
            lines += (line for n in range(start, stop) if (line := tasks.get(n) or prose.get(n)))
    return lines


def _appended(old: Outline, new: Outline, old_key_of: dict[str, str | None]) -> list[str]:
    """The old lines with only the new tasks, for when other additions would alter an old one."""
    end = old.entries[-1].lines.stop
    return [*old.lines[:end], *(line for _, line in _new_lines(new, old_key_of)), *old.lines[end:]]


def _only_adds_open_tasks(path: Path, old: Outline, content: bytes, added: int) -> bool:
    """Whether `content` is the old list plus `added` open tasks. A new heading or fence can change old tasks."""
    try:
        tasks = {entry.task.key: entry.task for entry in read_outline(path, content).entries}
    except Refusal:
        return False
    for task in (entry.task for entry in old.entries):
        kept = tasks.pop(task.key, None)
        if not kept or (kept.mark, kept.criteria) != (task.mark, task.criteria):
            return False
    return [task.mark for task in tasks.values()] == ["open"] * added
