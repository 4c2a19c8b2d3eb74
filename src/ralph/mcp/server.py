"""The MCP server on stdio. While it serves, the SDK keeps stdin and stdout from everything else."""

import asyncio
import contextlib
import inspect
import os
import sqlite3
import warnings
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.session import ServerSession
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPDeprecationWarning
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from ralph.calls.control import Control
from ralph.errors import Refusal
from ralph.jobs.registry import in_a_round, session_of
from ralph.jobs.updates import notice_of, take_notices, unannounced
from ralph.mcp.loops import Loops
from ralph.mcp.offer import loop_offer
from ralph.mcp.tools import JOB_TOOLS, STARTERS, ChatContext, RalphLoop, Tool, ToolResult
from ralph.process.signals import on_stop_signal
from ralph.store.database import Database
from ralph.util.text import one_line, printable

_Context = ServerRequestContext[Any]
_WATCH_SECONDS = 0.5


def serve(folder: Path, preset: str | None) -> None:
    # Log messages are the only notifications that carry text, and hosts still speak the versions that have them.
    warnings.simplefilter("ignore", MCPDeprecationWarning)
    with Database() as database:
        asyncio.run(_Service(database, folder, preset).run())


class _Service:
    def __init__(self, database: Database, folder: Path, preset: str | None) -> None:
        self._database = database
        self._folder = folder
        self._preset = preset
        self._session = session_of(folder)
        self._loops = Loops()
        self._host: ServerSession | None = None  # A host that can be told things between calls.
        self._wants_notices = True
        self._notified: set[str] = set()
        self._control = Control()

    async def run(self) -> None:
        server: Server[Any] = Server(
            "ralph",
            version=version("ralph-rounds"),
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            on_set_logging_level=self._set_logging_level,
        )
        with on_stop_signal(self._control.stop):
            watching = asyncio.create_task(self._watch())
            try:
                async with stdio_server() as (reading, writing):
                    await server.run(reading, writing, server.create_initialization_options())
            finally:
                watching.cancel()
                await self._loops.end_all()

    def _offered(self) -> list[type[Tool]]:
        """The tools on offer. They are worked out for each call, so that a policy takes effect at once."""
        loop = [RalphLoop] if loop_offer(self._folder, self._preset).offered else []
        return [*loop, *JOB_TOOLS, *(() if in_a_round() else STARTERS)]

    async def _list_tools(self, context: _Context, _: object) -> types.ListToolsResult:
        self._remember_host(context)
        return types.ListToolsResult(tools=[_declaration(tool) for tool in self._offered()])

    async def _call_tool(self, context: _Context, call: types.CallToolRequestParams) -> types.CallToolResult:
        self._remember_host(context)
        chat = ChatContext(self._database, self._folder, self._session, self._loops, context.session.report_progress)
        try:
            result = await self._tool_for(call).call(chat)
        except (Refusal, OSError, sqlite3.Error) as refusal:
            result = ToolResult(str(refusal), is_error=True)
        await self._notify(context.session)
        notices = take_notices(self._database, self._session, to_chat=True)
        content = [types.TextContent(text=printable(text)) for text in (result.text, *notices.values())]
        return types.CallToolResult(content=[*content], is_error=result.is_error)

    def _tool_for(self, call: types.CallToolRequestParams) -> Tool:
        offered = {tool.tool_name: tool for tool in self._offered()}
        if call.name not in offered:
            why = f": {loop_offer(self._folder, self._preset).why}" if call.name == RalphLoop.tool_name else "."
            raise Refusal(f'The tool "{one_line(call.name)}" is not offered{why}')
        given = {name: value for name, value in (call.arguments or {}).items() if value is not None}
        try:
            return msgspec.convert(given, offered[call.name])
        except msgspec.ValidationError as error:
            raise Refusal(f"Bad arguments for {call.name}: {str(error).replace('`$.', '`')}.") from error

    async def _set_logging_level(self, context: _Context, params: types.SetLevelRequestParams) -> types.EmptyResult:
        self._wants_notices = params.level in ("debug", "info")
        return types.EmptyResult()

    def _remember_host(self, context: _Context) -> None:
        if context.protocol_version not in MODERN_PROTOCOL_VERSIONS:  # Modern ones can be notified only in a call.
            self._host = context.session

    async def _notify(self, host: ServerSession) -> None:
        for job in unannounced(self._database, self._session, to_chat=True):
            if self._wants_notices and job.id not in self._notified:
                self._notified.add(job.id)
                await host.send_log_message("info", notice_of(self._database, job), logger="ralph")

    async def _watch(self) -> None:
        while not self._control.stopped:
            await asyncio.sleep(_WATCH_SECONDS)
            if self._host:
                with contextlib.suppress(sqlite3.Error):
                    await self._notify(self._host)
        await self._loops.end_all()
        os._exit(0)  # The SDK's read of stdin cannot be cancelled.


def _declaration(tool: type[Tool]) -> types.Tool:
    schema = msgspec.json.schema(tool)["$defs"][tool.__name__]
    return types.Tool(
        name=tool.tool_name,
        description=inspect.getdoc(tool),
        input_schema={key: item for key, item in schema.items() if key not in ("title", "description")},
        annotations=types.ToolAnnotations(
            read_only_hint=tool.effect == "reads",
            destructive_hint=tool.effect != "reads",
            open_world_hint=tool.effect == "runs code",
        ),
    )
