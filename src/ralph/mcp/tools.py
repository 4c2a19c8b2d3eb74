"""The tools. Each is a struct of its arguments, and its docstring is what the model is told."""

import asyncio
import contextlib
import itertools
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct

from ralph.calls.control import Control
from ralph.events import Event, RoundStarted
from ralph.jobs.registry import find_job, list_jobs
from ralph.jobs.send import SendWork
from ralph.jobs.shell import ShellWork
from ralph.jobs.stopping import describe_stop, stop_job
from ralph.jobs.subagent import SubagentWork
from ralph.jobs.supervisor import JobWork, start_job
from ralph.jobs.updates import NO_JOBS, read_new_output, started_line
from ralph.mcp.loops import Loops
from ralph.options import Options, Request
from ralph.store.database import Database
from ralph.work.objective import require_objective
from ralph.workflow.host import WorkflowWork
from ralph.workflow.script import read_script

_LONGEST_WAIT_MS = 600_000
_POLL_SECONDS = 0.1
_HEARTBEAT_SECONDS = 10  # Hosts give up on a call that is silent for long.

_JobId = Annotated[str, Meta(description="Such as shell-1.")]


class ChatContext(Struct, frozen=True):
    """What a tool call needs from the server."""

    database: Database
    folder: Path
    session: str
    loops: Loops
    report_progress: Callable[[float, float | None, str], Awaitable[None]]


class ToolResult(NamedTuple):
    text: str
    is_error: bool = False


class Tool(msgspec.Struct, forbid_unknown_fields=True):
    tool_name: ClassVar[str]
    effect: ClassVar[Literal["reads", "stops", "runs code"]] = "runs code"

    async def call(self, chat: ChatContext) -> ToolResult:
        raise NotImplementedError


class RalphLoop(Tool, rename="camel"):
    """Run a Ralph loop: fresh agents work toward one immutable objective, a round each, in this folder.

    Use it only when the user explicitly asks for a Ralph loop or fresh-agent iteration. The rounds see nothing of
    this conversation: only the objective, the files and the last round's report. The call returns one closing result
    when a worker reports completion or a blocker, or the rounds run out. That is the worker's own account, unless the
    project's config names checks.
    """

    tool_name = "ralph"
    objective: Annotated[str, Meta(description="All that a fresh agent must know, and what counts as done.")]
    max_rounds: Annotated[int, Meta(ge=1, le=256, description="The most rounds.")] = 256

    async def call(self, chat: ChatContext) -> ToolResult:
        require_objective(self.objective)
        options = Options(max_rounds=self.max_rounds)
        request = Request(kind="loop", folder=str(chat.folder), text=self.objective, options=options)
        rounds: asyncio.Queue[int | None] = asyncio.Queue()
        loop, control = asyncio.get_running_loop(), Control()

        def follow(event: Event) -> None:
            if isinstance(event, RoundStarted):  # Only its number: what a round says stays in the history.
                loop.call_soon_threadsafe(rounds.put_nowait, event.round)

        outcome = chat.loops.start(request, control, follow)
        outcome.add_done_callback(lambda _: rounds.put_nowait(None))
        try:
            await self._report_rounds(rounds, chat)
        finally:
            control.stop()
        result = outcome.result()
        return ToolResult(result.message, is_error=result.status in ("failed", "cancelled"))

    async def _report_rounds(self, rounds: asyncio.Queue[int | None], chat: ChatContext) -> None:
        current: int | None = 0
        for tick in itertools.count(1):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_HEARTBEAT_SECONDS):
                    current = await rounds.get()
            if current is None:
                return
            await chat.report_progress(
                tick, None, f"Round {current} of at most {self.max_rounds}" if current else "Starting"
            )


class JobList(Tool):
    """List this session's background jobs, running and finished, with their ids."""

    tool_name = "job_list"
    effect = "reads"

    async def call(self, chat: ChatContext) -> ToolResult:
        return ToolResult("\n".join(job.line for job in list_jobs(chat.database, chat.session)) or NO_JOBS)


