"""Google's Gemini CLI."""

from collections.abc import Iterator
from typing import Any

from ralph.agents.base import Agent, AgentEvent, Call, Final, JsonLinesReader, Launch


class Gemini(Agent):
    program = "gemini"
    install_hint = "Install it with `npm install -g @google/gemini-cli`"
    login_hint = "Run `gemini` and sign in, or set GEMINI_API_KEY"
    resuming_arguments = ("--resume", "-r", "--session-file")
    state_paths = (".gemini",)

    def launch(self, call: Call) -> Launch:
        # The prompt flag makes it headless. Its text must not be empty, and is added after stdin.
        arguments = ["--output-format", "stream-json", "--skip-trust", "--prompt", "Begin."]
        if call.model:
            arguments += ["--model", call.model]
        return Launch([*arguments, *self.chosen_arguments(["--approval-mode", "yolo"])])

    def reader(self) -> JsonLinesReader:
        return GeminiReader()


class GeminiReader(JsonLinesReader):
    def __init__(self) -> None:
        self._said: list[str] = []

    def record(self, record: dict[str, Any]) -> Iterator[AgentEvent]:
        match record:
            case {"type": "message", "role": "assistant", "content": str(delta)}:
                self._said.append(delta)
            case {"type": "tool_result"}:
                self._said = []
            case {"type": "result", "status": "success"}:
                yield Final("".join(self._said))
