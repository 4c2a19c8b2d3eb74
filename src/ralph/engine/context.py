"""What all the workers of a run share, and what one attempt is told."""

from msgspec import Struct

from ralph.calls.budget import Budget
from ralph.calls.client import AgentClient
from ralph.calls.control import Control
from ralph.calls.policy import Policy
from ralph.config import Config
from ralph.engine.notes import RoundNotes
from ralph.log import Log
from ralph.options import Options
from ralph.prompts import Prompts
from ralph.store.memory import Memory
from ralph.store.tree_store import TreeStore
from ralph.store.user_instructions import UserInstructions
from ralph.verify.check_set import Check, CheckSet
from ralph.verify.history import ChecksBeforeTask, VerificationHistory
from ralph.work.source import Assignment


class RunContext(Struct, frozen=True):
    options: Options
    config: Config
    client: AgentClient
    prompts: Prompts
    checks: CheckSet
    verification_history: VerificationHistory
    store: TreeStore
    memory: Memory
    user_instructions: UserInstructions
    notes: RoundNotes
    log: Log

    @property
    def policy(self) -> Policy:
        return self.client.policy

    @property
    def budget(self) -> Budget:
        return self.client.budget

    @property
    def control(self) -> Control:
        return self.client.control


class AttemptSpec(Struct, frozen=True):
    """All that an attempt is told. It is plain data, so the attempt can run on another machine."""

    assignment: Assignment
    prompt: str
    env: dict[str, str | None]
    checks: tuple[Check, ...]
    protect: tuple[str, ...]
    review: bool
    max_report_chars: int
    checks_before: ChecksBeforeTask = ChecksBeforeTask()
    prove: bool = False
