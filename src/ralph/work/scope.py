"""Which of a backlog's tasks a run is for, and how it takes them."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ralph.backlog import ordering
from ralph.backlog.base import Listing
from ralph.backlog.task_filter import TaskFilter
from ralph.task import Task


class Scope(NamedTuple):
    max_rounds: int
    task_filter: TaskFilter
    batches_sections: bool
    ticket_id: str | None  # For `ralph do`: the run is for this ticket, and whatever it depends on.
    remarks: Sequence[str]  # About other backlogs, which the run leaves alone.
    max_rounds_per_task: float = math.inf  # The most in which a task may be left unfinished. Only `--all` limits those.

    def tasks_of(self, listing: Listing, parts: Mapping[str, Sequence[str]]) -> list[Task]:
        if self.ticket_id is not None:
            return ordering.needed_for(self.ticket_id, listing.tasks)
        return self.task_filter.tasks_of(listing, parts)
