"""Google's Gemini CLI."""

from collections.abc import Iterator
from typing import Any

from ralph.agents import base
from ralph.agents.base import Agent, AgentEvent, Call, Final, JsonLinesReader, Launch, Trouble, figure
from ralph.agents.tools import tool_detail
from ralph.agents.troubles import diagnose

_EXIT_NOT_LOGGED_IN = 41
_STATUS_BY_EXIT_CODE: dict[int | None, int] = {
    status % 256: status for status in (401, 402, 403, 408, 429, 500, 502, 503, 504)
}
_WITHHELD_TOOLS = ("run_shell_command", "write_file", "replace")  # Gemini hides these unless approved.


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
        self._deltas: list[str] = []
        self._running: dict[str, base.ToolCall] = {}
        self._warning = ""  # Its last warning, unless the model has carried on since.
        self._failure = ""

    def record(self, record: dict[str, Any]) -> Iterator[AgentEvent]:
        match record:
            case {"type": "message", "role": "assistant", "content": str(delta)}:
                self._deltas.append(delta)
                self._warning = ""
            case {"type": "tool_use", "tool_id": str(id), "tool_name": str(name)}:
                if said := self._take_message():
                    yield base.Text(said)
                self._running[id] = base.ToolCall(id, name, tool_detail(record.get("parameters")))
                yield self._running[id]
            case {"type": "tool_result", "tool_id": str(id)}:
                if said := self._take_message():
                    yield base.Text(said)
                yield base.ToolEnd(id)
                call = self._running.pop(id)
                if _was_refused(call, record.get("error", {}).get("type")):
                    yield base.Denied(call.detail or call.name)
            case {"type": "error", "message": str(message)}:
                self._warning = message
            case {"type": "result"}:
                yield from self._result(record)

    def end(self, exit_code: int | None) -> Iterator[Trouble]:
        if exit_code == _EXIT_NOT_LOGGED_IN:
            yield Trouble("login", self._failure or "Gemini CLI has no credentials")
        elif self._failure:  # Only the exit code tells the HTTP status.
            yield diagnose(self._failure, _STATUS_BY_EXIT_CODE.get(exit_code))

    def _result(self, result: dict[str, Any]) -> Iterator[AgentEvent]:
        if answer := self._take_message():
            yield base.Text(answer)
        if stats := result.get("stats"):
            prompt, cached = figure(stats, "input_tokens"), figure(stats, "cached")
            # Its count of output leaves out thinking, which the total has.
            yield base.Usage(
                prompt - cached, max(figure(stats, "total_tokens") - prompt, figure(stats, "output_tokens")), cached
            )
        if error := result.get("error"):
            self._failure = str(error["message"])
        elif result["status"] == "success" and answer and not self._warning:
            yield Final(answer)
        else:  # It also calls it a success when it stops a looping model, or drops a prompt that is too long.
            yield Trouble("error", self._warning or "Gemini CLI ended without an answer")

    def _take_message(self) -> str:
        message, self._deltas = "".join(self._deltas).strip(), []
        return message


def _was_refused(call: base.ToolCall, error: str | None) -> bool:
    return error == "policy_violation" or (error == "tool_not_registered" and call.name in _WITHHELD_TOOLS)
