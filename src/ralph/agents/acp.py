"""Any agent that speaks the Agent Client Protocol, through the client in `acp_client.py`."""

from collections.abc import Iterator
from typing import Any

from ralph.agents import base
from ralph.agents.base import Agent, AgentEvent, AgentSettings, Call, JsonLinesReader, Launch
from ralph.agents.troubles import diagnose
from ralph.errors import require_extra
from ralph.process.messages import python_command

_EVENTS = {
    kind.__name__: kind for kind in (base.Text, base.ToolCall, base.ToolEnd, base.Denied, base.Usage, base.Final)
}


class AcpAgent(Agent):
    program = ""
    install_hint = "Check the command's spelling, and that its program is on PATH"
    login_hint = "Start that agent by hand once, and log in"
    reports_tokens = False  # Only some ACP agents do, so a budget cannot rely on it.

    def __init__(self, name: str, settings: AgentSettings) -> None:
        require_extra("acp", "acp", "--agent-acp")
        super().__init__(name, settings)

    def launch(self, call: Call) -> Launch:
        # The client is a separate process: its library is slow to import, and a sandbox then confines both.
        return Launch(self.settings.args, through=python_command("ralph.agents.acp_client", call.model or ""))

    def reader(self) -> JsonLinesReader:
        return _ClientReader()


class _ClientReader(JsonLinesReader):
    def record(self, record: dict[str, Any]) -> Iterator[AgentEvent]:
        if (name := record.pop("event")) == "Busy":
            self.busy = True
        elif name == "Trouble":
            yield diagnose(record["message"], kind=record.get("kind"))
        else:
            yield _EVENTS[name](**record)