class JobOutput(Tool):
    """Read what a background job has printed since the last read, then its status.

    A subagent or a workflow gives its result only once it has finished. You are told when a job finishes, so
    wait only if you cannot go on without it.
    """

    tool_name = "job_output"
    effect = "reads"
    job_id: _JobId
    wait: Annotated[bool, Meta(description="First wait for it to finish. Running out of time is no error.")] = False
    timeout_ms: Annotated[float, Meta(ge=0, description="How long to wait; at most 600000.")] = 30_000

    async def call(self, chat: ChatContext) -> ToolResult:
        deadline = time.monotonic() + (min(self.timeout_ms, _LONGEST_WAIT_MS) / 1000 if self.wait else 0)
        while not (job := find_job(chat.database, self.job_id, chat.session)).settled and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
        return ToolResult(read_new_output(chat.database, job))


class JobKill(Tool):
    """Stop a background job and all its processes. A terminal's command is interrupted, and the terminal stays."""

    tool_name = "job_kill"
    effect = "stops"
    job_id: _JobId
    reason: Annotated[str, Meta(description="Why; it is recorded in the job's status.")] = ""

    async def call(self, chat: ChatContext) -> ToolResult:
        job = find_job(chat.database, self.job_id, chat.session)
        reason = self.reason.strip() or f"background {job.kind} job killed"
        return ToolResult(describe_stop(job, await asyncio.to_thread(stop_job, chat.database, job, reason)))


class _Starter(Tool):
    def work(self, folder: Path) -> JobWork:
        raise NotImplementedError

    async def call(self, chat: ChatContext) -> ToolResult:
        job = await asyncio.to_thread(start_job, self.work(chat.folder), chat.folder, from_chat=True)
        return ToolResult(started_line(job))


class Shell(_Starter):
    """Run a shell command as a background job, which outlives this turn and this conversation. Gives the job's id."""

    tool_name = "shell"
    command: Annotated[str, Meta(description="Run with sh in the project's folder, with no input.")]

    def work(self, folder: Path) -> JobWork:
        return ShellWork(self.command)


class TerminalSend(_Starter):
    """Type text into a named, lasting bash terminal, as a background job. Gives the job's id.

    The terminal opens on first use, and keeps its folder, variables and running programs between sends. The job
    finishes when the terminal is back at a prompt or waits for input. Send `exit` to close it.
    """

    tool_name = "terminal_send"
    name: Annotated[str, Meta(description="The terminal's name, such as dev.")]
    text: Annotated[str, Meta(description="What to type. Enter follows each line.")]

    def work(self, folder: Path) -> JobWork:
        return SendWork(self.name, self.text)


class Subagent(_Starter):
    """Give a prompt to one fresh coding agent, as a background job whose output is its final message. Gives the id."""

    tool_name = "subagent"
    prompt: Annotated[str, Meta(description="The whole task: the agent sees nothing of this conversation.")]

    def work(self, folder: Path) -> JobWork:
        return SubagentWork(self.prompt, Options())


class Workflow(_Starter):
    """Run a Python script that fans out over fresh agents, as a background job. Gives the job's id.

    The script defines `async def main(args)` and returns a JSON value, which is the job's output. It may use
    `from ralph.workflow import agent, log, parallel, phase, pipeline`:
    `await agent(prompt, label=..., schema=...)` gives an agent's final message, or the object that fits the JSON
    Schema, or None if it failed; `await parallel(awaitables)` gives their results in order;
    `await pipeline(items, *stages)` passes each item through the functions; `phase(title)` and `log(text)` tell the
    user how it goes.
    """

    tool_name = "workflow"
    file: Annotated[str, Meta(description="The script's path, from the project's folder.")]
    args: Annotated[dict[str, Any], Meta(description="What `main` gets.")] = {}

    def work(self, folder: Path) -> JobWork:
        return WorkflowWork(read_script(self.file, self.args, folder))


JOB_TOOLS: tuple[type[Tool], ...] = (JobList, JobOutput, JobKill)
STARTERS: tuple[type[Tool], ...] = (Shell, TerminalSend, Subagent, Workflow)
