"""Task Master's `.taskmaster/tasks/tasks.json`, which holds one list of tasks for each tag."""

import copy
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from msgspec import structs

from ralph.backlog.base import Listing, NewTask
from ralph.backlog.format import MAX_TASKS, BacklogFormat, Files, task_key
from ralph.backlog.ordering import require_unique_ids
from ralph.backlog.plans.family import as_families, part_of, skipped, with_failing_tests_paired
from ralph.backlog.plans.tool_state import read_json_object
from ralph.backlog.prd import priority_of, text_of, texts_of
from ralph.errors import Refusal
from ralph.task import Task
from ralph.util.files import content_of, decode, encode_like
from ralph.util.json_text import JsonPath, parse_json, with_items, with_value
from ralph.util.text import listed, one_line

_DEFAULT_TAG = "master"
_DONE, _OPEN, _CANCELLED = ("done", "completed"), ("pending", "in-progress"), ("cancelled", "canceled")
# A note as `task-master update-subtask` writes it. It ends before the next, so that no text is searched twice.
_NOTE = re.compile(r"(?<!\n)\n*<info added on ([^<>\n]+)>\n(?s:(?!<info added on ).)*?\n</info added on \1>")


class _Entry(NamedTuple):
    place: JsonPath
    fields: dict[str, Any]
    task: Task


class _List(NamedTuple):
    text: str
    tag: str
    entries: list[_Entry]
    other_tags: list[str]  # Those that have open tasks.

    def entry(self, task: Task) -> _Entry:
        if found := next((entry for entry in self.entries if entry.task.key == task.key), None):
            return found
        raise Refusal(f"'{task.title}' is no longer among the tasks of the tag {self.tag}.")

    def siblings(self, parent: str | None) -> list[_Entry]:
        return [entry for entry in self.entries if entry.task.parent == parent]


