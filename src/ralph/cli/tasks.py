"""`ralph tasks`."""

from collections import Counter
from pathlib import Path

import click
import msgspec

from ralph.backlog import order
from ralph.backlog.find import find_backlog, project_of
from ralph.backlog.format import read_listing
from ralph.cli.common import json_flag, say, say_json
from ralph.cli.flags import tasks_flag
from ralph.util.text import listed, one_line


@click.command()
@tasks_flag
@json_flag
def tasks(tasks: str | None, as_json: bool) -> None:
    """List the backlog's tasks, each as ready, waiting, done or skipped."""
    task_list = find_backlog(Path.cwd() if tasks else project_of(Path.cwd()), tasks)
    listing = read_listing(task_list)
    rows = order.rows(listing.tasks)
    states = Counter(row.state for row in rows)
    say(f"{task_list.path}: {', '.join(f'{number} {state}' for state, number in states.items())}", err=True)
    for warning in (*order.unknown_dependencies(listing.tasks), *listing.unreadable):
        say(f"Warning: {warning}", err=True)
    if as_json:
        say_json(msgspec.to_builtins(rows))
        return
    width = max((len(row.id) for row in rows), default=0)
    waits = order.waits_for(listing.tasks)
    first = next((task.id for task in order.ready(listing.tasks)), None)
    for row in rows:
        remark = (
            f"  (waits for {listed(waits[row.id])})"
            if row.state == "waiting"
            else "  (next)"
            if row.id == first
            else ""
        )
        say(f"{one_line(row.id):<{width}}  {row.state:<7}  {row.title}{remark}")
