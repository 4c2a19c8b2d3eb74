"""Where a run stands, worked out from its events: live from the engine, or later from the journal."""

import json

from msgspec import Struct, field

from ralph import events
from ralph.events import Event
from ralph.store.stored_run import StoredRun
from ralph.usage import UsageTotal
from ralph.util.text import one_line

_TOTALS = (events.RunStarted, events.CallEnded, events.RoundStarted, events.RoundEnded)
_DECISIONS = (events.TaskUnparked, events.TaskAnswered, events.TaskRejected)
_TASK_STATES = (events.TasksListed, events.TaskDone, events.TaskParked, *_DECISIONS)
_RUN_STATES = (events.Waiting, events.Paused, events.Resumed, events.Steered)
_WITH_A_KEY = (events.TaskParked, events.TaskDone, events.NoteAdded, *_DECISIONS)


class Activity(Struct):
    """What one worker is doing."""

    round: int | None
    task: str | None  # Its id when the round began.
    title: str
    since: float
    others: tuple[str, ...] = ()  # The keys of further tasks in the round.
    attempt: int = 1
    doing: str = "starting"
    usage: UsageTotal = field(default_factory=UsageTotal)  # Of the call that is under way.


class RunProgress(Struct):
    """Tasks are held by their keys, since an id may be a position that shifts during the run."""

    started: float = 0.0
    max_rounds: int = 0
    rounds: int = 0
    calls: int = 0
    ended_calls_usage: UsageTotal = field(default_factory=UsageTotal)
    tasks: dict[str, events.TaskRow] = field(default_factory=dict)
    done: set[str] = field(default_factory=set)
    parked: dict[str, events.TaskParked] = field(default_factory=dict)
    to_skip: set[str] = field(default_factory=set)
    active: dict[str, Activity] = field(default_factory=dict)
    waits: dict[str, events.Waiting] = field(default_factory=dict)
    pause: events.Paused | None = None
    orders: set[str] = field(default_factory=set)  # The orders to pause or stop that are in force.
    _keys_by_id: dict[str, str] = field(default_factory=dict)
    _keys_by_round: dict[int | None, str] = field(default_factory=dict)
    _rows_have_keys: bool = False  # In an older history they have none, and ids stand in.

    @classmethod
    def of(cls, run: StoredRun) -> "RunProgress":
        """Reads the totals, and the detail only of the rounds that are still open."""
        progress = cls()
        opened_at: dict[int | None, int] = {}
        for number, event in run.numbered_events(*cls.event_kinds()):
            progress.apply(event)
            opened_at.setdefault(event.round, number)
        open_rounds = [opened_at[activity.round] for activity in progress.active.values()]
        if open_rounds or not progress.rounds:
            for _, event in run.numbered_events(after=min(open_rounds, default=0)):
                progress._track_activity(event)
        if run.status == "interrupted":  # A call that never ended was paid for too.
            progress.calls = run.count(events.CallStarted)
        return progress

    @staticmethod
    def event_kinds() -> tuple[type[Event], ...]:
        """The events from which all but the workers' activity is known."""
        return (*_TOTALS, *_TASK_STATES, *_RUN_STATES)

    @property
    def usage(self) -> UsageTotal:
        return sum((activity.usage for activity in list(self.active.values())), self.ended_calls_usage)

    @property
    def total(self) -> int:
        return sum(task.state != "skipped" for task in self.tasks.values())

    @property
    def paused(self) -> bool:
        return self.pause is not None

    @property
    def pending_stop(self) -> str | None:
        """The strongest order in force."""
        return next((verb for verb in ("stop", "stop-after-round", "pause") if verb in self.orders), None)

    @property
    def waiting(self) -> events.Waiting | None:
        """The wait that ends first."""
        return min(self.waits.values(), key=lambda wait: wait.until, default=None)

    @property
    def state(self) -> str:
        """What a live run is doing. It is `waiting` only if every worker with a task is."""
        if self.paused:
            return "paused"
        if order := self.pending_stop:
            return "pausing" if order == "pause" else "stopping"
        return "waiting" if self.waits and self.active.keys() <= self.waits.keys() else "running"

    def key_of(self, event: Event) -> str:
        """The key of the task that an event is about. It is empty for an objective."""
        own = event.key if isinstance(event, _WITH_A_KEY) else ""
        own = own or self._keys_by_round.get(event.round, "")
        return own if own and self._rows_have_keys else self.key_for(event.task or "")

    def key_for(self, task_id: str) -> str:
        """The key of the task that has this id now."""
        return self._keys_by_id.get(task_id, task_id)

    def apply(self, event: Event) -> None:
        if isinstance(event, events.RunStarted):
            self.started, self.max_rounds = event.at, event.max_rounds
        elif isinstance(event, events.CallEnded):
            self.calls += 1
            self.ended_calls_usage += event.usage
        self._track_rounds(event)
        self._track_tasks(event)
        self._track_orders(event)
        self._track_activity(event)

    def _track_rounds(self, event: Event) -> None:
        match event:
            case events.RoundStarted(title, key, _, others):
                self.rounds = max(self.rounds, event.round or 0)
                self._keys_by_round[event.round] = key
                self.active[self.key_of(event)] = Activity(event.round, event.task, title, event.at, others)
            case events.RoundEnded():
                self.active.pop(self.key_of(event), None)
                self.waits.pop(self.key_of(event), None)
            case events.Waiting():
                self.waits[self.key_of(event)] = event
            case events.Resumed() if event.attempt:
                self.waits.pop(self.key_of(event), None)
            case events.RunEnded():
                self.active, self.waits, self.pause = {}, {}, None

    def _track_tasks(self, event: Event) -> None:
        match event:
            case events.TasksListed(tasks):
                self._rows_have_keys = any(task.key for task in tasks)
                self.tasks = {task.key or task.id: task for task in tasks}
                self._keys_by_id = {task.id: key for key, task in self.tasks.items()}
                self.done = {key for key, task in self.tasks.items() if task.state == "done"}
                still_open = {key for key, task in self.tasks.items() if task.state in ("ready", "waiting")}
                self.parked = {key: parked for key, parked in self.parked.items() if key in still_open}
            case events.TaskDone():
                self.done.add(self.key_of(event))
            case events.TaskParked():
                self.parked[self.key_of(event)] = event
                self.to_skip.discard(self.key_of(event))
            case events.TaskUnparked() | events.TaskAnswered():
                self.parked.pop(self.key_of(event), None)
            case events.TaskRejected():
                self.done.discard(self.key_of(event))

    def _track_orders(self, event: Event) -> None:
        match event:
            case events.Steered("pause" | "stop" | "stop-after-round" as verb):
                self.orders.add(verb)
            case events.Steered("resume"):
                self.orders &= {"stop"}
            case events.Steered("skip", task_id, key):
                self.to_skip.add(key or self.key_for(task_id))
            case events.Steered("unpark", _, key):
                self.to_skip.discard(key)
            case events.Steered("limits", limits):
                self.max_rounds = json.loads(limits).get("max_rounds", self.max_rounds)
            case events.Paused():
                self.pause = event
                self.orders.add("pause")
            case events.Resumed() if not event.attempt:
                self.pause = None

    def _track_activity(self, event: Event) -> None:
        doing, key = _doing(event), self.key_of(event)
        if event.round is None and doing:  # Checks before the first round, or a classification.
            self.active.setdefault(key, Activity(None, event.task, "", event.at))
        if (activity := self.active.get(key)) and activity.round == event.round:
            activity.attempt = event.attempt or activity.attempt
            activity.doing = doing or activity.doing
            if isinstance(event, events.UsedSoFar | events.CallEnded):
                activity.usage = event.usage if isinstance(event, events.UsedSoFar) else UsageTotal()
            if event.round is None and isinstance(event, events.CheckEnded | events.CallEnded):
                del self.active[key]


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
        case events.CallEnded() | events.CheckEnded() | events.Reviewed() if event.round:
            return "verifying and committing"
        case events.LandingQueued():
            return "waiting for other work to land"
        case events.AttemptFailed(failure):
            return f"about to retry ({failure})"
        case events.Waiting(agent=agent):
            return f"waiting for {agent}"
        case events.BranchHeld(branch):
            return f"waiting for you to switch away from {branch}"
    return ""
