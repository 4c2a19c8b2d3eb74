"""One call of an agent: start it fresh, follow what it prints, and say how it ended."""

import contextlib
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Literal

from msgspec import Struct, structs

from ralph import events
from ralph.agents import base
from ralph.agents.base import Agent, AgentEvent, Call, Final, Launch, Trouble
from ralph.agents.meter import Meter
from ralph.agents.watchdog import EndReason, Timeouts, Watchdog
from ralph.log import Listener
from ralph.process.output import CappedLog, Lines, Tail
from ralph.process.runner import Command, Runner
from ralph.usage import UsageTotal
from ralph.util.masking import Secrets
from ralph.util.text import duration, keep_start, one_line

_UNTHROTTLED_EVENTS = 500  # After these, one a second: a flood of output must not flood the journal.
_SECONDS_BETWEEN_USAGE_EVENTS = 2


class NoAnswer(Struct, frozen=True):
    """The agent gave neither an answer nor a reason of its own."""

    kind: Literal["error", "timeout", "stuck", "stopped"]
    message: str


class Reply(Struct, frozen=True):
    ending: Final | Trouble | NoAnswer
    usage: UsageTotal
    denied: tuple[base.Denied, ...]


class CallContext(Struct, frozen=True):
    """What a call needs from whoever makes it."""

    runner: Runner
    timeouts: Timeouts
    log_file: Path
    emit: Listener
    should_stop: Callable[[], bool]
    secrets: Secrets
    confined: Callable[[Command], AbstractContextManager[Command]]


def command_line(agent: Agent, launch: Launch) -> list[str]:
    program, *arguments = agent.command
    return [*launch.through, agent.path or program, *arguments, *launch.arguments]


def call_agent(agent: Agent, call: Call, env: dict[str, str | None], context: CallContext) -> Reply:
    launch = agent.launch(call)
    argv = command_line(agent, launch)
    stdin = call.prompt if launch.stdin is None else launch.stdin
    command = Command(argv, call.folder, launch.env | env, stdin.encode(errors="replace"))
    leftovers = [path for name in agent.droppings if not (path := call.folder / name).exists()]
    # An agent that never reports a cost is often on a subscription, so one is estimated only for a budget.
    usual_model = agent.usual_model if agent.reports_cost or call.max_cost is not None else None
    monitor = _OutputMonitor(agent, context, Meter(call.model or launch.model, usual_model))
    try:
        with context.confined(command) as started:
            exit_code = context.runner.run(started, monitor.stdout, monitor.stderr, monitor.should_end)
    finally:
        for path in leftovers:
            _remove_if_empty(path)
    return monitor.finish(exit_code)


