"""Finding an agent by name, and refusing one that cannot serve."""

import os
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

from ralph.agents.amp import Amp
from ralph.agents.base import Agent, AgentSettings
from ralph.agents.claude import Claude
from ralph.agents.codex import Codex
from ralph.agents.command import CommandAgent
from ralph.agents.gemini import Gemini
from ralph.agents.opencode import Opencode
from ralph.agents.versions import packaged_version, too_old
from ralph.errors import Refusal

ENTRY_POINTS = "ralph.agents"
BUILT_IN: dict[str, type[Agent]] = {
    "claude": Claude,
    "codex": Codex,
    "opencode": Opencode,
    "gemini": Gemini,
    "amp": Amp,
}


class AgentRegistry:
    def __init__(self, settings: Mapping[str, AgentSettings], project: Path) -> None:
        self._settings = settings
        self._project = project

    def named(self, name: str) -> Agent:
        settings = self._settings.get(name, AgentSettings())
        declared = name in self._settings and (
            settings.command or settings.inherits_context or not settings.structured_output
        )
        kind = BUILT_IN.get(name) or _plugin(name) or (CommandAgent if declared else None)
        if kind is None:
            raise Refusal(f'Ralph subagent provider "{name}" is not registered')
        return self._usable(kind(name, settings))

    def for_command(self, command: str, kind: type[Agent] = CommandAgent) -> Agent:
        agent = kind("command", AgentSettings(command=command))
        if command.strip():
            agent.name = Path(_words(agent)[0]).name
        return self._usable(agent)

    def detect(self, prompt_files: Collection[str]) -> str | None:
        """An installed agent whose own loop prompt the project has, else the first that is installed."""
        agents = (kind(name, self._settings.get(name, AgentSettings())) for name, kind in BUILT_IN.items())
        installed = [agent for agent in agents if find_program(agent, self._project)]
        best = min(installed, key=lambda agent: agent.loop_prompt not in prompt_files, default=None)
        return best.name if best else None

    def _usable(self, agent: Agent) -> Agent:
        provider = f'Ralph subagent provider "{agent.name}"'
        if not agent.settings.structured_output:
            raise Refusal(f"{provider} does not support structured output")
        program, *arguments = (*_words(agent), *agent.settings.args)
        known = BUILT_IN.get(Path(program).name, agent)  # A built-in program may be started as a plain command.
        resuming, agent.state_paths = known.resuming_arguments, agent.state_paths or known.state_paths
        agent.provider_hosts = agent.provider_hosts or known.provider_hosts
        if agent.settings.inherits_context or any(word.partition("=")[0] in resuming for word in arguments):
            raise Refusal(f"{provider} inherits parent context; Ralph requires a fresh provider")
        if not (path := find_program(agent, self._project)):
            raise Refusal(f'Cannot find the program "{program}" for the agent {agent.name}. {agent.install_hint}.')
        # Permissions of the user's own may be how they make an older version work.
        if agent.settings.permissions is None and (message := too_old(agent, packaged_version(agent, path))):
            raise Refusal(message)
        agent.path = path if os.sep in program else None  # Absolute, since a checkout may lack the program.
        return agent


def find_program(agent: Agent, project: Path) -> str | None:
    program = os.path.expanduser(_words(agent)[0])  # noqa: PTH111  A path would lose its "./".
    return shutil.which(str(project / program) if os.sep in program else program)


def _words(agent: Agent) -> list[str]:
    try:
        return agent.command or [""]
    except ValueError as error:
        raise Refusal(f"Cannot split the agent's command {agent.settings.command!r}: {error}.") from error


def _plugin(name: str) -> type[Agent] | None:
    from importlib.metadata import entry_points  # Slow to import, and seldom needed.

    for entry in entry_points(group=ENTRY_POINTS, name=name):
        try:
            kind = entry.load()
        except Exception as error:
            raise Refusal(f'The plugin for the agent "{name}" failed to load: {error!r}') from error
        if not (isinstance(kind, type) and issubclass(kind, Agent)):
            raise Refusal(f'The plugin for the agent "{name}" ({entry.value}) is not an Agent subclass.')
        return kind
    return None
