"""The numbers that govern a run: flags over config, over the defaults for its kind of work."""

import math
from typing import TypeVar

from msgspec import Struct, structs

from ralph.agents.base import Agent
from ralph.agents.watchdog import Timeouts
from ralph.config import Settings
from ralph.errors import Refusal
from ralph.options import Options

_T = TypeVar("_T")
_LONG_SILENCE_MS = 1_800_000


class Policy(Struct, frozen=True):
    max_rounds: int
    max_retries: int = 3
    stall_rounds: int = 3
    agent_timeout_ms: int = 1_800_000
    stuck_threshold_ms: int | None = None  # None depends on whether the agent streams.
    round_ceiling: float = math.inf

    def with_settings(self, settings: Settings) -> "Policy":
        _, options, config = settings
        self.require_within_ceiling(options)
        return structs.replace(
            self,
            max_rounds=_first(options.max_rounds, default=self.max_rounds),
            max_retries=_first(options.max_retries, config.max_retries, default=self.max_retries),
            stall_rounds=_first(config.stall_rounds, default=self.stall_rounds),
            agent_timeout_ms=_first(config.agent_timeout_ms, default=self.agent_timeout_ms),
            stuck_threshold_ms=_first(config.stuck_threshold_ms, default=self.stuck_threshold_ms),
        )

    def require_within_ceiling(self, options: Options) -> None:
        if (options.max_rounds or 0) > self.round_ceiling:
            raise Refusal(
                f"--max-rounds is {options.max_rounds}, over the ceiling of {self.round_ceiling} for an objective."
            )

    def timeouts_for(self, agent: Agent) -> Timeouts:
        silence = _first(self.stuck_threshold_ms, default=300_000 if agent.streams else _LONG_SILENCE_MS)
        return Timeouts(self.agent_timeout_ms / 1000, silence / 1000)


OBJECTIVE_POLICY = Policy(
    max_rounds=256,
    max_retries=0,
    stall_rounds=0,
    agent_timeout_ms=0,
    stuck_threshold_ms=_LONG_SILENCE_MS,
    round_ceiling=256,
)


def _first(*choices: _T | None, default: _T) -> _T:
    return next((choice for choice in choices if choice is not None), default)
