"""Fresh agents outside any run, for subagent jobs and workflows. They are called as a round's agent is."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec import structs

from ralph.calls.client import AgentClient, AgentRequest, Answer, CallEnvironment
from ralph.calls.control import Control
from ralph.calls.policy import OBJECTIVE_POLICY
from ralph.calls.selector import AgentSelector
from ralph.config import load_settings
from ralph.errors import Refusal
from ralph.events import AgentSaid, Event, Notice, ToolUsed, Waiting
from ralph.log import Log
from ralph.options import Options
from ralph.outcomes import Failed
from ralph.process.runner import Runner
from ralph.store.job_calls import CallRecorder, remove_old_job_calls
from ralph.task import Task
from ralph.util.text import duration, one_line


class Agents:
    def __init__(self, name: str, folder: Path, options: Options, control: Control, runner: Runner, logs: Path):
        """Refuses if there is no usable agent."""
        settings = load_settings(folder, options)
        policy, selector = OBJECTIVE_POLICY.with_settings(settings), AgentSelector(settings)
        self._client = AgentClient(settings, policy, control, runner, logs, selector)
        self.budget = self._client.budget
        self._hooks = CallEnvironment(folder)
        # To anything that it starts, each agent is a round, which does not fan out.
        self._env: dict[str, str | None] = {"RALPH_RUN_ID": name, "RALPH_ROUND": "1", "RALPH_ATTEMPT": "1"}
        remove_old_job_calls()

    def require(self, task: Task) -> None:
        """Refuses if the agent that `task` names cannot be used."""
        self._client.selector.choose(task, "implement")

    def ask(self, prompt: str, task: Task, log: Log, schema: dict[str, Any] | None = None) -> Answer | Failed:
        """`task` may name the agent and the model. Raises `Halt` when no further call could help."""
        request = AgentRequest(prompt, task=task, schema=schema, env=self._env, verbatim=True)
        recorder = CallRecorder()

        def record(event: Event) -> None:
            recorder.record(event)
            log.record(event)

        return self._client.ask(request, self._hooks, structs.replace(log, record=record))


def require_prompt(prompt: object) -> None:
    if not isinstance(prompt, str) or not prompt.strip():
        raise Refusal("The prompt must be a non-empty string.")


def narrator(narrate: Callable[[str], None], *, activity: bool) -> Log:
    """Tells of waits and stand-ins, and with `activity` also of what the agent says and does."""

    def tell(event: Event) -> None:
        match event:
            case Waiting(_, agent, message, until):
                narrate(f"Waiting {duration(max(until - event.at, 0))} for {agent}: {message}")
            case Notice(message):
                narrate(message)
            case AgentSaid(text) if activity:
                narrate(one_line(text))
            case ToolUsed(name, detail) if activity:
                narrate(one_line(f"{name} {detail}"))

    return Log(tell)
