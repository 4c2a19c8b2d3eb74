"""What fails in a project, what it costs, and what would help: all drawn from recorded events."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct, field

from ralph import events
from ralph.store.database import Database
from ralph.store.keys import FAILURES_CLEARED_AT
from ralph.store.runs import recent_runs
from ralph.store.tree_store import TreeStore
from ralph.usage import UsageTotal
from ralph.util.paths import work_trees_of
from ralph.util.text import count, duration, gist, one_line
from ralph.views.more_workers import RunTime, run_time

_MOST_LISTED = 10
_VARYING = re.compile(r"refs/ralph/\S+|/tmp/\S+|\b0x[0-9a-f]+|\b[0-9a-f]{7,}\b|\d+(\.\d+)?")
_EVENTS_USED = (
    events.RoundStarted,
    events.CallStarted,
    events.CallEnded,
    events.CheckEnded,
    events.AttemptFailed,
    events.Waiting,
)


class Pattern(Struct, rename="camel"):
    message: str
    type: str
    category: str
    count: int = 0


class TaskRecord(Struct, rename="camel"):
    id: str
    title: str
    attempts: int = 0
    failures: int = 0
    failure_rate: float = 0.0


class Analysis(Struct, rename="camel"):
    total_attempts: int
    total_failures: int
    type_breakdown: dict[str, int]
    category_breakdown: dict[str, int]
    top_patterns: list[Pattern]
    task_failure_rates: list[TaskRecord]
    failure_usage: UsageTotal
    failure_seconds: float
    recommendations: list[str]
    last_run: RunTime | None = None  # The newest that worked on a backlog's tasks, and has ended.


def analyze(database: Database, tree: Path) -> Analysis:
    tally = _Tally()
    since = TreeStore(database, tree).get(FAILURES_CLEARED_AT) or 0
    runs = recent_runs(database, work_trees_of(tree))
    ended = (run for run in runs if run.kind == "run" and run.status != "running" and run.has(events.RoundStarted))
    for run in reversed(runs):
        if (run.ended or time.time()) > since:
            tally.rounds.clear()
            tally.attempts.clear()
            for event in run.events(*_EVENTS_USED):
                tally.apply(event, counts=event.at > since)
    failing = sorted((task for task in tally.tasks.values() if task.failures), key=lambda task: -task.failures)
    for task in failing:
        task.failure_rate = round(task.failures / task.attempts, 3)
    return Analysis(
        sum(task.attempts for task in tally.tasks.values()),
        tally.types.total(),
        dict(tally.types.most_common()),
        dict(tally.categories.most_common()),
        sorted(tally.patterns.values(), key=lambda pattern: -pattern.count)[:_MOST_LISTED],
        failing[:_MOST_LISTED],
        tally.wasted,
        round(tally.wasted_seconds, 1),
        [*_about_a_common_cause(tally), *_about_tasks(tally), *_about_the_set_up(tally)],
        next(map(run_time, ended), None),
    )


def clear_failures(database: Database, tree: Path) -> None:
    """Makes later analyses start from now. The runs' own records stay whole."""
    TreeStore(database, tree).set(FAILURES_CLEARED_AT, time.time())


class _Attempt(Struct):
    usage: UsageTotal = field(default_factory=UsageTotal)
    seconds: float = 0.0
    call_seconds: float = 0.0


