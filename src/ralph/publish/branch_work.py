"""What the runs on a branch have done and have left open, taken together."""

import itertools
from collections.abc import Sequence

from msgspec import Struct, structs

from ralph.events import CheckEnded, Reported
from ralph.publish.branch_history import BranchHistory, commits_of
from ralph.report import Report
from ralph.store.stored_run import StoredRun
from ralph.usage import UsageTotal
from ralph.views.attention import needs_you
from ralph.views.items import Item
from ralph.views.progress import RunProgress
from ralph.views.task_records import TaskRecord, task_records

# The other kinds are about the user's machine or the run, or show in the lists of tasks.
_FOR_REVIEWERS = ("tests", "commit", "concern", "review")


class Objective(Struct, frozen=True):
    title: str
    is_reached: bool
    is_verified: bool
    report: Report | None


class BranchWork:
    def __init__(self, history: BranchHistory, runs_on_branch: Sequence[StoredRun]) -> None:
        """`runs_on_branch` are newest first."""
        self.history = history
        self.runs = _runs_of_the_work(history, runs_on_branch)
        # One for each backlog or objective.
        self.latest_runs = list({_purpose(run): run for run in self.runs}.values())
        self._last_run = self.runs[-1] if self.runs else runs_on_branch[0]
        self.done, self.open = self._tasks()
        self.objectives = [self._objective(run) for run in self.latest_runs if run.kind == "loop"]

    @property
    def is_finished(self) -> bool:
        return not self.open and self._last_run.status == "complete"

    @property
    def unverified(self) -> int:
        """How many finished tasks and objectives rest on an agent's word."""
        tasks = sum(not task.done.verified for task in self.done if task.done)
        return tasks + sum(goal.is_reached and not goal.is_verified for goal in self.objectives)

    @property
    def usage(self) -> UsageTotal:
        return sum((run.result.usage if run.result else RunProgress.of(run).usage for run in self.runs), UsageTotal())

    @property
    def checks(self) -> dict[str, bool]:
        """Whether each check passed when it last ran in a round whose work is on the branch."""
        passed: dict[str, bool] = {}
        for run in self.runs:
            landed = {number for number, commit in commits_of(run).items() if commit in self.history.made}
            passed |= {check.command: check.passed for check in run.events(CheckEnded) if check.round in landed}
        return passed

    @property
    def remarks(self) -> list[Item]:
        """What still needs a look, about the work that is on the branch."""
        run_ids, tasks = {run.id for run in self.runs}, {None, *(task.id for task in self.done)}
        items = (item for run in self.runs for item in needs_you(run, run.result))
        wanted = (
            item for item in items if item.kind in _FOR_REVIEWERS and item.run_id in run_ids and item.task in tasks
        )
        return sorted({(item.heading, item.text): item for item in wanted}.values(), key=_most_pressing_first)

    def _tasks(self) -> tuple[list[TaskRecord], list[TaskRecord]]:
        """The tasks that were finished on the branch and the open ones, each with its cost over all the runs."""
        done: dict[str, TaskRecord] = {}
        still_open: dict[str, TaskRecord] = {}
        usage: dict[str, UsageTotal] = {}
        for run in self.runs:
            for task in task_records(run):
                usage[task.key] = usage.get(task.key, UsageTotal()) + task.usage
                still_open.pop(task.key, None)
                if task.is_open:
                    done.pop(task.key, None)
                    still_open |= {task.key: task} if run in self.latest_runs else {}
                elif task.done and (task.done.commit is None or task.done.commit in self.history.made):
                    done[task.key] = task
        return [structs.replace(task, usage=usage[key]) for key, task in done.items()], list(still_open.values())

    def _objective(self, latest: StoredRun) -> Objective:
        reported = (run.last(Reported) for run in reversed(self.runs) if _purpose(run) == _purpose(latest))
        report = next((event.report for event in reported if event), None)
        is_verified = bool(latest.result and latest.result.verified)
        return Objective(latest.title, latest.status == "complete", is_verified, report)


def _runs_of_the_work(history: BranchHistory, runs_on_branch: Sequence[StoredRun]) -> list[StoredRun]:
    """The runs that made the commits, and those that worked toward the same without making one. Oldest first."""
    purposes = set(map(_purpose, history.runs))
    recent = itertools.takewhile(lambda run: run in history.runs or not commits_of(run), runs_on_branch)
    return sorted({*history.runs, *(run for run in recent if _purpose(run) in purposes)}, key=lambda run: run.started)


def _purpose(run: StoredRun) -> tuple[str, str]:
    """Equal for runs of one backlog or objective, with or without --worktree."""
    return run.kind, run.label


def _most_pressing_first(item: Item) -> int:
    return _FOR_REVIEWERS.index(item.kind)