class TaskMaster(BacklogFormat):
    places = (".taskmaster/tasks/tasks.json",)
    definition_patterns = (".taskmaster/state.json",)

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._tag = text_of(read_json_object(path.parent.parent / "state.json").get("currentTag"))
        self._last: tuple[bytes, _List] | None = None

    @classmethod
    def reads(cls, path: Path) -> bool:
        """Older versions kept the file elsewhere."""
        return super().reads(path) or (path.name == "tasks.json" and b'"testStrategy"' in (content_of(path) or b""))

    @property
    def name(self) -> str:
        return self._tag if self._tag not in ("", _DEFAULT_TAG) else "tasks"

    def with_tags(self, tags: Sequence[str]) -> Self:
        if len(tags) > 1:
            raise Refusal("Each of Task Master's tags is a list of its own, so give only one --tag.")
        other = copy.copy(self)
        other._tag, other._last = tags[0] if tags else self._tag, None
        return other

    def parse(self, files: Files) -> Listing:
        found = self._list(files)
        others = listed(found.other_tags)
        remarks = (f"Other tags with open tasks: {others}. --tag chooses one.",) if others else ()
        title = "" if found.tag == _DEFAULT_TAG else found.tag
        return Listing([entry.task for entry in found.entries], title=title, tag=found.tag, remarks=remarks)

    def marked(self, files: Files, task: Task, *, done: bool) -> Files:
        found = self._list(files)
        if done == ((entry := found.entry(task)).task.mark == "done"):
            return files
        return self._files(files, with_value(found.text, entry.place, "status", "done" if done else "pending"))

    def split(self, files: Files, task: Task, parts: Sequence[tuple[str, str]]) -> Files:
        found = self._list(files)
        whole, siblings = found.entry(task), found.siblings(task.parent)
        needs, added = list(_dependencies(whole.fields)), []
        inherited = {key: whole.fields[key] for key in ("priority", "agent", "model") if key in whole.fields}
        for name, (title, description) in zip(_free_ids(siblings), parts, strict=False):
            added.append(_new_task(name, title, description) | inherited | {"dependencies": needs})
            needs = [name]
        text = with_value(found.text, whole.place, "dependencies", [*_dependencies(whole.fields), *needs])
        return self._files(files, _with_tasks(text, siblings, added))

    def appended(self, files: Files, new: NewTask) -> Files:
        found = self._list(files)
        task = _new_task(next(_free_ids(top := found.siblings(None))), new.title, new.description)
        return self._files(files, _with_tasks(found.text, top, [task | {"checks": [new.check]}]))

    def with_additions(self, before: Files, after: Files) -> Files:
        """Keeps new tasks and notes, but no new subtask: that would change what its parent's round is for."""
        old, new = self._list(before), self._list(after)
        known, text = {entry.task.id: entry for entry in old.entries}, old.text
        for entry in (entry for entry in new.entries if entry.task.id in known):
            if details := _with_new_notes(known[entry.task.id].fields, entry.fields):
                text = with_value(text, known[entry.task.id].place, "details", details)
        added = [_pending(entry.fields) for entry in new.siblings(None) if entry.task.id not in known]
        text = _with_tasks(text, old.siblings(None), added) if added else text
        return before if text == old.text else self._files(before, text)

    def _files(self, files: Files, text: str) -> Files:
        return {self.path: encode_like(files[self.path], text)}

    def _list(self, files: Files) -> _List:
        if self.path not in files:
            raise Refusal(f"{self.path} does not exist.")
        if not self._last or self._last[0] != files[self.path]:
            self._last = files[self.path], self._read(decode(files[self.path], self.path))
        return self._last[1]

    def _read(self, text: str) -> _List:
        lists = _lists_in(parse_json(text, self.path))
        tag = self._tag or (_DEFAULT_TAG if _DEFAULT_TAG in lists else next(iter(lists), ""))
        if tag not in lists or not lists[tag][1]:
            if not (known := listed([name for name, (_, tasks) in lists.items() if tasks])):
                raise Refusal(f"{self.path} holds no tasks.")
            raise Refusal(f'{self.path} has no tasks under the tag "{one_line(tag)}". Choose one with --tag: {known}.')
        # The first list's tasks keep the keys that they have when the file is read as a PRD.
        entries = list(self._entries(*lists[tag], parent=None, scope="" if tag == next(iter(lists)) else tag))
        if len(entries) > MAX_TASKS:
            raise Refusal(f"{self.path} is over the limit of {MAX_TASKS:,} tasks.")
        require_unique_ids([entry.task for entry in entries], self.path)
        tasks = with_failing_tests_paired(as_families(_with_full_dependencies(entries)))
        others = [name for name, (_, listing) in lists.items() if name != tag and any(map(_is_open, listing))]
        return _List(text, tag, [entry._replace(task=task) for entry, task in zip(entries, tasks, strict=True)], others)

    def _entries(self, place: JsonPath, items: list[Any], parent: Task | None, scope: str) -> Iterator[_Entry]:
        for index, fields in enumerate(items):
            if not isinstance(fields, dict):
                raise Refusal(f"{self.path}: task {index + 1}{f' of {parent.id}' if parent else ''} is not an object.")
            task = _as_task(fields, index, parent, scope)
            yield _Entry((*place, index), fields, task)
            if isinstance(subtasks := fields.get("subtasks"), list):
                yield from self._entries((*place, index, "subtasks"), subtasks, task, scope)


def _lists_in(data: object) -> dict[str, tuple[JsonPath, list[Any]]]:
    """Each tag's tasks, with their place. A file from before there were tags has only the default one."""
    if not isinstance(data, dict):
        return {}
    if isinstance(data.get("tasks"), list):
        return {_DEFAULT_TAG: (("tasks",), data["tasks"])}
    lists: dict[str, tuple[JsonPath, list[Any]]] = {}
    for tag, value in data.items():
        place, tasks = ((tag, "tasks"), value.get("tasks")) if isinstance(value, dict) else ((tag,), value)
        lists |= {tag: (place, tasks)} if isinstance(tasks, list) else {}
    return lists


def _status(fields: dict[str, Any]) -> str:
    return re.sub("[ _]", "-", text_of(fields.get("status")).lower()) or "pending"


def _is_open(fields: object) -> bool:
    return isinstance(fields, dict) and _status(fields) in _OPEN