class _OutputMonitor:
    def __init__(self, agent: Agent, context: CallContext, meter: Meter) -> None:
        self._agent = agent
        self._context = context
        self._reader = agent.reader()
        self._watchdog = Watchdog(context.timeouts)
        self._log = CappedLog(context.log_file)
        self._recent = Tail(2000)
        self._stdout = Lines(lambda lines: self._read(lines, self._reader.stdout, shown=not agent.streams))
        self._stderr = Lines(lambda lines: self._read(lines, self._reader.stderr, shown=True))
        self._ending: Final | Trouble | None = None
        self._end_reason: EndReason | Literal["stopped"] | None = None
        self._meter = meter
        self._usage_shown, self._usage_shown_at = UsageTotal(), time.monotonic()
        self._denied: dict[base.Denied, None] = {}
        self._running_tools: set[str] = set()
        self._used_tools = False
        self._model_acted = False
        self._unthrottled_left = _UNTHROTTLED_EVENTS
        self._last_emitted = 0.0

    def stdout(self, chunk: bytes) -> None:
        self._watchdog.record_output()
        self._stdout.feed(chunk)

    def stderr(self, chunk: bytes) -> None:
        if not isinstance(self._ending, Final):  # A program may keep logging after its work is over.
            self._watchdog.record_output()
        self._stderr.feed(chunk)

    def should_end(self, pid: int) -> bool:
        if isinstance(self._ending, Trouble) and self._ending.give_up:
            return True
        self._show_usage()
        answered, busy = isinstance(self._ending, Final), bool(self._running_tools) or self._reader.busy
        end_reason = self._watchdog.end_reason(pid, answered=answered, busy=busy)
        self._end_reason = "stopped" if self._context.should_stop() else end_reason
        return self._end_reason is not None

    def finish(self, exit_code: int | None) -> Reply:
        self._stdout.flush()
        self._stderr.flush()
        self._handle(self._reader.end(exit_code))
        self._log.close()
        ending: Final | Trouble | NoAnswer | None = self._ending
        if ending is None or (self._end_reason and isinstance(ending, Trouble) and ending.kind == "error"):
            ending = self._no_answer(exit_code)
        usage = self._meter.total()
        silent_on_usage = usage == UsageTotal()
        cut_off = isinstance(ending, NoAnswer) or (silent_on_usage and self._used_tools and isinstance(ending, Trouble))
        usage += UsageTotal(at_least=cut_off and self._agent.reports_tokens)
        return Reply(self._blame_set_up(ending), usage, tuple(self._denied))

    def _blame_set_up(self, ending: Final | Trouble | NoAnswer) -> Final | Trouble | NoAnswer:
        """Puts an unexplained failure down to the set-up if the model had done nothing, whatever its wording."""
        if isinstance(ending, Final):
            return ending
        if ending.kind in ("error", "timeout", "stuck") and self._agent.streams and not self._model_acted:
            is_stalled_reply = ending.kind == "stuck" and self._meter.total().tokens  # The provider took the request.
            return Trouble("outage" if is_stalled_reply else "setup", ending.message)
        return ending

    def _no_answer(self, exit_code: int | None) -> NoAnswer:
        recent = str(self._recent).strip()
        last_output = f" Its last output:\n{recent}" if recent else ""
        timeouts = self._context.timeouts
        match self._end_reason:
            case "stopped":
                return NoAnswer("stopped", "Ralph ended the agent.")
            case "timeout":
                return NoAnswer(
                    "timeout", f"The agent ran past its time limit of {duration(timeouts.timeout)}.{last_output}"
                )
            case "stuck":
                return NoAnswer(
                    "stuck", f"The agent printed nothing for {duration(self._watchdog.silent_for)}.{last_output}"
                )
        if exit_code and exit_code < 0:
            return NoAnswer("error", f"The agent was killed by signal {-exit_code}.{last_output}")
        return NoAnswer("error", f"The agent exited with code {exit_code} and gave no final message.{last_output}")

    def _read(self, lines: str, parse: Callable[[str], Iterable[AgentEvent]], *, shown: bool) -> None:
        """Masks what is kept of the output. The reader gets it as it is, since the answer in it is the work."""
        masked = self._context.secrets.mask(lines)
        self._log.add(masked)
        if shown:
            self._recent.add(masked)
        self._handle(parse(lines))

    def _handle(self, agent_events: Iterable[AgentEvent]) -> None:
        mask = self._context.secrets.mask  # Before a text is shortened, which could leave part of a secret.
        for event in agent_events:
            self._model_acted = self._model_acted or _is_the_models_doing(event)
            match event:
                case base.Text(text) if text.strip():
                    self._emit_throttled(events.AgentSaid(keep_start(mask(text).strip(), 2000)))
                case base.ToolCall(tool_id, name, detail):
                    self._running_tools.add(tool_id)
                    self._used_tools = True
                    self._emit_throttled(events.ToolUsed(one_line(name), one_line(mask(detail), 500)))
                case base.ToolEnd(tool_id):
                    self._running_tools.discard(tool_id)
                case base.Denied(command, remedy) if len(self._denied) < 20:
                    self._denied[base.Denied(one_line(mask(command)), remedy)] = None
                case base.Usage():
                    self._meter.add(event)
                case Trouble():
                    self._ending = structs.replace(event, message=mask(event.message))
                case Final():
                    self._ending = event

    def _show_usage(self) -> None:
        if time.monotonic() - self._usage_shown_at >= _SECONDS_BETWEEN_USAGE_EVENTS:
            self._usage_shown_at = time.monotonic()
            if (usage := self._meter.total()) != self._usage_shown:
                self._usage_shown = usage
                self._context.emit(events.UsedSoFar(usage))

    def _emit_throttled(self, event: events.Event) -> None:
        now = time.monotonic()
        if self._unthrottled_left > 0 or now - self._last_emitted >= 1:
            self._unthrottled_left -= 1
            self._last_emitted = now
            self._context.emit(event)


def _is_the_models_doing(event: AgentEvent) -> bool:
    return bool(event.output_tokens) if isinstance(event, base.Usage) else not isinstance(event, Trouble)


def _remove_if_empty(path: Path) -> None:
    with contextlib.suppress(OSError):
        if path.is_dir():
            path.rmdir()
        elif path.stat().st_size == 0:
            path.unlink()
