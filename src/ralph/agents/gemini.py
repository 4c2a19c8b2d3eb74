"""Google's Gemini CLI."""

import json
from collections.abc import Iterator
from pathlib import Path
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
    package = "@google/gemini-cli"
    oldest_version = "0.43.0"  # For --session-file.
    usual_model = "gemini-3.1-pro-preview"
    resuming_arguments = ("--resume", "-r", "--session-file")
    state_paths = (".gemini",)
    provider_hosts = (
        *(f"{service}.googleapis.com" for service in ("generativelanguage", "cloudcode-pa", "aiplatform", "oauth2")),
        *("$GOOGLE_GEMINI_BASE_URL", "$GOOGLE_VERTEX_BASE_URL", "$CODE_ASSIST_ENDPOINT"),
    )

    def launch(self, call: Call) -> Launch:
        # The prompt flag makes it headless. Its text must not be empty, and is added after stdin.
        arguments = ["--output-format", "stream-json", "--skip-trust", "--prompt", "Begin."]
        if call.model:
            arguments += ["--model", call.model]
        stdin = None
        if "@" in call.prompt or call.prompt.startswith("/"):
            arguments += ["--session-file", str(_session_that_holds(call))]
            stdin = ""
        return Launch([*arguments, *self.chosen_arguments(["--approval-mode", "yolo"])], stdin=stdin)

    def reader(self) -> JsonLinesReader:
        return GeminiReader()


def _session_that_holds(call: Call) -> Path:
    """Writes a new conversation whose only message is the prompt.

    On stdin, Gemini CLI reads `@word` as a file to look for and `/word` as a command, and nothing turns that off.
    It leaves an imported message as it is, but drops one that starts like a command, so a heading comes first.
    """
    content = [{"text": "Your instructions:"}, {"text": call.prompt}]
    messages = [{"id": "prompt", "type": "user", "content": content}]
    file = call.scratch / "session.json"
    file.write_text(json.dumps({"sessionId": "ralph", "projectHash": "ralph", "messages": messages}))
    return file


class GeminiReader(JsonLinesReader):
    def __init__(self) -> None:
        self._deltas: list[str] = []
        self._running: dict[str, base.ToolCall] = {}
        self._warning = ""  # Its last warning, unless the model has carried on since.
        self._failure = ""

    def record(self, record: dict[str, Any]) -> Iterator[AgentEvent]:
        match record:
            case {"type": "init"}:
                self.busy = True  # It never prints reasoning.
            case {"type": "message", "role": "assistant", "content": str(delta)}:
                self._deltas.append(delta)
                self._warning = ""
                yield base.Text("")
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
        stats = result.get("stats") or {}
        for model, counts in (stats.get("models") or ({None: stats} if stats else {})).items():
            prompt, cached = figure(counts, "input_tokens"), figure(counts, "cached")
            # Its count of output leaves out thinking, which the total has.
            output = max(figure(counts, "total_tokens") - prompt, figure(counts, "output_tokens"))
            yield base.Usage(prompt - cached, output, cached, model=model)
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
