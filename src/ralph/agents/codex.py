"""OpenAI's Codex CLI."""

import contextlib
import json
import os
import re
import shlex
import time
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from ralph.agents import base
from ralph.agents.base import Agent, AgentEvent, Call, Final, JsonLinesReader, Launch, Trouble, figure
from ralph.agents.tools import tool_detail
from ralph.agents.troubles import LONGEST_PROGRAM_WAIT, Retries, diagnose
from ralph.util.paths import in_home
from ralph.util.text import duration

_OWN_SANDBOX = [
    *("--sandbox", "workspace-write"),
    *("-c", "sandbox_workspace_write.network_access=true"),  # Tests need this to bind a port.
]
_TOOL_ITEMS = {
    "command_execution": "shell",
    "file_change": "edit",
    "mcp_tool_call": "mcp",
    "collab_tool_call": "agent",
    "web_search": "search",
}
_STATUS = re.compile(r"(?:unexpected|last) status:? (\d{3})")

# Only this logger says how long Codex will wait before it retries.
_RETRY_LOG = "codex_core::responses_retry"
_LOGGED_WAIT = re.compile(
    rf"^\S+ +WARN {_RETRY_LOG}: .* delay=(?P<seconds>\d{{1,9}})(?:\.\d+)?s "
    r".*http_status_code=(?P<status>\d{3})",
    re.MULTILINE,
)
# A command that its sandbox stops at once is missing from its stream. Only this logger tells of it, without naming it.
_SANDBOX_LOG = "codex_otel.trace_safe[{initial_duration_ms}]"
_LOGGED_DENIAL = re.compile(r'^\S+ +INFO .*event\.name="codex\.sandbox_outcome" .*\boutcome=denied', re.MULTILINE)
# Its stream has usage only at the end of a call, which may never come. This logger has each reply's.
_USAGE_LOG = "codex_otel.trace_safe[{input_token_count}]"
_LOGGED_USAGE = re.compile(
    r"^\S+ +INFO .*event\.kind=response\.completed input_token_count=(\d{1,12}) output_token_count=(\d{1,12})"
    r"(?: cached_token_count=(\d{1,12}))?",
    re.MULTILINE,
)
# A later refusal shows only in the command's own error, as Linux or macOS words it.
_REFUSED_WRITE = re.compile(
    r"^(?=.*(?:read-only file system|operation not permitted)).*?(?<![\w.:/])(?P<path>/[\w.@+-]+/[\w./@+-]+)",
    re.IGNORECASE | re.MULTILINE,
)
_NETWORK_TRIES = 4  # These take most of a minute. Codex itself would retry for ever.


class Codex(Agent):
    program = "codex"
    install_hint = "Install it with `npm install -g @openai/codex`"
    login_hint = "Run `codex login`"
    package = "@openai/codex"
    oldest_version = "0.99.0"  # For --ephemeral.
    usual_model = "gpt-5.5"
    resuming_arguments = ("resume", "fork", "--last")
    state_paths = (".codex",)
    # A provider in its config.toml is not among these: it can write that file, and could then allow itself any host.
    provider_hosts = ("api.openai.com", "chatgpt.com", "auth.openai.com", "$OPENAI_BASE_URL", "$CODEX_OSS_BASE_URL")
    droppings = (".agents", ".aws", ".codex")

    def launch(self, call: Call) -> Launch:
        arguments = ["exec", "--json", "--ephemeral", "--skip-git-repo-check"]
        if call.model:
            arguments += ["--model", call.model]
        if call.schema:
            schema = call.scratch / "schema.json"
            schema.write_text(json.dumps(call.schema))
            arguments += ["--output-schema", str(schema)]
        writable = [argument for folder in call.git_dirs for argument in ("--add-dir", str(folder))]
        own_sandbox = ["--sandbox", "danger-full-access"] if call.confined else [*_OWN_SANDBOX, *writable]
        arguments += self.chosen_arguments([*own_sandbox, "-c", 'approval_policy="never"'])
        log_filter = f"{os.environ.get('RUST_LOG', 'error')},{_RETRY_LOG}=warn,{_SANDBOX_LOG}=info,{_USAGE_LOG}=info"
        return Launch([*arguments, "-"], {"RUST_LOG": log_filter}, model=self._own_model() if call.max_cost else None)

    def _own_model(self) -> str | None:
        """The model that its arguments or its config name. Its stream does not say."""
        import tomllib  # Only a budget needs it.

        for flag, value in pairwise(self.settings.args):
            if flag in ("-m", "--model"):
                return value
        with contextlib.suppress(OSError, ValueError, KeyError):
            return str(tomllib.loads((in_home(".codex") / "config.toml").read_text())["model"])
        return None

    def reader(self) -> JsonLinesReader:
        return CodexReader()


