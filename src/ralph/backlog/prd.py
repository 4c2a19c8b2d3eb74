"""A prd.json as a task list, with the different key names that real files use."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct, structs

from ralph.backlog.base import Listing, NewTask
from ralph.backlog.format import MAX_TASKS, BacklogFormat, Files, task_key
from ralph.errors import Refusal
from ralph.task import Mark, Task
from ralph.util.files import decode, encode_like
from ralph.util.json_text import JsonPath, parse_json, with_items, with_value
from ralph.util.text import first_sentence, keep_start, one_line

MAX_FIELD_CHARS = 100_000
ALIASES = {
    "list": ("userStories", "stories", "tasks", "features", "user_stories"),
    "branch": ("branchName", "branch", "branch_name"),
    "done": ("passes", "done", "passed", "complete", "completed"),
    "title": ("title", "name"),
    "criteria": ("acceptanceCriteria", "acceptance_criteria", "acceptance", "steps"),
    "dependencies": ("dependsOn", "depends_on", "dependencies", "blockedBy"),
}
_DONE_WORDS = ("done", "complete", "completed", "closed")
_SKIPPED_WORDS = ("cancelled", "canceled")
_FLAG_WORDS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_PRIORITY_WORDS = {"critical": 0, "urgent": 0, "highest": 0, "high": 1, "medium": 2, "normal": 2, "low": 3, "lowest": 4}
_KNOWN_KEYS = {"id", "description", "notes", "priority", "status", "checks", "agent", "model"}.union(
    *(ALIASES[part] for part in ("done", "title", "criteria", "dependencies"))
)

Story = dict[str, Any]


class _Item(Struct, frozen=True):
    place: JsonPath
    story: Story
    task: Task


class _Document(Struct, frozen=True):
    content: bytes
    text: str
    items: list[_Item]
    listing: Listing

    def item(self, task: Task) -> _Item:
        for item in self.items:
            if item.task.key == task.key:
                return item
        raise Refusal(f"'{task.title}' is no longer in the PRD.")


class Prd(BacklogFormat):
    keeps_progress = True

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._last: _Document | None = None

    def parse(self, files: Files) -> Listing:
        return self._document(files).listing

    def marked(self, files: Files, task: Task, *, done: bool) -> Files:
        document = self._document(files)
        item = document.item(task)
        key, value = _done_field(item.story, document, done=done)
        text = with_value(document.text, item.place, key, value)
        # This happens in every round, so the one story is changed instead of reading them all again.
        story = item.story | {key: value}
        changed = _Item(item.place, story, structs.replace(item.task, mark=_mark(story)))
        items = [changed if other is item else other for other in document.items]
        listing = structs.replace(document.listing, tasks=[other.task for other in items])
        self._last = _Document(encode_like(document.content, text), text, items, listing)
        return {self.path: self._last.content}

    def split(self, files: Files, task: Task, parts: Sequence[tuple[str, str]]) -> Files:
        document = self._document(files)
        parent = document.item(task)
        has_ids = "id" in parent.story
        taken = {item.task.id for item in document.items}
        free_ids = (
            name for number in range(1, len(taken) + len(parts) + 1) if (name := f"{task.id}.{number}") not in taken
        )
        needs_key = _key(parent.story, "dependencies") or "dependsOn"
        inherited = {key: parent.story[key] for key in ("priority", "agent", "model") if key in parent.story}
        done_key, open_value = _done_field(parent.story, document, done=False)
        needs, stories = list(task.depends_on), []
        for title, description in parts:
            story: Story = {_key(parent.story, "title") or "title": title, "description": description}
            story |= inherited | {done_key: open_value}
            if has_ids:  # Without ids, coming earlier in the file is what puts them first.
                story = {"id": next(free_ids), **story, **({needs_key: needs} if needs else {})}
                needs = [story["id"]]
            stories.append(story)
        text = document.text
        if has_ids:
            text = with_value(text, parent.place, needs_key, [*task.depends_on, *needs])
        text = with_items(text, parent.place[:-1], int(parent.place[-1]), stories)
        return {self.path: encode_like(document.content, text)}

    def appended(self, files: Files, new: NewTask) -> Files:
        document = self._document(files)
        last, taken = document.items[-1], {item.task.id for item in document.items}
        # A counted id could be one that an agent has given to a story in a branch's copy.
        ids = (f"REV-{task_key(new.title, str(number))[:4]}" for number in itertools.count())
        story: Story = {"id": next(name for name in ids if name not in taken)} if "id" in last.story else {}
        story |= {_key(last.story, "title") or "title": new.title, "description": new.description}
        story |= {"checks": [new.check]} | dict([_done_field(last.story, document, done=False)])
        text = with_items(document.text, last.place[:-1], int(last.place[-1]) + 1, [story])
        return {self.path: encode_like(document.content, text)}

    def with_additions(self, before: Files, after: Files) -> Files:
        changed, original = self._document(after), self._document(before)
        known = {_identity(item): item for item in original.items}
        text, added = original.text, []
        for item in changed.items:
            if not (old := known.get(_identity(item))):
                reopened = [_done_field(item.story, changed, done=False)] if item.task.mark == "done" else []
                added.append(item.story | dict(reopened))
            elif item.story.get("notes") and item.story["notes"] != old.story.get("notes"):
                text = with_value(text, old.place, "notes", item.story["notes"])
        if added:
            *array, last = original.items[-1].place
            text = with_items(text, array, int(last) + 1, added)
        return {self.path: encode_like(original.content, text)}

    def _document(self, files: Files) -> _Document:
        if self.path not in files:
            raise Refusal(f"{self.path} does not exist.")
        if not self._last or self._last.content != files[self.path]:
            self._last = self._read(files[self.path])
        return self._last

    def _read(self, content: bytes) -> _Document:
        text = decode(content, self.path)
        data = parse_json(text, self.path)
        top = data if isinstance(data, dict) else {}
        branch = text_of(top.get(_key(top, "branch"))) or None
        seen_titles: Counter[str] = Counter()
        items = [
            _Item(place, story, self._task(story, position, branch or "", _phase_at(place), seen_titles))
            for position, (place, story) in enumerate(self._stories(data), 1)
        ]
        description = text_of(top.get("description"))
        title = first_sentence(description) or text_of(top.get("title"))
        tasks, no_ids = [item.task for item in items], any("id" not in item.story for item in items)
        listing = Listing(tasks, description, branch, noun="story", title=title, ids_are_positions=no_ids)
        return _Document(content, text, items, listing)

    def _stories(self, data: object) -> list[tuple[JsonPath, Story]]:
        arrays = _story_arrays(data)
        if arrays is None:
            raise Refusal(f'{self.path} has no list of tasks that Ralph can tell apart. Name it "userStories".')
        stories = [((*place, index), story) for place, array in arrays for index, story in enumerate(array)]
        if not stories:
            raise Refusal(f"{self.path} holds no tasks.")
        if len(stories) > MAX_TASKS:
            raise Refusal(f"{self.path} holds {len(stories):,} tasks, over the limit of {MAX_TASKS:,}.")
        for position, (_, story) in enumerate(stories, 1):
            if not isinstance(story, dict):
                raise Refusal(f'{self.path}: task {position} is not an object, such as {{"title": "…"}}.')
        return list(stories)

    def _task(self, story: Story, position: int, branch: str, section: str, seen_titles: Counter[str]) -> Task:
        description = text_of(story.get("description"))
        given_id = text_of(story.get("id"))
        title = one_line(text_of(story.get(_key(story, "title"))) or description.partition("\n")[0] or given_id, 300)
        if not title:
            raise Refusal(f"{self.path}: task {position} has no title, name or description.")
        if not given_id:
            seen_titles[title] += 1
        extras = [
            f"{key}: {keep_start(text_of(value), MAX_FIELD_CHARS)}"
            for key, value in story.items()
            if key not in _KNOWN_KEYS and value
        ]
        needs = story.get(_key(story, "dependencies"))
        return Task(
            id=given_id or str(position),
            key=task_key(branch, given_id or f"#{seen_titles[title]}", title),
            title=title,
            mark=_mark(story),
            description="\n\n".join(filter(None, [description, *extras])),
            criteria=texts_of(story.get(_key(story, "criteria"))),
            notes="\n".join(texts_of(story.get("notes"))),
            priority=priority_of(story.get("priority")),
            depends_on=texts_of(needs.split(",") if isinstance(needs, str) else needs),
            checks=texts_of(story.get("checks")),
            agent=text_of(story.get("agent")) or None,
            model=text_of(story.get("model")) or None,
            section=text_of(story.get("phase")) or section,
            tags=tuple(tag for key in ("tags", "labels", "category") for tag in texts_of(story.get(key))),
            assignees=texts_of(story.get("assignee") or story.get("assignees")),
        )


def _story_arrays(data: object) -> list[tuple[JsonPath, list[Any]]] | None:
    if not isinstance(data, dict):
        return [((), data)] if isinstance(data, list) else None
    if named := list(_named_arrays(data, ())):
        return [next((found for found in named if found[1]), named[0])]
    if isinstance(phases := data.get("phases"), list):
        inner = [found for index, phase in enumerate(phases) for found in _named_arrays(phase, ("phases", index))]
        if inner:
            return inner
    candidates = list(_arrays_of_objects(data, ()))
    return candidates if len(candidates) == 1 else None


def _phase_at(place: JsonPath) -> str:
    return f"Phase {int(place[1]) + 1}" if place[0] == "phases" and place[2:] else ""


def _named_arrays(holder: object, place: JsonPath) -> Iterator[tuple[JsonPath, list[Any]]]:
    if isinstance(holder, dict):
        yield from (((*place, key), holder[key]) for key in ALIASES["list"] if isinstance(holder.get(key), list))


def _arrays_of_objects(holder: dict[str, Any], place: JsonPath) -> Iterator[tuple[JsonPath, list[Any]]]:
    for key, value in holder.items():
        if isinstance(value, dict) and len(place) < 3:
            yield from _arrays_of_objects(value, (*place, key))
        elif isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
            yield (*place, key), value


def _key(story: Story, part: str) -> str:
    """The key that this story uses for a part of `ALIASES`, or "" if it has none."""
    return next((key for key in ALIASES[part] if story.get(key) is not None), "")


def _identity(item: _Item) -> str:
    return text_of(item.story.get("id")) or item.task.key


def _word(value: object) -> str:
    return str(value).strip().lower()


def _flag_key(story: Story) -> str | None:
    flags = (*_FLAG_WORDS, *_DONE_WORDS)  # `"completed": "2026-01-02"` is a date, not a flag.
    return next((key for key in ALIASES["done"] if key in story and _word(story[key]) in flags), None)


def _mark(story: Story) -> Mark:
    if any(_word(story[key]) in _SKIPPED_WORDS for key in (*ALIASES["done"], "status") if key in story):
        return "skipped"
    if flag := _flag_key(story):
        return "done" if _FLAG_WORDS.get(_word(story[flag]), True) else "open"
    return "done" if _word(story.get("status")) in _DONE_WORDS else "open"


def _done_field(story: Story, document: _Document, *, done: bool) -> tuple[str, object]:
    """The key and the value that mark a story, as it or else its neighbours spell them."""
    for example in (story, *(item.story for item in document.items)):
        if flag := _flag_key(example):
            return flag, done
        if "status" in example:
            wanted = "done" if done else "open"
            used = (item.story.get("status") for item in document.items if item.task.mark == wanted)
            return "status", next((word for word in used if word and (_word(word) in _DONE_WORDS) == done), wanted)
    return "passes", done


def priority_of(value: object) -> float:
    word = _word(value)
    number = re.match(r"p?(-?\d+(\.\d+)?)", word)
    return float(number[1]) if number else _PRIORITY_WORDS.get(word, float("inf"))


def text_of(value: object) -> str:
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.strip().replace("\0", "").encode(errors="replace").decode()


def texts_of(value: object) -> tuple[str, ...]:
    return tuple(filter(None, map(text_of, value if isinstance(value, list) else [value])))
