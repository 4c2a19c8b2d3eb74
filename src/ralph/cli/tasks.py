"""`ralph tasks`."""

from collections import Counter
from pathlib import Path
from typing import Any

import click

from ralph.backlog import ordering
from ralph.backlog.find import NoBacklog, project_of
from ralph.backlog.passed_over import besides_its_tasks
from ralph.backlog.task_filter import TaskFilter
from ralph.cli.common import current_tree, json_flag, open_history, say, say_json
from ralph.cli.flags import flags_given, task_filter_flags, tasks_flag
from ralph.config import load_settings
from ralph.defaults import with_defaults
from ralph.events import TaskRow
from ralph.launch.branch_progress import backlog_of_last_checkout, listing_with_branch
from ralph.launch.last_backlog import with_last_backlog
from ralph.launch.request_defaults import backlog_for, other_plans_warning
from ralph.options import Options, Request
from ralph.store.database import Database, storable
from ralph.store.keys import PARTS
from ralph.store.projects import checkout_path
from ralph.store.tree_store import TreeStore
from ralph.util.text import listed, one_line
from ralph.views.held_up import HeldUp
from ralph.views.items import Item


@click.command()
@tasks_flag
@task_filter_flags
@click.option("--branch", metavar="NAME", help="Show as done what this branch has done (the last run's).")
@json_flag
def tasks(tasks: str | None, branch: str | None, as_json: bool, **chosen: Any) -> None:
    """List the backlog's tasks, each as ready, waiting, done or skipped, and the question of any that is parked."""
    project = Path.cwd() if tasks else project_of(Path.cwd())
    request = Request(kind="run", folder=str(project), tasks=tasks, options=Options(**chosen), given=flags_given())
    request = with_defaults(request, load_settings(project, request.options, "run").config)
    with open_history() as database:
        try:
            task_list = backlog_for(with_last_backlog(request, database))
        except NoBacklog:
            if not (in_checkout := backlog_of_last_checkout(database, current_tree())):
                raise
            task_list = in_checkout
        listing, branch = listing_with_branch(database, task_list, branch)
        store = TreeStore(database, checkout_path(current_tree(), branch) if branch else current_tree())
        (task_filter := TaskFilter.of(request.options)).require_matches(listing)
        shown, questions = task_filter.tasks_of(listing, store.get(PARTS) or {}), _questions(database)
        ready = [task for task in ordering.ready(shown) if task.key not in questions and not task.is_epic]
        first = ordering.first_to_try(ready, store).id if ready else None
    rows = ordering.rows(shown)
    source = (
        f"{task_list.path}{f', tag {listing.tag}' * bool(listing.tag)}{f', with the branch {branch}' * bool(branch)}"
    )
    states = {row.key: "parked" if row.key in questions else row.state for row in rows}
    say(f"{source}: {', '.join(f'{number} {state}' for state, number in Counter(states.values()).items())}", err=True)
    for warning in (*ordering.unknown_dependencies(shown, listing.tasks), *listing.unreadable):
        say(f"Warning: {warning}", err=True)
    for remark in (*besides_its_tasks(listing), *other_plans_warning(request, task_list)):
        say(remark, err=True)
    if as_json:
        say_json([_as_dict(row, questions.get(row.key)) for row in rows])
        return
    width = max((len(row.id) for row in rows), default=0)
    waits = ordering.waits_for(shown)
    for row, task in zip(rows, shown, strict=True):
        note = (
            f"waits for {listed(waits[row.id])}"
            if row.state == "waiting"
            else task.why_skipped
            or "its parts are done" * (task.is_epic and row.state == "ready")
            or "next" * (row.id == first)
        )
        remark = f"  ({note})" if note else ""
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
