"""What the scripted model is asked, and what it can answer, whichever API carries it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Request:
    prompt: str  # All that the user said, with whatever the program wrapped around it.
    results: list[str]  # What each tool call so far returned.
    tools: dict[str, Any]  # The JSON Schema of each tool on offer, by name.
    schema: dict[str, Any] | None  # What the answer must fit, if the program says.
    model: str
    body: dict[str, Any] = field(repr=False)

    @property
    def turn(self) -> int:
        """0 in a fresh conversation, and one more after each tool call."""
        return len(self.results)


@dataclass(frozen=True)
class Say:
    text: str


@dataclass(frozen=True)
class Shell:
    """Run a command with the program's own shell tool."""

    command: str


@dataclass(frozen=True)
class Tool:
    """Call the tool whose name ends in `name`, since each program prefixes MCP tools in its own way."""

    name: str
    arguments: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Report:
    """Answer with a JSON object: as structured output where the program asks for that, else as text."""

    value: dict[str, Any]


@dataclass(frozen=True)
class Fail:
    """An HTTP error, in the API's own envelope. `details` go inside its `error` object.

    With status 200 it comes as an event in the stream.
    """

    status: int
    message: str = "Scripted failure"
    headers: dict[str, str] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Filtered:
    """An answer that the provider's content filter ends."""


@dataclass(frozen=True)
class Served:
    """A good reply, with these headers. The stream opens, and is then silent until `after` returns."""

    reply: "Reply"
    headers: dict[str, str] = field(default_factory=dict)
    after: Callable[[], object] = lambda: None


Reply = Say | Shell | Tool | Report | Fail | Filtered | Served
Script = Callable[[Request], Reply]


def complete(summary: str = "Did the work", **more: Any) -> Report:
    report = {
        "status": "complete",
        "summary": summary,
        "evidence": ["Ran it"],
        "nextSteps": [],
        "blocker": "",
    }
    return Report(report | more)


def steps(*replies: Reply) -> Script:
    """One reply a turn, from the start in every fresh conversation. The last one repeats."""
    return lambda request: replies[min(request.turn, len(replies) - 1)]
