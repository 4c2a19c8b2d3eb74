"""What one run is asked to do. The command line's flags and the Python API both end up here."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from ralph.events import Kind

Mode = Literal["fast", "research", "full"]


class Options(Struct, frozen=True, kw_only=True, rename="camel"):
    """Each field is the flag of the same name. None leaves the choice to the config."""

    agent: str | None = None
    agent_cmd: str | None = None
    agent_acp: str | None = None
    model: str | None = None
    checks: Sequence[str] | None = None  # Empty means `--no-checks`.
    ratchet: bool = False
    review: bool | str = False  # True, or the name of the reviewing agent.
    max_rounds: int | None = None
    max_retries: int | None = None
    max_cost: float | None = None
    max_tokens: int | None = None
    max_time: float | None = None  # Seconds.
    commit: bool = False  # For an objective: a backlog always commits.
    mode: Mode | None = None
    approve: bool = False
    parallel: int = 1
    sandbox: bool = False
    temporal: str | None = None
    remote: str = "origin"
    pr: bool = False

    @property
    def uses_worktrees(self) -> bool:
        return self.parallel > 1 or self.temporal is not None


class Request(Struct, frozen=True, kw_only=True, rename="camel"):
    """All that is needed to start a run, or to start it again."""

    kind: Kind
    folder: str
    text: str = ""  # The objective, or the task of `ralph do`.
    tasks: str | None = None
    options: Options = Options()
    resuming: bool = False

    @property
    def project(self) -> Path:
        return Path(self.folder)
