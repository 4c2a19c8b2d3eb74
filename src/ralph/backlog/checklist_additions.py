"""Keeping the tasks and the prose that an agent has added to a Markdown checklist, and none of its other edits."""

from collections.abc import Callable, Iterator
from difflib import SequenceMatcher, get_close_matches
from itertools import islice

from ralph.backlog.markdown import ticked
from ralph.backlog.outline import Outline
from ralph.errors import Refusal

MAX_TITLES_COMPARED = 50  # Comparing is slow, and a whole list may have been rewritten.


def with_additions(old: Outline, new: Outline, read: Callable[[bytes], Outline]) -> bytes:
    old_key_of = _match_to_old(old, new)
    added = list(old_key_of.values()).count(None)
    for lines in (_merged(old, new, old_key_of), _appended(old, new, old_key_of)):
        content = old.document.encoded(lines)
        try:
            if _only_adds_open_tasks(old, read(content), added):
                return content
        except Refusal:
            continue
    return old.document.content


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
    texts = (ticked(line, done=False).rstrip() for line in outline.lines)
    return [(keys.get(n, "") if text else "", text) for n, text in enumerate(texts)]


def _new_lines(new: Outline, old_key_of: dict[str, str | None]) -> Iterator[tuple[int, str]]:
    """The lines of the new tasks, by number, with each task open."""
    for entry in new.entries:
        if not old_key_of[entry.task.key]:
            boxes = {box.lines.start for box in entry.boxes if entry.task.mark != "open"}
            yield from ((n, ticked(new.lines[n], done=False) if n in boxes else new.lines[n]) for n in entry.lines)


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


def _only_adds_open_tasks(old: Outline, new: Outline, added: int) -> bool:
    """Whether `new` is the old list plus `added` open tasks. A new heading or fence can change old tasks."""
    tasks = {entry.task.key: entry.task for entry in new.entries}
    for task in (entry.task for entry in old.entries):
        kept = tasks.pop(task.key, None)
        if not kept or (kept.mark, kept.criteria, kept.is_epic) != (task.mark, task.criteria, task.is_epic):
            return False
    return [task.mark for task in tasks.values()] == ["open"] * added
