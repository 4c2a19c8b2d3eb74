"""Claude Code."""

import json
import os
import time
from collections.abc import Iterator
from typing import Any

from ralph.agents import base, messages
from ralph.agents.base import Agent, AgentEvent, Call, Final, JsonLinesReader, Launch, Trouble, TroubleKind, figure
from ralph.agents.claude_usage import ClaudeUsage
from ralph.agents.tools import tool_detail
from ralph.agents.troubles import Retries, diagnose, kind_from_message

_PERMISSIONS = ["--permission-mode", "acceptEdits", "--allowedTools", "Bash"]

_DEFAULT_ENV = {
    # A test suite must be waited for, not moved to the background after two minutes.
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    "BASH_DEFAULT_TIMEOUT_MS": "600000",
    "BASH_MAX_TIMEOUT_MS": "1800000",
    # Its automatic memory would carry context from one round into the next.
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    # It would send the model any file that the prompt names after an @, such as .env in a check's output.
    "CLAUDE_CODE_DISABLE_FILE_MENTIONS": "1",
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
    package = "@anthropic-ai/claude-code"
    oldest_version = "2.0.64"  # For --no-session-persistence.
    reports_cost = True
    usual_model = "claude-opus-5-5"
    resuming_arguments = ("--continue", "-c", "--resume", "-r", "--from-pr", "--teleport")
    loop_prompt = "CLAUDE.md"
    state_paths = (".claude", ".claude.json")
    # It renews a sign-in at the second, and older versions do at the third.
    provider_hosts = ("api.anthropic.com", "platform.claude.com", "console.anthropic.com", "$ANTHROPIC_BASE_URL")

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
        return ClaudeReader(may_run_commands=self.settings.permissions is None)


class ClaudeReader(JsonLinesReader):
    def __init__(self, *, may_run_commands: bool) -> None:
        self._may_run_commands = may_run_commands
        self._retries = Retries()
        self._error_kind: TroubleKind | None = None
        self._resets_at: float | None = None
        self._usage = ClaudeUsage()
        self._running: dict[str, base.ToolCall] = {}
        self._denied_calls: set[str] = set()

    def record(self, record: dict[str, Any]) -> Iterator[AgentEvent]:
        yield from self._usage.added_by(record)
        match record:
            case {"type": "assistant", "error": str(error)}:  # An API error, sent as a message.
                self._error_kind = _ERROR_KINDS.get(error)
            case {"type": "assistant" | "user"}:
                self._retries.reset()
                self._error_kind = None
                yield from self._following_tools(messages.events_in(record))
            case {"type": "stream_event", "event": event}:
                self._retries.reset()
                if event["type"] == "content_block_start":
                    yield base.Text("")
            case {"type": "system", "subtype": "api_retry"}:
                yield from self._retries.failed(_retried(record))
            case {"subtype": "permission_denied", "tool_use_id": str(id)} if call := self._running.get(id):
                self._denied_calls.add(id)  # Told now, since a call that is cut off has no result.
                yield self._denied(call.name, call.detail, record.get("decision_reason_type"))
            case {"type": "rate_limit_event", "rate_limit_info": limit}:
                # On paid extra usage it says "rejected" of requests that succeed.
                is_limited = limit["status"] == "rejected" and not limit.get("isUsingOverage")
                self._resets_at = figure(limit, "resetsAt") or None if is_limited else None
            case {"type": "result"}:
                self._retries.reset()
                yield from self._other_denials(record)
                yield self._outcome(record)

    def end(self, exit_code: int | None) -> list[Trouble]:
        return self._retries.unresolved()

    def _following_tools(self, events: Iterator[AgentEvent]) -> Iterator[AgentEvent]:
        for event in events:
            if isinstance(event, base.ToolCall):
                self._running[event.id] = event
            elif isinstance(event, base.ToolEnd):
                self._running.pop(event.id, None)
            yield event

    def _other_denials(self, result: dict[str, Any]) -> Iterator[base.Denied]:
        for denial in result.get("permission_denials") or []:
            if denial.get("tool_use_id") not in self._denied_calls:
                yield self._denied(str(denial.get("tool_name")), tool_detail(denial.get("tool_input")), None)

    def _denied(self, tool: str, detail: str, reason: str | None) -> base.Denied:
        if reason == "rule":
            remedy = "A rule in Claude Code's own settings forbids that."
        elif reason == "workingDir":
            remedy = 'To allow it, add "--add-dir" and that folder to "agents.claude.args".'
        elif reason == "safetyCheck" or (tool == "Bash" and self._may_run_commands):
            remedy = (
                "Claude Code guards files such as .npmrc and .husky/. Make that change yourself, or set "
                '"agents.claude.permissions" to ["--permission-mode", "bypassPermissions"], unless you are root.'
            )
        else:
            remedy = f'To allow it, add "--allowedTools", "{tool}" to "agents.claude.args".'
        return base.Denied(detail or tool, remedy)

    def _outcome(self, result: dict[str, Any]) -> Final | Trouble:
        subtype = result.get("subtype", "success")
        if subtype == "success" and not result.get("is_error"):
            return Final(str(result.get("result") or ""), result.get("structured_output"))
        message = str(result.get("result") or "; ".join(result.get("errors") or []) or subtype)
        if subtype == "error_max_budget_usd":
            return Trouble("budget", message)
        if subtype != "success":  # Only API failures come as a "success" that is an error.
            return Trouble("error", message)
        return self._api_trouble(message, result.get("api_error_status"))

    def _api_trouble(self, message: str, status: int | None) -> Trouble:
        """A usage limit's reset applies only to a request that was refused for a limit, and not to other errors."""
        if self._resets_at and (self._error_kind == "limit" or status == 429):
            return Trouble("limit", message, self._resets_at)
        lasts = kind_from_message(message) in ("setup", "credit")  # It calls every 429 a rate limit.
        return diagnose(message, status, kind=None if lasts else self._error_kind)


def _retried(retry: dict[str, Any]) -> Trouble:
    status, next_try = retry["error_status"], time.time() + figure(retry, "retry_delay_ms") / 1000
    if status is None:
        return Trouble("outage", "Claude Code cannot reach its API", next_try)
    message = f"API Error: {status} ({retry.get('error')})"
    return diagnose(message, status, kind=_ERROR_KINDS.get(retry.get("error", "")), resets_at=next_try)
