"""OpenAI's Codex CLI."""

import json
from collections.abc import Iterator
from typing import Any

from ralph.agents.base import Agent, AgentEvent, Call, Final, JsonLinesReader, Launch, Text, Usage
from ralph.agents.troubles import diagnose


class Codex(Agent):
    program = "codex"
    install_hint = "Install it with `npm install -g @openai/codex`"
    login_hint = "Run `codex login`"
    resuming_arguments = ("resume", "fork", "--last")
    state_paths = (".codex",)
    droppings = (".agents", ".aws", ".codex")

    def launch(self, call: Call) -> Launch:
        arguments = ["exec", "--json", "--ephemeral", "--skip-git-repo-check"]
        if call.model:
            arguments += ["--model", call.model]
        if call.schema:
            schema = call.scratch / "schema.json"
            schema.write_text(json.dumps(call.schema))
            arguments += ["--output-schema", str(schema)]
        # Without the network tests cannot bind a port, and without git's folders no git command can write.
        permissions = ["--sandbox", "workspace-write", "-c", "sandbox_workspace_write.network_access=true"]
        for git_dir in call.git_dirs:
            permissions += ["--add-dir", str(git_dir)]
        return Launch([*arguments, *self.chosen_arguments(permissions), "-"])

    def reader(self) -> JsonLinesReader:
        return CodexReader()


class CodexReader(JsonLinesReader):
    def __init__(self) -> None:
        self._last_message = ""

    def record(self, record: dict[str, Any]) -> Iterator[AgentEvent]:
        match record:
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                self._last_message = text
                yield Text(text)
            case {"type": "turn.completed", "usage": usage}:
                cached = int(usage["cached_input_tokens"])
                yield Usage(int(usage["input_tokens"]) - cached, int(usage["output_tokens"]), cached)
                yield Final(self._last_message)
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                yield diagnose(message)
