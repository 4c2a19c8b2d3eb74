"""Claude Code."""

import json
import os
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

from ralph.agents import base, messages
from ralph.agents.base import Agent, AgentEvent, Call, Final, JsonLinesReader, Launch, Trouble, TroubleKind, figure
from ralph.agents.tools import tool_detail
from ralph.agents.troubles import Retries, diagnose

_PERMISSIONS = ["--permission-mode", "acceptEdits", "--allowedTools", "Bash"]

_DEFAULT_ENV = {
    # A test suite must be waited for, not moved to the background after two minutes.
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    "BASH_DEFAULT_TIMEOUT_MS": "600000",
    "BASH_MAX_TIMEOUT_MS": "1800000",
    # Its automatic memory would carry context from one round into the next.
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
}

_ERROR_KINDS: dict[str, TroubleKind] = {
    "authentication_failed": "login",
    "billing_error": "credit",
    "rate_limit": "limit",
    "server_error": "outage",
}


class Claude(Agent):
    program = "claude"
    install_hint = "Install it with `npm install -g @anthropic-ai/claude-code`"
    login_hint = "Run `claude auth login`, or set ANTHROPIC_API_KEY"
    reports_cost = True
    resuming_arguments = ("--continue", "-c", "--resume", "-r", "--from-pr", "--teleport")
    loop_prompt = "CLAUDE.md"
    state_paths = (".claude", ".claude.json")

    def launch(self, call: Call) -> Launch:
        arguments = ["-p", "--output-format", "stream-json", "--verbose", "--no-session-persistence"]
        arguments.append("--include-partial-messages")  # Without it, a long reply looks like a hang.
        if call.model:
            arguments += ["--model", call.model]
        if call.schema:
            arguments += ["--json-schema", json.dumps(call.schema)]
        if call.max_cost is not None:
            arguments += ["--max-budget-usd", f"{max(call.max_cost, 0.0001):.4f}"]
        env: dict[str, str | None] = {name: os.environ.get(name, value) for name, value in _DEFAULT_ENV.items()}
        env["CLAUDECODE"] = None  # Older versions refuse to start inside another Claude Code.
        return Launch([*arguments, *self.chosen_arguments(_PERMISSIONS)], env)

    def reader(self) -> JsonLinesReader:
        return ClaudeReader()


class ClaudeReader(JsonLinesReader):
    def __init__(self) -> None:
        self._retries = Retries()
        self._error_kind: TroubleKind | None = None
        self._resets_at: float | None = None
        self._tokens: Counter[str] = Counter()
        self._cost = 0.0

    def record(self, record: dict[str, Any]) -> Iterator[AgentEvent]:
        match record:
            case {"type": "assistant", "error": str(error)}:  # An API error, sent as a message.
                self._error_kind = _ERROR_KINDS.get(error)
            case {"type": "assistant" | "user"}:
                self._retries.reset()
                self._error_kind = None
                yield from messages.events_in(record)
            case {"type": "stream_event"}:
                self._retries.reset()
            case {"type": "system", "subtype": "api_retry"}:
                yield from self._retries.failed(_retried(record))
            case {"type": "rate_limit_event", "rate_limit_info": limit}:
                self._resets_at = float(limit["resetsAt"]) if limit["status"] == "rejected" else None
            case {"type": "result"}:
                self._retries.reset()
                yield self._new_usage(record)
                for denial in record.get("permission_denials") or []:
                    yield base.Denied(tool_detail(denial.get("tool_input")) or str(denial.get("tool_name")))
                yield self._outcome(record)

    def end(self, exit_code: int | None) -> list[Trouble]:
        return self._retries.unresolved()

    def _new_usage(self, result: dict[str, Any]) -> base.Usage:
        """The usage since the last result, as each has running totals. Only `modelUsage` counts subagents."""
        tokens: Counter[str] = Counter()
        for model in (result.get("modelUsage") or {}).values():
            tokens["input"] += figure(model, "inputTokens", "cacheCreationInputTokens")
            tokens["output"] += figure(model, "outputTokens")
            tokens["cached"] += figure(model, "cacheReadInputTokens")
        if not tokens:  # Older versions have only `usage`, which is for this result alone.
            usage, tokens = messages.usage(result.get("usage")), self._tokens.copy()
            tokens.update(input=usage.input_tokens, output=usage.output_tokens, cached=usage.cached_tokens)
        cost = max(float(result.get("total_cost_usd") or 0), self._cost)
        new = tokens - self._tokens
        added = base.Usage(new["input"], new["output"], new["cached"], cost - self._cost)
        self._tokens, self._cost = tokens, cost
        return added

    def _outcome(self, result: dict[str, Any]) -> Final | Trouble:
        subtype = result.get("subtype", "success")
        if subtype == "success" and not result.get("is_error"):
            return Final(str(result.get("result") or ""), result.get("structured_output"))
        message = str(result.get("result") or "; ".join(result.get("errors") or []) or subtype)
        if subtype == "error_max_budget_usd":
            return Trouble("budget", message)
        if subtype != "success":  # Only API failures come as a "success" that is an error.
            return Trouble("error", message)
        status = result.get("api_error_status")
        return diagnose(
            message, status, kind=self._error_kind or ("limit" if self._resets_at else None), resets_at=self._resets_at
        )


def _retried(retry: dict[str, Any]) -> Trouble:
    status, next_try = retry["error_status"], time.time() + figure(retry, "retry_delay_ms") / 1000
    if status is None:
        return Trouble("outage", "Claude Code cannot reach its API", next_try)
    message = f"API Error: {status} ({retry.get('error')})"
    return diagnose(message, status, kind=_ERROR_KINDS.get(retry.get("error", "")), resets_at=next_try)
