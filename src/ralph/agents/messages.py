"""The stream of Anthropic-style messages that both Claude Code and Amp print."""

from collections.abc import Iterator
from typing import Any

from ralph.agents.base import AgentEvent, Text, ToolCall, ToolEnd, Usage
from ralph.agents.tools import tool_detail


def activity(record: dict[str, Any]) -> Iterator[AgentEvent]:
    """What an `assistant` or `user` record shows. A user's text is the prompt, echoed."""
    for block in record["message"]["content"]:
        match record["type"], block:
            case "assistant", {"type": "text", "text": str(text)} if text.strip():
                yield Text(text)
            case "assistant", {"type": "tool_use", "id": str(id), "name": str(name)}:
                yield ToolCall(id, name, tool_detail(block.get("input")))
            case "user", {"type": "tool_result", "tool_use_id": str(id)}:
                yield ToolEnd(id)


def usage(counts: dict[str, Any], cost: float | None = None) -> Usage:
    written_to_cache = int(counts.get("cache_creation_input_tokens") or 0)
    return Usage(
        input_tokens=int(counts.get("input_tokens") or 0) + written_to_cache,
        output_tokens=int(counts.get("output_tokens") or 0),
        cached_tokens=int(counts.get("cache_read_input_tokens") or 0),
        cost=cost,
    )
