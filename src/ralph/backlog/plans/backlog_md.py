"""Backlog.md's `backlog/tasks/`, which has a Markdown file with YAML front matter for each task."""

import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import structs

from ralph.backlog.base import Listing, NewTask
from ralph.backlog.format import MAX_TASKS, BacklogFormat, Files, paragraph, task_key
from ralph.backlog.plans.backlog_md_file import TaskFile, new_file, number_of, read_file
from ralph.backlog.plans.family import as_families, part_of, skipped, with_failing_tests_paired
from ralph.backlog.plans.sequence import unique
from ralph.backlog.prd import priority_of
from ralph.backlog.tickets import yaml_fields
from ralph.backlog.tickets.fields import BadLine
from ralph.backlog.tickets.store import TicketFolder, is_ticket_name
from ralph.errors import Refusal
from ralph.task import Task
from ralph.util.files import decode, read_limited

_DEFAULT_STATUSES = ("To Do", "In Progress", "Done")
# These are compared without case, spaces and punctuation.
_DONE = re.compile("done|completed?")
_DROPPED = re.compile("cancell?ed|wont(do|fix)|rejected|dropped|archived|obsolete|duplicate")
_HELD = re.compile("block|hold|review|defer|wait|draft|icebox")
_OPEN = re.compile("todo|inprogress|doing|ready|open|pending|backlog|new|next|")


