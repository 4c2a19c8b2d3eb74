"""Claude Code."""

import json
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ralph.agents import messages
from ralph.agents.base import Agent, AgentEvent, Call, Denied, Final, JsonLinesReader, Launch, Trouble
from ralph.agents.tools import tool_detail
from ralph.agents.troubles import diagnose

_PERMISSIONS = ["--permission-mode", "acceptEdits", "--allowedTools", "Bash"]
_COMMAND_TIMEOUT_MS = str(30 * 60 * 1000)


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
        arguments.append("--include-partial-messages")  # Or a long reply would look like a hang.
        if call.model:
            arguments += ["--model", call.model]
        if call.schema:
            arguments += ["--json-schema", json.dumps(call.schema)]
        if call.max_cost is not None:
            arguments += ["--max-budget-usd", f"{max(call.max_cost, 0.0001):.4f}"]
        env = {
            "CLAUDECODE": None,  # Older versions refuse to start inside another Claude Code.
            "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
            "BASH_DEFAULT_TIMEOUT_MS": os.environ.get("BASH_DEFAULT_TIMEOUT_MS", _COMMAND_TIMEOUT_MS),
        }
        return Launch([*arguments, *self.chosen_arguments(_PERMISSIONS)], env)

    def reader(self) -> JsonLinesReader:
        return ClaudeReader()


class ClaudeReader(JsonLinesReader):
    def __init__(self) -> None:
        self._cost = 0.0
        self._resets_at: float | None = None

    def record(self, record: dict[str, Any]) -> Iterator[AgentEvent]:
        match record:
            case {"type": "assistant" | "user"} if not record.get("error"):
                yield from messages.activity(record)
            case {"type": "system", "subtype": "api_retry", "error_status": 401}:
                yield Trouble("login", "The provider answered 401", give_up=True)
            case {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": at}}:
                self._resets_at = float(at)
            case {"type": "result"}:
                cost, self._cost = record["total_cost_usd"] - self._cost, record["total_cost_usd"]
                yield messages.usage(record["usage"], cost)
                for denial in record.get("permission_denials", []):
                    yield Denied(tool_detail(denial["tool_input"]) or denial["tool_name"])
                if record["is_error"]:
                    trouble = diagnose(str(record.get("result")), record.get("api_error_status"))
                    yield replace(trouble, resets_at=self._resets_at or trouble.resets_at)
                else:
                    yield Final(record["result"], record.get("structured_output"))
