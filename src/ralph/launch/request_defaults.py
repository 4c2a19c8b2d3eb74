"""Completing a request with what the user left to the config, or to Ralph to find.

The completed request is what is stored. So a resumed run goes on with the same plan, the same tasks and the same
limits, whatever has become current since.
"""

import os

from msgspec import structs

from ralph.backlog.base import Listing
from ralph.backlog.find import NoBacklog, find_backlog, other_open_plans
from ralph.backlog.format import BacklogFormat, read_listing
from ralph.backlog.task_filter import is_called
from ralph.config import load_settings
from ralph.defaults import with_defaults
from ralph.options import Request
from ralph.util.text import listed


def with_config_filled_in(request: Request) -> Request:
    if request.resuming:
        return request
    config = load_settings(request.project, request.options, request.kind).config
    request = with_defaults(request, config)
    try:
        backlog = backlog_for(request) if request.kind == "run" else None
    except NoBacklog:
        return request  # The run may yet find it on its branch.
    options = request.options
    if backlog and (backlog.is_a_plan or options.only):
        listing = read_listing(backlog)
        only = [_key_if_positional(listing, name) for name in options.only]
        options = structs.replace(options, only=tuple(only), tags=(listing.tag,) if listing.tag else options.tags)
    is_to_be_named = backlog and (backlog.is_a_plan or (request.tasks is None and config.tasks))
    tasks = os.path.relpath(backlog.path, request.project.resolve()) if backlog and is_to_be_named else request.tasks
    return structs.replace(request, tasks=tasks, options=options)


def backlog_for(request: Request) -> BacklogFormat:
    """A run that is resumed does not look for another backlog than the one that it had."""
    return find_backlog(request.project, request.tasks, request.options.tags, only_own_kinds=request.resuming)


def other_plans_warning(request: Request, backlog: BacklogFormat) -> list[str]:
    """Names the other plans with open tasks, unless the user has said which backlog they mean."""
    if request.kind != "run" or "tasks" in request.given or not (others := other_open_plans(request.project, backlog)):
        return []
    return [f'Other plans have open tasks: {listed(others, 5)}. --tasks, or "tasks" in the config, chooses one.']


def _key_if_positional(listing: Listing, name: str) -> str:
    """The task's key in place of an id that is only a position."""
    keys = (task.key for task in listing.tasks if listing.ids_are_positions and is_called(task, name))
    return next(keys, name)