class CodexReader(JsonLinesReader):
    def __init__(self) -> None:
        self._retries = Retries()
        self._running: set[str] = set()
        self._answer = ""
        self._tokens: dict[str, Counter[str]] = {"log": Counter(), "stream": Counter()}

    def record(self, record: dict[str, Any]) -> Iterator[AgentEvent]:
        match record:
            case {"type": "turn.started"}:
                self.busy = True  # It prints reasoning only once that is complete.
            case {"type": "item.started" | "item.completed", "item": item}:
                self._retries.reset()
                yield from self._item(item, completed=record["type"] == "item.completed")
            case {"type": "error", "message": str(message)} if message.startswith("Reconnecting"):
                give_up_at = _NETWORK_TRIES if "waiting for network" in message else None
                yield from self._retries.failed(_trouble(message), give_up_at=give_up_at)
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                self._retries.reset()
                yield _trouble(message)
            case {"type": "turn.completed"}:
                self._retries.reset()
                counts = (figure(record.get("usage"), f"{kind}_tokens") for kind in ("input", "output", "cached_input"))
                yield self._usage("stream", *counts)
                yield Final(self._answer, _json_object(self._answer))

    def stderr(self, lines: str) -> Iterator[AgentEvent]:
        for counts in _LOGGED_USAGE.findall(lines):
            yield self._usage("log", *(int(number or 0) for number in counts))
        if _LOGGED_DENIAL.search(lines):
            yield base.Denied("a command that its sandbox stopped", _how_to_open("a tool's cache, such as ~/.cache/uv"))
        for wait in _LOGGED_WAIT.finditer(lines):
            if (seconds := int(wait["seconds"])) > LONGEST_PROGRAM_WAIT:
                message = f"The provider answered {wait['status']}, and asks for a wait of {duration(seconds)}"
                trouble = diagnose(message, int(wait["status"]), resets_at=time.time() + seconds)
                yield from self._retries.failed(trouble, give_up_at=1)

    def end(self, exit_code: int | None) -> list[Trouble]:
        return self._retries.unresolved()

    def _usage(self, source: str, prompt: int, output: int, cached: int) -> base.Usage:
        """The log and the stream count the same tokens, in either order, so this is what the higher one has gained."""
        counted = self._tokens["log"] | self._tokens["stream"]
        self._tokens[source].update(input=prompt - cached, output=output, cached=cached)
        new = self._tokens[source] - counted
        return base.Usage(new["input"], new["output"], new["cached"])

    def _item(self, item: dict[str, Any], *, completed: bool) -> Iterator[AgentEvent]:
        match item:
            case {"type": "agent_message", "text": str(text)} if completed and text:
                self._answer = text
                yield base.Text(text)
            case {"type": "reasoning" | "todo_list"}:
                yield base.Text("")
            case {"type": kind, "id": str(id)} if kind in _TOOL_ITEMS:
                detail = _detail(item)
                if id not in self._running:  # Some items are announced only once they are complete.
                    self._running.add(id)
                    self._answer = ""
                    yield base.ToolCall(id, str(item.get("tool", _TOOL_ITEMS[kind])), detail)
                if completed:
                    self._running.remove(id)
                    yield base.ToolEnd(id)
                    yield from _denials(item, detail)


def _denials(item: dict[str, Any], detail: str) -> Iterator[base.Denied]:
    match item:
        case {"status": "declined"}:
            yield base.Denied(detail)
        case {"server": server, "tool": tool, "error": {"message": str(error)}} if "requires approval" in error:
            setting = f'default_tools_approval_mode = "approve" under [mcp_servers.{server}]'
            yield base.Denied(f"{server}.{tool}", f"To allow it, set {setting} in Codex's config.toml.")
        case {"status": "failed", "aggregated_output": str(output)} if refused := _REFUSED_WRITE.search(output[-4000:]):
            yield base.Denied(detail, _how_to_open(refused["path"]))


def _how_to_open(place: str) -> str:
    return (
        f'To let it write to {place}, add "--add-dir" and that folder to "agents.codex.args", '
        'or with --sandbox add the folder to "sandbox.writable".'
    )


def _detail(item: dict[str, Any]) -> str:
    """The command without the shell that Codex wraps it in, or else what the item is about."""
    with contextlib.suppress(ValueError):
        match shlex.split(str(item.get("command"))):
            case [_, "-lc" | "-c", command]:
                return command
    return tool_detail(item) or ", ".join(change["path"] for change in item.get("changes", []))


def _trouble(message: str) -> Trouble:
    status = _STATUS.search(message)
    return diagnose(message, int(status[1]) if status else None)


def _json_object(answer: str) -> object:
    """Parses the answer as a JSON object, which is how Codex answers when it is given a schema."""
    try:
        return json.loads(answer) if answer.startswith("{") else None
    except (ValueError, RecursionError):
        return None
