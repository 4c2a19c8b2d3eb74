"""Counting Claude Code's usage as its stream comes, so that a call which is cut off is still counted."""

from collections import Counter
from typing import Any

from ralph.agents import messages
from ralph.agents.base import Usage, figure


class ClaudeUsage:
    """Several records repeat a message's counts, and each result has running totals. Only what is new is given."""

    def __init__(self) -> None:
        self._counted: Counter[str] = Counter()
        self._at_last_result: Counter[str] = Counter()
        self._cost = 0.0
        self._latest: dict[str | None, tuple[str, str | None, Counter[str]]] = {}  # By subagent: id, model, tokens.

    def added_by(self, record: dict[str, Any]) -> list[Usage]:
        subagent = record.get("parent_tool_use_id")
        match record:
            case {"type": "result"}:
                return [self._settle(record)]
            case {"type": "assistant", "message": {"id": str(id), "usage": counts} as message} | {
                "event": {"type": "message_start", "message": {"id": str(id), "usage": counts} as message}
            }:
                if subagent not in self._latest or self._latest[subagent][0] != id:
                    self._latest[subagent] = id, str(message.get("model") or "") or None, Counter()
                # Until its end, a message's count of output is only a placeholder.
                return self._count(subagent, counts | {"output_tokens": 0})
            case {"event": {"type": "message_delta", "usage": counts}} if subagent in self._latest:
                return self._count(subagent, counts)
        return []

    def _count(self, subagent: str | None, counts: object) -> list[Usage]:
        _, model, known = self._latest[subagent]
        new = _tokens(counts) - known
        known.update(new)
        self._counted += new
        return [Usage(new["input"], new["output"], new["cached"], model=model)] if new else []

    def _settle(self, result: dict[str, Any]) -> Usage:
        """The cost, and the tokens that the stream did not show. Only `modelUsage` counts subagents."""
        total: Counter[str] = Counter()
        for model in (result.get("modelUsage") or {}).values():
            total["input"] += figure(model, "inputTokens", "cacheCreationInputTokens")
            total["output"] += figure(model, "outputTokens")
            total["cached"] += figure(model, "cacheReadInputTokens")
        if not total:  # Older versions have only `usage`, which is for this result alone.
            total = self._at_last_result + _tokens(result.get("usage"))
        cost = max(float(result.get("total_cost_usd") or 0), self._cost)
        new, new_cost = total - self._counted, cost - self._cost
        self._counted, self._at_last_result, self._cost = self._counted + new, total, cost
        return Usage(new["input"], new["output"], new["cached"], new_cost)


def _tokens(counts: object) -> Counter[str]:
    usage = messages.usage(counts)
    return Counter(input=usage.input_tokens, output=usage.output_tokens, cached=usage.cached_tokens)
