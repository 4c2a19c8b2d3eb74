"""Feeding a reader what its program would print."""

import json
from dataclasses import dataclass

from ralph.agents.base import Agent, AgentEvent, AgentSettings, Final, Text, Trouble


@dataclass(frozen=True)
class Stderr:
    line: str


Line = dict | str | Stderr


def read_live(agent: type[Agent], *lines: Line) -> list[AgentEvent]:
    """The events while the program is still running."""
    return _feed(agent(agent.program, AgentSettings()).reader(), lines)


def read(agent: type[Agent], *lines: Line, exit_code: int | None = 0) -> list[AgentEvent]:
    reader = agent(agent.program, AgentSettings()).reader()
    return [*_feed(reader, lines), *reader.end(exit_code)]


def ending(agent: type[Agent], *lines: Line, exit_code: int | None = 0) -> Final | Trouble | None:
    """What decides the call."""
    endings = only(Final | Trouble, read(agent, *lines, exit_code=exit_code))
    return endings[-1] if endings else None


def gives_up(agent: type[Agent], *lines: Line) -> bool:
    return any(trouble.give_up for trouble in only(Trouble, read_live(agent, *lines)))


def is_busy(agent: type[Agent], *lines: Line) -> bool:
    reader = agent(agent.program, AgentSettings()).reader()
    _feed(reader, lines)
    return reader.busy


def only(kind, events: list[AgentEvent]) -> list:
    return [event for event in events if isinstance(event, kind)]


def _feed(reader, lines) -> list[AgentEvent]:
    events = []
    for line in lines:
        if isinstance(line, Stderr):
            events += reader.stderr(line.line + "\n")
        else:
            events += reader.stdout((line if isinstance(line, str) else json.dumps(line)) + "\n")
    return [event for event in events if event != Text("")]
