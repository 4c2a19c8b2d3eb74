"""Turning a plan's order into dependencies, so that parallel workers keep to it too."""

import contextlib
import graphlib
import itertools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from msgspec import structs

from ralph.task import Task

Rank = tuple[float, int]  # A stage, and how far within it a dependency has put a task back.


def unique(names: Iterable[str]) -> list[str]:
    """The ids, with a number added to each repeat."""
    seen, taken, result = Counter[str](), set[str](), []
    for name in names:
        candidate = name
        while candidate in taken:
            seen[name] += 1
            candidate = f"{name}-{seen[name] + 1}"
        taken.add(candidate)
        result.append(candidate)
    return result


def in_stages(tasks: Sequence[Task], stages: Mapping[str, float]) -> list[Task]:
    """Has each task with a stage follow the stage before it. One that depends on a later task is put after that."""
    by_id, ranks = {task.id: task for task in tasks}, dict[str, Rank]()
    with contextlib.suppress(graphlib.CycleError):  # Whoever reads the list is told of it.
        for name in graphlib.TopologicalSorter({task.id: task.depends_on for task in tasks}).static_order():
            after = [(ranks[needed][0], ranks[needed][1] + 1) for needed in by_id[name].depends_on]
            ranks[name] = max([(stages.get(name, -1), 0), *after])
    previous, last_open = tuple[str, ...](), tuple[str, ...]()
    for _, names in itertools.groupby(
        sorted((name for name in stages if name in ranks), key=ranks.__getitem__), ranks.__getitem__
    ):
        earlier = dict.fromkeys((*last_open, *previous))  # A later stage may have been finished out of turn.
        previous = tuple(names)
        for task in map(by_id.__getitem__, previous):
            follows = tuple(name for name in earlier if name not in task.depends_on)
            by_id[task.id] = structs.replace(task, depends_on=(*follows, *task.depends_on), follows=follows)
        last_open = tuple(name for name in previous if by_id[name].mark == "open") or last_open
    return list(by_id.values())
