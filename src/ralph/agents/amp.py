"""Amp."""

import re
from collections.abc import Iterator
from typing import Any

from ralph.agents import messages
from ralph.agents.base import Agent, AgentEvent, Call, Final, JsonLinesReader, Launch, Trouble
from ralph.agents.troubles import diagnose

# Anchored to the start of a line, so that text inside a JSON record cannot match.
_NO_KEY = re.compile(
    r"^(?:Error: )?((?:No API key found|Invalid or missing API key|(?:Access token|Session) expired).*)", re.MULTILINE
)
_FATAL_ERROR = re.compile(r"^Error: (.+)", re.MULTILINE)


class Amp(Agent):
    program = "amp"
    install_hint = "Install it with `npm install -g @ampcode/cli`"
    login_hint = "Run `amp login`, or set AMP_API_KEY"
    resuming_arguments = ("threads", "continue", "last")
    loop_prompt = "prompt.md"
    state_paths = (".config/amp", ".local/share/amp", ".cache/amp", ".amp")
    provider_hosts = ("ampcode.com", "auth.ampcode.com", "production.ampworkers.com", "$AMP_URL")

    def launch(self, call: Call) -> Launch:
        arguments = ["--execute", "--stream-json"]
        if call.model:
            arguments += ["--mode", call.model]  # Amp has no choice of model, but its mode implies one.
        return Launch([*arguments, *self.chosen_arguments(["--dangerously-allow-all"])])

    def reader(self) -> JsonLinesReader:
        return AmpReader()


class AmpReader(JsonLinesReader):
    def __init__(self) -> None:
        self._fatal_error = ""
        self._has_result = False

    def stdout(self, lines: str) -> Iterator[AgentEvent]:
        yield from super().stdout(lines)
        yield from _login_trouble(lines)

    def stderr(self, lines: str) -> Iterator[Trouble]:
        if error := _FATAL_ERROR.search(lines):
            self._fatal_error = error[1]
        yield from _login_trouble(lines)

    def record(self, record: dict[str, Any]) -> Iterator[AgentEvent]:
        match record:
            case {"type": "system", "subtype": "init"}:
                self.busy = True  # It prints only whole messages.
            case {"type": "assistant" | "user", "message": message}:
                yield from messages.events_in(record)
                if message.get("usage"):
                    yield messages.usage(message["usage"])
            case {"type": "result", "result": str(result)} if not record.get("is_error"):
                self._has_result = True
                yield Final(result)
            case {"type": "result"} | {"type": "system", "error": _}:
                self._has_result = True
                yield diagnose(str(record.get("error") or record.get("result") or record.get("subtype")))

    def end(self, exit_code: int | None) -> Iterator[Trouble]:
        if exit_code and self._fatal_error and not self._has_result:
            yield diagnose(self._fatal_error)


def _login_trouble(lines: str) -> Iterator[Trouble]:
    """Ends Amp if it has no key: it would start to log in, and take the prompt for the login code."""
    if found := _NO_KEY.search(lines):
        yield Trouble("login", found[1], give_up=True)