class BacklogMd(BacklogFormat):
    places = ("backlog/tasks", ".backlog/tasks")
    definition_patterns = ("backlog/config.yml", ".backlog/config.yml")
    default_rounds = 256
    is_folder = True

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._home = path.parent  # Always the user's, since a checkout may lack the config.
        self._statuses = _statuses(self._home / "config.yml")
        # The last status means finished, unless people have added one such as "Won't fix" after "Done".
        done = [status for status in self._statuses if _DONE.fullmatch(_plain(status))]
        is_no_ending = _DROPPED.fullmatch(last := _plain(self._statuses[-1])) or _HELD.search(last)
        self._done_status = done[0] if done and is_no_ending else self._statuses[-1]

    @classmethod
    def reads(cls, path: Path) -> bool:
        config = path.with_name("config.yml")
        return super().reads(path) or (
            path.name == "tasks" and config.is_file() and b"statuses" in read_limited(config)
        )

    @property
    def name(self) -> str:
        return "backlog"

    def load(self) -> Files:
        return {path: read_limited(path) for path in TicketFolder(self.path).paths()}

    def is_part(self, file: Path) -> bool:
        return file.parent == self.path and is_ticket_name(file.name)

    def companions(self, task: Task) -> list[Path]:
        """The files that its front matter refers to."""
        root = self._home.parent
        named = ((root / name).resolve() for name in re.findall(r"^See also: (.+)", task.context, re.M))
        return [file for file in named if file.is_relative_to(root) and file.is_file()]

    def parse(self, files: Files) -> Listing:
        if not files:
            raise Refusal(f"{self.path} holds no tasks.")
        if len(files) > MAX_TASKS:
            raise Refusal(f"{self.path} is over the limit of {MAX_TASKS:,} tasks.")
        found = self._by_id(files)
        ids = {number_of(file.id): name for name, file in reversed(found.items())}
        completed = {number_of(path.name) for path in self._home.glob("completed/*.md")} - ids.keys()
        tasks: dict[str, Task] = {}
        # Not by `name`, which changes for a task when another file with its id turns up.
        keys = map(task_key, unique(f"{file.id}\0{file.title}" for file in found.values()))
        for (name, file), key in zip(found.items(), keys, strict=True):
            needs = (ids.get(number_of(one), one) for one in file.dependencies if number_of(one) not in completed)
            parent = tasks.get(ids.get(number_of(file.text("parent_task_id")), ""))
            tasks[name] = self._as_task(name, key, file, parent, tuple(needs))
        families = as_families(list(tasks.values()), done_parent_ends_children=False)
        families = [_worked_last_if_it_has_criteria(task) for task in families]
        readings = (read_file(path, content) for path, content in files.items())
        unreadable = sorted(reading for reading in readings if isinstance(reading, str))
        return Listing(with_failing_tests_paired(families), unreadable=unreadable)

    def marked(self, files: Files, task: Task, *, done: bool) -> Files:
        if done == self._is_done(file := self._find(files, task)):
            return files
        edited = file.with_field("status", self._done_status if done else self._statuses[0]).with_criteria(done=done)
        return files | {file.path: edited.content}

    def split(self, files: Files, task: Task, parts: Sequence[tuple[str, str]]) -> Files:
        whole = self._find(files, task)
        needs = whole.dependencies
        inherited = {key: whole.fields[key] for key in ("priority", "parent_task_id") if key in whole.fields}
        for name, (title, description) in zip(self._free_ids(files, whole.id), parts, strict=False):
            fields: dict[str, object] = {"status": self._statuses[0], "dependencies": needs}
            files, needs = files | new_file(self.path, name, title, paragraph(description), fields | inherited), [name]
        return files | {whole.path: whole.with_field("dependencies", [*whole.dependencies, *needs]).content}

    def appended(self, files: Files, new: NewTask) -> Files:
        name = next(self._free_ids(files, next((file.id for file in self._by_id(files).values()), "TASK-1")))
        fields = {"status": self._statuses[0], "dependencies": [], "checks": [new.check]}
        return files | new_file(self.path, name, new.title, paragraph(new.description), fields)

    def with_additions(self, before: Files, after: Files) -> Files:
        old = {number_of(file.id): file for file in self._by_id(before).values()}
        kept = dict(before)
        for file in (file for file in self._by_id(after).values() if before.get(file.path) != file.content):
            if known := old.get(number_of(file.id)):
                kept[known.path] = known.with_notes_of(file).content if known.path == file.path else known.content
            elif file.path not in before and not file.text("parent_task_id"):  # A child would hold its parent up.
                kept[file.path] = file.with_field("status", self._statuses[0]).content
        return kept

    def _by_id(self, files: Files) -> dict[str, TaskFile]:
        """The files that can be read, in the order of their numbers."""
        readings = (read_file(path, content) for path, content in files.items())
        found = [one for one in readings if not isinstance(one, str)]
        found.sort(key=lambda one: (number_of(one.id), one.path))
        return dict(zip(unique(file.id for file in found), found, strict=True))

    def _find(self, files: Files, task: Task) -> TaskFile:
        if file := self._by_id(files).get(task.id):
            return file
        raise Refusal(f"{task.id} is no longer in {self.path}.")

    def _is_done(self, file: TaskFile) -> bool:
        status = _plain(file.text("status"))
        return status == _plain(self._done_status) or bool(_DONE.fullmatch(status))

    def _as_task(self, name: str, key: str, file: TaskFile, parent: Task | None, needs: tuple[str, ...]) -> Task:
        status, ordinal = _plain(file.text("status")), file.text("ordinal")
        see_also = "\n".join(
            f"See also: {one}" for field in ("documentation", "references") for one in file.names(field)
        )
        within = part_of(parent.id, parent.title, "\n".join([parent.description, *parent.criteria])) if parent else ""
        task = Task(
            id=name,
            key=key,
            title=file.title,
            mark="done" if self._is_done(file) else "open",
            description=file.description,
            criteria=file.criteria,
            notes=file.notes,
            priority=min(priority_of(file.text("priority") or "medium"), 9)
            + (int(ordinal[:9]) if ordinal.isdecimal() else 1e9) / 1e10,
            depends_on=needs,
            checks=tuple(file.names("checks")),
            agent=file.text("agent") or None,
            model=file.text("model") or None,
            parent=parent.id if parent else None,
            context="\n\n".join(filter(None, [see_also, within])),
            tags=(*file.names("labels"), *file.names("milestone")),
            assignees=tuple(file.names("assignee")),
        )
        # Where there are three statuses, they mean what the usual ones do, in any language.
        own_open = map(_plain, self._statuses[: 2 if len(self._statuses) == len(_DEFAULT_STATUSES) else 1])
        if task.mark == "done" or ((_OPEN.fullmatch(status) or status in own_open) and not _HELD.search(status)):
            return task
        return skipped(task, file.text("status"), held=not _DROPPED.fullmatch(status))

    def _free_ids(self, files: Files, example: str) -> Iterator[str]:
        names = [
            *(file.id for file in self._by_id(files).values()),
            *(path.name for path in self._home.glob("**/*.md")),
        ]
        prefix = re.sub(r"[\d.]+$", "", example)
        numbers = [number_of(name)[:1] for name in names if name.lower().startswith(prefix.lower())]
        return (f"{prefix}{number}" for number in itertools.count(sum(max(numbers, default=())) + 1))


def _worked_last_if_it_has_criteria(task: Task) -> Task:
    """Backlog.md does not close a parent with its children, and nobody else would meet the parent's own criteria."""
    return structs.replace(task, is_epic=False) if task.criteria else task


def _statuses(config: Path) -> Sequence[str]:
    text = decode(read_limited(config), config) if config.is_file() else ""
    entry = re.search(r"^statuses:.*\n(?:[ \t\]-].*\n)*", f"{text}\n", re.M)
    try:
        statuses = yaml_fields.read(entry[0])["statuses"] if entry else _DEFAULT_STATUSES
    except BadLine as fault:
        raise Refusal(f"{config}: its statuses cannot be read: {fault}.") from fault
    return list(map(str, statuses)) if statuses and not isinstance(statuses, str) else _DEFAULT_STATUSES


def _plain(status: str) -> str:
    return re.sub(r"[\W_]", "", status.casefold())
