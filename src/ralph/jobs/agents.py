"""Fresh agents outside any run, for subagent jobs and workflows. They are called as a round's agent is."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ralph.calls.budget import Budget
from ralph.calls.client import AgentClient, AgentRequest, Answer, CallHooks
from ralph.calls.control import Control
from ralph.calls.cooldowns import Cooldowns
from ralph.calls.policy import OBJECTIVE_POLICY
from ralph.calls.selector import AgentSelector
from ralph.config import load_config
from ralph.engine.attempt_context import sandbox_for
from ralph.errors import Refusal
from ralph.events import AgentSaid, Event, Notice, ToolUsed, Waiting
from ralph.log import Log
from ralph.options import Options
from ralph.outcomes import Failed
from ralph.process.runner import Runner
from ralph.task import Task
from ralph.util.text import duration, one_line


class Agents:
    def __init__(self, name: str, folder: Path, options: Options, control: Control, runner: Runner, logs: Path):
        """Refuses if there is no usable agent."""
        config = load_config(folder)
        policy = OBJECTIVE_POLICY.adjusted(options, config)
        self.budget = Budget(policy.max_rounds, options)
        cooldowns = Cooldowns(config.retry_delay_ms / 1000, control, self.budget)
        selector = AgentSelector(folder, options, config)
        self._caller = AgentClient(
            selector, policy, self.budget, control, cooldowns, runner, logs, sandbox_for(folder, options, config)
        )
        self._stage = CallHooks(folder)
        # To anything that it starts, each agent is a round, which does not fan out.
        self._env: dict[str, str | None] = {"RALPH_RUN_ID": name, "RALPH_ROUND": "1", "RALPH_ATTEMPT": "1"}

    def require(self, task: Task) -> None:
        """Refuses if the agent that `task` names cannot serve."""
        self._caller.selector.choose(task, "implement")

    def ask(self, prompt: str, task: Task, log: Log, schema: dict[str, Any] | None = None) -> Answer | Failed:
        """`task` may name the agent and the model. Raises `Halt` when no further call could help."""
        question = AgentRequest(prompt, task=task, schema=schema, env=self._env, verbatim=True)
        return self._caller.ask(question, self._stage, log)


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
