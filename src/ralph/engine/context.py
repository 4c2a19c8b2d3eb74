"""What all the workers of one run share."""

from dataclasses import dataclass

from ralph.calls.client import AgentClient
from ralph.config import Config
from ralph.log import Log
from ralph.options import Options
from ralph.prompts import Prompts
from ralph.store.state import State
from ralph.verify.check_set import CheckSet


@dataclass(frozen=True)
class RunContext:
    options: Options
    config: Config
    calls: AgentClient  # With the run's policy, its budget, and the user's orders to stop or pause.
    prompts: Prompts
    checks: CheckSet
    state: State
    log: Log
