"""The tasks that a run is for, as the backlog last had them, and what the user has been told of them."""

from collections.abc import Collection, Sequence

from msgspec import structs

from ralph.backlog import ordering
from ralph.backlog.base import Backlog, Listing
from ralph.backlog.passed_over import passed_over
from ralph.events import TasksListed
from ralph.log import Log
from ralph.store.keys import PARTS
from ralph.store.tree_store import TreeStore
from ralph.task import Task
from ralph.util.text import count, listed
from ralph.work.grouping import first_of_each_round
from ralph.work.phases import Phases
from ralph.work.scope import Scope


class RunTasks:
    def __init__(self, backlog: Backlog, phases: Phases, store: TreeStore, scope: Scope) -> None:
        self._backlog, self._phases, self._store, self._scope = backlog, phases, store, scope
        self._parts = store.get(PARTS) or {}
        self._announced: dict[str, tuple[str, tuple[str, ...]]] | None = None  # The open tasks in the journal.
        self._seen_open: set[str] = set()  # The keys of the tasks that this run has yet to finish.
        self._in_a_round: set[str] = set()  # Ralph's own mark on one of these shows before its round has ended.
        self.closed_epics: list[str] = []  # Since the last commit.
        self._set_listing(backlog.list())

    @property
    def warnings(self) -> list[str]:
        listing = self.listing
        return [
            *listing.unreadable,
            *ordering.unknown_dependencies(self.tasks, listing.tasks),
            *self.passed_over_remarks,
        ]

    @property
    def passed_over_remarks(self) -> list[str]:
        return [] if self._scope.ticket_id else [*passed_over(self.listing, self.tasks), *self._scope.remarks]

    def reload(self) -> None:
        self._set_listing(self._backlog.list())

    def refresh(self, log: Log) -> None:
        """Reloads, closes finished epics, and tells the user what is new."""
        while epic := ordering.finished_epic((listing := self._backlog.list()).tasks):  # The user closed its children.
            self._backlog.update(epic, "done")
            self.closed_epics.append(epic.id)
            log.info(f"{epic.id} has no open part left, so it is marked done.")
        self._set_listing(listing)
        once = log.once()
        for notice in listing.notices:
            once.warn(notice)
        for problem in listing.unreadable:
            if self._scope.ticket_id:
                once.warn(problem)
            else:
                once.needs_user(problem, recurs=True)
        self._flag_marks_of_others(log)
        if self._announced is None:
            self._warn_if_rounds_are_too_few(log)
            for remark in self.passed_over_remarks:
                once.warn(remark)
        if self.announce(log):
            for problem in ordering.unknown_dependencies(self.tasks, listing.tasks):
                once.warn(problem)

    def announce(self, log: Log) -> bool:
        """Records the list if it has changed by more than a finished task, and says whether it has."""
        tasks = self.tasks
        open_now = {task.key: (task.id, task.depends_on) for task in tasks if task.mark == "open"}
        if self._announced is not None and [*open_now.items()] == [*self._announced.items()]:
            return False
        self._announced = open_now
        log(TasksListed(ordering.rows(tasks)))
        return True

    def record_round(self, task: Task, *, is_open: bool) -> None:
        keys = {member.key for member in task.tasks_in_round}
        self._in_a_round = self._in_a_round | keys if is_open else self._in_a_round - keys

    def record_done(self, task: Task) -> None:
        """Records a commit, which needs no new announcement."""
        self.closed_epics.clear()
        for member in task.tasks_in_round:
            (self._announced or {}).pop(member.key, None)
            self._seen_open.discard(member.key)

    def record_split(self, task: Task, parts: Sequence[Task], listing: Listing) -> None:
        """Stores which parts a task has, so that a run for that task is for those too."""
        self._parts[task.key] = [*self._parts.get(task.key, ()), *(part.key for part in parts)]
        still_open = {other.key for other in listing.tasks if other.mark == "open"}
        self._store.set(PARTS, {whole: keys for whole, keys in self._parts.items() if whole in still_open})

    def assume_done(self, keys: Collection[str]) -> None:
        """For when the backlog cannot be read again."""
        tasks = [structs.replace(task, mark="done") if task.key in keys else task for task in self.listing.tasks]
        self._set_listing(structs.replace(self.listing, tasks=tasks))

    def _set_listing(self, listing: Listing) -> None:
        self.listing, self.tasks = listing, self._scope.tasks_of(listing, self._parts)

    def _flag_marks_of_others(self, log: Log) -> None:
        """An agent in a checkout can reach the real list by its path, and its mark then looks like the user's."""
        idle = [task for task in self.tasks if not (task.is_epic or task.key in self._in_a_round)]
        if marked := {task.key: task.id for task in idle if task.mark == "done" and task.key in self._seen_open}:
            log.needs_user(
                f"Marked done during the run, but not by Ralph, and so not verified: {listed(list(marked.values()))}. "
                "If that was not you, take the mark off and run again."
            )
        self._seen_open = self._seen_open - marked.keys() | {task.key for task in idle if task.mark == "open"}

    def _warn_if_rounds_are_too_few(self, log: Log) -> None:
        to_do = [task for task in self.tasks if task.mark == "open" and not task.is_epic]
        needed = sum(map(self._phases.fewest_rounds, first_of_each_round(to_do, batch=self._scope.batches_sections)))
        if needed > self._scope.max_rounds:
            open_tasks = f"{len(to_do)} tasks are open" if len(to_do) > 1 else "1 task is open"
            need = f", which takes at least {needed} rounds" if needed > len(to_do) else ""
            limit = count(self._scope.max_rounds, "round")
            log.warn(f"{open_tasks}{need}, but the limit is {limit}. `ralph run --all` works until all are done.")
