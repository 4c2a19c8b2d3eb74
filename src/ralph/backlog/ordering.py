"""Which tasks are ready, and which comes next."""

import functools
import graphlib
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from msgspec import structs

from ralph.errors import Refusal
from ralph.events import TaskRow, TaskState
from ralph.store.keys import TASK_PROGRESS
from ralph.store.tree_store import TreeStore
from ralph.task import Task

_FILE_NAME = re.compile(r"(?<![\w.-])[\w-]{2,}(?:\.[\w-]+)*\.[A-Za-z]\w{0,7}(?![\w/(-])")  # Without its folders.


def require_unique_ids(tasks: Sequence[Task], source: Path) -> None:
    if len({task.id for task in tasks}) < len(tasks):
        [(repeated, _)] = Counter(task.id for task in tasks).most_common(1)
        raise Refusal(f'{source}: the id "{repeated}" is used by more than one task.')


def check_dependencies(tasks: Sequence[Task], source: Path) -> None:
    require_unique_ids(tasks, source)
    try:
        graphlib.TopologicalSorter({task.id: task.depends_on for task in tasks if task.depends_on}).prepare()
    except graphlib.CycleError as error:
        raise Refusal(
            f"{source}: these tasks depend on each other in a cycle: {' -> '.join(reversed(error.args[1]))}."
        ) from error


def unknown_dependencies(tasks: Sequence[Task], among: Sequence[Task] = ()) -> list[str]:
    """`among` is the whole list, if `tasks` are only some of it."""
    known = {task.id for task in among or tasks}
    return [
        f'{task.id} waits for "{needed}", which is no task in the list.'
        for task in tasks
        if task.mark == "open"
        for needed in task.depends_on
        if needed not in known
    ]


def waits_for(tasks: Sequence[Task]) -> dict[str, list[str]]:
    """For each open task's id, its unfinished dependencies. Nothing waits for a task that is skipped for good."""
    finished = {task.id for task in tasks if task.mark != "open" and not task.is_on_hold}
    still_open = (task for task in tasks if task.mark == "open")
    return {task.id: [needed for needed in task.depends_on if needed not in finished] for task in still_open}


def ready(tasks: Sequence[Task]) -> list[Task]:
    """The open tasks that wait for nothing, the most urgent first."""
    waits = waits_for(tasks)
    return sorted((task for task in tasks if waits.get(task.id) == []), key=lambda task: task.priority)


def other_files_first(ready: Sequence[Task], under_way: Iterable[Task]) -> list[Task]:
    """Puts last the tasks that name the most files in common with those under way, since they may conflict."""
    in_use = {name for task in under_way for name in _file_names(task.text)}
    return sorted(ready, key=lambda task: len(_file_names(task.text) & in_use)) if in_use else list(ready)


@functools.lru_cache(maxsize=4096)
def _file_names(text: str) -> frozenset[str]:
    return frozenset(_FILE_NAME.findall(text))


def first_to_try(ready: Sequence[Task], store: TreeStore) -> Task:
    """The first task that no run has parked, else the one that has had the fewest rounds."""
    parked: dict[Task, int] = {}
    for task in ready:
        if not (progress := store.get(TASK_PROGRESS.of(task.key))) or not progress.park_reason:
            return task
        parked[task] = progress.rounds
    return min(parked, key=parked.__getitem__)


def finished_epic(tasks: Sequence[Task]) -> Task | None:
    """An epic that is still open, although none of its children is."""
    has_epics = any(task.is_epic for task in tasks)
    return next((task for task in ready(tasks) if task.is_epic), None) if has_epics else None


def checks_of_epics_closed_by(keys: Collection[str], tasks: Sequence[Task]) -> tuple[str, ...]:
    """The checks of the epics that close once the tasks with these keys are done."""
    if not any(task.is_epic and task.checks for task in tasks):
        return ()
    done, checks = set(keys), list[str]()
    while epic := finished_epic([structs.replace(task, mark="done") if task.key in done else task for task in tasks]):
        done.add(epic.key)
        checks += epic.checks
    return tuple(dict.fromkeys(checks))


def rows(tasks: Sequence[Task]) -> tuple[TaskRow, ...]:
    waits = waits_for(tasks)

    def state(task: Task) -> TaskState:
        if task.mark == "open":
            return "waiting" if waits.get(task.id) else "ready"
        return task.mark

    return tuple(
        TaskRow(task.id, task.title, state(task), task.depends_on, task.key, task.is_on_hold) for task in tasks
    )


def needed_for(task_id: str, tasks: Sequence[Task]) -> list[Task]:
    """The task, and all that it depends on."""
    needs = {task.id: task.depends_on for task in tasks}
    wanted, pending = set(), [task_id]
    while pending:
        if (found := pending.pop()) not in wanted:
            wanted.add(found)
            pending += needs.get(found, ())
    return [task for task in tasks if task.id in wanted]


def depending_on(task_id: str, tasks: Sequence[Task]) -> list[Task]:
    """The tasks that depend on this one, directly or through others. Merely coming later in a plan does not count."""
    found, newest = set[str](), {task_id}
    needs = {task.id: set(task.depends_on).difference(task.follows) for task in tasks}
    while newest := {other for other, needed in needs.items() if newest & needed} - found:
        found |= newest
    return [task for task in tasks if task.id in found]


def with_parts_first(tasks: Sequence[Task], parts: Mapping[str, Sequence[str]]) -> list[Task]:
    """Has each task that was split wait for its `parts`, and each part for the one before. Both are given by key.

    This is for a list whose tasks cannot name their dependencies.
    """
    ids, needs = {task.key: task.id for task in tasks}, defaultdict[str, list[str]](list)
    for whole, own in parts.items():
        for earlier, later in itertools.pairwise(key for key in (*own, whole) if key in ids):
            needs[later].append(ids[earlier])
    return [
        structs.replace(task, depends_on=tuple(dict.fromkeys((*task.depends_on, *needs[task.key]))))
        if task.key in needs
        else task
        for task in tasks
    ]


def parents_of(task: Task, by_id: Mapping[str, Task]) -> list[Task]:
    """Its parent, that one's parent, and so on."""
    line = {task.id: task}
    while (parent := by_id.get(task.parent or "")) and parent.id not in line:
        task = line[parent.id] = parent
    return list(line.values())[1:]
