"""Narrowing a backlog to the tasks that the user has chosen by id, tag or assignee."""

import graphlib
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from msgspec import structs

from ralph.backlog import ordering
from ralph.backlog.base import Listing
from ralph.errors import Refusal
from ralph.options import Options
from ralph.task import Task
from ralph.util.text import listed, one_line

NOBODY = "none"  # As an assignee, it chooses the tasks that have none.


class TaskFilter(NamedTuple):
    """A task is chosen if it matches one value of each kind that is given. A part has its parent's values too."""

    only: Sequence[str] = ()  # Ids, or keys.
    tags: Sequence[str] = ()
    assignees: Sequence[str] = ()

    @classmethod
    def of(cls, options: Options) -> "TaskFilter":
        return cls(options.only, options.tags, options.assignees)

    def tasks_of(self, listing: Listing, parts: Mapping[str, Sequence[str]]) -> list[Task]:
        """The chosen tasks. `parts` has the keys of what each task was split into, which are chosen with it."""
        tasks = (
            ordering.with_parts_first(listing.tasks, parts) if parts and listing.ids_are_positions else listing.tasks
        )
        if not any(self):
            return tasks
        by_id = {task.id: task for task in tasks}
        keys = {task.key for task in tasks if self._matches([task, *ordering.parents_of(task, by_id)], listing.tag)}
        if self.only and not (self.tags or self.assignees):  # A failing test cannot pass alone.
            keys |= {
                by_id[name].key
                for task in tasks
                if task.key in keys
                for name in task.failing_test_fixed_by
                if name in by_id
            }
        while more := {part for whole in keys for part in parts.get(whole, ())} - keys:
            keys |= more
        return _narrowed(tasks, {task.id for task in tasks if task.key in keys})

    def require_matches(self, listing: Listing) -> None:
        """Refuses a choice that names no task, since that is a slip far more often than not."""
        tasks = listing.tasks
        if unknown := [name for name in self.only if not any(is_called(task, name) for task in tasks)]:
            still_open = listed([task.id for task in tasks if task.mark == "open"]) or "none"
            raise Refusal(f'--only: there is no task "{one_line(unknown[0])}". The open ones are: {still_open}.')
        named = [task for task in tasks if any(is_called(task, name) for name in self.only)]
        if named and all(task.mark == "skipped" for task in named):
            why = named[0].why_skipped or "skipped"
            raise Refusal(
                f"--only: {named[0].id} is passed over ({why}). Change that in the backlog to have it worked."
            )
        if any(self) and not self.tasks_of(listing, {}):
            tags = listed(sorted({*filter(None, [listing.tag]), *(tag for task in tasks for tag in task.tags)}), 20)
            people = listed(sorted({name for task in tasks for name in task.assignees}), 20)
            known = f" Its tags are: {tags or 'none'}." * bool(self.tags)
            known += f" Its assignees are: {people or 'none'}." * bool(self.assignees)
            raise Refusal(f"No task in the backlog matches {self}.{known}")

    def __str__(self) -> str:
        flags = {"--only": self.only, "--tag": self.tags, "--assignee": self.assignees}
        return " ".join(f"{flag} {one_line(value)}" for flag, values in flags.items() for value in values)

    def _matches(self, line: Sequence[Task], tag_of_list: str) -> bool:
        """`line` is a task, and then its parents."""
        tags = [tag_of_list, *(tag for task in line for tag in task.tags)]
        assignees = next((task.assignees for task in line if task.assignees), (NOBODY,))
        return (
            _any_of(self.only, lambda name: any(is_called(task, name) for task in line))
            and _any_of(self.tags, lambda tag: _plain(tag) in map(_plain, tags))
            and _any_of(self.assignees, lambda name: _plain(name) in map(_plain, assignees))
        )


def is_called(task: Task, name: str) -> bool:
    return name.casefold() in (task.id.casefold(), task.key)


def _any_of(values: Sequence[str], matches: Callable[[str], bool]) -> bool:
    return not values or any(map(matches, values))


def _plain(name: str) -> str:
    return name.strip().removeprefix("@").casefold()


def _narrowed(tasks: Sequence[Task], chosen: Collection[str]) -> list[Task]:
    """A chosen task still waits for any open one that it needs. Of the plan's mere order, it keeps the chosen part."""
    by_id, waits = {task.id: task for task in tasks}, ordering.waits_for(tasks)
    earlier: dict[str, tuple[str, ...]] = {}  # The nearest chosen tasks that each one follows.
    for task_id in graphlib.TopologicalSorter({task.id: task.follows for task in tasks}).static_order():
        before = ((name,) if name in chosen else earlier[name] for name in by_id[task_id].follows)
        earlier[task_id] = tuple(dict.fromkeys(name for names in before for name in names))

    def narrowed(task: Task) -> Task:
        needed = (name for name in task.depends_on if name not in task.follows)
        needs = (name for name in needed if name in chosen or name in waits.get(task.id, ()))
        return structs.replace(
            task, depends_on=tuple(dict.fromkeys((*earlier[task.id], *needs))), follows=earlier[task.id]
        )

    kept = [narrowed(task) for task in tasks if task.id in chosen]
    # An epic with a child that is left out cannot close, and is nothing to wait for.
    return [task for task in kept if not task.is_epic or all(name in chosen for name in task.depends_on)]
