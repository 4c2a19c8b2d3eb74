"""Saying what a backlog holds that no run will work on."""

from collections import defaultdict
from collections.abc import Sequence

from ralph.backlog.base import Listing
from ralph.task import Task
from ralph.util.text import listed, one_line

_MOST_NAMED = 8


def passed_over(listing: Listing, chosen: Sequence[Task]) -> list[str]:
    """A sentence for each kind: skipped tasks by their reason, tasks that were not chosen, and other open boxes."""
    by_reason = defaultdict[str, list[str]](list)
    keys, needed = {task.key for task in chosen}, {name for task in chosen for name in task.depends_on}
    for task in (one for one in listing.tasks if one.mark == "skipped" and (one.key in keys or one.id in needed)):
        by_reason[task.why_skipped or "skipped"].append(f"{task.id} ({one_line(task.title, 50)})")
    lines = [f"Passed over ({reason}): {listed(names, _MOST_NAMED)}." for reason, names in by_reason.items()]
    if others := [task.id for task in listing.tasks if task.mark == "open" and task.key not in keys]:
        lines.append(f"Open, but not chosen: {listed(others)}.")
    return [*lines, *besides_its_tasks(listing)]


def besides_its_tasks(listing: Listing) -> list[str]:
    boxes = listed(list(listing.other_boxes), _MOST_NAMED)
    return [*([f"Open boxes that are not tasks: {boxes}."] if boxes else []), *listing.remarks]
