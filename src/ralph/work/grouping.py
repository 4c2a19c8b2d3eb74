"""Working several tasks in one round: a failing test with what makes it pass, and with `--batch` a whole phase."""

import re
from collections.abc import Callable, Container, Sequence

from msgspec import structs

from ralph.backlog import order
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
        self._waits = order.waits_for(tasks)

    def needed_with(self, task: Task, is_free: IsFree, besides: Container[str] = ()) -> list[Task] | None:
        """The task, with all that its tests need in order to pass. None if one of those is busy, parked or held."""
        found, pending = {}, [task.id]
        while pending:
            if (task_id := pending.pop()) in found or task_id in besides:
                continue
            if not ((step := self._tasks.get(task_id)) and step.mark == "open" and is_free(step)):
                return None
            found[task_id] = step
            pending += [*self._waits[task_id], *(name for name in step.made_green_by if name in self._waits)]
        others = (step for step in self._tasks.values() if step.id in found and step.id != task.id and not step.is_epic)
        return [task, *others]

    def batch(self, first: Sequence[Task], may_join: IsFree) -> list[Task]:
        """Those steps, and each other open one of their phase or parent that then waits for nothing."""
        steps, lead = {task.id: task for task in first}, first[0]
        rest = [task for task in self._tasks.values() if task.id in self._waits and _batch_of(task) == _batch_of(lead)]
        size = 0
        while batch_name(lead) and size < len(steps):
            size = len(steps)
            for task in (task for task in rest if task.id not in steps and not task.is_epic):
                if all(name in steps for name in self._waits[task.id]):
                    steps |= {step.id: step for step in self.needed_with(task, may_join, besides=steps) or ()}
        return list(steps.values())


def batch_name(task: Task) -> str:
    return task.parent or task.section


def first_of_each_round(tasks: Sequence[Task], *, batch: bool) -> list[Task]:
    """The open tasks, less those that are likely to share an earlier one's round."""
    joined = {name for task in tasks for name in task.made_green_by}
    rounds = {(batch and batch_name(task)) or task.key: task for task in reversed(tasks) if task.id not in joined}
    return list(rounds.values())


def as_one_task(steps: Sequence[Task]) -> Task:
    """A task that asks for all the steps. It keeps the first one's id and key, under which its work is saved."""
    lead, *others = steps
    if not others:
        return lead
    tests_first = [_TESTS_FIRST] if any(step.made_green_by for step in steps) else []
    texts = (
        "\n\n".join(filter(None, [f"### {step.id} - {step.title}", step.description, step.notes])) for step in steps
    )
    criteria = (f"{step.id}: {criterion}" for step in steps for criterion in step.criteria or [step.title])
    return structs.replace(
        lead,
        title=f"{lead.title} (with {listed([step.id for step in others], 4)})",
        description="\n\n".join([_TOGETHER, *tests_first, *texts]),
        criteria=tuple(criteria) if any(step.criteria for step in steps) else (),
        notes="",
        checks=tuple(dict.fromkeys(command for step in steps for command in step.checks)),
        context=_each_part_once([step.context for step in steps]),
        steps=tuple(steps),
    )


def _each_part_once(contexts: Sequence[str]) -> str:
    """Steps share most of their context. Its parts begin at its headings."""
    parts = (part.strip() for context in contexts for part in re.split(r"(?m)^(?=### )", context))
    return "\n\n".join(dict.fromkeys(filter(None, parts)))


def _batch_of(task: Task) -> tuple[str | None, ...]:
    return batch_name(task), task.agent, task.model
