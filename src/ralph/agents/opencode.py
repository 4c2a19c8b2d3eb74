"""opencode."""

from collections.abc import Iterator
from typing import Any

from ralph.agents.base import Agent, AgentEvent, Call, Final, JsonLinesReader, Launch, Text


class Opencode(Agent):
    program = "opencode"
    install_hint = "Install it with `npm install -g opencode-ai`"
    login_hint = "Run `opencode auth login`"
    reports_cost = True
    resuming_arguments = ("--continue", "-c", "--session", "-s", "--fork")
    state_paths = (".local/share/opencode", ".local/state/opencode", ".cache/opencode", ".config/opencode")

    def launch(self, call: Call) -> Launch:
        # Given no title it pays a model to write one. Its retries show only in its log.
        arguments = ["run", "--format", "json", f"--title={call.title}", "--print-logs"]
        if call.model:
            arguments += ["--model", call.model]
        return Launch([*arguments, *self.chosen_arguments(["--auto"])])

    def reader(self) -> JsonLinesReader:
        return OpencodeReader()


class OpencodeReader(JsonLinesReader):
    def __init__(self) -> None:
        self._said: list[str] = []

    def record(self, record: dict[str, Any]) -> Iterator[AgentEvent]:
        match record:
            case {"type": "step_start"}:
                self._said = []
            case {"type": "text", "part": {"text": str(text)}}:
                self._said.append(text)
                yield Text(text)
            case {"type": "step_finish", "part": {"reason": "stop"}}:
                yield Final("\n".join(self._said))
