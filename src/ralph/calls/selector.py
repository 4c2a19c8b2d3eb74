"""Which agent, with which model, does which part of the work."""

from collections.abc import Collection
from typing import NamedTuple

from ralph.agents.acp import AcpAgent
from ralph.agents.base import Agent
from ralph.agents.registry import BUILT_IN, AgentRegistry
from ralph.config import Config, PhaseSettings, Settings
from ralph.errors import Refusal
from ralph.events import Phase
from ralph.task import Task

_NO_AGENT = (None, None, None)


class UsageNotReported(Refusal):
    """A limit on cost or tokens cannot be kept with this agent."""


class AgentAndModel(NamedTuple):
    agent: Agent
    model: str | None = None

    def __str__(self) -> str:
        return f"{self.agent.name} ({self.model})" if self.model else self.agent.name


class AgentSelector:
    def __init__(self, settings: Settings, prompt_files: Collection[str] = ()) -> None:
        """Refuses now, before any round, if an agent that the flags or the config name cannot be used."""
        project, options, config = settings
        self._registry = AgentRegistry(config.agents, project)
        self._options = options
        self._agents: dict[str, Agent] = {}
        self.default = self._default(config, prompt_files)
        self.fallbacks = [AgentAndModel(self._named(name)) for name in config.fallback_agents]
        phases = dict(config.phases)
        if isinstance(options.review, str) and options.review != phases.get("review", PhaseSettings()).agent:
            phases["review"] = PhaseSettings(options.review)
        self._phases = {phase: self._overridden(self.default, own.agent, own.model) for phase, own in phases.items()}

    def choose(self, task: Task | None, phase: Phase) -> AgentAndModel:
        """The agent for a phase. One that a task names does its work, but neither classifies nor reviews it."""
        choice = self._phases.get(phase, self.default)
        if task and phase not in ("review", "classify"):
            return self._overridden(choice, task.agent, task.model)
        return choice

    def ralph_sh_prompt_name(self, task: Task) -> str | None:
        return self.choose(task, "implement").agent.loop_prompt

    def describe(self) -> tuple[str, str]:
        """The agent's name, and its rights in words."""
        custom = self.default.agent.settings.permissions is not None
        rights = "the permissions in your config" if custom else "the rights to edit files and run commands"
        return str(self.default), rights

    def _overridden(self, choice: AgentAndModel, name: str | None, model: str | None) -> AgentAndModel:
        if name and name != choice.agent.name:
            return AgentAndModel(self._named(name), model)  # A model belongs to the agent that it was named with.
        return AgentAndModel(choice.agent, model or choice.model)

    def _default(self, config: Config, prompt_files: Collection[str]) -> AgentAndModel:
        options = self._options
        flagged, configured = ((one.agent, one.agent_cmd, one.agent_acp) for one in (options, config))
        name, command, acp = chosen = flagged if flagged != _NO_AGENT else configured
        model = options.model or (config.model if configured in (_NO_AGENT, chosen) and not options.agent_acp else None)
        if acp is not None:
            return AgentAndModel(self._require_usage_reporting(self._registry.for_command(acp, AcpAgent)), model)
        if command is not None:
            return AgentAndModel(self._require_usage_reporting(self._registry.for_command(command)), model)
        return AgentAndModel(self._named(self._detect(prompt_files) if name is None else name), model)

    def _detect(self, prompt_files: Collection[str]) -> str:
        if not (name := self._registry.detect(prompt_files)):
            raise Refusal(
                f"No coding agent is installed: Ralph looked for {', '.join(BUILT_IN)} on PATH. "
                f"{BUILT_IN['claude'].install_hint}, or name any program with --agent-cmd."
            )
        return name

    def _named(self, name: str) -> Agent:
        if name not in self._agents:
            self._agents[name] = self._require_usage_reporting(self._registry.named(name))
        return self._agents[name]

    def _require_usage_reporting(self, agent: Agent) -> Agent:
        if self._options.max_cost and not (agent.reports_cost or agent.usual_model):
            others = (
                "--max-tokens"
                if agent.reports_tokens
                else "--max-tokens with an agent that reports tokens, or --max-time"
            )
            raise UsageNotReported(
                f"The agent {agent.name} reports no cost, so --max-cost could not be kept. Use {others}."
            )
        if self._options.max_tokens and not agent.reports_tokens:
            raise UsageNotReported(
                f"The agent {agent.name} reports no tokens, so --max-tokens could not be kept. Use --max-time."
            )
        return agent


class NoAgentSelector(AgentSelector):
    """For what calls no agent here, such as `ralph redo`, or a cluster's coordinator."""

    def __init__(self) -> None:
        pass

    def choose(self, task: Task | None, phase: Phase) -> AgentAndModel:
        raise Refusal("With --temporal, only workers start agents.")

    def ralph_sh_prompt_name(self, task: Task) -> str | None:
        return None

    def describe(self) -> tuple[str, str]:
        return "each worker's agent", "the rights that its worker gives it"
