"""Amp."""

import re
from collections.abc import Iterator
from typing import Any

from ralph.agents import messages
from ralph.agents.base import Agent, AgentEvent, Call, Final, JsonLinesReader, Launch, Trouble
from ralph.agents.troubles import diagnose

_NO_KEY = re.compile(r"^(?:Error: )?(?:No API key found|Invalid or missing API key).*", re.MULTILINE)


class Amp(Agent):
    program = "amp"
    install_hint = "Install it with `npm install -g @ampcode/cli`"
    login_hint = "Run `amp login`, or set AMP_API_KEY"
    resuming_arguments = ("threads", "continue", "last")
    loop_prompt = "prompt.md"
    state_paths = (".config/amp", ".local/share/amp", ".cache/amp", ".amp")

    def launch(self, call: Call) -> Launch:
        arguments = ["--execute", "--stream-json"]
        if call.model:
            arguments += ["--mode", call.model]  # Amp has no choice of model, but its mode implies one.
        return Launch([*arguments, *self.chosen_arguments(["--dangerously-allow-all"])])

    def reader(self) -> JsonLinesReader:
        return AmpReader()


class AmpReader(JsonLinesReader):
    def stdout(self, lines: str) -> Iterator[AgentEvent]:
        yield from super().stdout(lines)
        yield from self.stderr(lines)

    def stderr(self, lines: str) -> Iterator[AgentEvent]:
        if match := _NO_KEY.search(lines):
            yield Trouble("login", match[0], give_up=True)

    def record(self, record: dict[str, Any]) -> Iterator[AgentEvent]:
        match record:
            case {"type": "assistant" | "user", "message": message}:
                yield from messages.activity(record)
                if message.get("usage"):
                    yield messages.usage(message["usage"])
            case {"type": "result", "is_error": False, "result": str(result)}:
                yield Final(result)
            case {"type": "result"}:
                yield diagnose(str(record.get("error") or record["subtype"]))
