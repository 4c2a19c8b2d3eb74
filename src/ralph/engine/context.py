"""What all the workers of one run share."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass, field

from ralph.calls.budget import Budget
from ralph.calls.control import Control
from ralph.calls.policy import Policy
from ralph.calls.selector import AgentSelector
from ralph.config import Config
from ralph.log import Log
from ralph.options import Options
from ralph.process.sandbox import Sandbox
from ralph.prompts import Prompts
from ralph.store.memory import Memory
from ralph.store.state import State
from ralph.verify.check_set import CheckSet
from ralph.work.source import WorkSource


@dataclass(frozen=True)
class RunContext:
    id: str
    options: Options
    config: Config
    policy: Policy
    commits: bool
    source: WorkSource
    prompts: Prompts
    selector: AgentSelector
    sandbox: Sandbox | None
    gates: CheckSet
    budget: Budget
    control: Control
    state: State
    memory: Memory
    log: Log
    # Held to read or write the source, and to change the main work tree.
    turn: threading.Condition = field(default_factory=threading.Condition)

    def note_green(self, commands: Iterable[str]) -> None:
        """From now on these checks gate every task, in this run and in one that resumes it."""
        if self.gates.red:
            self.gates.turned_green(commands)
            self.state.set("baseline", self.gates.baseline)
