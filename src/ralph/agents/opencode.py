"""opencode."""

import os
import re
import time
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from ralph.agents import base
from ralph.agents.base import Agent, AgentEvent, Call, Final, JsonLinesReader, Launch, Trouble, figure
from ralph.agents.resets import reset_in_headers
from ralph.agents.tools import tool_detail
from ralph.agents.troubles import Retries, diagnose

_COMMAND_TIMEOUT = "OPENCODE_EXPERIMENTAL_BASH_DEFAULT_TIMEOUT_MS"  # Two minutes is too short for a test suite.
_REFUSALS = ("The user rejected permission", "The user has specified a rule")
_LASTING_LIMIT = re.compile(r"usage[ _](limit|exceeded)", re.IGNORECASE)

# Anchored, because other lines of its log quote the model's commands.
_LOG_LINE = re.compile(
    r"^timestamp=\S+ level=\w+ run=\S+ "
    r'message=(?P<event>stream|"stream error"|"exiting loop"|failed) (?P<fields>.*)',
    re.MULTILINE,
)


class Opencode(Agent):
    program = "opencode"
    install_hint = "Install it with `npm install -g opencode-ai`"
    login_hint = "Run `opencode auth login`"
    package = "opencode-ai"
    oldest_version = "1.17.12"  # For --auto.
    reports_cost = True
    resuming_arguments = ("--continue", "-c", "--session", "-s", "--fork")
    state_paths = (".local/share/opencode", ".local/state/opencode", ".cache/opencode", ".config/opencode")
    # Its own service and its list of models. Any other provider is chosen in files that it can write.
    provider_hosts = ("opencode.ai", "models.opencode.ai", "models.dev", "$ANTHROPIC_BASE_URL", "$OPENAI_BASE_URL")

    def launch(self, call: Call) -> Launch:
        # Given no title it pays a model to write one. Its retries show only in its log.
        arguments = ["run", "--format", "json", f"--title={call.title}", "--print-logs"]
        if call.model:
            arguments += ["--model", call.model]
        arguments += self.chosen_arguments(["--auto"])
        return Launch(arguments, {_COMMAND_TIMEOUT: os.environ.get(_COMMAND_TIMEOUT, "600000")})

    def reader(self) -> JsonLinesReader:
        return OpencodeReader()


class OpencodeReader(JsonLinesReader):
    """Reads opencode's stream, which has no last event, and in which a context summary looks like an answer.

    So an answer is final only once the log says that its session is over, or the program is gone.
    """

    def __init__(self) -> None:
        self._retries = Retries()
        self._said: list[str] = []
        self._answer: Final | None = None
        self._session = ""
        self._finished_sessions: set[str] = set()
        self._own_failure = ""

    def record(self, record: dict[str, Any]) -> Iterator[AgentEvent]:
        match record:
            case {"type": "step_start"} | {"type": "text", "part": {"synthetic": True}}:
                self._said, self._answer = [], None
            case {"type": "text", "part": {"text": str(text)}}:
                self._said.append(text)
                yield base.Text(text)
            case {"type": "tool_use", "part": part}:
                yield from _finished_tool(part)
            case {"type": "step_finish", "part": part}:
                self._retries.reset()
                self._session = record.get("sessionID", "")
                self._answer = Final("\n".join(self._said)) if part["reason"] == "stop" else None
                yield _usage(part)
                yield from self._answer_if_over()
            case {"type": "error", "error": error}:
                self._retries.reset()
                self._answer = None
                yield _trouble(error)

    def stderr(self, lines: str) -> Iterator[AgentEvent]:
        for line in _LOG_LINE.finditer(lines):
            event, fields = line["event"].strip('"'), line["fields"]
            if event == "exiting loop":
                self._finished_sessions.add(fields.removeprefix("session.id=").strip())
                yield from self._answer_if_over()
            elif event == "stream":
                self._retries.pending = None  # A request is in progress, so silence is not a wait to retry.
                self.busy = True  # It prints reasoning and commands only once they are complete.
            elif event == "failed":
                self._own_failure = _logged_error(fields)
            elif " small=true " not in fields:  # The work does not depend on its small model.
                yield from self._request_failed(fields)

    def end(self, exit_code: int | None) -> Iterator[AgentEvent]:
        if self._answer:
            yield self._answer
        elif exit_code is None:
            yield from self._retries.unresolved()
        elif self._own_failure:
            yield diagnose(self._own_failure)

    def _answer_if_over(self) -> Iterator[Final]:
        if self._answer and self._session in self._finished_sessions:
            yield self._answer
            self._answer = None

    def _request_failed(self, fields: str) -> Iterator[Trouble]:
        """Diagnoses a failed request from its message alone: the log has neither the status nor the wait."""
        self.busy = False
        trouble = diagnose(_logged_error(fields) or "The provider refused a request")
        if trouble.kind == "error":  # It waits long on an unknown error only if the provider asked it to.
            trouble = replace(trouble, kind="limit")
        yield from self._retries.failed(trouble, give_up_at=1 if _LASTING_LIMIT.search(trouble.message) else None)


def _logged_error(fields: str) -> str:
    error = re.search(r' error\S*="(?:AI_\w+: )?((?:[^"\\]|\\.)*)"', fields)
    return error[1] if error else ""


def _finished_tool(part: dict[str, Any]) -> Iterator[AgentEvent]:
    id, name, detail = str(part["callID"]), str(part["tool"]), tool_detail(part["state"].get("input"))
    yield base.ToolCall(id, name, detail)
    yield base.ToolEnd(id)
    if part["state"].get("error", "").startswith(_REFUSALS):
        yield base.Denied(detail or name, f'To allow it, change "permission" for {name} in opencode.json.')


def _usage(step: dict[str, Any]) -> base.Usage:
    tokens = step.get("tokens") or {}
    return base.Usage(
        input_tokens=figure(tokens, "input") + figure(tokens.get("cache"), "write"),
        output_tokens=figure(tokens, "output", "reasoning"),
        cached_tokens=figure(tokens.get("cache"), "read"),
        cost=float(step.get("cost") or 0),
    )


def _trouble(error: dict[str, Any]) -> Trouble:
    data = error.get("data", {})
    if "ref" in data:  # Its "server error" is opencode's own and not the provider's. Only the log has the cause.
        return Trouble("error", str(data.get("message")))
    return diagnose(
        str(data.get("message") or error["name"]),
        data.get("statusCode"),
        kind="login" if error["name"] == "ProviderAuthError" else None,
        resets_at=reset_in_headers(data.get("responseHeaders", {}), time.time()),
    )
