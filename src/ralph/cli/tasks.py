"""`ralph tasks`."""

from collections import Counter
from pathlib import Path

import click

from ralph.backlog import order
from ralph.backlog.find import NoBacklog, find_backlog, project_of
from ralph.cli.common import current_tree, json_flag, open_history, say, say_json
from ralph.cli.flags import tasks_flag
from ralph.events import TaskRow
from ralph.launch.branch_progress import backlog_of_last_checkout, listing_with_branch
from ralph.store.database import Database, storable
from ralph.store.projects import checkout_path
from ralph.store.tree_store import TreeStore
from ralph.util.text import listed, one_line
from ralph.views.held_up import HeldUp
from ralph.views.items import Item


@click.command()
@tasks_flag
@click.option("--branch", metavar="NAME", help="Show as done what this branch has done (the last run's).")
@json_flag
def tasks(tasks: str | None, branch: str | None, as_json: bool) -> None:
    """List the backlog's tasks, each as ready, waiting, done or skipped, and the question of any that is parked."""
    with open_history() as database:
        try:
            task_list = find_backlog(Path.cwd() if tasks else project_of(Path.cwd()), tasks)
        except NoBacklog:
            if not (in_checkout := backlog_of_last_checkout(database, current_tree())):
                raise
            task_list = in_checkout
        listing, branch = listing_with_branch(database, task_list, branch)
        store = TreeStore(database, checkout_path(current_tree(), branch) if branch else current_tree())
        questions = _questions(database)
        ready = [task for task in order.ready(listing.tasks) if task.key not in questions]
        first = order.first_to_try(ready, store).id if ready else None
    rows = order.rows(listing.tasks)
    source = f"{task_list.path}, with the branch {branch}" if branch else task_list.path
    states = {row.key: "parked" if row.key in questions else row.state for row in rows}
    say(f"{source}: {', '.join(f'{number} {state}' for state, number in Counter(states.values()).items())}", err=True)
    for warning in (*order.unknown_dependencies(listing.tasks), *listing.unreadable):
        say(f"Warning: {warning}", err=True)
    if as_json:
        say_json([_as_dict(row, questions.get(row.key)) for row in rows])
        return
    width = max((len(row.id) for row in rows), default=0)
    waits = order.waits_for(listing.tasks)
    for row in rows:
        remark = f"  (waits for {listed(waits[row.id])})" if row.state == "waiting" else "  (next)" * (row.id == first)
        say(f"{one_line(row.id):<{width}}  {states[row.key]:<7}  {row.title}{remark}")
        if question := questions.get(row.key):
            say(f"{'':<{width}}  {one_line(question.text, 1200)}\n{'':<{width}}  {question.verb}: {question.command}")


def _questions(database: Database) -> dict[str, Item]:
    """What each task waits for the user to decide, by its key."""
    held_up = HeldUp(database, storable(current_tree())).tasks()
    return {item.key: item for _, item in held_up if item.action in ("answer", "approve")}


def _as_dict(row: TaskRow, question: Item | None) -> dict[str, object]:
    """A parked task's `state` stays `ready`, since a run would try it again."""
    fields = {"id": row.id, "title": row.title, "state": row.state, "dependsOn": row.depends_on}
    return {**fields, "question": question.text} if question else {**fields}
