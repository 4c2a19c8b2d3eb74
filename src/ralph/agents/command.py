"""Any program as the agent: the prompt on stdin, the final message on stdout."""

from collections.abc import Iterator

from ralph.agents.base import Agent, AgentEvent, Call, Final, Launch, Reader, Text
from ralph.process.output import Tail

_KEPT_CHARS = 1 << 20


class CommandAgent(Agent):
    program = ""
    install_hint = "Check the command's spelling, and that its program is on PATH"
    reports_tokens = False
    streams = False

    def launch(self, call: Call) -> Launch:
        return Launch(self.settings.args, {"RALPH_MODEL": call.model})

    def reader(self) -> Reader:
        return _StdoutReader()


class _StdoutReader(Reader):
    def __init__(self) -> None:
        self._message = Tail(_KEPT_CHARS)

    def stdout(self, lines: str) -> Iterator[AgentEvent]:
        self._message.add(lines)
        yield Text(lines.rstrip().rpartition("\n")[2])

    def end(self, exit_code: int | None) -> Iterator[AgentEvent]:
        if exit_code == 0:
            yield Final(str(self._message))