class _Tally(Struct):
    tasks: dict[str, TaskRecord] = field(default_factory=dict)  # By key, since people reuse ids.
    types: Counter[str] = field(default_factory=Counter)
    categories: Counter[str] = field(default_factory=Counter)
    patterns: dict[str, Pattern] = field(default_factory=dict)
    ended_after: defaultdict[tuple[str, str], list[float]] = field(default_factory=lambda: defaultdict(list))
    failed_trees: set[tuple[str, str]] = field(default_factory=set)
    flaky: Counter[str] = field(default_factory=Counter)
    slow_checks: Counter[str] = field(default_factory=Counter)
    denied: Counter[str] = field(default_factory=Counter)
    waited: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    wasted: UsageTotal = field(default_factory=UsageTotal)
    wasted_seconds: float = 0.0
    rounds: dict[int | None, events.RoundStarted] = field(default_factory=dict)
    attempts: dict[tuple[int | None, int | None], _Attempt] = field(default_factory=dict)

    def apply(self, event: events.Event, *, counts: bool) -> None:
        if isinstance(event, events.RoundStarted):
            self.rounds[event.round] = event
        elif counts and isinstance(event, events.CheckEnded) and event.round is None:
            self._check(event)
        elif counts and (started := self.rounds.get(event.round)):
            self._apply_in_round(started, event)

    def _apply_in_round(self, started: events.RoundStarted, event: events.Event) -> None:
        task = self.tasks.setdefault(started.key, TaskRecord(started.task or "objective", started.title))
        if (event.round, event.attempt) not in self.attempts:
            task.attempts += 1
        attempt = self.attempts.setdefault((event.round, event.attempt), _Attempt())
        match event:
            case events.CallEnded(usage=usage, seconds=seconds, denied=denied):
                attempt.usage += usage
                attempt.seconds += seconds
                attempt.call_seconds = seconds
                self.denied.update(denied)
            case events.CheckEnded(seconds=seconds):
                attempt.seconds += seconds
                self._check(event)
            case events.Waiting("limit", agent, _, until):
                self.waited[agent] += until - event.at
            case events.AttemptFailed(failure, category, details):
                task.failures += 1
                self.types[failure] += 1
                self.categories[category] += 1
                self.wasted += attempt.usage
                self.wasted_seconds += attempt.seconds
                message = one_line(gist(details), 240)
                self.patterns.setdefault(_VARYING.sub("#", message), Pattern(message, failure, category)).count += 1
                if failure in ("timeout", "stuck"):
                    self.ended_after[started.key, failure].append(attempt.call_seconds)

    def _check(self, check: events.CheckEnded) -> None:
        if check.exit_code is None:
            self.slow_checks[check.command] += 1
        if check.tree and not check.passed:
            self.failed_trees.add((check.command, check.tree))
        elif (check.command, check.tree) in self.failed_trees:
            self.failed_trees.remove((check.command, check.tree))
            self.flaky[check.command] += 1


def _about_a_common_cause(tally: _Tally) -> Iterator[str]:
    total, tasks = tally.types.total(), sum(task.failures > 0 for task in tally.tasks.values())
    for pattern in tally.patterns.values():
        if tasks > 1 and pattern.count > max(total * 3 / 4, 3):
            yield f"{pattern.count} of {total} failures are the same, so suspect the set-up: {pattern.message}"


def _about_tasks(tally: _Tally) -> Iterator[str]:
    for (key, failure), lengths in tally.ended_after.items():
        name, times, length = _name(tally.tasks[key]), count(len(lengths), "time"), duration(max(lengths))
        if failure == "timeout":
            yield f"{name} timed out {times}, at {length}: split it, or raise agentTimeoutMs."
        else:
            yield f"{name} was stuck {times}, after {length}: if it has long silent steps, raise stuckThresholdMs."
    for key, task in tally.tasks.items():
        if task.failures >= 3 and (key, "timeout") not in tally.ended_after:
            yield f"{_name(task)} failed {task.failures} of {task.attempts} attempts: split it, or reword it."


def _about_the_set_up(tally: _Tally) -> Iterator[str]:
    for command, times in tally.flaky.items():
        yield f"`{command}` is flaky: it failed, then passed on an unchanged tree, {count(times, 'time')}."
    for command, times in tally.slow_checks.items():
        yield f"`{command}` ran out of time {count(times, 'time')}: speed it up, or raise checkTimeoutMs."
    for command, times in tally.denied.most_common(3):
        if times > 1:
            yield f"The agent was denied `{command}` in {times} calls: allow it under agents.<name>.permissions."
    for agent, seconds in tally.waited.items():
        if seconds >= 600:
            yield f"Limits on {agent} held work up for {duration(seconds)}: fallbackAgents would keep it going."
    remedies = {
        "dependency": "install the project's dependencies before the run",
        "network": "make the checks independent of the network",
        "permission": "check the rights on the files that they name",
        "lint": "run the formatter in a pre-commit hook, where it mends files for free",
        "report": "check that the agent or your prompt override ends with the JSON report",
        "tampered": "if a test or a protected file must go, name the test in the task or change `protect`",
    }
    for category, times in tally.categories.items():
        if times > 1 and category in remedies:
            yield f"{times} failures were of the kind {category}: {remedies[category]}."


def _name(task: TaskRecord) -> str:
    return f'{task.id} ("{one_line(task.title, 50)}")'
