"""Working several tasks in one round: a failing test with what makes it pass, and with `--batch` a whole section."""

import re
from collections.abc import Callable, Container, Sequence

from msgspec import structs

from ralph.backlog import ordering
from ralph.task import Task
from ralph.util.text import listed

IsFree = Callable[[Task], bool]

_TOGETHER = "Do all of these steps, in this order. They are verified and committed together."
_TESTS_FIRST = (
    "The tests that come first are meant to fail until the later steps are done. See them fail, and end with every "
    "test passing."
)


class Grouping:
    def __init__(self, tasks: Sequence[Task]) -> None:
        self._tasks = {task.id: task for task in tasks}
        self._waits = ordering.waits_for(tasks)

    def smallest_group_with(self, task: Task, is_free: IsFree, besides: Container[str] = ()) -> list[Task] | None:
        """The task, with all that its tests need in order to pass. None if one of those is busy, parked or held."""
        found, pending = {}, [task.id]
        while pending:
            if (task_id := pending.pop()) in found or task_id in besides:
                continue
            if not ((member := self._tasks.get(task_id)) and member.mark == "open" and is_free(member)):
                return None
            found[task_id] = member
            pending += [*self._waits[task_id], *(name for name in member.failing_test_fixed_by if name in self._waits)]
        others = (
            member
            for member in self._tasks.values()
            if member.id in found and member.id != task.id and not member.is_epic
        )
        return [task, *others]

    def batch(self, first: Sequence[Task], may_join: IsFree) -> list[Task]:
        """Those tasks, and each other open one of their section or parent that then waits for nothing."""
        group, lead = {task.id: task for task in first}, first[0]
        rest = [task for task in self._tasks.values() if task.id in self._waits and _batch_of(task) == _batch_of(lead)]
        size = 0
        while batch_name(lead) and size < len(group):
            size = len(group)
            for task in (task for task in rest if task.id not in group and not task.is_epic):
                if all(name in group for name in self._waits[task.id]):
                    added = self.smallest_group_with(task, may_join, besides=group) or ()
                    group |= {member.id: member for member in added}
        return list(group.values())


def batch_name(task: Task) -> str:
    return task.parent or task.section


def first_of_each_round(tasks: Sequence[Task], *, batch: bool) -> list[Task]:
    """The open tasks, less those that are likely to share an earlier one's round."""
    joined = {name for task in tasks for name in task.failing_test_fixed_by}
    rounds = {(batch and batch_name(task)) or task.key: task for task in reversed(tasks) if task.id not in joined}
    return list(rounds.values())


def as_one_task(group: Sequence[Task]) -> Task:
    """A task that asks for all of the group. It keeps the first one's id and key, under which its work is saved."""
    lead, *others = group
    if not others:
        return lead
    tests_first = [_TESTS_FIRST] if any(member.failing_test_fixed_by for member in group) else []
    texts = (
        "\n\n".join(filter(None, [f"### {member.id} - {member.title}", member.description, member.notes]))
        for member in group
    )
    criteria = (f"{member.id}: {criterion}" for member in group for criterion in member.criteria or [member.title])
    return structs.replace(
        lead,
        title=f"{lead.title} (with {listed([one.id for one in others], 4)})",
        description="\n\n".join([_TOGETHER, *tests_first, *texts]),
        criteria=tuple(criteria) if any(member.criteria for member in group) else (),
        notes="",
        checks=tuple(dict.fromkeys(command for member in group for command in member.checks)),
        context=_each_part_once([member.context for member in group]),
        group=tuple(group),
    )


def _each_part_once(contexts: Sequence[str]) -> str:
    """Steps share most of their context. Its parts begin at its headings."""
    parts = (part.strip() for context in contexts for part in re.split(r"(?m)^(?=### )", context))
    return "\n\n".join(dict.fromkeys(filter(None, parts)))


def _batch_of(task: Task) -> tuple[str | None, ...]:
    return batch_name(task), task.agent, task.model
