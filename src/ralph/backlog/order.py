"""Which tasks are ready, and which comes next."""

import graphlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ralph.errors import Refusal
from ralph.events import TaskRow, TaskState
from ralph.task import Task


def check_dependencies(tasks: Sequence[Task], source: Path) -> None:
    if len({task.id for task in tasks}) < len(tasks):
        [(repeated, _)] = Counter(task.id for task in tasks).most_common(1)
        raise Refusal(f'{source}: the id "{repeated}" is used by more than one task.')
    try:
        graphlib.TopologicalSorter({task.id: task.depends_on for task in tasks if task.depends_on}).prepare()
    except graphlib.CycleError as error:
        raise Refusal(
            f"{source}: these tasks depend on each other in a cycle: {' -> '.join(reversed(error.args[1]))}."
        ) from error


def unknown_dependencies(tasks: Sequence[Task]) -> list[str]:
    known = {task.id for task in tasks}
    return [
        f'{task.id} waits for "{needed}", which is no task in the list.'
        for task in tasks
        if task.mark == "open"
        for needed in task.depends_on
        if needed not in known
    ]


def ready(tasks: Sequence[Task]) -> list[Task]:
    """Best first. A skipped task will never be done, so nothing waits for it."""
    settled = {task.id for task in tasks if task.mark != "open"}
    found = [task for task in tasks if task.mark == "open" and settled.issuperset(task.depends_on)]
    return sorted(found, key=lambda task: task.priority)


def rows(tasks: Sequence[Task]) -> tuple[TaskRow, ...]:
    can_start = {task.key for task in ready(tasks)}

    def state(task: Task) -> TaskState:
        if task.mark == "open":
            return "ready" if task.key in can_start else "waiting"
        return task.mark

    return tuple(TaskRow(task.id, task.title, state(task), task.depends_on) for task in tasks)


def needed_for(task_id: str, tasks: Sequence[Task]) -> list[Task]:
    """The task, and all that it depends on."""
    needs = {task.id: task.depends_on for task in tasks}
    wanted, pending = set(), [task_id]
    while pending:
        if (found := pending.pop()) not in wanted:
            wanted.add(found)
            pending += needs.get(found, ())
    return [task for task in tasks if task.id in wanted]
