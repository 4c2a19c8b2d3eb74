"""An agent as a plugin: a program called `acme` that prints one JSON object on each line."""

from collections.abc import Iterator
from typing import Any

from ralph.agents.base import Agent, AgentEvent, Call, Final, JsonLinesReader, Launch, Text
from ralph.agents.troubles import diagnose


class Acme(Agent):
    program = "acme"
    login_hint = "Run `acme login`"
    reports_tokens = False

    def launch(self, call: Call) -> Launch:
        return Launch(["--json", *self.chosen_arguments(["--allow-all"])])

    def reader(self) -> JsonLinesReader:
        return AcmeReader()


class AcmeReader(JsonLinesReader):
    def record(self, record: dict[str, Any]) -> Iterator[AgentEvent]:
        match record:
            case {"type": "progress", "text": text}:
                yield Text(text)
            case {"type": "answer", "text": text}:
                yield Final(text)
            case {"type": "error", "message": message, "status": status}:
                yield diagnose(message, status)
