"""What a parent and its children mean for each other, in any plan that nests its tasks."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import structs

from ralph.backlog.tests_first import asks_for_failing_test
from ralph.task import Task


def skipped(task: Task, why: str, *, held: bool = False) -> Task:
    return structs.replace(task, mark="skipped", why_skipped=why, is_on_hold=held)


def as_families(tasks: Sequence[Task], *, done_parent_ends_children: bool = True) -> list[Task]:
    """Parents must come before their children. A parent with work below it becomes an epic, which closes with that."""
    by_id, children = dict[str, Task](), defaultdict[str, list[str]](list)
    for task in tasks:
        if parent := by_id.get(task.parent or ""):
            children[parent.id].append(task.id)
        by_id[task.id] = _under(parent, task, done_parent_ends_children) if parent else task
    for name in (name for name in reversed(by_id) if name in children):
        by_id[name] = _over(by_id[name], [by_id[child] for child in children[name]])
    return list(by_id.values())


def with_failing_tests_paired(tasks: Sequence[Task]) -> list[Task]:
    """A task's failing test is to pass after the tasks that depend on it, or else after its next sibling."""

    def implemented_by(index: int, test_task: Task) -> tuple[str, ...]:
        siblings = [task.id for task in tasks[index + 1 :] if task.parent == test_task.parent and not task.is_epic]
        dependents = [task.id for task in tasks if test_task.id in task.depends_on and not task.is_epic]
        return tuple(dependents or siblings[:1])

    return [
        structs.replace(task, failing_test_fixed_by=implemented_by(index, task))
        if task.mark == "open" and not task.is_epic and asks_for_failing_test(task.title)
        else task
        for index, task in enumerate(tasks)
    ]


def part_of(name: str, title: str, text: str) -> str:
    """What a child's agent is told of its parent."""
    advice = "Other agents do its other steps. Do whatever it asks that this step needs and that no other covers."
    return "\n\n".join(filter(None, [f"### This is a step of {name}: {title}", advice, text]))


def _under(parent: Task, child: Task, done_parent_ends_children: bool) -> Task:
    inherited = (name for name in parent.depends_on if not name.startswith(f"{parent.id}."))
    needs = dict.fromkeys(name for name in (*inherited, *child.depends_on) if name not in (parent.id, child.id))
    child = structs.replace(child, depends_on=tuple(needs))
    if child.mark == "open" and parent.mark == "skipped":
        return skipped(child, parent.why_skipped, held=parent.is_on_hold)
    if child.mark == "open" and parent.mark == "done" and done_parent_ends_children:
        return skipped(child, "parts of a finished task")
    return child


def _over(parent: Task, children: Sequence[Task]) -> Task:
    needed = [child for child in children if child.mark != "skipped" or child.is_on_hold]
    if not needed:
        left_out = "".join(f"\n- {child.id} ({child.why_skipped}): {child.title}" for child in children)
        advice = (
            f"### Its steps are all left out\n\nDo only what it asks besides these, which may be nothing:\n{left_out}"
        )
        return structs.replace(parent, context=f"{parent.context}\n\n{advice}".strip())
    outside = (name for name in parent.depends_on if not name.startswith(f"{parent.id}."))
    parent = structs.replace(parent, is_epic=True, depends_on=tuple(dict.fromkeys((*(c.id for c in needed), *outside))))
    held = [child for child in needed if child.is_on_hold]
    if held and all(task.mark != "open" for task in needed) and parent.mark == "open":
        return skipped(parent, held[0].why_skipped, held=True)
    return parent