def _dependencies(fields: dict[str, Any]) -> list[Any]:
    return needs if isinstance(needs := fields.get("dependencies"), list) else []


def _notes_in(details: str) -> list[str]:
    return [note[0].strip() for note in _NOTE.finditer(details)]


def _with_new_notes(before: dict[str, Any], after: dict[str, Any]) -> str | None:
    """The earlier details, followed by the notes that they have gained, if any."""
    if not isinstance(details := before.get("details") or "", str):
        return None
    notes = [note for note in _notes_in(text_of(after.get("details"))) if note not in details]
    return "\n".join(filter(None, [details, *notes])) if notes else None


def _as_task(fields: dict[str, Any], index: int, parent: Task | None, scope: str) -> Task:
    own, status = text_of(fields.get("id")) or str(index + 1), _status(fields)
    name = own if not parent or own.startswith(f"{parent.id}.") else f"{parent.id}.{own}"
    description, details, strategy = (text_of(fields.get(key)) for key in ("description", "details", "testStrategy"))
    notes, details = _notes_in(details), _NOTE.sub("", details).strip()
    title = one_line(text_of(fields.get("title")) or description or name, 300)
    subtasks = fields.get("subtasks") if isinstance(fields.get("subtasks"), list) else None
    is_begun = subtasks and (status == "in-progress" or not all(map(_is_open, subtasks)))
    # Task Master takes the subtasks of a task in progress first, and then goes by priority and fewest dependencies.
    priority = min(priority_of(fields.get("priority") or "medium"), 9) + len(_dependencies(fields)) / 1000
    task = Task(
        id=name,
        key=task_key(scope, name, title),
        title=title,
        mark="done" if status in _DONE else "open",
        description="\n\n".join(filter(None, [description, details, strategy and f"How to test it: {strategy}"])),
        criteria=texts_of(fields.get("acceptanceCriteria")),
        notes="\n".join(notes),
        priority=parent.priority if parent else priority - 10 * bool(is_begun),
        checks=texts_of(fields.get("checks")),
        agent=text_of(fields.get("agent")) or (parent.agent if parent else None),
        model=text_of(fields.get("model")) or (parent.model if parent else None),
        parent=parent.id if parent else None,
        context=_context_from(parent) if parent else "",
        assignees=texts_of(fields.get("assignee")),
    )
    return task if status in (*_DONE, *_OPEN) else skipped(task, status, held=status not in _CANCELLED)


def _context_from(parent: Task) -> str:
    text = f"{parent.description}\n\n{parent.notes}".strip()
    return f"{parent.context}\n\n{part_of(parent.id, parent.title, text)}".strip()


def _with_full_dependencies(entries: Sequence[_Entry]) -> list[Task]:
    """A subtask's dependency is a sibling if there is one of that name, and otherwise a full id."""
    known = {entry.task.id for entry in entries}

    def full(name: str, task: Task) -> str:
        sibling = f"{task.parent}.{name}"
        return sibling if sibling in known and (sibling != task.id or name not in known) else name

    return [
        structs.replace(task, depends_on=tuple(full(name, task) for name in texts_of(_dependencies(fields))))
        for _, fields, task in entries
    ]


def _free_ids(siblings: Sequence[_Entry]) -> Iterator[int | str]:
    """Numbers that no sibling has, written as theirs are."""
    numbers = [int(last) for entry in siblings if (last := entry.task.id.rpartition(".")[2]).isdecimal()]
    kind = str if isinstance(siblings[-1].fields.get("id"), str) else int
    return map(kind, itertools.count(max(numbers, default=0) + 1))


def _new_task(name: int | str, title: str, description: str) -> dict[str, Any]:
    return {"id": name, "title": title, "description": description or title, "status": "pending", "dependencies": []}


def _pending(fields: dict[str, Any]) -> dict[str, Any]:
    subtasks = {"subtasks": list(map(_pending, inner))} if isinstance(inner := fields.get("subtasks"), list) else {}
    return fields | {"status": "pending"} | subtasks


def _with_tasks(text: str, siblings: Sequence[_Entry], added: Sequence[object]) -> str:
    *array, last = siblings[-1].place
    return with_items(text, array, int(last) + 1, added)
