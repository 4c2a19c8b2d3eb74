"""Where a run stands, worked out from its events: live from the engine, or later from the journal."""

from dataclasses import dataclass, field

from ralph import events
from ralph.events import Event, UsageTotal
from ralph.store.runs import StoredRun
from ralph.util.text import one_line


@dataclass
class Activity:
    """What one worker is doing."""

    round: int | None
    title: str
    since: float
    attempt: int = 1
    doing: str = "starting"
    usage: UsageTotal = field(default_factory=UsageTotal)  # Of the call that is under way.


@dataclass
class RunProgress:
    started: float = 0.0
    max_rounds: int = 0
    rounds: int = 0
    calls: int = 0
    ended_calls_usage: UsageTotal = field(default_factory=UsageTotal)
    tasks: dict[str, events.TaskRow] = field(default_factory=dict)
    done: set[str] = field(default_factory=set)
    parked: dict[str, events.TaskParked] = field(default_factory=dict)
    active: dict[str | None, Activity] = field(default_factory=dict)  # By task id.
    waits: dict[str | None, events.Waiting] = field(default_factory=dict)  # By task id.
    paused: bool = False

    @classmethod
    def of(cls, run: StoredRun) -> "RunProgress":
        """Reads the totals, and the detail only of the rounds that are still open."""
        progress = cls()
        totals = (events.RunStarted, events.TasksListed, events.TaskDone, events.TaskParked, events.CallEnded)
        states = (events.RoundStarted, events.RoundEnded, events.Waiting, events.Paused, events.Resumed)
        opened_at: dict[int | None, int] = {}
        for number, event in run.numbered_events(*totals, *states):
            progress.apply(event)
            opened_at.setdefault(event.round, number)
        open_rounds = [opened_at[activity.round] for activity in progress.active.values()]
        if open_rounds or not progress.rounds:
            for _, event in run.numbered_events(after=min(open_rounds, default=0)):
                progress._track_activity(event)
        return progress

    @property
    def usage(self) -> UsageTotal:
        return sum((activity.usage for activity in list(self.active.values())), self.ended_calls_usage)

    @property
    def total(self) -> int:
        return sum(task.state != "skipped" for task in self.tasks.values())

    @property
    def remaining(self) -> list[events.TaskRow]:
        """The tasks that are not done, parked or skipped."""
        over = self.done | self.parked.keys()
        return [task for task in self.tasks.values() if task.state != "skipped" and task.id not in over]

    @property
    def waiting(self) -> events.Waiting | None:
        """The wait that ends first."""
        return min(self.waits.values(), key=lambda wait: wait.until, default=None)

    def apply(self, event: Event) -> None:
        match event:
            case events.RunStarted(max_rounds=max_rounds):
                self.started, self.max_rounds = event.at, max_rounds
            case events.TasksListed(tasks):
                self.tasks = {task.id: task for task in tasks}
                self.done = {task.id for task in tasks if task.state == "done"}
            case events.TaskDone():
                self.done.add(event.task or "")
            case events.TaskParked():
                self.parked[event.task or ""] = event
            case events.CallEnded(usage=usage):
                self.calls += 1
                self.ended_calls_usage += usage
            case events.Waiting():
                self.waits[event.task] = event
            case events.Resumed() if event.attempt:
                self.waits.pop(event.task, None)
            case events.Paused() | events.Resumed():
                self.paused = isinstance(event, events.Paused)
            case _:
                self._track_rounds(event)
        self._track_activity(event)

    def _track_rounds(self, event: Event) -> None:
        if isinstance(event, events.RoundStarted):
            self.rounds = max(self.rounds, event.round or 0)
            self.active[event.task] = Activity(event.round, event.title, event.at)
        elif isinstance(event, events.RoundEnded):
            self.active.pop(event.task, None)
            self.waits.pop(event.task, None)
        elif isinstance(event, events.RunEnded):
            self.active.clear()
            self.waits, self.paused = {}, False

    def _track_activity(self, event: Event) -> None:
        doing = _doing(event)
        if event.round is None and doing:  # Checks before the first round, or a classification.
            self.active.setdefault(event.task, Activity(None, "", event.at))
        if (activity := self.active.get(event.task)) and activity.round == event.round:
            activity.attempt = event.attempt or activity.attempt
            activity.doing = doing or activity.doing
            if isinstance(event, events.UsedSoFar | events.CallEnded):
                activity.usage = event.usage if isinstance(event, events.UsedSoFar) else UsageTotal()
            if event.round is None and isinstance(event, events.CheckEnded | events.CallEnded):
                del self.active[event.task]


def _doing(event: Event) -> str:
    match event:
        case events.CallStarted(agent, _, phase):
            return f"{agent} is working ({phase})"
        case events.AgentSaid(text):
            return one_line(text)
        case events.ToolUsed(name, detail):
            return one_line(f"{name} {detail}")
        case events.CheckStarted(command):
            return one_line(f"checking: {command}")
        case events.AttemptFailed(failure):
            return f"about to retry ({failure})"
        case events.Waiting(agent=agent):
            return f"waiting for {agent}"
        case events.BranchHeld(branch):
            return f"waiting for you to switch away from {branch}"
    return ""
