"""What all the workers of one run share."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass, field

from ralph.config import Config
from ralph.history.journal import Log
from ralph.history.memory import Memory
from ralph.history.state import State
from ralph.loop.budget import Budget
from ralph.loop.casting import Casting
from ralph.loop.control import Control
from ralph.loop.policy import Policy
from ralph.options import Options
from ralph.process.sandbox import Sandbox
from ralph.prompts import Prompts
from ralph.verify.gates import Gates
from ralph.work.source import Source


@dataclass(frozen=True)
class Session:
    id: str
    options: Options
    config: Config
    policy: Policy
    commits: bool
    source: Source
    prompts: Prompts
    casting: Casting
    sandbox: Sandbox | None
    gates: Gates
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
