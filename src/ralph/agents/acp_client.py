"""A program that gives one prompt to an ACP agent, in a new session, and prints what happens as JSON lines."""

import asyncio
import os
import sys
from collections import Counter
from pathlib import Path
from typing import Any, cast

import acp
from acp import schema
from acp.client.connection import ClientSideConnection
from acp.connection import StreamEvent

from ralph.agents.base import figure
from ralph.agents.tools import tool_detail
from ralph.process.messages import write_json_line

_AUTHENTICATION_REQUIRED = -32000
_METHOD_NOT_FOUND = -32601
_LONGEST_MESSAGE_BYTES = 64 << 20


def emit(event: str, **fields: object) -> None:
    write_json_line(sys.stdout, {"event": event, **fields})


class AutoApprovingClient:
    """Grants every permission request. It offers no files or terminals, so the agent uses its own tools."""

    def __init__(self) -> None:
        self._chunks: list[str] = []
        self._dollars = 0.0

    def take_message(self) -> str:
        message, self._chunks = "".join(self._chunks).strip(), []
        return message

    async def request_permission(
        self, tool_call: schema.ToolCallUpdate, options: list[schema.PermissionOption], **_: Any
    ) -> schema.RequestPermissionResponse:
        # Once rather than always, which an agent may store for the user's own sessions.
        for option in (option for kind in ("allow_once", "allow_always") for option in options if option.kind == kind):
            return schema.RequestPermissionResponse(
                outcome=schema.AllowedOutcome(outcome="selected", option_id=option.option_id)
            )
        emit("Denied", command=tool_detail(tool_call.raw_input) or tool_call.title or "a tool")
        return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))

    async def session_update(self, update: object, **_: Any) -> None:
        emit("Busy")  # Any update shows that it is alive.
        if isinstance(update, schema.AgentMessageChunk | schema.AgentThoughtChunk):
            emit("Text", text="")
        match update:
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)):
                self._chunks.append(text)
            case schema.ToolCallStart():
                emit("Text", text=self.take_message())
                detail = tool_detail(update.raw_input) or update.title
                emit("ToolCall", id=update.tool_call_id, name=update.kind or "tool", detail=detail)
            case schema.UsageUpdate(cost=schema.Cost(amount=total, currency="USD")):
                emit("Usage", cost=max(total - self._dollars, 0))
                self._dollars = total
        if isinstance(update, schema.ToolCallStart | schema.ToolCallProgress) and update.status in (
            "completed",
            "failed",
        ):
            emit("ToolEnd", id=update.tool_call_id)


class TokenCounter:
    """Reads tokens from the raw messages. That part of the protocol is unstable, and each library knows one form."""

    def __init__(self) -> None:
        self._counted: Counter[str] = Counter()

    def observe(self, event: StreamEvent) -> None:
        match event.message:
            case {"params": {"update": {"cumulativeUsage": usage}}}:
                self._count(usage, figure(usage, "outputTokens"))
            case {"result": {"stopReason": _, "usage": usage}}:
                self._count(usage, figure(usage, "outputTokens", "thoughtTokens"))

    def _count(self, usage: object, output: int) -> None:
        cached = figure(usage, "cachedReadTokens")
        rest = figure(usage, "totalTokens") - output - cached
        if new := Counter(input_tokens=rest, output_tokens=output, cached_tokens=cached) - self._counted:
            self._counted += new
            emit("Usage", **new)


async def _set_model(agent: ClientSideConnection, session: schema.NewSessionResponse, model: str) -> None:
    offered = (option.id for option in session.config_options or () if option.category == "model")
    try:
        await agent.set_config_option(next(offered, "model"), session.session_id, model)
    except acp.RequestError as error:
        if error.code != _METHOD_NOT_FOUND:
            raise
        # Gemini CLI has only the protocol's earlier method, for which the library has no function any more.
        await agent._conn.send_request("session/set_model", {"sessionId": session.session_id, "modelId": model})


async def run_prompt(model: str, command: list[str], prompt: str) -> None:
    client = AutoApprovingClient()
    transport = {"stderr": None, "limit": _LONGEST_MESSAGE_BYTES, "shutdown_timeout": 0.5}
    spawned = acp.spawn_agent_process(
        cast(acp.Client, client),
        *command,
        env=os.environ,
        transport_kwargs=transport,
        observers=[TokenCounter().observe],
    )
    async with spawned as (agent, _):
        await agent.initialize(acp.PROTOCOL_VERSION)
        session = await agent.new_session(str(Path.cwd()))
        if model:
            await _set_model(agent, session, model)
        emit("Busy")
        response = await agent.prompt(session.session_id, [schema.TextContentBlock(type="text", text=prompt)])
        if response.stop_reason == "end_turn":
            emit("Final", message=client.take_message())
        else:
            emit("Trouble", message=f"It stopped early: {response.stop_reason}.", kind="error")


def main() -> None:
    model, *command = sys.argv[1:]
    try:
        asyncio.run(run_prompt(model, command, sys.stdin.buffer.read().decode()))
    except acp.RequestError as error:
        kind = "login" if error.code == _AUTHENTICATION_REQUIRED else None
        emit("Trouble", message=f"{error} {error.data or ''}".strip(), kind=kind)
    except (OSError, ValueError) as error:
        sys.exit(f"The agent did not keep to the Agent Client Protocol: {error}")


if __name__ == "__main__":
    main()
