"""The stream of Anthropic-style messages that both Claude Code and Amp print."""

from collections.abc import Iterator
from typing import Any

from ralph.agents.base import AgentEvent, Text, ToolCall, ToolEnd, Usage, figure
from ralph.agents.tools import tool_detail

_REPORT_TOOL = "StructuredOutput"  # Calling it is how Claude Code answers, and no part of the work.


def events_in(record: dict[str, Any]) -> Iterator[AgentEvent]:
    """The events in an `assistant` or `user` record. A user's text is left out: it only echoes the prompt."""
    for block in record["message"]["content"]:
        match record["type"], block:
            case "assistant", {"type": "text", "text": str(text)} if text.strip():
                yield Text(text)
            case "assistant", {"type": "tool_use", "id": str(id), "name": str(name)} if name != _REPORT_TOOL:
                yield ToolCall(id, name, tool_detail(block.get("input")))
            case "user", {"type": "tool_result", "tool_use_id": str(id)}:
                yield ToolEnd(id)


def usage(counts: object) -> Usage:
    return Usage(
        input_tokens=figure(counts, "input_tokens", "cache_creation_input_tokens"),
        output_tokens=figure(counts, "output_tokens"),
        cached_tokens=figure(counts, "cache_read_input_tokens"),
    )
